"""Running a graph with lessons that were chosen for it, saving nothing."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from reflexio_langgraph.records import Recall, Run


@dataclass(frozen=True, slots=True)
class DryRun:
    """While one is current, no memory reads a thread, retries, or writes anything."""

    agent: str
    recall: Recall
    """What that agent's runs get, in place of any search. Other agents search as usual."""
    runs: list[Run] = field(default_factory=list)
    """That agent's runs with their verdicts, which would otherwise have been saved."""


current: ContextVar[DryRun | None] = ContextVar("reflexio_dry_run", default=None)
