"""Export and restore records as JSON rows, and adopt another system's lessons.

No row names its agent, so any agent can take them in.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any

from pydantic import ValidationError

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import InputError
from reflexio_langgraph.governance.consolidation import consolidate
from reflexio_langgraph.governance.decisions import put_in_force
from reflexio_langgraph.governance.review_input import Decision
from reflexio_langgraph.governance.sorting import guess_sorts
from reflexio_langgraph.governance.support import recount
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.ledger.migration import migrate_agent
from reflexio_langgraph.limits import check_id, check_lesson_text
from reflexio_langgraph.records import (
    Attachment,
    Conflict,
    Event,
    Evidence,
    Given,
    Lesson,
    Record,
    Run,
    Thread,
    Use,
)
from reflexio_langgraph.records.lesson import STATED

Row = dict[str, Any]

_KINDS: dict[str, type[Record]] = {
    kind.__name__.lower(): kind for kind in (Lesson, Event, Use, Conflict, Run, Thread)
}
_OWN_AGENT = ""
_BATCH = 200


@dataclass(frozen=True, slots=True)
class Restored:
    """What `restore` did with its rows."""

    added: int
    """The rows that were written."""
    already_here: int
    """The rows that the database held already."""
    skipped: int
    """The rows of lessons that have another history here. Nothing is overwritten."""
    differing: list[Lesson]
    """Those lessons whose text, terms or status differ from the export's, as they are here."""


def export(ctx: Context, user_id: str | None = None) -> Iterator[Row]:
    """Everything that the agent holds about one user, or with no user all that it holds."""
    if user_id is not None:
        check_id("user_id", user_id)
    return (_row(_renamed(each, ctx.ledger.agent, _OWN_AGENT)) for each in _records(ctx, user_id))


def restore(ctx: Context, rows: Iterable[Row]) -> Restored:
    """Take in exported rows. What is already here is never overwritten."""
    failures: list[InputError] = []
    is_format_1 = False

    def readable() -> Iterator[Record]:
        nonlocal is_format_1
        for number, row in enumerate(rows, start=1):
            is_format_1 |= (
                isinstance(row, dict)
                and row.get("type") in ("lesson", "run")
                and "project" not in row
            )
            try:
                yield _renamed(_parse(row), _OWN_AGENT, ctx.ledger.agent)
            except InputError as error:
                kept = "The rows before it were kept, and importing them again is harmless."
                failures.append(InputError(f"Row {number}: {error} {kept}"))
                return

    records, restorer, done = readable(), _Restorer(ctx), Counter[bool | None]()
    while batch := list(islice(records, _BATCH)):
        done.update(ctx.ledger.transact(partial(restorer.put_all, batch)))
    if is_format_1:
        migrate_agent(ctx.ledger, guess_sorts)
    if failures:
        raise failures[0]
    return Restored(done[True], done[False], done[None], list(restorer.differing.values()))


def adopt(ctx: Context, tx: Transaction, lesson: Lesson) -> bool:
    """Store a lesson that another system learned, and say whether it was new."""
    # The note outlives the lesson, so that what was merged or deleted here does not come back.
    if tx.note(_import_note(lesson.id)):
        return False
    if lesson.shared:
        stored = _adopt_shared(ctx, tx, lesson)
    else:
        evidence = Evidence(
            source=lesson.source, quote=lesson.do, user_id=lesson.user_id, at=lesson.created_at
        )
        stored = consolidate(ctx, tx, lesson.replace(evidence=(evidence,)))
    tx.save_note(_import_note(lesson.id), {"lesson_id": stored.id})
    return True


def _records(ctx: Context, user_id: str | None) -> Iterator[Record]:
    ledger = ctx.ledger
    shelves = [ledger.active(user_id), ledger.inactive(user_id)]
    if user_id is None:
        shelves += [ledger.everyones(), ledger.everyones(active=False)]
    for lesson in chain.from_iterable(shelf.lessons() for shelf in shelves):
        yield lesson
        yield from ledger.events(lesson.id)
        yield from ledger.uses(lesson.id)
    if user_id is None:
        for deletion in ledger.find_events({"action": "deleted"}):
            yield from ledger.events(deletion.lesson_id)
    yield from (each for each in ledger.conflicts() if user_id in (None, each.user_id))
    yield from ledger.runs(user_id)
    yield from ledger.threads(user_id)


def _row(record: Record) -> Row:
    # A thread's time is that of its last write, which an import is.
    left_out = {"updated_at"} if isinstance(record, Thread) else None
    fields = record.model_dump(mode="json", exclude=left_out)
    return {"type": type(record).__name__.lower(), **fields}


def _renamed(record: Record, old: str, new: str) -> Record:
    """With the agent's name changed wherever it says whose lesson was given."""

    def rename(given: Given) -> Given:
        return given.replace(agent=new) if given.agent == old else given

    if isinstance(record, Use):
        return record.replace(given=rename(record.given))
    if isinstance(record, Run | Attachment):
        return record.replace(given=tuple(map(rename, record.given)))
    if isinstance(record, Thread):
        return record.replace(attachments=tuple(_renamed(a, old, new) for a in record.attachments))
    return record


def _parse(row: object) -> Record:
    name = row.get("type") if isinstance(row, dict) else None
    if not isinstance(row, dict) or not isinstance(name, str) or name not in _KINDS:
        raise InputError(f"Its type must be one of {', '.join(_KINDS)}; this is not an export.")
    try:
        record = _KINDS[name].model_validate(row)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise InputError(f"The {name}'s {where} is wrong: {problem['msg']}.") from None
    for field in ("id", "user_id", "lesson_id", "run_id"):
        if (value := getattr(record, field, None)) is not None:
            check_id(field, value)
    _check_zones(name, record)
    if isinstance(record, Lesson):
        if "user_id" not in row:  # Read as None, it would be served to everyone.
            raise InputError("A lesson must have a user_id, which is null for a shared one.")
        check_lesson_text("when", record.when)
        check_lesson_text("do", record.do)
    return record


def _check_zones(name: str, value: object) -> None:
    """A time without a zone cannot be compared with the others."""
    if isinstance(value, datetime) and value.tzinfo is None:
        raise InputError(f"The time in {name} has no zone. Add one, such as Z for UTC.")
    if isinstance(value, Record):
        for field, part in value:
            _check_zones(field, part)
    elif isinstance(value, tuple):
        for part in value:
            _check_zones(name, part)


class _Restorer:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._diverged: set[str] = set()
        # A lesson's events come together.
        self._versions = lru_cache(1)(lambda id: {each.version for each in ctx.ledger.events(id)})
        self.differing: dict[str, Lesson] = {}

    def put_all(self, records: list[Record], tx: Transaction) -> list[bool | None]:
        """For each record, whether it was new; `None` if it was skipped."""
        return [self._put(tx, record) for record in records]

    def _put(self, tx: Transaction, record: Record) -> bool | None:
        match record:
            case Lesson() if held := tx.lesson(record.id):
                if any(
                    getattr(held, name) != getattr(record, name) for name in (*STATED, "status")
                ):
                    self.differing[held.id] = held.bare()
                elif held.updated_at == record.updated_at:
                    return False
                self._diverged.add(held.id)
                return None
            case Lesson():
                tx.put_lesson(record)
            case Event(lesson_id=id) | Use(given=Given(lesson_id=id)) if id in self._diverged:
                return None
            case Event() if record.version not in self._versions(record.lesson_id):
                tx.put_event(record)
            case Use() if not tx.use(record.given.lesson_id, record.run_id):
                tx.save_use(record)
            case Conflict() if not _is_open(tx, record):
                return None
            case Conflict() if not tx.conflict(record.id):
                tx.save_conflict(record)
            case Run() if not tx.run(record.id):
                tx.save_run(record)
                if record.id not in record.learned:
                    tx.enqueue(self._ctx.job("learn", record.id, record.user_id))
            case Thread() if not tx.thread(record.user_id, record.id):
                tx.save_thread(record)
            case _:
                return False
        return True


def _is_open(tx: Transaction, conflict: Conflict) -> bool:
    lesson = tx.lesson(conflict.lesson_ids[0])
    return lesson is not None and conflict.lesson_ids[1] in lesson.conflicts


def _adopt_shared(ctx: Context, tx: Transaction, lesson: Lesson) -> Lesson:
    """As if a person had proposed it: it does not lapse for want of our quorum."""
    tx.lock_scope(None)
    notes = filter(None, (tx.note(_import_note(each)) for each in lesson.supporters))
    supporters = [note["lesson_id"] for note in notes]
    lesson = recount(ctx, tx, lesson.replace(source="operator"), supporters=supporters)
    if lesson.status != "candidate":
        lesson = lesson.replace(weighed=lesson.supporters)
    return put_in_force(ctx, tx, lesson, "imported", Decision("import", "from a Reflexio database"))


def _import_note(lesson_id: str) -> str:
    return f"imported/{lesson_id}"
