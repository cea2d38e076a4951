"""Which lessons one caller may be served. Every lesson that recall sees comes through here."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger import Ledger
from reflexio_langgraph.records import Kind, Lesson, why_not_served
from reflexio_langgraph.records.recall import Explanation
from reflexio_langgraph.retrieval.holdings import Holding, holding_of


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
        return [holding_of(self.ctx, self._ledger(a), owner) for a in agents for owner in owners]

    @property
    def size(self) -> int:
        return sum(holding.size for holding in self.holdings)

    @property
    def cases(self) -> int:
        return self.size - sum(len(holding.rules) for holding in self.holdings)

    def objection(self, lesson: Lesson, agent: str) -> str | None:
        """Why a lesson from one of the holdings may not be served, if it may not."""
        if reason := why_not_served(lesson, self.user_id, self.agent_version):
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
            if lesson and not why_not_served(lesson, self.user_id, self.agent_version)
        ]

    def served(self, match: Explanation) -> Explanation:
        """A playbook loses whatever came from, or points to, another user."""
        if not match.lesson.shared:
            return match
        conflicts = tuple(each.id for each in self.find(match.lesson.conflicts, match.agent))
        bare = match.lesson.bare().replace(conflicts=conflicts, outranked_by=(), flags=())
        return match.replace(lesson=bare)

    def _ledger(self, agent: str) -> Ledger:
        return self.ctx.ledger.of(self.ctx.ledger.tenant, agent)
