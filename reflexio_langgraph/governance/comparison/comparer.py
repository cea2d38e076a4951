"""Compare two lessons by their words and an embedder alone. When unsure, both are kept."""

from enum import Enum, IntEnum
from itertools import combinations, product
from statistics import fmean

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison.advice import (
    Stance,
    covers,
    echoes,
    replaces_a_part,
    stance,
)
from reflexio_langgraph.records import Lesson, strength
from reflexio_langgraph.text import lexicon
from reflexio_langgraph.text.attributes import announces_a_change, attribute, moved_to
from reflexio_langgraph.text.claims import Claims, Terms, claims, slot
from reflexio_langgraph.text.corrections import REJECTION, is_general, points_at_one, says_for_good
from reflexio_langgraph.text.requests import is_request

# Similarities of two situations, set by benchmarks/consolidation.py.
_LOOSELY_RELATED = 0.15
_RELATED = 0.28
_ALIKE = 0.5
# A lesson gathered from this many other requests outweighs one correction that names another value.
_ESTABLISHED = 2
_PLACE, _NO_PLACE = "a town, a city or a country", "software, a product or a company department"
_ATTRIBUTE_TERMS = 5  # A longer text says more than where someone lives.

# Some embedders score any two texts 0.7. What these score together is taken as zero.
_UNRELATED = ("renew my passport", "compile with warnings", "tomato soup recipe", "who won today")


class _Baseline:
    """The cosine that this memory's embedder gives unrelated texts, once it is measured."""

    cosine: float | None = None


class Similarity:
    """How alike two texts are, on one scale for every embedder. The store caches the vectors."""

    def __init__(self, ctx: Context) -> None:
        self._store, self._baseline = ctx.ledger.store, ctx.singleton(_Baseline)

    def __call__(self, one: str, other: str) -> float:
        """1 for the same text, and about 0 for unrelated ones."""
        if one == other:
            return 1.0
        if self._baseline.cosine is None:
            typical = fmean(self._cosine(*pair) for pair in combinations(_UNRELATED, 2))
            self._baseline.cosine = min(max(typical, 0.0), 0.95)
        return (self._cosine(one, other) - self._baseline.cosine) / (1 - self._baseline.cosine)

    def _cosine(self, one: str, other: str) -> float:
        vectors = self._store.embed([one, other])
        return float(vectors[0] @ vectors[1])


class Relation(Enum):
    SAME = "same"
    DISTINCT = "distinct"
    NEGATION = "negation"
    CHANGE = "change"
    """Another value for something that has only one, or an announced change."""
    CONFLICT = "conflict"
    """Worth a person's look, but too uncertain to cost either lesson its place."""

    @property
    def clashes(self) -> bool:
        return self not in (Relation.SAME, Relation.DISTINCT)


class _Closeness(IntEnum):
    APART = 0
    RELATED = 1
    ALIKE = 2
    SAME = 3


class Comparer:
    def __init__(self, ctx: Context) -> None:
        self.similar = Similarity(ctx)

    def relate(self, new: Lesson, old: Lesson) -> Relation:
        """Whether one of a user's lessons repeats another, changes it, or may contradict it."""
        found = self.stance(new, old)
        if found is Stance.SAME:
            return Relation.SAME if self._is_repeat(new, old) else Relation.DISTINCT
        if _gives_another_value(new, old) and self._is_literal(new) and self._is_literal(old):
            return Relation.CHANGE if _is_only_that(old) else Relation.CONFLICT
        is_announced = announces_a_change(new.do)
        if found is Stance.UNRELATED and not (is_announced and replaces_a_part(new.do, old.do)):
            return Relation.DISTINCT
        if _is_account(new) and _is_account(old) and found is not Stance.NEGATED:
            return Relation.DISTINCT
        near = self._closeness(new, old)
        is_rule = is_announced or is_general(new.do) or is_general(old.do)
        if _is_request(new) or _is_request(old):
            # A request's details are incidental to a rule, and are the whole point of a case.
            is_for_all = is_announced or (says_for_good(new.do) and not points_at_one(new.do))
            is_case = not is_rule or (found is Stance.OTHER_VALUE and not is_for_all)
            if is_case and (near < _Closeness.SAME or len(old.wordings) >= _ESTABLISHED):
                is_doubtful = near >= _Closeness.ALIKE and found is Stance.NEGATED
                return Relation.CONFLICT if is_doubtful else Relation.DISTINCT
            near = _Closeness.SAME if near else near
        if near < _Closeness.ALIKE:
            return Relation.DISTINCT
        if near < _Closeness.SAME or (new.expires_at and not old.expires_at):
            return Relation.CONFLICT
        if found is Stance.NEGATED:
            return Relation.NEGATION
        if found is Stance.OTHER_VALUE:
            is_plain = is_announced or REJECTION.match(new.do) or says_for_good(new.do)
        else:
            is_plain = is_announced and replaces_a_part(new.do, old.do)
        return Relation.CHANGE if is_plain else Relation.CONFLICT

    def stance(self, one: Lesson, other: Lesson) -> Stance:
        """How the advice compares, whatever the situations."""
        return stance(one.do, other.do, _given(one, other))

    def supports(self, one: Lesson, other: Lesson) -> bool:
        """Whether two users give the same advice for the same kind of situation."""
        if not can_merge(one, other) or not echoes(one.do, other.do, _given(one, other)):
            return False
        # Two requests with little in common are still of a kind if the advice is about both.
        about = min(self.similar(one.when, other.do), self.similar(other.when, one.do))
        return about >= _RELATED or self._likeness(one, other) >= _LOOSELY_RELATED

    def dissents(self, one: Lesson, other: Lesson) -> bool:
        """Whether one advises against the other."""
        found = self.stance(one, other)
        if not found.disagrees or (_is_account(one) and found is not Stance.NEGATED):
            return False
        needed = _Closeness.RELATED
        if found is Stance.OTHER_VALUE and claims(one.do).values:
            # Another name or number may well be right for another request.
            needed = (
                _Closeness.SAME if _is_request(one) and _is_request(other) else _Closeness.ALIKE
            )
        return self._closeness(one, other) >= needed

    def nearness(self, one: Lesson, other: Lesson) -> float:
        """How likely they are to be about one matter, by situation or by advice."""
        whole = self.similar(f"{one.when}. {one.do}", f"{other.when}. {other.do}")
        return max(whole, self.similar(one.do, other.do), self.similar(one.when, other.when))

    def says_no_more(self, lesson: Lesson, shared: Lesson) -> bool:
        """Whether a user would lose nothing by getting the shared lesson in place of theirs."""
        return covers(shared.do, lesson.do, _given(lesson, shared))

    def _is_literal(self, lesson: Lesson) -> bool:
        """Whether a move that it speaks of, if any, is to a place."""
        name = moved_to(lesson.do)
        return name is None or self.similar(name, _PLACE) >= self.similar(name, _NO_PLACE)

    def _is_repeat(self, new: Lesson, old: Lesson) -> bool:
        """Whether they can merge: the text that is kept must lose no content and no authority."""
        given = _given(new, old)
        if not covers(old.do, new.do, given):
            is_kept = strength(new.source) >= strength(old.source)
        else:
            is_kept = covers(new.do, old.do, given) or strength(old.source) >= strength(new.source)
        if not is_kept or not can_merge(new, old):
            return False
        if new.kind == "fact" or (new.tools and new.tools == old.tools):
            return True
        is_loose = (
            _is_request(new) or _is_request(old) or claims(new.when).terms & claims(old.when).terms
        )
        return self._closeness(new, old) >= (_Closeness.RELATED if is_loose else _Closeness.ALIKE)

    def _closeness(self, one: Lesson, other: Lesson) -> _Closeness:
        a, b = claims(one.when), claims(other.when)
        if (a.sequence == b.sequence and a.words) or one.when == other.when:
            return _Closeness.SAME
        if (one.standing and other.standing) or (one.when, other.when) == (one.do, other.do):
            return _Closeness.SAME
        if are_contrasted(one, other):
            return _Closeness.APART
        similarity = self.similar(one.when, other.when)
        x, y = a.terms - lexicon.ACTIVITIES, b.terms - lexicon.ACTIVITIES
        if x and x == y:
            return _Closeness.SAME
        is_part = x & y and (x <= y or y <= x) and similarity >= _RELATED
        if similarity >= _ALIKE or is_part:
            return _Closeness.ALIKE
        return _Closeness.RELATED if self._likeness(one, other) >= _RELATED else _Closeness.APART

    def _likeness(self, one: Lesson, other: Lesson) -> float:
        """The highest similarity between the wordings of their situations."""
        pairs = (
            *((one.when, wording) for wording in (other.when, *other.wordings)),
            *((wording, other.when) for wording in one.wordings),
        )
        return max(self.similar(*pair) for pair in pairs)


def can_merge(one: Lesson, other: Lesson) -> bool:
    paths_differ = one.tools and other.tools and one.tools != other.tools
    return not paths_differ and (one.kind == "fact") == (other.kind == "fact")


def are_contrasted(one: Lesson, other: Lesson) -> bool:
    """Whether they name different cases, as "internal mail" and "external mail" do."""
    a, b = claims(one.when), claims(other.when)
    only_a, only_b = a.terms - b.terms, b.terms - a.terms
    if any(lexicon.exclude_each_other(p, q) for p, q in product(only_a, only_b)):
        return not (_is_request(one) and _is_request(other))
    if _is_request(one) or _is_request(other) or one.when == one.do:
        return False
    if (a.terms - a.wanted) & b.wanted or (b.terms - b.wanted) & a.wanted:
        return True
    # Descriptions in parallel are meant to be told apart.
    x, y = slot(a, b) or ((), ())
    own_a, own_b = _narrowing(a, x), _narrowing(b, y)
    return bool((own_a and own_b) or (only_a & a.values and only_b & b.values))


def _given(one: Lesson, other: Lesson) -> Terms:
    """The terms of both situations, skipping one that only repeats its advice."""
    a, b = (claims("" if each.when == each.do else each.when) for each in (one, other))
    return (a.terms | b.terms) - (a.values ^ b.values)


def _gives_another_value(new: Lesson, old: Lesson) -> bool:
    if new.expires_at and not old.expires_at:
        return False
    what = attribute(new.do)
    # An application's extractor may name a topic of its own.
    is_own_topic = new.topic and new.topic != what and new.kind == old.kind == "fact"
    if is_own_topic and str(new.topic).casefold() == str(old.topic).casefold():
        return True
    return what is not None and what == attribute(old.do)


def _is_only_that(lesson: Lesson) -> bool:
    said = claims(lesson.do)
    is_one_point = len(said.each) <= 1 and "and" not in said.sequence
    return attribute(lesson.do) is None or (is_one_point and len(said.terms) <= _ATTRIBUTE_TERMS)


def _is_request(lesson: Lesson) -> bool:
    """Whether its situation is one person's request, rather than a description."""
    if lesson.when == lesson.do or lesson.standing:
        return False
    is_learned = lesson.kind in ("correction", "reflection") and any(
        each.run_id for each in lesson.evidence
    )
    return is_request(lesson.when, likely=is_learned and not lesson.reworded)


def _is_account(lesson: Lesson) -> bool:
    """Whether it recounts a run, so that its names and numbers are that run's and not a rule."""
    return lesson.kind in ("reflection", "strategy") and any(e.run_id for e in lesson.evidence)


def _narrowing(text: Claims, part: tuple[str, ...]) -> set[str]:
    """The words of a part, unless they only say what is being done."""
    verb = {w.term for w in text.words[:1] if w.text.endswith("ing")} & lexicon.ACTIVITIES
    return set(part) - verb - lexicon.FILLER
