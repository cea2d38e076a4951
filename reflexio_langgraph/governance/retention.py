"""Expire old runs, threads and stale lessons, and cap how many lessons a user has."""

import heapq
import zlib
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from itertools import islice, takewhile
from typing import TypeVar

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.lifecycle import deactivate
from reflexio_langgraph.governance.neighbours import LEARNING
from reflexio_langgraph.governance.replay_results import prune_replays
from reflexio_langgraph.ledger import Ledger, Transaction
from reflexio_langgraph.outcomes.lift import utility
from reflexio_langgraph.records import Lesson, RunSummary, Thread, has_expired, now, strength

T = TypeVar("T")

_BATCH = 100
# Counting a scope costs as much as it is large, so a large one is counted, and trimmed, by the
# hundredth of its cap.
_SLACK = 100


def sweep(ctx: Context) -> None:
    """Apply one agent's retention settings."""
    ledger, settings = ctx.ledger, ctx.settings
    if settings.run_retention_days is not None:
        cutoff = _days_ago(settings.run_retention_days)
        old = takewhile(lambda run: run.at < cutoff, ledger.timeline(newest_first=False))
        in_batches(ledger, old, partial(_expire_run, cutoff))
        idle = (thread for thread in ledger.threads() if thread.updated_at < cutoff)
        in_batches(ledger, idle, _expire_thread)
        prune_replays(ledger)
    ledger.transact(Transaction.expire_erasures)
    doubtful = [
        ledger.everyones().lessons({"source": "judge"}),
        ledger.everyones().lessons({"source": "agent"}),
        ledger.everyones().lessons({"expires_at": {"$ne": None}}),
        ledger.active(None).lessons(),
    ]
    for lessons in doubtful:
        stale = (lesson for lesson in lessons if _why_stale(ctx, lesson))
        in_batches(ledger, stale, partial(_retire_stale, ctx))
    for user_id in ledger.users():
        if ledger.active(user_id).size(limit=settings.scope_cap + 1) > settings.scope_cap:
            held = list(ledger.active(user_id).lessons())
            excess = _least_useful(held, len(held) - settings.scope_cap)
            in_batches(ledger, excess, partial(_evict, ctx))


def enforce_cap(ctx: Context, tx: Transaction, added: Lesson) -> None:
    """Make room for a user's new lesson."""
    cap, shelf = ctx.settings.scope_cap, ctx.ledger.active(added.user_id)
    stride = cap // _SLACK
    if stride > 1 and zlib.crc32(added.id.encode()) % stride:
        return
    pending = [each for each in tx.saved.values() if each.user_id == added.user_id]
    if shelf.size() + len(pending) <= cap:
        return
    lessons = {each.id: each for each in (*shelf.lessons(), *pending)}
    others = [e for e in lessons.values() if e.status == "active" and e.id != added.id]
    for lesson in _least_useful(others, len(others) + 1 - cap):
        _evict(ctx, tx, lesson)


def in_batches(ledger: Ledger, items: Iterable[T], change: Callable[[Transaction, T], None]) -> int:
    """Change each item, in transactions short enough for other writers to get a turn."""

    def change_all(batch: list[T], tx: Transaction) -> None:
        for item in batch:
            change(tx, item)

    total, remaining = 0, iter(items)
    while batch := list(islice(remaining, _BATCH)):
        ledger.transact(partial(change_all, batch))
        total += len(batch)
    return total


def _days_ago(days: float) -> datetime:
    return now() - timedelta(days=min(days, 365_000))


def _expire_run(cutoff: datetime, tx: Transaction, summary: RunSummary) -> None:
    # An imported run is as old as its import, and every run is learned from before it goes.
    if (run := tx.run(summary.id)) and run.id in run.learned and run.saved_at < cutoff:
        tx.remove_run(run)


def _expire_thread(tx: Transaction, thread: Thread) -> None:
    if tx.thread(thread.user_id, thread.id) == thread:
        tx.remove_thread(thread)


def _why_stale(ctx: Context, lesson: Lesson) -> str | None:
    if has_expired(lesson):
        return "it expired"
    days = ctx.settings.unverified_days
    if days is not None and not lesson.verified and lesson.updated_at < _days_ago(days):
        return f"nothing confirmed it in {days:g} days"
    return None


def _retire_stale(ctx: Context, tx: Transaction, seen: Lesson) -> None:
    lesson = tx.lesson(seen.id)
    if lesson and lesson.status == "active" and (reason := _why_stale(ctx, lesson)):
        deactivate(ctx, tx, lesson, "retired", by=LEARNING, reason=reason)


def _least_useful(lessons: Iterable[Lesson], count: int) -> list[Lesson]:
    def worth(lesson: Lesson) -> tuple[bool, float, int, int, datetime]:
        backing = strength(lesson.source), len(lesson.evidence)
        return lesson.verified, utility(lesson), *backing, lesson.updated_at

    return heapq.nsmallest(count, lessons, key=worth)


def _evict(ctx: Context, tx: Transaction, seen: Lesson) -> None:
    if (lesson := tx.lesson(seen.id)) and lesson.status == "active":
        reason = f"it was the least useful of more than {ctx.settings.scope_cap:,} lessons"
        deactivate(ctx, tx, lesson, "retired", by=LEARNING, reason=reason)
