"""Write an agent's playbooks to a file, and make a database match such a file."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from difflib import ndiff
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import InputError, StaleVersionError
from reflexio_langgraph.governance import decisions
from reflexio_langgraph.governance.decisions import get_lesson, rewritten
from reflexio_langgraph.governance.neighbours import current, named
from reflexio_langgraph.governance.playbook_files import markdown
from reflexio_langgraph.governance.playbook_files.markdown import Entry, own_examples
from reflexio_langgraph.governance.playbook_files.passages import name_of, read_text
from reflexio_langgraph.governance.review_input import Decision, as_typed
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.records import Event, Lesson
from reflexio_langgraph.records.lesson import STATED, TERMS
from reflexio_langgraph.retrieval import playbook_fit

_PUSHED = "Pushed from "


@dataclass(frozen=True, slots=True)
class Pushed:
    """What `push` did, or with `dry_run` would do."""

    added: list[Lesson]
    """The playbooks that were not in service here."""
    changed: list[Lesson]
    """Those whose text or terms the file changed."""
    retired: list[Lesson]
    """Those that the file lacks, with `prune`."""
    not_in_file: list[Lesson]
    """Those that the file lacks, without `prune`. They stay in service."""
    overwritten: list[str]
    """Each change made in this database, and not by a push, that a file from elsewhere undoes."""
    diff: str
    """The difference, as lines of the file marked with + and -."""
    warning: str | None
    """Set if the rules then pass the playbooks' token budget."""


class _Change(NamedTuple):
    line: int
    held: Lesson | None
    wanted: Lesson

    @property
    def is_new(self) -> bool:
        return self.held is None or self.held.status != "active"


def pull(ctx: Context, path: Path) -> list[Lesson]:
    title = read_text(path, None).strip().partition("\n")[0].strip() if path.is_file() else ""
    if title.casefold() not in ("", markdown.TITLE.casefold()):
        raise InputError(f"{path} is not a file of playbooks, so it was not overwritten.")
    # The time is read first, so that a change made meanwhile counts as later than the file.
    shared = (*ctx.ledger.active(None).lessons(), *ctx.ledger.inactive(None).lessons())
    times = [event.at for each in shared for event in _changes(ctx, each.id)]
    playbooks = list(ctx.ledger.active(None).lessons())
    text = markdown.write(playbooks, max(times, default=None))
    path.write_text(text, encoding="utf-8", newline="\n")
    return [each.bare() for each in playbooks]


def push(
    ctx: Context, tx: Transaction, path: Path, decision: Decision, *, prune: bool, dry_run: bool
) -> Pushed:
    text = read_text(path, None)
    source = f"{_PUSHED}{name_of(path)}."
    decision = Decision(decision.by, " ".join(filter(None, (source, decision.reason))))
    if not dry_run:
        tx.lock_scope(None)
    active = current(tx, (each.id for each in ctx.ledger.active(None).lessons()))
    with _mistakes_in(path):
        entries, as_of = markdown.read(text)
        ids = {each.lesson.id for each in entries}
        unnamed = [each for each in active if each.id not in ids]
        every = [_change(ctx, tx, each, unnamed) for each in entries]
    changes = [each for each in every if each.wanted != each.held]
    missing = [each for each in active if each.id not in {c.wanted.id for c in every}]
    retired = missing if prune else []
    touched = [*(each.held or each.wanted for each in changes), *retired]
    # A file was pulled from this database if the change that it is as of was made here.
    if as_of and any(each.at == as_of for each in ctx.ledger.changes(as_of, as_of)):
        _refuse_stale(ctx, path, as_of, touched, (decision.by, source))
        touched = []
    overwritten = list(_made_here(ctx, touched, as_of))
    fit = playbook_fit(ctx, [each.wanted for each in changes], [each.id for each in retired])
    if not dry_run:
        for lesson in retired:  # They go first, so that the others meet no conflict with them.
            decisions.dismiss(ctx, tx, get_lesson(tx, lesson.id), "retired", decision)
        for change in changes:
            with _mistakes_in(path, change.line):
                _apply(ctx, tx, change, decision)
    after = {each.wanted.id: tx.saved.get(each.wanted.id, each.wanted).bare() for each in changes}
    pairs = [(None if each.is_new else each.held, each.wanted) for each in changes]
    return Pushed(
        added=[after[each.wanted.id] for each in changes if each.is_new],
        changed=[after[each.wanted.id] for each in changes if not each.is_new],
        retired=[tx.saved.get(each.id, each).bare() for each in retired],
        not_in_file=[] if prune else [each.bare() for each in missing],
        overwritten=overwritten,
        diff="\n\n".join(_diff(*pair) for pair in (*pairs, *((each, None) for each in retired))),
        warning=None if fit.fits else str(fit),
    )


def _stated(lesson: Lesson | None) -> dict[str, Any] | None:
    """What a file says of a lesson; nothing if it is out of service."""
    return lesson.model_dump(include={*STATED}) if lesson and lesson.status == "active" else None


def _change(ctx: Context, tx: Transaction, entry: Entry, unnamed: Sequence[Lesson]) -> _Change:
    lesson = entry.lesson.replace(id=entry.lesson.id or _id_for(ctx, tx, entry.lesson, unnamed))
    held = tx.lesson(lesson.id)
    with _mistakes_in(None, entry.line):
        if held and not held.shared:
            raise InputError(f"{lesson.id} is one user's lesson here. Remove the id to add this.")
        if held is None and ctx.ledger.events(lesson.id):
            raise InputError(f"Playbook {lesson.id} was deleted here. Remove it, or else its id.")
        texts = {name: getattr(lesson, name) for name in ("when", "do", "cause", "expected")}
        for name, text in (*texts.items(), *(("example", each) for each in lesson.wordings)):
            if text and not (held and text == getattr(held, name, None)):
                as_typed(ctx, name, text)
    if held is None:
        return _Change(entry.line, None, lesson)
    terms = {name: getattr(lesson, name) for name in TERMS}
    if held.sort is None and lesson.sort == "rule":
        del terms["sort"]
    wanted = rewritten(held, {"when": lesson.when, "do": lesson.do}).replace(**terms)
    if lesson.wordings or own_examples(held):
        lent = () if own_examples(held) else wanted.wordings
        wanted = wanted.replace(wordings=tuple(dict.fromkeys((*lesson.wordings, *lent))))
    return _Change(entry.line, held, wanted.replace(status="active"))


def _id_for(ctx: Context, tx: Transaction, lesson: Lesson, unnamed: Sequence[Lesson]) -> str:
    """A playbook that was added by hand gets the same id at every push, and in every database."""
    text = (lesson.when, lesson.do, lesson.project)
    if twin := next((e for e in unnamed if (e.when, e.do, e.project) == text), None):
        return twin.id
    ids = (hashlib.sha256(ascii((text, n)).encode()).hexdigest()[:24] for n in count())
    return next(id for id in ids if tx.has_lesson(id) or not ctx.ledger.events(id))


def _apply(ctx: Context, tx: Transaction, change: _Change, decision: Decision) -> None:
    wanted = change.wanted
    if change.held:  # An earlier change may have ranked it, or opened a conflict with it.
        names = (*STATED, "wordings", "reworded", "batch")
        wanted = get_lesson(tx, wanted.id).replace(
            **{name: getattr(wanted, name) for name in names}
        )
    if change.is_new:  # The file alone says what else leaves service.
        alone = wanted.replace(revises=None, merges=(), retires=False)
        decisions.approve(ctx, tx, alone, decision)
    else:
        decisions.edit(ctx, tx, wanted, decision)


def _made_here(ctx: Context, touched: Sequence[Lesson], as_of: datetime | None) -> Iterator[str]:
    """The last change to each, unless it was a push, or an approval older than the file."""
    for lesson in touched:
        changes = list(_changes(ctx, lesson.id))
        for last in changes[-1:]:
            is_news = len(changes) > 1 or as_of is None or last.at > as_of
            if is_news and not (last.reason or "").startswith(_PUSHED):
                yield f"{named(lesson)}, {last.action} by {last.by}"


def _refuse_stale(
    ctx: Context, path: Path, as_of: datetime, touched: Sequence[Lesson], pusher: tuple[str, str]
) -> None:
    """One person's earlier pushes of the same file do not count: the file holds those changes."""
    by, source = pusher
    stale = []
    for lesson in touched:
        later = [each for each in _changes(ctx, lesson.id) if each.at > as_of]
        if others := [e for e in later if e.by != by or not (e.reason or "").startswith(source)]:
            stale.append(f"{named(lesson)}, {others[-1].action} by {others[-1].by}")
    if stale:
        raise StaleVersionError(
            f"Changed in this database since {path} was pulled: {'; '.join(stale)}. "
            "Nothing was changed. Pull again, and make your edits in that file."
        )


def _changes(ctx: Context, lesson_id: str) -> Iterator[Event]:
    """The events that changed what a file says of a playbook."""
    before = None
    for event in ctx.ledger.events(lesson_id):
        if (after := _stated(event.lesson)) != before:
            yield event
        before = after


def _diff(old: Lesson | None, new: Lesson | None) -> str:
    before, after = (markdown.section(e).split("\n") if e else [] for e in (old, new))
    return "\n".join(line.rstrip() for line in ndiff(before, after) if not line.startswith("?"))


@contextmanager
def _mistakes_in(path: Path | None, line: int | None = None) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        cause = f"line {line}: {error}" if line else str(error)
        raise InputError(f"{path}, {cause} Nothing was changed." if path else cause) from error
