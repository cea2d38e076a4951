"""Finding the few lessons that are worth comparing with one."""

from collections.abc import Iterable
from typing import Any

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger import Shelf, Transaction, search_texts
from reflexio_langgraph.records import Lesson, is_in_service

NEIGHBOURS = 8
"""Enough to hold a lesson's duplicate or opposite, and what bounds the cost of adding one."""

LEARNING = "learning"
"""The author of the events that no person decided."""


def nearest(
    ctx: Context,
    shelf: Shelf,
    lesson: Lesson,
    limit: int = NEIGHBOURS,
    where: dict[str, Any] | None = None,
) -> list[Lesson]:
    """Other lessons on a shelf, nearest first, as they were before this transaction."""
    vector = ctx.ledger.store.embed(search_texts(lesson)).mean(axis=0)
    return [hit.lesson for hit in shelf.nearest(vector, limit, where) if hit.lesson.id != lesson.id]


def related(ctx: Context, user_id: str, text: str, limit: int) -> list[Lesson]:
    """A user's lessons in service that are nearest a text, nearest first."""
    hits = ctx.ledger.active(user_id).nearest(ctx.ledger.store.embed([text])[0], limit)
    return [lesson for lesson, _ in hits if is_in_service(lesson)]


def current(tx: Transaction, ids: Iterable[str]) -> list[Lesson]:
    """Those that still exist. The transaction fails if one changes, or is erased, under it."""
    return [lesson for lesson in map(tx.lesson, dict.fromkeys(ids)) if lesson]


def ids_of(lessons: Iterable[Lesson]) -> tuple[str, ...]:
    return tuple(lesson.id for lesson in lessons)


def without(ids: tuple[str, ...], *unwanted: str) -> tuple[str, ...]:
    return tuple(each for each in ids if each not in unwanted)
