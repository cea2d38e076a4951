"""Write a candidate's text from what its supporters share, without what is personal."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison import Comparer, quoted
from reflexio_langgraph.limits import MAX_LESSON_CHARS
from reflexio_langgraph.prompts import render
from reflexio_langgraph.records import Lesson, Loan
from reflexio_langgraph.text.claims import claims
from reflexio_langgraph.text.grounding import unsaid
from reflexio_langgraph.text.personal import mask_personal
from reflexio_langgraph.text.sentences import clauses

NEEDS_EDIT = "In a user's own words, with known patterns masked: edit it before approving."

_SHOWN_TO_MODEL = 5
_MAX_WORDINGS = 12


class _Rule(BaseModel):
    when: str = Field(min_length=1, max_length=MAX_LESSON_CHARS)
    do: str = Field(min_length=1, max_length=MAX_LESSON_CHARS)


def word(ctx: Context, shared: Lesson, supporters: Sequence[Lesson], *, ask: bool) -> Lesson:
    """Give a shared lesson its supporters' text: an LLM's if `ask`, else the most typical one's."""
    common = _common(supporters)
    experts = [each for each in supporters if each.source == "expert"]
    speaker = min(experts or supporters, key=lambda each: _oddness(each.do, common))
    asker = min(experts or supporters, key=lambda each: _oddness(each.when, common))
    do = speaker.do if experts or speaker.kind != "correction" else _gist(speaker.do, common)
    when = mask_personal(asker.when, asker.user_id, common)
    do = mask_personal(do, speaker.user_id, common)
    loans = [lend(asker, when), lend(speaker, do)]
    flags: tuple[str, ...] = (NEEDS_EDIT,)
    shown = supporters[:_SHOWN_TO_MODEL]
    may_ask = ask and len(shown) > 1 and speaker.source != "tool" and ctx.models.has("generation")
    if may_ask and (rule := _generalise(ctx, shown, common)):
        when, do = rule
        loans = [lend(each, text) for each in shown for text in rule]
        flags = ()
    worded = shared.replace(
        kind=speaker.kind,
        when=when,
        do=do,
        tools=speaker.tools,
        standing=all(each.standing for each in supporters),
        flags=(*(flag for flag in shared.flags if flag != NEEDS_EDIT), *flags),
        loans=tuple(dict.fromkeys((*shared.loans, *loans))),
    )
    return gather_wordings(worded, supporters)


def gather_wordings(shared: Lesson, supporters: Sequence[Lesson]) -> Lesson:
    """Add the supporters' situations, so that it is found however they would have asked."""
    common = _common(supporters)
    wordings, loans = list(shared.wordings), list(shared.loans)
    for lesson in supporters:
        for text in (lesson.when, *lesson.wordings[:2]):
            text = mask_personal(text, lesson.user_id, common)
            if text != shared.when and text not in wordings and len(wordings) < _MAX_WORDINGS:
                wordings.append(text)
                loans.append(lend(lesson, text))
    return shared.replace(wordings=tuple(wordings), loans=tuple(dict.fromkeys(loans)))


def lend(lesson: Lesson, text: str) -> Loan:
    return Loan(text=text, lesson_id=lesson.id, user_id=lesson.user_id)


def _common(supporters: Sequence[Lesson]) -> frozenset[str]:
    """The terms that more than one user used."""
    uses = {
        (each.user_id, t) for each in supporters for t in claims(f"{each.when}. {each.do}").terms
    }
    return frozenset(term for term, users in Counter(t for _, t in uses).items() if users > 1)


def _oddness(text: str, common: frozenset[str]) -> tuple[int, int]:
    terms = claims(text).terms
    return len(terms - common) - len(terms & common), len(text)


def _gist(text: str, common: frozenset[str]) -> str:
    """Without the opening and closing clauses that no other user said anything like."""
    kept = [clause for clause in clauses(text) if claims(clause).terms & common]
    if not kept:
        return text
    start, end = text.index(kept[0]), text.rindex(kept[-1]) + len(kept[-1])
    gist = text[start:end].rstrip(",;")
    return gist[0].upper() + gist[1:] if start and gist.split()[0].isalpha() else gist


def _generalise(
    ctx: Context, supporters: Sequence[Lesson], common: frozenset[str]
) -> tuple[str, str] | None:
    """The model's rule, unless it no longer says what the supporters said."""
    prompt = render("generalise_lesson", lessons="\n".join(map(quoted, supporters)))
    rule = ctx.ask("generation", prompt, _Rule)
    when, do = ctx.clean(rule.when).strip(), ctx.clean(rule.do).strip()
    for lesson in supporters:
        when, do = (mask_personal(text, lesson.user_id, common) for text in (when, do))
    written, comparer = Lesson(when=when, do=do), Comparer(ctx)
    advised = frozenset().union(*(claims(each.do).terms for each in supporters))
    said = "\n".join(f"{each.when}\n{each.do}" for each in supporters)
    if not when or not claims(do).terms & advised or unsaid(do, said):
        return None
    return None if any(comparer.dissents(written, each) for each in supporters) else (when, do)
