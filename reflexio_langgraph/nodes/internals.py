"""All that is read from LangGraph's private parts, so that an upgrade has one file to check.

No public interface tells a node which invocation it belongs to, or whether its result will be
cached and served to other users. The function that LangGraph hands each task for starting other
tasks knows both.
"""

import inspect
import logging
import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import (
    CONFIG_KEY_CALL,
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_RESUMING,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_TASK_ID,
    NS_END,
    NS_SEP,
    PUSH,
)
from langgraph.pregel import Pregel
from langgraph.pregel._io import read_channels
from langgraph.pregel._loop import PregelLoop
from langgraph.runtime import Runtime
from langgraph.types import PregelExecutableTask

__all__ = [
    "PUSH",
    "Place",
    "PregelLoop",
    "checkpointer_of",
    "ensure_config",
    "is_nested",
    "is_resuming",
    "locate",
    "read_state",
    "report_moved",
    "runtime_of",
]  # fmt: skip

logger = logging.getLogger(__name__)

_moved = threading.Event()


@dataclass(frozen=True, slots=True)
class Place:
    """Where in a running graph some code is."""

    config: RunnableConfig
    loops: tuple[PregelLoop, ...]
    """One for each invocation: this graph's, then those of the graphs around it."""
    nodes: tuple[tuple[str, ...], ...]
    """For each of those, the name of the node, then those of the tasks that called it."""
    cached: bool
    """One of them has a `cache_policy`."""

    @property
    def path(self) -> tuple[str, ...]:
        """The names of the nodes, outermost first."""
        return tuple(name for each in reversed(self.nodes) for name in reversed(each))

    @property
    def alone(self) -> bool:
        """Whether no other node runs in this step."""
        return len(self.loops[0].tasks) == 1


def locate(config: RunnableConfig | None = None) -> Place | None:
    """The place that a config belongs to, else the current one; `None` outside any graph."""
    try:
        return _locate(config)
    except (AttributeError, LookupError, TypeError) as error:
        report_moved(error)
        return None


def report_moved(error: Exception) -> None:
    """Say, once, that LangGraph's private parts are not as this release knows them."""
    if not _moved.is_set():
        _moved.set()
        logger.warning(
            "Memory cannot follow runs in this version of LangGraph (%s: %s), so model calls go on "
            "without lessons. Upgrade reflexio-langgraph.",
            type(error).__name__,
            error,
        )


def _locate(config: RunnableConfig | None) -> Place | None:
    if not _starter(config):
        config = var_child_runnable_config.get()
    loops: list[PregelLoop] = []
    tasks: list[list[PregelExecutableTask]] = []
    inner = config
    while inner and (starter := _starter(inner)):
        loop = starter.keywords["schedule_task"].__self__
        path = inner["configurable"].get("checkpoint_ns", "").split(NS_SEP)
        callers = (loop.tasks.get(part.partition(NS_END)[2]) for part in reversed(path))
        tasks.append(list(filter(None, (starter.args[0](), *callers))))
        loops.append(loop)
        inner = loop.config
    if not config or not loops:
        return None
    return Place(
        config=config,
        loops=tuple(loops),
        nodes=tuple(tuple(dict.fromkeys(task.name for task in each)) for each in tasks),
        cached=any(task.cache_key for each in tasks for task in each),
    )


def read_state(loop: PregelLoop) -> Any:
    """A graph's state as its current step began."""
    return read_channels(loop.channels, loop.stream_keys)


def runtime_of(config: RunnableConfig) -> Runtime[Any] | None:
    runtime = config.get("configurable", {}).get(CONFIG_KEY_RUNTIME)
    return runtime if isinstance(runtime, Runtime) else None


def is_nested(config: RunnableConfig) -> bool:
    return CONFIG_KEY_TASK_ID in config.get("configurable", {})


def is_resuming(loop: PregelLoop) -> bool:
    return bool(loop.config["configurable"].get(CONFIG_KEY_RESUMING))


def checkpointer_of(graph: Pregel[Any, Any, Any, Any], config: RunnableConfig) -> Any:
    """The graph's own checkpointer, or the one that a server or a parent graph lends it."""
    lent = config.get("configurable", {}).get(CONFIG_KEY_CHECKPOINTER, graph.checkpointer)
    return None if graph.checkpointer is False else lent


def _starter(config: RunnableConfig | None) -> partial[Any] | None:
    starter = ((config or {}).get("configurable") or {}).get(CONFIG_KEY_CALL)
    while inspect.isfunction(starter):  # A node with a timeout has it inside a guard.
        starter = inspect.getclosurevars(starter).nonlocals.get("call")
    return starter if isinstance(starter, partial) else None
