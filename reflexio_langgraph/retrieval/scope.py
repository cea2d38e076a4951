"""Which lessons one caller may be served. Every lesson that recall sees comes through here."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger import Ledger, Shelf
from reflexio_langgraph.records import Kind, Lesson, has_expired
from reflexio_langgraph.records.recall import Explanation, Why
from reflexio_langgraph.retrieval.relevance import FULL_SCOPE

_CACHED_OWNERS = 1024


class LessonIndex(NamedTuple):
    """What one agent holds for one user, or for everyone."""

    agent: str
    user_id: str | None
    shelf: Shelf
    """The rules and the cases, to be searched."""
    rules: tuple[Lesson, ...]
    cases: int
    """How many, counted up to `FULL_SCOPE`."""


class _Indexes(dict[tuple[str, ...], tuple[tuple[int, int], LessonIndex]]):
    """By namespace, with the revisions of the rules and the cases when they were read."""


@dataclass(frozen=True)
class Scope:
    """With no `user_id`, the playbooks alone. With no `project`, only what applies everywhere."""

    ctx: Context
    user_id: str | None
    agent_version: str | None = None
    project: str | None = None
    kind: Kind | None = None
    tags: Collection[str] = ()
    opted_out: bool = False
    """The user has switched off their own lessons. Nobody can switch off the playbooks."""
    _indexes: list[LessonIndex] = field(default_factory=list, init=False)
    _read: dict[tuple[str, str], Lesson | None] = field(default_factory=dict, init=False)
    """By agent and id, so that open conflicts cost no more reads than the rules did."""

    @property
    def indexes(self) -> list[LessonIndex]:
        """Read once. Python 3.11's `cached_property` would make every request wait for one lock."""
        if not self._indexes:
            agents = dict.fromkeys((self.ctx.ledger.agent, *self.ctx.read_from))
            owners = dict.fromkeys((self.user_id, None))
            found = [self._index(self.ledger(agent), owner) for agent in agents for owner in owners]
            self._read.update(((index.agent, e.id), e) for index in found for e in index.rules)
            self._indexes[:] = found
        return self._indexes

    @property
    def searched(self) -> list[LessonIndex]:
        return [each for each in self.indexes if not (self.opted_out and each.user_id)]

    @property
    def cases(self) -> int:
        return sum(index.cases for index in self.searched)

    def ledger(self, agent: str) -> Ledger:
        return self.ctx.ledger.of(self.ctx.ledger.tenant, agent)

    def objection(self, lesson: Lesson, agent: str) -> Explanation | None:
        """Why a lesson may not be served, if it may not."""
        why, other = self._why_not_in_force(lesson) or self._why_filtered_out(lesson), None
        if not why and (stronger := self.find(lesson.outranked_by, agent)):
            why, other = "outranked", stronger[0]
        if why is None:
            return None
        return Explanation(lesson=lesson, agent=agent, rule=lesson.is_rule).because(why, other)

    def find(self, ids: Collection[str], agent: str) -> list[Lesson]:
        """Those of these lessons that are in force for this caller."""
        for id in ids:
            if (agent, id) not in self._read:
                self._read[agent, id] = self.ledger(agent).lesson(id)
        found = (self._read[agent, id] for id in ids)
        return [lesson for lesson in found if lesson and not self._why_not_in_force(lesson)]

    def _why_not_in_force(self, lesson: Lesson) -> Why | None:
        if lesson.user_id not in (None, self.user_id):
            return "other_user"
        if lesson.status != "active":
            return "waiting" if lesson.status == "candidate" else lesson.status
        if has_expired(lesson):
            return "expired"
        if lesson.project not in (None, self.project):
            return "other_project"
        if lesson.agent_versions and self.agent_version not in lesson.agent_versions:
            return "other_version"
        return "opted_out" if self.opted_out and not lesson.shared else None

    def _why_filtered_out(self, lesson: Lesson) -> Why | None:
        if self.kind and lesson.kind != self.kind:
            return "other_kind"
        return None if set(self.tags) <= set(lesson.tags) else "lacks_tag"

    def _index(self, ledger: Ledger, user_id: str | None) -> LessonIndex:
        """Cached until the owner's lessons change, in this process or another."""
        shelf, rules = ledger.active(user_id), ledger.rules(user_id)
        cache = self.ctx.singleton(_Indexes)
        # Read before the lessons, so that a write in between leaves the entry stale, never wrong.
        revisions = rules.revision(), shelf.revision()
        was, index = cache.get(shelf.namespace, (None, None))
        if index and was == revisions:
            return index
        held = index.rules if index and was and was[0] == revisions[0] else tuple(rules.lessons())
        cases = max(shelf.size(limit=len(held) + FULL_SCOPE) - len(held), 0)
        index = LessonIndex(ledger.agent, user_id, shelf, held, cases)
        if len(cache) >= _CACHED_OWNERS:
            cache.clear()  # One atomic step, so that no lock is needed, across a fork either.
        cache[shelf.namespace] = revisions, index
        return index
