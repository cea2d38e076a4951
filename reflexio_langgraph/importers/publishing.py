"""Saving what was read. Nothing is saved twice, so running an import again resumes it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import InputError
from reflexio_langgraph.governance import consolidate
from reflexio_langgraph.governance.decisions import Decision, put_in_force
from reflexio_langgraph.governance.support import recount
from reflexio_langgraph.importers.found import Conversation, ForeignLesson, Found, Problem
from reflexio_langgraph.learning import intake
from reflexio_langgraph.learning.cleaning import clean_advice
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.memory import Reflexio
from reflexio_langgraph.records import Evidence, Lesson


@dataclass(slots=True)
class Summary:
    """How many conversations and ready-made lessons went each way."""

    new: int = 0
    seen: int = 0
    without_user: int = 0
    """Left out: they would teach nobody."""
    problems: int = 0
    formats: dict[str, int] = field(default_factory=dict, compare=False)
    """How many conversations were recognised as each format."""
    unused: dict[str, int] = field(default_factory=dict, compare=False)
    """How many came with each field or signal that was not read."""

    def note(self, found: Found) -> None:
        if isinstance(found, Conversation):
            for counts, names in ((self.formats, [found.format]), (self.unused, found.unused)):
                counts.update({name: counts.get(name, 0) + 1 for name in names if name})


def publish(
    memory: Reflexio,
    found: Iterable[Found],
    *,
    tags: Iterable[str] = (),
    on_problem: Callable[[Problem], None] = lambda _: None,
) -> Summary:
    """Save each conversation with its learning job, which `memory.flush()` then waits for."""
    ctx, summary, tags = memory._context, Summary(), tuple(tags)
    for each in found:
        summary.note(each)
        if lacks_user(each):
            summary.without_user += 1
            continue
        outcome = each if isinstance(each, Problem) else _save(ctx, each, tags)
        if isinstance(outcome, Problem):
            summary.problems += 1
            on_problem(outcome)
        else:
            summary.new += outcome
            summary.seen += not outcome
    return summary


def lacks_user(found: Found) -> bool:
    if isinstance(found, ForeignLesson):
        return not found.shared and found.lesson.user_id is None
    return isinstance(found, Conversation) and found.user_id is None


def _save(
    ctx: Context, found: Conversation | ForeignLesson, tags: tuple[str, ...]
) -> bool | Problem:
    """Whether it was new, or why it was refused."""
    try:
        if isinstance(found, ForeignLesson):
            lesson = clean_advice(ctx, found.lesson.replace(tags=tags))
            return ctx.ledger.transact(lambda tx: _adopt(ctx, tx, lesson))
        return _save_conversation(ctx, found, tags)
    except InputError as error:
        return Problem(found.place, str(error))


def _save_conversation(ctx: Context, found: Conversation, tags: tuple[str, ...]) -> bool:
    return intake.publish(
        ctx,
        found.messages,
        user_id=found.user_id or "",
        thread_id=found.thread_id,
        passed=found.passed,
        source=found.source,
        comment=found.comment,
        agent_version=found.agent_version,
        tags=tags,
        at=found.at,
    ).new


def _adopt(ctx: Context, tx: Transaction, lesson: Lesson) -> bool:
    # The note outlives the lesson, so that what was merged or deleted here does not come back.
    if tx.note(_note(lesson.id)):
        return False
    if lesson.shared:
        stored = _adopt_shared(ctx, tx, lesson)
    else:
        evidence = Evidence(
            source=lesson.source, quote=lesson.do, user_id=lesson.user_id, at=lesson.created_at
        )
        stored = consolidate(ctx, tx, lesson.replace(evidence=(evidence,)))
    tx.save_note(_note(lesson.id), {"lesson_id": stored.id})
    return True


def _adopt_shared(ctx: Context, tx: Transaction, lesson: Lesson) -> Lesson:
    """As if a person had proposed it: it does not lapse for want of our quorum."""
    tx.take_turns(None)
    notes = filter(None, (tx.note(_note(each)) for each in lesson.supporters))
    supporters = [note["lesson_id"] for note in notes]
    lesson = recount(ctx, tx, lesson.replace(source="operator"), supporters=supporters)
    if lesson.status != "candidate":
        lesson = lesson.replace(weighed=lesson.supporters)
    return put_in_force(ctx, tx, lesson, "imported", Decision("import", "from a Reflexio database"))


def _note(lesson_id: str) -> str:
    return f"imported/{lesson_id}"
