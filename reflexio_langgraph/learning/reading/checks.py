"""Check the LLM reader's reply against what the user said. The LLM never picks a source."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from difflib import get_close_matches

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance import Decided
from reflexio_langgraph.governance.comparison import Similarity
from reflexio_langgraph.learning.reading import local
from reflexio_langgraph.learning.reading.entries import (
    EXAMPLES,
    Entry,
    Forgetting,
    Found,
    NoLesson,
    Teaching,
    Withdrawal,
)
from reflexio_langgraph.learning.reading.turns import (
    Conversation,
    Reading,
    Taught,
    Turn,
    Withdrawn,
)
from reflexio_langgraph.prompts.transcript import phrase
from reflexio_langgraph.records import Draft, Lesson
from reflexio_langgraph.text.about_memory import subject_of
from reflexio_langgraph.text.corrections import (
    REJECTION,
    is_about_others,
    is_about_self,
    says_for_good,
    says_once,
    states_a_rule,
)
from reflexio_langgraph.text.dates import is_about_tomorrow, spelled
from reflexio_langgraph.text.grounding import addresses, is_quoted, unsaid
from reflexio_langgraph.text.names import identifiers, mentions
from reflexio_langgraph.text.own_words import is_acknowledgement, is_english, prose
from reflexio_langgraph.text.requests import is_question
from reflexio_langgraph.text.sentences import sentences, statements
from reflexio_langgraph.text.terms import terms

LONG_QUOTE_TERMS, LONG_FACT_TERMS = 6, 4  # A rule is often implied, and a fact seldom.
TYPOS = 0.8  # The share of its characters that a mended quote keeps.
SAME_SUBJECT = 0.15

# What the user did in the conversation, which a small model offers as a lesson.
_NARRATION = re.compile(
    r"the user (?:has |is )?(?P<act>(?:provid|apologi[sz]|confirm|thank|acknowledg)\w+"
    r"|ask\w+ (?:about|if|whether)|request\w+ an?|agree\w+ to|correct\w+ the)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Check:
    """What one call showed the model, and so all that its reply may rest on."""

    ctx: Context
    conversation: Conversation
    window: Sequence[Turn]
    saved: dict[str, Lesson]
    """By the short ids under which they were shown."""
    shown: str

    def note(self, entry: Entry, reading: Reading) -> None:
        """Add to the reading as much of the entry as the conversation bears out."""
        turn = self.window[entry.turn - 1]
        if _corrects(entry):
            reading.corrections.append(turn.place)
        if isinstance(entry, NoLesson):
            return
        withdrawn = list(self._withdrawn(entry, turn))
        taught = list(self._taught(entry, turn, reading))
        reading.items += withdrawn
        for item in taught:
            if not _is_covered(item.draft, [each.draft for each in reading.taught()]):
                reading.items.append(item)
        matters = entry.lessons or entry.withdraw or isinstance(entry, Forgetting)
        if matters and not (withdrawn or taught):
            # The model found that the turn matters, and could not say how.
            turns = [each for each in self.conversation.turns if each.place <= turn.place]
            local.read(self.ctx, replace(self.conversation, turns=turns, start=turn.place), reading)

    def _withdrawn(self, entry: Teaching | Forgetting, turn: Turn) -> Iterator[Withdrawn]:
        for each in entry.withdraw:
            order, lesson = self._meant(each.quote, turn), self.saved.get(each.id)
            if lesson and _holds(turn, order, entry) and self._may_mean(order, each, lesson):
                yield Withdrawn(lesson.id)

    def _taught(
        self, entry: Teaching | Forgetting, turn: Turn, so_far: Reading
    ) -> Iterator[Taught]:
        ids = {key: lesson.id for key, lesson in self.saved.items()}
        for found in (self._requoted(each, turn) for each in entry.lessons):
            if not _holds(turn, found.quote, entry) or _narrates(found):
                continue
            if _is_no_fact_of_theirs(found, turn) or _is_for_once(found):
                continue
            decided = Decided(ids.get(found.repeats or ""), ids.get(found.replaces or ""))
            update = self.conversation.update(self.ctx, so_far, turn)
            if update and (not decided.replaces or update.decided == decided):
                yield update
            else:
                yield from (Taught(draft, decided) for draft in self._drafts(found, turn))

    def _drafts(self, found: Found, turn: Turn) -> Iterator[Draft]:
        """In the model's words if they are founded on the user's, and else in the user's own."""
        until = _day(found.until)
        if until is None and found.kind == "fact" and is_about_tomorrow(found.lesson):
            until = self.conversation.today + timedelta(1)
        quote = found.quote.strip()
        if self._is_founded(found, until):
            texts = {found.lesson.strip(): quote}
        else:
            texts = {each: each for each in statements(quote) if _can_stand_in(quote)}
        for text, said in texts.items():
            yield self.conversation.draft(
                turn,
                text,
                quote=said,
                is_fact=not _is_a_rule(found),
                standing=found.kind == "standing",
                when=phrase(found.when),
                wordings=[phrase(example) for example in found.examples[:EXAMPLES]],
                until=until,
            )

    def _is_founded(self, found: Found, until: date | None) -> bool:
        """Whether its names and numbers were said, its addresses by the user, and its point too."""
        earlier = (self.saved[k].do for k in (found.repeats, found.replaces) if k in self.saved)
        own = "\n".join((*(each.said for each in self.conversation.turns), *earlier))
        text = found.lesson.strip()
        return bool(text) and not (
            unsaid(text, f"{own}\n{self.shown}\n{until and spelled(until)} {until}")
            or _misses_the_point(found)
            or (" and " in text and len(statements(found.quote)) > 1)  # It joins what must part.
            or any(not is_quoted(address, own) for address in addresses(text))
        )

    def _meant(self, quote: str, turn: Turn) -> str:
        """The user's words behind a quote whose typos were mended, or that is of a saved lesson."""
        if is_quoted(quote, turn.said):
            return quote
        said = sentences(turn.said)
        if len(said) == 1 and self._is_saved(quote):
            return turn.said
        return next(iter(get_close_matches(quote, said, 1, TYPOS)), quote)

    def _requoted(self, found: Found, turn: Turn) -> Found:
        """With the quote that was meant, and without what was merely copied from a saved lesson."""
        quote = self._meant(found.quote, turn)
        is_restated = quote == found.quote and (found.repeats or terms(found.lesson) & terms(quote))
        is_misquoted = quote != found.quote and self._is_saved(found.quote)
        is_copied = is_misquoted or (self._is_saved(found.lesson) and not is_restated)
        copied = {"lesson": "", "when": "", "examples": []} if is_copied else {}
        return found.model_copy(update={"quote": quote, **copied})

    def _is_saved(self, text: str) -> bool:
        return any(is_quoted(each.do, text) for each in self.saved.values())

    def _may_mean(self, order: str, item: Withdrawal, lesson: Lesson) -> bool:
        """A small model may pick the wrong lesson, above all if the right one is not there."""
        subject, said = subject_of(order), f"{lesson.when}. {lesson.do}"
        if not subject or subject & terms(said):  # "Forget that" has no subject.
            return True
        # With no English word for forgetting, it is in another language, or a mere correction.
        if subject == terms(order) and not (is_english(order) or REJECTION.match(order)):
            return True
        # A model that quoted the lesson, and not the user, gets no benefit of the doubt.
        return not self._is_saved(item.quote) and Similarity(self.ctx)(order, said) >= SAME_SUBJECT


def _is_covered(new: Draft, earlier: Sequence[Draft]) -> bool:
    """Whether it is a part of an earlier draft, or only quotes again what several of them do."""
    quoted = " ".join(each.do for each in earlier if each.turn == new.turn and not each.reworded)
    is_requoted = bool(quoted) and not new.reworded and terms(new.do) <= terms(quoted)
    return is_requoted or any(is_quoted(new.do, each.do) for each in earlier)


def _narrates(found: Found) -> bool:
    """Whether it reports the turn itself. "I provide day care" is no report of providing."""
    act = _NARRATION.match(found.lesson)
    return act is not None and not (act["act"] == "provides" and "I provide" in found.quote)


def _is_no_fact_of_theirs(found: Found, turn: Turn) -> bool:
    """A small model takes a remark on anyone or anything for a fact about the user."""
    is_a_fact = found.kind == "fact" and not _is_a_rule(found)
    return is_a_fact and is_english(turn.said) and is_about_others(turn.said)


def _is_for_once(found: Found) -> bool:
    return says_once(found.quote) and not says_for_good(found.quote)


def _is_a_rule(found: Found) -> bool:
    """A small model words an order as a taste, and a fact could never become a playbook."""
    is_an_order = states_a_rule(found.quote) and not is_about_self(found.quote)
    return found.kind == "rule" or (found.kind == "fact" and is_an_order)


def _corrects(entry: Entry) -> bool:
    if isinstance(entry, NoLesson):
        return entry.is_ == "complaint"
    return entry.is_ == "general_rule" or any(map(_is_a_rule, entry.lessons))


def _holds(turn: Turn, quote: str, entry: Entry) -> bool:
    """Only a rule may consist of code or of words in quotation marks."""
    if not is_quoted(quote, turn.said) or is_acknowledgement(quote):
        return False
    return entry.is_ == "general_rule" or is_quoted(prose(quote), prose(turn.said))


def _can_stand_in(quote: str) -> bool:
    return says_for_good(quote) or not is_question(quote)


def _misses_the_point(found: Found) -> bool:
    """A small model sometimes says that the user wants changes, and not which."""
    code = identifiers(found.quote)
    if code and not any(mentions(found.lesson, each) for each in code):
        return True
    said = terms(found.quote)
    is_long = len(said) >= (LONG_FACT_TERMS if found.kind == "fact" else LONG_QUOTE_TERMS)
    return is_long and len(said & terms(found.lesson)) <= len(said) / 4


def _day(text: str | None) -> date | None:
    try:
        return date.fromisoformat((text or "")[:10])
    except ValueError:
        return None
