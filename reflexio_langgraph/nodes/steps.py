"""The steps as ordinary nodes. They write nothing to the graph's state."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from reflexio_langgraph.concurrency import Flow, adrive, drive
from reflexio_langgraph.context import Context
from reflexio_langgraph.nodes.internals import Place
from reflexio_langgraph.nodes.live import LiveRun
from reflexio_langgraph.nodes.lookup import MemoryNode, end, join_or_begin, owns, place_of
from reflexio_langgraph.nodes.undelivered import Undelivered
from reflexio_langgraph.nodes.verdicts import Evaluator, check_evaluator

Action = Callable[[LiveRun, Place, Any], Flow[Any]]


class Step(MemoryNode):
    """A node or router for sync and async graphs with any state."""

    def __init__(self, ctx: Context, name: str, action: Action) -> None:
        self.ctx, self.name, self._action = ctx, name, action
        self.__name__ = name  # `add_sequence` names a node by it.

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return drive(self._flow(input, config))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await adrive(self._flow(input, config))

    def _flow(self, state: Any, config: RunnableConfig | None) -> Flow[Any]:
        place = place_of(config, f"The {self.name} node")
        if place is None:
            return False if self._action is should_run else None
        return (yield from self._action(join_or_begin(self.ctx, place, state), place, state))


class Evaluate(Step):
    def __init__(self, ctx: Context, evaluator: Evaluator | None = None) -> None:
        check_evaluator(evaluator)
        super().__init__(ctx, "evaluate", partial(evaluate, evaluator=evaluator))

    def using(self, evaluator: Evaluator | None) -> "Evaluate":
        """This node, asking your evaluator."""
        return Evaluate(self.ctx, evaluator)


class Nodes:
    """`memory.nodes`: put the first three before your model node, and the last two after it."""

    def __init__(self, ctx: Context) -> None:
        self.pre_retrieval = Step(ctx, "pre_retrieval", pre_retrieval)
        """Makes a standalone query from the conversation."""
        self.should_run = Step(ctx, "should_run", should_run)
        """A router: `True` if a search could find something, else `False`."""
        self.retrieve = Step(ctx, "retrieve", retrieve)
        """Finds the lessons that `with_lessons` will attach."""
        self.evaluate = Evaluate(ctx)
        """Takes a verdict from the evaluator given to `.using(...)`."""
        self.reflect = Step(ctx, "reflect", partial(reflect, undelivered=Undelivered()))
        """Saves the run, to be learned from in the background."""


def pre_retrieval(live: LiveRun, place: Place, state: Any) -> Flow[None]:
    if owns(live, place) and not live.recollection.searched:
        yield from live.recollection.pre_retrieval(live.trail.recent())


def should_run(live: LiveRun, place: Place, state: Any) -> Flow[bool]:
    yield from pre_retrieval(live, place, state)
    return (yield from live.recollection.should_run())


def retrieve(live: LiveRun, place: Place, state: Any) -> Flow[None]:
    yield from pre_retrieval(live, place, state)
    yield from live.recollection.retrieve()


def evaluate(live: LiveRun, place: Place, state: Any, evaluator: Evaluator | None) -> Flow[None]:
    if evaluator and live.caller.learn:
        live.trail.note_end(state)
        if run := (yield from live.record(state)):
            yield from live.evaluate(evaluator, run)


def reflect(live: LiveRun, place: Place, state: Any, undelivered: Undelivered) -> Flow[None]:
    if owns(live, place):
        live.trail.note_end(state)
        if run := (yield from live.record(state)):
            undelivered.check(live)
            yield from live.save(run)
        end(live, place)
