"""Telling rules from cases, and lessons about a tool from both.

A rule ("never push to main") seldom resembles the requests that it governs, and costs only a few
tokens where it is needless. A case ("this ticket goes to billing") is the answer to one request,
and misleads wherever it does not fit. Cases give themselves away by coming in sets: the same words
around a different value.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import dropwhile, pairwise, takewhile

from reflexio_langgraph.records import Lesson
from reflexio_langgraph.text.corrections import is_general
from reflexio_langgraph.text.names import identifiers, tool_named_by
from reflexio_langgraph.text.terms import word_parts

Words = tuple[str, ...]

MOST_RULES = 60
"""Nobody states more rules than this. Past it, a correction must say that it is general."""

_RULE_CHARS = 400  # A longer text costs more than a few tokens where it is needless.
_SLOT_WORDS = 6
_OPENING_WORDS = 2
_PLAIN_TEMPLATE_WORDS = 3  # Fewer shared words than this may be chance, unless many share them.
_MANY = 4


def rules_among(lessons: Sequence[Lesson]) -> list[Lesson]:
    """The facts, and the corrections that are not one of a set of cases."""
    corrections = [each for each in lessons if each.kind == "correction" and each.source != "tool"]
    cases = _cases(corrections, _advice) | _cases(corrections, _beyond_the_situation)
    rules = [each for each in corrections if each.id not in cases and len(each.do) <= _RULE_CHARS]
    if len(rules) > MOST_RULES:
        rules = [each for each in rules if is_general(each.do)]
    ids = {each.id for each in rules}
    return [each for each in lessons if each.kind == "fact" or each.id in ids]


def tools_of(lesson: Lesson, *, is_rule: bool) -> set[str]:
    """The names, in lower case, of the tools that a lesson may be about.

    A path through several tools is about its request, and so is a case that names one.
    """
    if lesson.tools:
        return {lesson.tools[0].casefold()} if len(lesson.tools) == 1 else set()
    if named := tool_named_by(lesson.when):
        return {named.casefold()}
    return set(identifiers(f"{lesson.when}\n{lesson.do}")) if is_rule else set()


def template(first: Words, second: Words) -> Words:
    """The words that two texts share, if they differ only in what fills one short slot."""
    head = _shared_start(first, second)
    tail = _shared_start(first[head:][::-1], second[head:][::-1])
    short, long = sorted(len(each) - head - tail for each in (first, second))
    if head + tail < max(short, _OPENING_WORDS) or not 0 < short <= long <= _SLOT_WORDS:
        return ()
    return (*first[:head], *first[len(first) - tail :])


def _advice(lesson: Lesson) -> Words:
    return word_parts(lesson.do)


def _beyond_the_situation(lesson: Lesson) -> Words:
    """For advice that repeats its request before it answers it."""
    asked = set(word_parts(lesson.when))
    return tuple(dropwhile(asked.__contains__, word_parts(lesson.do)))


def _cases(lessons: Sequence[Lesson], wording: Callable[[Lesson], Words]) -> set[str]:
    advice = {each.id: wording(each) for each in lessons}
    situations = {advice[each.id]: each.when for each in lessons}
    paired: set[Words] = set()
    plain: set[Words] = set()
    for one, other in _neighbours(situations):
        shared = template(one, other)
        if shared and situations[one] != situations[other] and not is_general(" ".join(shared)):
            paired |= {one, other}
            plain |= {one, other} if len(shared) >= _PLAIN_TEMPLATE_WORDS else set()
    # An opening that is mostly used by pairs marks a whole set, its longest values included.
    everyone, pairs = (Counter(t[:_OPENING_WORDS] for t in texts) for texts in (situations, paired))
    openings = {each for each, count in pairs.items() if count >= max(_MANY, everyone[each] / 2)}
    return {
        id_ for id_, text in advice.items() if text in plain or text[:_OPENING_WORDS] in openings
    }


def _neighbours(texts: Collection[Words]) -> Iterator[tuple[Words, Words]]:
    """The pairs that begin most alike, and those that end most alike."""
    yield from pairwise(sorted(texts))
    yield from pairwise(sorted(texts, key=lambda text: text[::-1]))


def _shared_start(first: Words, second: Words) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))
