"""Whether two pieces of advice agree, from their words alone and whatever their situations.

`given` is the terms of the situation, which advice may repeat or leave unsaid.
"""

from enum import Enum, auto
from itertools import pairwise, product

from reflexio_langgraph.text import lexicon
from reflexio_langgraph.text.claims import (
    Claim,
    Claims,
    Terms,
    amounts,
    are_reversed,
    claims,
    is_number,
    slot,
)

_NOTHING: Terms = frozenset()
_SHORT_CLAIMS = 4  # Among more, some two claims look opposed by chance.


class Stance(Enum):
    SAME = auto()
    UNRELATED = auto()
    NEGATED = auto()
    """It denies all that the other says."""
    OTHER_VALUE = auto()
    """The same instruction with another number, name or choice."""
    OPPOSED = auto()
    """It denies a part of the other, or reverses its steps."""

    @property
    def disagrees(self) -> bool:
        return self not in (Stance.SAME, Stance.UNRELATED)


def stance(new: str, old: str, given: Terms = _NOTHING) -> Stance:
    a, b = claims(new), claims(old)
    if a.sequence == b.sequence and a.each == b.each and (a.words or new == old):
        return Stance.SAME
    if _is_long(a) or _is_long(b):
        return Stance.UNRELATED
    if b.each and all(any(_negates(x, y, given) for x in a.each) for y in b.each):
        return Stance.NEGATED
    if are_reversed(a, b) and _is_mostly_shared(a, b, given):
        return Stance.OPPOSED
    if max(len(a.each), len(b.each)) <= _SHORT_CLAIMS:
        if _denies(a, b, given) or _denies(b, a, given):
            return Stance.OPPOSED
        is_one_case = a.condition <= b.terms | given and b.condition <= a.terms | given
        swapped = {y for x, y in product(a.each, b.each) if _swaps_a_value(a, x, b, y, given)}
        if is_one_case and swapped:
            points = [y for y in b.each if y in swapped or not y.terms <= b.condition]
            return Stance.OTHER_VALUE if len(points) == 1 else Stance.OPPOSED
    is_same = covers(new, old, given) or covers(old, new, given)
    return Stance.SAME if is_same else Stance.UNRELATED


def covers(fuller: str, other: str, given: Terms = _NOTHING) -> bool:
    """Whether one text says all that the other does. It may add a reason or a further point."""
    a, b = claims(fuller), claims(other)
    if a.sequence == b.sequence and a.each == b.each:
        return bool(a.words) or fuller == other
    if not b.each or _differ_by_a_pointer(a, b) or are_reversed(a, b):
        return False
    if a.sequence[:2] == b.sequence[:2] and len(b.sequence) > 2:
        given = _NOTHING  # One sentence with a blank: every word in the blank counts.
    return all(any(_repeats(x, y, given) for x in a.each) for y in b.each)


def echoes(one: str, other: str, given: Terms = _NOTHING) -> bool:
    """Whether two people make the same main point in nearly the same words, among other things."""
    a, b = claims(one), claims(other)
    found = stance(one, other, given)
    if found.disagrees or _differ_by_a_pointer(a, b):
        return False
    if found is Stance.SAME and len(a.each) == len(b.each):
        return True
    shared, extras = a.terms & b.terms, []
    point = shared - given - lexicon.REMOVERS
    for text, theirs in ((a, b), (b, a)):
        on_point = [claim for claim in text.each if claim.terms & point]
        if _is_long(text) or not on_point or not _holds_the_main_point(text, on_point, given):
            return False
        if not all(any(_touches(x, y) for y in theirs.each) for x in on_point):
            return False
        extras.append(_NOTHING.union(*(claim.terms for claim in on_point)) - shared - given)
    # A word on each side may be another choice, and a name or a number is another rule.
    extra = extras[0] | extras[1]
    is_slight = len(extra) <= max(1, len(shared) / 3) and not extra & (a.values | b.values)
    return is_slight and not all(extras)


def is_incompatible(one: str, other: str) -> bool:
    """Whether they differ in a number, a name or a negation, so that neither is the other."""
    a, b = claims(one), claims(other)
    only_a, only_b = a.values - b.terms, b.values - a.terms
    differ = bool(only_a and only_b) or any(map(is_number, only_a | only_b))
    return differ or stance(one, other).disagrees


def can_both_hold(one: str, other: str) -> bool:
    """Whether their form shows that both can be followed: two bans, or a floor under a ceiling."""
    a, b = claims(one), claims(other)
    if stance(one, other).disagrees or not (a.each and b.each):
        return False
    (high, ceiling), (low, floor) = sorted(map(_limit, (a, b)))
    if (high, low) == (-1, 1):
        return floor <= ceiling
    return all(claim.negated for claim in (*a.each, *b.each))


def fills_one_blank(one: str, other: str) -> bool:
    """Whether they are one sentence with different words in one place, as two bans often are."""
    a, b = claims(one), claims(other)
    x, y = slot(a, b) or ((), ())
    return bool(a.terms.intersection(x) and b.terms.intersection(y))


def replaces_a_part(new: str, old: str) -> bool:
    """Whether it is the same sentence with something else in one place, or bans what was asked."""
    a, b = claims(new), claims(old)
    bans = (claim.terms - a.wanted for claim in a.each if claim.negated)
    if any(ban and ban <= b.wanted and b.terms - ban <= a.terms for ban in bans):
        return True
    only_a, only_b = a.terms - b.terms, b.terms - a.terms
    is_like = len(b.each) == 1 and not b.each[0].negated and not _is_additive(a, b)
    return (
        is_like
        and bool(only_a & a.values)
        and len(only_b) == 1
        and only_b <= b.values
        and bool(a.terms & b.terms)
    )


def updates_an_amount(new: str, old: str, acted_on: str) -> bool:
    """Whether it only gives a new figure for the limit in `old`, which a reply has just used."""
    a, b = claims(new), claims(old)
    if len(amounts(new)) != 1 or len(amounts(old)) != 1 or "?" in new:
        return False
    [(number, unit)], [before] = amounts(new), amounts(old)
    rest = {word.term for word in a.words if word.text not in lexicon.UPDATING} - b.terms
    # "Actually, make it 50" is about the task in hand, and "my rent is 900" is no limit.
    names_a_limit = any(word.text in lexicon.LIMITS for word in a.words)
    is_of_a_limit = names_a_limit and bool(b.terms & (lexicon.ABOVE | lexicon.BELOW))
    return is_of_a_limit and rest == {number} and before[1] == unit and before in amounts(acted_on)


def _holds_the_main_point(text: Claims, chosen: list[Claim], given: Terms) -> bool:
    """Whether the chosen claims include the text's first point, or its longest."""
    points = [claim for claim in text.each if claim.terms - given]
    return points[0] in chosen or max(points, key=lambda claim: len(claim.terms)) in chosen


def _is_long(text: Claims) -> bool:
    """Past this, any two texts hold some pair of opposite words, and seeking it is slow."""
    return len(text.terms) > 80 or len(text.each) > 20


def _repeats(x: Claim, y: Claim, given: Terms) -> bool:
    return x.negated == y.negated and _same_terms(x.terms, y.terms, given)


def _negates(x: Claim, y: Claim, given: Terms) -> bool:
    return x.negated != y.negated and _same_terms(x.terms, y.terms, given)


def _same_terms(x: Terms, y: Terms, given: Terms) -> bool:
    """Whether the terms match, ignoring those that restate the situation or say "first"."""
    unsaid = given | {lexicon.term("before")} if x & y else given
    x, y = sorted((x - y, y - x), key=len)
    return not x and y <= unsaid


def _touches(x: Claim, y: Claim) -> bool:
    return x.negated == y.negated and bool(x.terms & y.terms)


def _denies(a: Claims, b: Claims, given: Terms) -> bool:
    """Whether `a` rules out something that `b` asks for. An exception to a rule does not."""
    for ban, wish in product(a.each, b.each):
        if not ban.negated or wish.negated:
            continue
        if any(_repeats(ban, other, given) for other in b.each):
            continue
        banned = ban.terms - a.wanted - lexicon.REMOVERS
        point = banned - given or banned
        is_plain = len(a.each) == 1 or len(point) > 1 or wish == b.each[0]
        if is_plain and point and point <= wish.terms and len(wish.terms - given - a.terms) <= 1:
            return True
    return False


def _swaps_a_value(a: Claims, x: Claim, b: Claims, y: Claim, given: Terms) -> bool:
    only_x, only_y = x.terms - b.terms, y.terms - a.terms
    are_whole = len(a.each) == len(b.each) == 1
    are_alike = are_whole or bool(x.terms & y.terms)
    if x.negated != y.negated or not (are_alike or (x, y) == (a.each[0], b.each[0])):
        return False
    for p, q in product(only_x, only_y):
        are_numbers = are_alike and is_number(p) and is_number(q)
        are_names = (
            are_alike and p in a.values and q in b.values and not is_number(p) and not is_number(q)
        )
        # "Not on Monday" and "not on Friday" can both hold, as can "cc Ann" and "cc Bo".
        are_choices = (are_names or lexicon.exclude_each_other(p, q)) and not x.negated
        if are_numbers or (are_choices and not _is_additive(a, b)):
            rest = only_x - given - {p}, only_y - given - {q}
            is_parallel = len(rest[0] | rest[1]) <= (not are_names or len(x.terms & y.terms) > 1)
            is_exception = _qualifies(a, rest[0], y.terms) or _qualifies(b, rest[1], x.terms)
            if is_parallel and not is_exception and _link(a, p) == _link(b, q):
                return True
    return False


def _qualifies(text: Claims, extra: Terms, shared: Terms) -> bool:
    """Whether an extra word narrows the advice, as "draft" does in "send draft invoices"."""
    pairs = pairwise(text.sequence[1:])  # The first word is the verb, which narrows nothing.
    has_a_name = not all(map(is_number, extra & text.values))
    return has_a_name or any(x in extra and y in shared for x, y in pairs)


def _link(text: Claims, term: str) -> bool:
    """Whether a value is who or where something goes "to", and so not what it goes "as"."""
    return not is_number(term) and ("to", term) in pairwise(text.sequence)


def _is_additive(*texts: Claims) -> bool:
    return all(not lexicon.ADDITIVE.isdisjoint(text.sequence) for text in texts)


def _differ_by_a_pointer(a: Claims, b: Claims) -> bool:
    """Whether they are one sentence but for "from" and "to", say, or for the order of two words."""
    x, y = slot(a, b) or ((), ())
    is_swap = len(x) > 1 and x == y[::-1] and {x[0], x[-1]} <= a.terms
    return bool(x and y) and (is_swap or {*x, *y} <= lexicon.POINTERS)


def _is_mostly_shared(a: Claims, b: Claims, given: Terms) -> bool:
    """Whether the shared words are most of what one of them says."""
    smaller = min(len(a.terms - given), len(b.terms - given))
    return len(a.terms & b.terms - given) >= 0.6 * smaller


def _limit(text: Claims) -> tuple[int, float]:
    """1 and the number if it sets a floor, -1 and the number if a ceiling, else zeros."""
    numbers = [term for term in text.terms if term.replace(".", "", 1).isdecimal()]
    if len(text.each) != 1 or len(numbers) != 1:
        return 0, 0.0
    [claim] = text.each
    side = bool(claim.terms & lexicon.ABOVE) - bool(claim.terms & lexicon.BELOW)
    return -side if claim.negated else side, float(numbers[0])
