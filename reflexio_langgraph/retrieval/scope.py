"""Which lessons one caller may be served. Every lesson that recall sees comes through here."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger import Ledger, Shelf
from reflexio_langgraph.records import Kind, Lesson, now
from reflexio_langgraph.records.recall import Explanation
from reflexio_langgraph.retrieval.rules import rules_among, tools_of

_CACHED_SHELVES = 1024
_SORTED = 500
"""Rules are looked for among this many lessons, the last to be written or credited."""
_ALWAYS_SORTED = 100
"""A larger shelf is sorted again only when lessons come or go, not whenever one is credited."""
_SORT_SECONDS = 10
"""Sorting reads the whole shelf, so one past `_SORTED` is sorted no more often than this."""


class Holding(NamedTuple):
    """What one agent holds for one user, or for everyone."""

    agent: str
    user_id: str | None
    shelf: Shelf
    size: int
    """Of the lessons that have to be searched for: the rules and the cases."""
    standing: tuple[Lesson, ...]
    rules: dict[str, Lesson]
    """By id, the latest first."""
    by_tool: dict[str, list[Lesson]]


class _Cached(NamedTuple):
    holding: Holding
    revisions: tuple[int, int]
    sorted_at: float
    is_behind: bool
    """Lessons came or went since, and the new ones count as cases."""


@dataclass(frozen=True)
class Scope:
    """With no `user_id`, the playbooks alone."""

    ctx: Context
    user_id: str | None
    agent_version: str | None = None
    kind: Kind | None = None
    tags: Collection[str] = ()

    @cached_property
    def holdings(self) -> list[Holding]:
        agents = dict.fromkeys((self.ctx.ledger.agent, *self.ctx.read_from))
        owners = dict.fromkeys((self.user_id, None))
        return [_holding(self.ctx, self._ledger(a), owner) for a in agents for owner in owners]

    @property
    def size(self) -> int:
        return sum(holding.size for holding in self.holdings)

    @property
    def cases(self) -> int:
        return self.size - sum(len(holding.rules) for holding in self.holdings)

    def objection(self, lesson: Lesson, agent: str) -> str | None:
        """Why a lesson from one of the holdings may not be served, if it may not."""
        if reason := self._lapse(lesson):
            return reason
        if self.kind and lesson.kind != self.kind:
            return f"its kind is not {self.kind}"
        if not set(self.tags) <= set(lesson.tags):
            return "it lacks one of the tags"
        if stronger := self.find(lesson.outranked_by, agent):
            return f"outranked by {stronger[0].id}"
        return None

    def find(self, ids: Collection[str], agent: str) -> list[Lesson]:
        """Those of these lessons that are in force for this caller."""
        return [
            lesson
            for lesson in (map(self._ledger(agent).lesson, ids) if ids else ())
            if lesson
            and lesson.status == "active"
            and lesson.user_id in (None, self.user_id)
            and not self._lapse(lesson)
        ]

    def served(self, match: Explanation) -> Explanation:
        """A playbook loses whatever came from, or points to, another user."""
        if not match.lesson.shared:
            return match
        conflicts = tuple(each.id for each in self.find(match.lesson.conflicts, match.agent))
        bare = match.lesson.bare().replace(conflicts=conflicts, outranked_by=(), flags=())
        return match.replace(lesson=bare)

    def _lapse(self, lesson: Lesson) -> str | None:
        if lesson.expires_at and lesson.expires_at <= now():
            return "it has expired"
        if lesson.agent_versions and self.agent_version not in lesson.agent_versions:
            return "it is for other versions of the agent"
        return None

    def _ledger(self, agent: str) -> Ledger:
        return self.ctx.ledger.of(self.ctx.ledger.tenant, agent)


def _holding(ctx: Context, ledger: Ledger, user_id: str | None) -> Holding:
    """Cached until either shelf changes, in this process or another."""
    shelf, standing = ledger.active(user_id), ledger.standing(user_id)
    cache: dict[tuple[str, ...], _Cached] = ctx.caches.setdefault(__name__, {})
    # Read before the lessons, so that a write in between leaves the entry stale, never wrong.
    revisions = shelf.revision(), standing.revision()
    before, at = cache.get(shelf.namespace), time.monotonic()
    can_wait = before is not None and at < before.sorted_at + _SORT_SECONDS
    if before and before.revisions == revisions and (can_wait or not before.is_behind):
        return before.holding
    always = tuple(standing.lessons())
    size = max(shelf.size() - len(always), 0)
    holding, entry = Holding(ledger.agent, user_id, shelf, size, always, {}, {}), None
    if before and size > _ALWAYS_SORTED:
        kept, is_whole = _read_again(ledger, before.holding, holding)
        is_behind = before.is_behind or not is_whole or size != before.holding.size
        if not is_behind or (can_wait and size > _SORTED):
            entry = _Cached(kept, revisions, before.sorted_at, is_behind)
    if len(cache) >= _CACHED_SHELVES:
        cache.clear()  # One atomic step, so that no lock is needed, across a fork either.
    cache[shelf.namespace] = entry = entry or _Cached(_sort(holding), revisions, at, False)
    return entry.holding


def _sort(holding: Holding) -> Holding:
    lessons = holding.shelf.recent(_SORTED) if holding.size else ()
    searched = [lesson for lesson in lessons if not lesson.standing]
    rules = {lesson.id: lesson for lesson in rules_among(searched)}
    by_tool: dict[str, list[Lesson]] = {}
    for lesson in searched:
        for name in tools_of(lesson, is_rule=lesson.id in rules):
            by_tool.setdefault(name, []).append(lesson)
    return holding._replace(rules=rules, by_tool=by_tool)


def _read_again(ledger: Ledger, before: Holding, holding: Holding) -> tuple[Holding, bool]:
    """With those of the rules and tool lessons that are unchanged, and whether all of them are."""
    known = {each.id: each for group in before.by_tool.values() for each in group} | before.rules
    fresh = {
        id_: lesson
        for id_, lesson in ledger.lessons_by_id(known, before.user_id).items()
        if lesson.status == "active" and lesson.version == known[id_].version
    }
    rules = {id_: fresh[id_] for id_ in before.rules if id_ in fresh}
    by_tool = {
        name: [fresh[each.id] for each in group if each.id in fresh]
        for name, group in before.by_tool.items()
    }
    return holding._replace(rules=rules, by_tool=by_tool), len(fresh) == len(known)
