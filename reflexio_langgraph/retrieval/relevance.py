"""How well a lesson fits a request, and how well it must: plain functions over records.

The constants are on the default embedder's scale, and were set by benchmarks/recall_quality.py.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

from reflexio_langgraph.records import Lesson
from reflexio_langgraph.records.recall import Explanation
from reflexio_langgraph.text.terms import terms

WORD_WEIGHT = 0.15
IDENTIFIER_WEIGHT = 0.2

BASE_GATE, GATE_GROWTH = 0.18, 0.027
PLAIN_MATCH, UNRELATED = 0.35, 0.12

LOWEST_FLOOR, HIGHEST_FLOOR = 0.26, 0.6
BASE_FLOOR, FLOOR_GROWTH = 0.2, 0.032
FULL_SCOPE = 200
"""Past this many cases, the background alone raises the floor."""
BACKGROUND_RANK, BACKGROUND_WEIGHT = 6, 0.3
SAMENESS_WEIGHT, MOST_SAMENESS = 0.12, 0.6

_WORDINGS_COMPARED = 5


def word_bonus(asked: frozenset[str], lesson: Lesson) -> float:
    """For the share of the request's words that the lesson has. One word alone is half a match."""
    return WORD_WEIGHT * len(asked & terms(lesson_text(lesson))) / (len(asked) + 1)


def identifier_bonus(relevance: float, bar: float) -> float:
    """A rare identifier is enough on its own, and sets a lesson above its look-alikes."""
    return max(bar - relevance, 0) + IDENTIFIER_WEIGHT


def gate(rules: int) -> float:
    """The relevance that one rule needs for all of its owner's rules to be given.

    It is loose, since a rule that is given needlessly costs only its tokens.
    """
    return BASE_GATE + GATE_GROWTH * math.log(max(rules, 1))


def is_beside_the_point(rule: Explanation, best: float) -> bool:
    """Whether it is a fact on some other subject than that of a lesson which plainly fits.

    Such facts distract a model. A correction's low score says less, since it rests mostly on the
    one request that it was taught on.
    """
    return rule.lesson.kind == "fact" and best >= PLAIN_MATCH and rule.relevance < UNRELATED


def floor(size: int, nearest: Sequence[Explanation]) -> float:
    """The relevance that the best of `size` cases reaches by chance, for about one request in 12.

    It rises with the number of lessons, with how near this request is to lessons well down the
    list, and with how alike the best lesson's wordings are, since such a lesson is narrow.
    """
    bar = BASE_FLOOR + FLOOR_GROWTH * math.log(min(max(size, 1), FULL_SCOPE))
    situations = {match.lesson.when: match.similarity for match in nearest}
    if len(situations) >= BACKGROUND_RANK:
        bar += BACKGROUND_WEIGHT * max(sorted(situations.values())[-BACKGROUND_RANK], 0)
    if nearest:
        bar += SAMENESS_WEIGHT * _sameness(max(nearest, key=lambda each: each.relevance).lesson)
    return min(max(bar, LOWEST_FLOOR), HIGHEST_FLOOR)


def lesson_text(lesson: Lesson) -> str:
    return "\n".join((lesson.when, *lesson.wordings, lesson.do))


def _sameness(lesson: Lesson) -> float:
    wordings = [terms(each) for each in (lesson.when, *lesson.wordings)[:_WORDINGS_COMPARED]]
    overlaps = [len(a & b) / math.sqrt(len(a) * len(b) or 1) for a, b in combinations(wordings, 2)]
    return min(fmean(overlaps or [0]), MOST_SAMENESS)
