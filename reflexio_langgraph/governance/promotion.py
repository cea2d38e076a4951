"""Turning advice that recurs across users into a candidate, one changed lesson at a time."""

from collections.abc import Sequence
from typing import NamedTuple

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison import Comparer, Opinion, ask_judge, is_incompatible
from reflexio_langgraph.governance.conflicts import close_conflicts
from reflexio_langgraph.governance.neighbours import LEARNING, current, ids_of, nearest, without
from reflexio_langgraph.governance.precedence import (
    defer_to_playbooks,
    flag_contradiction,
    impose_on_everyone,
)
from reflexio_langgraph.governance.skills import propose_skill
from reflexio_langgraph.governance.support import counts, has_quorum, recount, save_recount, tally
from reflexio_langgraph.governance.wording import word
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.records import Lesson, strength

_PEERS = 24
_CROWDED = 8
# How many of a shared lesson's supporters a newcomer is compared with, beside its own text.
_SPOKESMEN = 4
# What the model is shown, and the similarity below which it is not (benchmarks/consolidation.py).
_SHORTLIST, _SHARED_SHORTLIST = 8, 3
_WORTH_ASKING = 0.22


class _Sides(NamedTuple):
    """How other lessons stand to one: by their words, or else by the model's opinion."""

    lesson: Lesson
    comparer: Comparer
    opinions: dict[str, Opinion]

    def agrees(self, other: Lesson) -> bool:
        return self.opinions.get(other.id) == "same" or self.comparer.supports(self.lesson, other)

    def objects(self, other: Lesson) -> bool:
        if self.comparer.dissents(self.lesson, other):
            return True
        return self.opinions.get(other.id) == "opposite" and not self.agrees(other)


def promote(ctx: Context, tx: Transaction, lesson_id: str) -> None:
    """Bring the shared lessons in line with one lesson, which may be inactive or gone."""
    lesson = tx.lesson(lesson_id)
    if lesson is None:
        return
    if lesson.shared:
        if lesson.status == "active":
            impose_on_everyone(ctx, tx, lesson)
        return
    if lesson.status != "active" and lesson.conflicts:  # It was quarantined.
        lesson = tx.save_lesson(close_conflicts(tx, lesson, by=LEARNING), "resolved", by=LEARNING)
    if not counts(lesson):
        for near in _shared_near(ctx, lesson):
            if lesson.id in (*near.supporters, *near.dissent) and (shared := tx.lesson(near.id)):
                save_recount(tx, shared, recount(ctx, tx, shared, only=[lesson.id]))
        return
    if (placed := defer_to_playbooks(ctx, tx, lesson)) != lesson:
        lesson = tx.save_lesson(placed, "ranked", by=LEARNING, reason="compared with the playbooks")
    # One finding is one candidate: a tool path is proposed only as a skill, as is a skill's step.
    if not propose_skill(ctx, tx, lesson) and not lesson.tools:
        _share(ctx, tx, lesson)


def _shared_near(ctx: Context, lesson: Lesson) -> list[Lesson]:
    shelves = ctx.ledger.active(None), ctx.ledger.inactive(None)
    return [each for shelf in shelves for each in nearest(ctx, shelf, lesson)]


def _share(ctx: Context, tx: Transaction, lesson: Lesson) -> None:
    peers = _peers(ctx, lesson)
    sides = _Sides(lesson, Comparer(ctx), _opinions(ctx, lesson, peers))
    opponents = [peer for peer in peers if sides.objects(peer)]
    allies = _allies(sides, [peer for peer in peers if peer not in opponents])
    is_enough = has_quorum(ctx, allies)
    if is_enough:  # Or two workers could each make the candidate.
        tx.take_turns(None)
    run_ids = [each.run_id for each in lesson.evidence[-1:] if each.run_id]
    has_home, opposed = False, None
    for near in _shared_near(ctx, lesson):
        if near.kind == "skill":
            continue
        joins = not has_home and _belongs(ctx, sides, allies, near)
        objects = not joins and sides.objects(near)
        was_counted = lesson.id in (*near.supporters, *near.dissent)
        if not (joins or objects or was_counted) or not (shared := tx.lesson(near.id)):
            continue
        # It may have been edited, and now say something else. What a person chose stands.
        stays = joins or (not objects and lesson.id in shared.weighed)
        supporters = shared.supporters if stays else without(shared.supporters, lesson.id)
        dissent = shared.dissent if objects else without(shared.dissent, lesson.id)
        if joins:
            has_home = True
            agreeing = [each for each in allies if not sides.comparer.dissents(each, shared)]
            supporters = (*supporters, *ids_of(agreeing))
            dissent = without((*dissent, *ids_of(opponents)), *supporters)
        elif objects:
            # Its user's earlier word for it is now in doubt.
            supporters, dissent = without(supporters, *lesson.conflicts), (*dissent, lesson.id)
            opposed = opposed or (shared.id if shared.status == "active" else None)
        counted = recount(ctx, tx, shared, supporters=supporters, dissent=dissent, only=[lesson.id])
        save_recount(tx, shared, counted, run_ids)
    if is_enough and not has_home:
        _nominate(ctx, tx, allies, opponents, revises=opposed)


def _peers(ctx: Context, lesson: Lesson) -> list[Lesson]:
    """Other users' lessons near this one, nearest first."""
    limit = max(_PEERS, 4 * ctx.settings.quorum)
    found = nearest(ctx, ctx.ledger.everyones(), lesson, limit)
    are_few = len({each.user_id for each in found}) <= ctx.settings.quorum
    if are_few and len(found) >= limit - 1 and Comparer(ctx).supports(found[-1], lesson):
        # One user's many variations of it may be hiding the other users.
        found = nearest(ctx, ctx.ledger.everyones(), lesson, _CROWDED * limit)
    return [each for each in found if each.user_id != lesson.user_id and counts(each)]


def _allies(sides: _Sides, peers: Sequence[Lesson]) -> list[Lesson]:
    """The lesson and those that agree with it, directly or through another."""
    direct, comparer = [peer for peer in peers if sides.agrees(peer)], sides.comparer
    first = direct[:_SPOKESMEN]
    further = (
        peer
        for peer in peers
        if peer not in direct
        and sides.opinions.get(peer.id) is None
        and not is_incompatible(peer.do, sides.lesson.do)
        and any(comparer.supports(peer, each) for each in first)
    )
    return [sides.lesson, *direct, *further]


def _opinions(ctx: Context, lesson: Lesson, peers: Sequence[Lesson]) -> dict[str, Opinion]:
    """One call on a shortlist of a fixed size, and none unless something could come of it."""
    if not ctx.models.has("generation") or lesson.source == "tool":
        return {}
    comparer = Comparer(ctx)

    def shortlist(lessons: Sequence[Lesson], size: int) -> list[Lesson]:
        fits = {each.id: comparer.nearness(lesson, each) for each in lessons}
        ranked = sorted(lessons, key=lambda each: -fits[each.id])
        return [each for each in ranked if fits[each.id] >= _WORTH_ASKING and not each.tools][:size]

    shared = shortlist(_shared_near(ctx, lesson), _SHARED_SHORTLIST)
    others = shortlist(peers, max(_SHORTLIST, 2 * ctx.settings.quorum))
    is_worth_asking = shared or has_quorum(ctx, [lesson, *others])
    return ask_judge(ctx, lesson, [*shared, *others]) if is_worth_asking else {}


def _belongs(ctx: Context, sides: _Sides, allies: Sequence[Lesson], shared: Lesson) -> bool:
    """Whether a lesson supports a shared one, whose text a reviewer may have rewritten."""
    if sides.objects(shared):
        return False
    # Only the first supporters speak for it, or each newcomer could lead it further away.
    first = shared.supporters[:_SPOKESMEN]
    if sides.agrees(shared) or not set(ids_of(allies[1:])).isdisjoint(first):
        return True
    return any(map(sides.agrees, filter(None, map(ctx.ledger.lesson, first))))


def _nominate(
    ctx: Context,
    tx: Transaction,
    allies: Sequence[Lesson],
    opponents: Sequence[Lesson],
    *,
    revises: str | None,
) -> None:
    supporters = [each for each in current(tx, ids_of(allies)) if counts(each)]
    if not has_quorum(ctx, supporters):
        return
    # An operator's lesson for one user is not an operator's rule for all.
    sources = ("user" if each.source == "operator" else each.source for each in supporters)
    blank = Lesson(
        when="", do="", status="candidate", revises=revises, source=max(sources, key=strength)
    )
    candidate = word(ctx, blank, supporters, ask=True)
    candidate = recount(ctx, tx, candidate, supporters=ids_of(allies), dissent=ids_of(opponents))
    tx.save_lesson(
        flag_contradiction(ctx, candidate),
        "nominated",
        by=LEARNING,
        reason=tally(candidate),
        run_ids=[each.run_id for each in candidate.evidence if each.run_id],
    )
