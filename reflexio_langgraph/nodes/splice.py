"""`add_nodes`: the five steps, wired around a graph that is still being built."""

from collections.abc import Callable, Hashable
from dataclasses import is_dataclass
from functools import partial
from typing import Any, TypedDict, TypeVar, cast

from langgraph.constants import END, START
from langgraph.graph import StateGraph
from langgraph.types import Command

from reflexio_langgraph.concurrency import Flow
from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.nodes.internals import Place
from reflexio_langgraph.nodes.live import LiveRun
from reflexio_langgraph.nodes.steps import Nodes, Step, evaluate, pre_retrieval
from reflexio_langgraph.nodes.verdicts import Evaluator, check_evaluator

Builder = StateGraph[Any, Any, Any, Any]
B = TypeVar("B", bound=Builder)

# Prefixed, since many graphs have a "retrieve" or a "reflect" of their own.
_PRE_RETRIEVAL = "reflexio_pre_retrieval"
_RETRIEVE = "reflexio_retrieve"
_ENTER = "reflexio_enter"
_EVALUATE = "reflexio_evaluate"
_REFLECT = "reflexio_reflect"


def add_nodes(ctx: Context, builder: B, *, evaluator: Evaluator | None = None) -> B:
    """Change the builder in place, and return it. Call this last, just before `compile`."""
    _check(builder)
    check_evaluator(evaluator)
    nodes = Nodes(ctx)

    def begin(live: LiveRun, place: Place, state: Any) -> Flow[Command[str]]:
        yield from pre_retrieval(live, place, state)
        # No edge can follow a Command to END. A deferred node runs last wherever the graph ends.
        return Command(goto=_EVALUATE)

    def evaluate_last(live: LiveRun, place: Place, state: Any) -> Flow[Command[str]]:
        if not place.alone:  # The graph has deferred nodes of its own.
            return Command(goto=_EVALUATE)
        yield from evaluate(live, place, state, evaluator)
        return Command(goto=_REFLECT)

    _redirect_exits(builder)
    add: Callable[..., object] = partial(builder.add_node, input_schema=_unvalidated(builder))
    entry = _detach_entry(builder, add)
    add(_PRE_RETRIEVAL, Step(ctx, "pre_retrieval", begin))
    add(_RETRIEVE, nodes.retrieve)
    add(_EVALUATE, Step(ctx, "evaluate", evaluate_last), defer=True, destinations=(_REFLECT,))
    add(_REFLECT, nodes.reflect)
    builder.add_edge(START, _PRE_RETRIEVAL)
    builder.add_conditional_edges(_PRE_RETRIEVAL, nodes.should_run, {True: _RETRIEVE, False: entry})
    builder.add_edge(_RETRIEVE, entry)
    builder.add_edge(_REFLECT, END)
    return builder


def _check(builder: Builder) -> None:
    if not isinstance(builder, StateGraph):
        raise ConfigurationError(
            f"add_nodes takes a StateGraph before compile(), not a {type(builder).__name__}. "
            "For a compiled graph, use wrap."
        )
    if _PRE_RETRIEVAL in builder.nodes:
        raise ConfigurationError("add_nodes has already been called on this builder.")
    if not builder.branches.get(START) and all(start != START for start, _ in builder.edges):
        raise ConfigurationError("The graph has no entry yet. Call add_nodes after its last edge.")


def _unvalidated(builder: Builder) -> Any:
    """The state as a plain dict: a class would refuse one whose fields are not all written yet."""
    schema = builder.state_schema
    if not (hasattr(schema, "model_fields") or is_dataclass(schema)):
        return schema
    keys = (key for key in builder.schemas[schema] if key not in builder.managed)
    return cast(Any, TypedDict)("State", dict.fromkeys(keys, Any))


def _detach_entry(builder: Builder, add_node: Callable[..., object]) -> str:
    """Take the edges off START, and return the one node that now leads where they did."""
    firsts = [end for start, end in builder.edges if start == START]
    routers = builder.branches.pop(START, {})
    builder.edges.difference_update((START, end) for end in firsts)
    if len(firsts) == 1 and not routers:
        return firsts[0]
    add_node(_ENTER, lambda state: None)
    builder.edges.update((_ENTER, end) for end in firsts)
    for name, router in routers.items():
        schema = router.input_schema or builder.state_schema
        builder.branches[_ENTER][name] = router._replace(input_schema=schema)
    return _ENTER


def _redirect_exits(builder: Builder) -> None:
    """Lead every exit that can be seen to the evaluation, so that the drawing is true."""

    def moved(end: str) -> str:
        return _EVALUATE if end == END else end

    builder.edges = {(start, moved(end)) for start, end in builder.edges}
    builder.waiting_edges = {(starts, moved(end)) for starts, end in builder.waiting_edges}
    leading_on = {start for start, _ in builder.edges}
    leading_on.update(start for starts, _ in builder.waiting_edges for start in starts)
    for start, routers in builder.branches.items():
        for name, router in routers.items():
            if router.ends:
                ends: dict[Hashable, str] = {key: moved(end) for key, end in router.ends.items()}
                routers[name] = router._replace(ends=ends)
                leading_on.add(start)
    for name, node in builder.nodes.items():
        if isinstance(node.ends, dict):
            node.ends = {moved(end): label for end, label in node.ends.items()}
        elif node.ends:
            node.ends = tuple(map(moved, node.ends))
        elif name not in leading_on and not node.is_error_handler:
            builder.edges.add((name, _EVALUATE))
