"""Choose, by a classifier's scores, the passages of a turn that each hold one lesson."""

from collections.abc import Callable

from reflexio_langgraph.learning.reading.classifier import Chances, place_after
from reflexio_langgraph.text.attributes import attribute
from reflexio_langgraph.text.corrections import (
    REJECTION,
    is_about_self,
    is_ban,
    says_for_good,
    says_once,
    states_a_rule,
)
from reflexio_langgraph.text.names import identifiers
from reflexio_langgraph.text.own_words import prose
from reflexio_langgraph.text.requests import asks_for_something, is_question, request_likeness
from reflexio_langgraph.text.sentences import (
    clause_splits,
    leans_back,
    points_back,
    sentence_spans,
    sentences,
    statements,
)
from reflexio_langgraph.text.terms import terms

Rate = Callable[[str], Chances]
Span = tuple[int, int]

# The bars were set by benchmarks/extraction.py.
CERTAIN = 0.95
SURE = 0.85
LIKELY = 0.5
ARGUABLE = 0.4
PLAUSIBLE = 0.3
"""Enough for a short reaction, and for a sentence once its whole turn has passed."""
POSSIBLE = 0.1
"""Enough where something besides the classifier speaks for a text."""
NEW_SUBJECT = 0.25
SENTENCES = 24
FEW_SENTENCES = 3
LESSON_CHARS = 1_200
SHORT_CHARS = 150


def passages(said: str, rate: Rate, reply: str | None, *, with_a_failure: bool) -> list[str]:
    """The lessons in a turn, in the user's own words, without what stands beside them.

    Args:
        reply: What the agent said before it, if anything.
    """
    bar = POSSIBLE if with_a_failure else _bar(said, rate, reply)
    if not said or not _teaches(said, rate, bar):
        return []
    texts = [
        text
        for text in _cut(said, rate)
        if len(text) <= LESSON_CHARS
        and (says_for_good(text) or not (is_question(text) or says_once(text)))
        and not (reply is None and _is_part_of_the_task(text, said, rate))
    ]
    # A long turn can pass by chance, so some part of it must be convincing on its own.
    return texts if any(_lasting(text, rate) >= min(bar, LIKELY) for text in texts) else []


def is_private(said: str, rate: Rate) -> bool:
    """Whether some sentence of a turn asks that it not be saved."""
    scores = map(rate, sentences(said)[:SENTENCES])
    return any(each.label == "private" and each.of["private"] >= each.lasting for each in scores)


def is_a_detail(said: str, rate: Rate, reply: str) -> bool:
    """Whether a turn seems only to give the agent what it asked for, such as a date or a choice."""
    return asks_for_something(reply) and rate(said).lasting < PLAUSIBLE


def _bar(said: str, rate: Rate, reply: str | None) -> float:
    if any(map(_has_a_lessons_form, (said, *sentences(said)[:SENTENCES]))):
        return POSSIBLE
    if says_for_good(prose(said)):
        return PLAUSIBLE
    # An answer to the agent's question is nearly always a task's detail.
    if place_after(reply) == "answer":
        return SURE
    # Edits to code read like rules. Elsewhere, a short reaction that might be a rule mostly is one.
    if reply and _is_a_reaction(said, rate, reply) and not _is_about_code(f"{reply}\n{said}"):
        return PLAUSIBLE
    # A turn that both complains and teaches has its score split between the two.
    return max(LIKELY, rate(said).bars["teaches"] - rate(said).of["mistake"])


def _is_a_reaction(said: str, rate: Rate, reply: str) -> bool:
    """Whether it is a short word on the answer, and not a new request or a detail asked for."""
    is_new = rate(said).of["none"] >= NEW_SUBJECT
    return len(said) <= SHORT_CHARS and not is_new and not asks_for_something(reply)


def _is_about_code(text: str) -> bool:
    return "`" in text or bool(identifiers(text))


def _teaches(said: str, rate: Rate, bar: float) -> bool:
    """The talk around a rule must not drown it."""
    each = sentences(said)[:SENTENCES]
    is_talk = len(each) > FEW_SENTENCES or (len(each) > 1 and len(said) > SHORT_CHARS)
    return _lasting(said, rate) >= bar or (is_talk and any(rate(s).lasting >= SURE for s in each))


def _lasting(text: str, rate: Rate) -> float:
    """Nor must a "No, that's wrong." drown the rule that follows it."""
    rules = filter(states_a_rule, sentences(text)[1:2] if REJECTION.match(text) else ())
    return max(rate(each).lasting for each in (text, *rules))


def _has_a_lessons_form(text: str) -> bool:
    own = prose(text)
    return states_a_rule(own) or attribute(own) in ("name", "home")


def _is_part_of_the_task(text: str, said: str, rate: Rate) -> bool:
    """Whether text from an opening turn is a detail of the task: it is not about its speaker."""
    sentence = next((each for each in sentences(said) if text in each), text)
    if is_about_self(sentence) or says_for_good(sentence):
        return False
    return rate(sentence).label != "style" and rate(sentence).lasting < CERTAIN


def _cut(said: str, rate: Rate) -> list[str]:
    said = _up_to_a_paste(said, rate)
    if is_private(said, rate):
        return []
    if spans := _spans(said, rate):
        return [part for start, end in spans for part in _parts(said[start:end], rate)]
    # Its sentences teach only together.
    return [said] if 0 < len(said) <= SHORT_CHARS and rate(said).lasting >= POSSIBLE else []


def _up_to_a_paste(said: str, rate: Rate) -> str:
    for start, end in sentence_spans(said)[:SENTENCES]:
        chances = rate(said[start:end])
        if chances.of["paste"] + chances.of["play"] >= max(PLAUSIBLE, chances.lasting):
            return said[:start]
    return said


def _spans(said: str, rate: Rate) -> list[Span]:
    """Each sentence that teaches, with those before and after it that it needs."""
    found = sentence_spans(said)[:SENTENCES]
    texts = [said[start:end] for start, end in found]
    is_short = len(found) <= FEW_SENTENCES
    # Among many sentences one looks like a lesson by chance, so each must then score higher.
    bar = PLAUSIBLE if is_short else ARGUABLE
    groups: list[list[int]] = []
    for at, text in enumerate(texts):
        is_lesson = rate(text).lasting >= (POSSIBLE if _has_a_lessons_form(text) else bar)
        is_next = bool(groups) and groups[-1][-1] == at - 1
        if is_next and _goes_on(texts[at - 1], text, rate, is_lesson, is_short):
            groups[-1].append(at)
        elif is_lesson:
            lead = [] if groups or not is_short else list(_complaint(texts[:at], rate))
            if not lead and at > 0 and (leans_back(text) or points_back(text)):
                lead = [at - 1]
            groups.append([*lead, at])
    return [(found[group[0]][0], found[group[-1]][1]) for group in groups]


def _goes_on(last: str, text: str, rate: Rate, is_lesson: bool, is_short: bool) -> bool:
    """Whether a sentence belongs to the lesson that ended with the last."""
    if last.endswith(":"):
        return True
    if is_lesson:
        return leans_back(text) or points_back(text) or not terms(text)
    # What follows a ban, and asks for nothing new, says why or what to do instead.
    if is_short and is_ban(last) and terms(text) and not request_likeness(text):
        return True
    return not _is_aside(text, rate) and (leans_back(text) or not terms(text))


def _complaint(before: list[str], rate: Rate) -> range:
    """The "No." or the complaint that leads up to a turn's first lesson."""
    asides = (n for n, s in enumerate(before, 1) if _is_aside(s, rate) and not REJECTION.match(s))
    return range(max(asides, default=0), len(before))


def _is_aside(text: str, rate: Rate) -> bool:
    return text.endswith("?") or rate(text).label == "none"


def _parts(text: str, rate: Rate) -> list[str]:
    """The single statements in a passage, less a request that ends it."""
    for head, rest in clause_splits(text):
        is_request = is_question(rest) or (
            asks_for_something(rest) and rate(rest).lasting < POSSIBLE
        )
        if is_request and len(terms(head)) > 1 and rate(head).lasting >= LIKELY:
            text = head
            break
    parts = statements(text)
    stand_alone = all(rate(part).lasting >= POSSIBLE and not leans_back(part) for part in parts)
    return parts if stand_alone else [text]
