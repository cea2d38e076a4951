"""Which is served when a user's lesson and a playbook disagree.

The answer is kept on the user's lesson, so that a playbook says nothing about who differs from it.
"""

from collections.abc import Iterable

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison import Comparer
from reflexio_langgraph.governance.conflicts import open_conflict
from reflexio_langgraph.governance.neighbours import LEARNING, current, ids_of, nearest, without
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.records import Lesson

CONTRADICTS = "It contradicts a playbook that is in service."

_FIRST = 32


def defer_to_playbooks(ctx: Context, tx: Transaction, lesson: Lesson) -> Lesson:
    """A user's lesson, placed against the playbooks near it, for the caller to save."""
    known = current(tx, (*lesson.outranked_by, *lesson.parts))
    for playbook in (*known, *nearest(ctx, ctx.ledger.active(None), lesson)):
        lesson = _placed(Comparer(ctx), lesson, playbook)
    return lesson


def impose_on_nearest(ctx: Context, tx: Transaction, playbook: Lesson) -> None:
    """Place the users' lessons closest to a new or changed playbook. The worker does the rest."""
    known = current(tx, playbook.dissent)
    _impose(ctx, tx, playbook, (*known, *nearest(ctx, ctx.ledger.everyones(), playbook, _FIRST)))


def impose_on_everyone(ctx: Context, tx: Transaction, playbook: Lesson) -> None:
    _impose(ctx, tx, playbook, _on_topic(ctx, playbook))


def _on_topic(ctx: Context, shared: Lesson) -> list[Lesson]:
    """Users' lessons on a shared lesson's topic, nearest first until they are unrelated."""
    comparer, limit = Comparer(ctx), 2 * _FIRST
    while True:
        lessons = nearest(ctx, ctx.ledger.everyones(), shared, limit)
        rim = lessons[-_FIRST // 4 :]
        goes_on = any(comparer.dissents(e, shared) or comparer.supports(e, shared) for e in rim)
        if len(lessons) < limit or not goes_on:
            return lessons
        limit *= 4


def _impose(ctx: Context, tx: Transaction, playbook: Lesson, lessons: Iterable[Lesson]) -> None:
    comparer = Comparer(ctx)
    for lesson in {each.id: each for each in lessons}.values():
        if _placed(comparer, lesson, playbook) != lesson and (stored := tx.lesson(lesson.id)):
            reason = f"compared with playbook {playbook.id}"
            tx.save_lesson(
                _placed(comparer, stored, playbook), "ranked", by=LEARNING, reason=reason
            )


def contradicted_by(ctx: Context, shared: Lesson) -> list[Lesson]:
    """The playbooks that a shared lesson disagrees with, where an agent could be given both."""
    ours, comparer = set(shared.agent_versions), Comparer(ctx)
    return [
        other
        for other in nearest(ctx, ctx.ledger.active(None), shared)
        if not (ours and other.agent_versions and ours.isdisjoint(other.agent_versions))
        and (comparer.dissents(shared, other) or comparer.relate(shared, other).clashes)
    ]


def outranked_by(ctx: Context, shared: Lesson) -> list[Lesson]:
    """The users' lessons that a shared one hides once it is approved, unless as a default."""
    if shared.kind == "skill":
        return []
    comparer, known = Comparer(ctx), filter(None, map(ctx.ledger.lesson, shared.dissent))
    lessons = {each.id: each for each in (*known, *_on_topic(ctx, shared))}
    return [each for each in lessons.values() if comparer.dissents(each, shared)]


def flag_contradiction(ctx: Context, candidate: Lesson) -> Lesson:
    flags = without(candidate.flags, CONTRADICTS)
    return candidate.replace(
        flags=(*flags, CONTRADICTS) if contradicted_by(ctx, candidate) else flags
    )


def confront_playbooks(ctx: Context, tx: Transaction, playbook: Lesson) -> None:
    """Open a conflict with each playbook that disagrees. Only a person takes one away."""
    for other in current(tx, ids_of(contradicted_by(ctx, playbook))):
        if other.status == "active":
            open_conflict(tx, playbook.id, other.id, Comparer(ctx).relate(playbook, other))


def _placed(comparer: Comparer, lesson: Lesson, playbook: Lesson) -> Lesson:
    outranked_by = without(lesson.outranked_by, playbook.id)
    parts = without(lesson.parts, playbook.id)
    if playbook.kind != "skill" and comparer.dissents(lesson, playbook):
        if playbook.overridable and lesson.verified:
            parts = (*parts, playbook.id)
        else:
            outranked_by = (*outranked_by, playbook.id)
    return lesson.replace(outranked_by=tuple(sorted(outranked_by)), parts=tuple(sorted(parts)))
