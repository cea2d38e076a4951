"""A candidate's text: what its supporters have in common, without what is personal."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial

from pydantic import BaseModel, Field

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison import Comparer, quoted
from reflexio_langgraph.limits import MAX_LESSON_CHARS, clip
from reflexio_langgraph.prompts import render
from reflexio_langgraph.records import Lesson, Loan
from reflexio_langgraph.text.claims import claims
from reflexio_langgraph.text.grounding import unsaid

NEEDS_EDIT = "In a user's own words, with known patterns masked: edit it before approving."

_SHOWN_TO_MODEL = 5
_MAX_WORDINGS = 12

_PERSONAL = (
    ("email", r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"),
    ("link", r"\bhttps?://\S+"),
    ("address", r"\b\d{1,5} (?:[A-Z]\w+ ){1,3}(?:St|Street|Ave|Avenue|Rd|Road|Lane|Drive|Way)\b"),
    ("date", r"\b(?:\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4})\b"),
    ("number", r"(?<![\w-])\+?\(?\d(?:[ ().-]{0,2}\d){6,}\b"),
    ("id", r"#\d{3,}|\b(?=(?:[A-Za-z_-]*\d){3})[\w-]{5,}|\b(?=[A-Z]*\d)(?=\d*[A-Z])[A-Z\d]{6,}\b"),
    ("handle", r"(?<!\w)@\w{2,}|(?<=/home/)[\w.-]+|(?<=/Users/)[\w.-]+"),
)
_NAMED = re.compile(
    r"(\b(?:Mrs?|Ms|Dr|(?i:my name is|i am|i'm|this is|call me|my (?:wife|husband|partner|son"
    r"|daughter|mother|father|boss|manager|colleague|friend)))[.,]? )[A-Z][a-z]+(?: [A-Z][a-z]+)?"
)
_FULL_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)+")
_CLAUSE = re.compile(r"(?<=[.,;!?])\s+|\s+[-–—]+\s+|\s+(?=(?:because|since)\s)")


class _Rule(BaseModel):
    when: str = Field(min_length=1, max_length=MAX_LESSON_CHARS)
    do: str = Field(min_length=1, max_length=MAX_LESSON_CHARS)


def mask_personal(text: str, user_id: str | None, common: frozenset[str] = frozenset()) -> str:
    """Mask what looks personal, unless its terms are `common` to several users, as a team's is."""

    def masked(found: re.Match[str], label: str) -> str:
        terms = claims(found[0]).terms
        return found[0] if terms and terms <= common else f"[{label}]"

    for label, pattern in _PERSONAL:
        text = re.sub(pattern, partial(masked, label=label), text)
    text = _FULL_NAME.sub(partial(masked, label="name"), _NAMED.sub(r"\1[name]", text))
    if user_id and len(user_id) > 1:
        text = re.sub(rf"(?<!\w){re.escape(user_id)}(?!\w)", "[user]", text, flags=re.IGNORECASE)
    return clip(text, MAX_LESSON_CHARS)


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
    clauses = _CLAUSE.split(text)
    kept = [clause for clause in clauses if claims(clause).terms & common]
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
