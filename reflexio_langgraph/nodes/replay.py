"""Run a past request or an example through a graph, as a dry run in a thread of its own."""

import asyncio
import copy
import inspect
from collections.abc import Awaitable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.governance.replay import Player, Prepare, conversation_of
from reflexio_langgraph.learning.cleaning import clean_run
from reflexio_langgraph.messages.trajectory import calls_answered
from reflexio_langgraph.nodes.config import DryRun, current_dry_run
from reflexio_langgraph.nodes.current_run import MemoryNode
from reflexio_langgraph.nodes.internals import all_nodes, state_keys
from reflexio_langgraph.nodes.state import REQUEST_KEYS
from reflexio_langgraph.nodes.wrapper import wrap
from reflexio_langgraph.outcomes.verdicts import Evaluator, as_verdict, check_evaluator
from reflexio_langgraph.records import Message, Recall, Run, new_id


@contextmanager
def player(
    ctx: Context,
    graph: Any,
    evaluator: Evaluator | None = None,
    prepare: Prepare | None = None,
    loop: asyncio.AbstractEventLoop | None = None,
) -> Iterator[Player]:
    """One event loop serves all the runs, since an async client stays tied to its first.

    Args:
        loop: An async caller's, which plays from other threads. Otherwise the player has its own.
    """
    if not isinstance(graph, Pregel):
        hint = " Call its compile() first." if hasattr(graph, "compile") else ""
        raise ConfigurationError(
            f"This takes a compiled LangGraph graph, not a {type(graph).__name__}.{hint}"
        )
    check_evaluator(evaluator)
    if not hasattr(graph, "reflexio"):
        # Where nodes or middleware place the lessons, the wrapper only watches.
        graph = wrap(ctx, graph, inject_into=() if _has_memory(graph) else None)
    graph = graph.copy({"checkpointer": graph.checkpointer and InMemorySaver(), "cache": None})
    with nullcontext(loop) if loop else _loop_in_a_thread() as running:
        play = _Player(ctx, graph, evaluator, prepare, running, is_async=loop is not None)
        try:
            yield play
        finally:
            play.cancel()


@contextmanager
def _loop_in_a_thread() -> Iterator[asyncio.AbstractEventLoop]:
    """The caller's thread may have a loop already, as in a notebook."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop, done = runner.get_loop(), asyncio.Event()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(runner.run, done.wait())
        thread.submit(runner.close)
        try:
            yield loop
        finally:
            loop.call_soon_threadsafe(done.set)


@dataclass
class _Player:
    ctx: Context
    graph: Any
    evaluator: Evaluator | None
    prepare: Prepare | None
    loop: asyncio.AbstractEventLoop
    is_async: bool
    is_cancelled: bool = False
    awaited: set[Future[Any]] = field(default_factory=set)

    def __call__(
        self,
        past: Run,
        recall: Recall,
        *,
        inputs: Any = None,
        arguments: Mapping[str, Any] | None = None,
        evaluator: Evaluator | None = None,
    ) -> Run:
        if arguments is None:
            arguments = self.prepare(past) if self.prepare else {}
        run = self._run(self._arguments(past, inputs, dict(arguments)), recall)
        if (evaluator := evaluator or self.evaluator) and run.ending == "finished":
            result = evaluator(run)
            verdict = as_verdict(self._await(result) if inspect.isawaitable(result) else result)
            run = run.replace(verdicts=(verdict,) if verdict else ())
        return clean_run(self.ctx, run)

    def cancel(self) -> None:
        self.is_cancelled = True
        for future in list(self.awaited):
            future.cancel()

    def _run(self, arguments: dict[str, Any], recall: Recall) -> Run:
        if self.is_cancelled:
            raise asyncio.CancelledError
        dry_run, is_async = DryRun(self.ctx.ledger.agent, recall), self.is_async
        token = current_dry_run.set(dry_run)
        try:
            if is_async:
                self._await(self.graph.ainvoke(**arguments))
            else:
                self.graph.invoke(**arguments)
        except Exception as error:
            if self.is_cancelled:
                raise asyncio.CancelledError from error
            if _needs_async(error) and not is_async:
                self.is_async = True
                return self._run(arguments, recall)
            if not dry_run.runs:
                raise ConfigurationError(f"The graph could not be run: {error}") from error
        finally:
            current_dry_run.reset(token)
        if not dry_run.runs:
            raise ConfigurationError(
                f"The graph's memory is not that of agent {self.ctx.ledger.agent!r}. "
                "Pass that agent's graph, or one with no memory."
            )
        # If the graph has another `Reflexio` of the agent, its nodes note a run of their own.
        given = {each.lesson_id: each for run in dry_run.runs for each in run.given}
        setup = next((run.setup for run in dry_run.runs if run.setup), None)
        return dry_run.runs[-1].replace(given=tuple(given.values()), setup=setup)

    def _await(self, awaitable: Awaitable[Any]) -> Any:
        async def wait() -> Any:
            return await awaitable

        self.awaited.add(future := asyncio.run_coroutine_threadsafe(wait(), self.loop))
        try:
            return future.result()
        finally:
            self.awaited.discard(future)

    def _arguments(self, past: Run, inputs: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        if unknown := arguments.keys() - {"input", "config", "context"}:
            raise ConfigurationError(
                f"prepare returns a dict of input, config and context, not {sorted(unknown)}."
            )
        if "input" not in arguments:
            arguments["input"] = _input(self.graph, past, inputs)
        if past.user_id and "user_id" in getattr(self.graph.context_schema, "__annotations__", ()):
            arguments.setdefault("context", {"user_id": past.user_id})
        config = arguments.get("config", {})
        options = {"agent_version": past.agent_version, "tags": past.tags, "project": past.project}
        configurable = {"user_id": past.user_id, **config.get("configurable", {})}
        configurable |= {"thread_id": f"replay-{new_id()}", "reflexio": options}
        metadata = {**config.get("metadata", {}), "reflexio_replay": True}
        return arguments | {"config": config | {"configurable": configurable, "metadata": metadata}}


def _needs_async(error: Exception) -> bool:
    """How LangGraph and LangChain refuse to call an async node, tool or hook from `invoke`."""
    return isinstance(error, TypeError | NotImplementedError) and "sync" in str(error).lower()


def _input(graph: Any, past: Run, inputs: Any) -> Any:
    """An example's inputs if the graph has those keys, or else the request in the graph's form."""
    schema: dict[str, Any] = {}
    with suppress(Exception):  # A state may hold types that have no JSON schema.
        schema = graph.get_input_jsonschema()
    if schema.get("type") == "string":
        return past.request
    if schema.get("type") == "array":
        return _messages(conversation_of(past))
    keys = list(schema.get("properties") or state_keys(graph))
    if isinstance(inputs, Mapping) and (not keys or not inputs.keys().isdisjoint(keys)):
        return copy.deepcopy(inputs)  # A graph may change its input, and each is run again.
    named = [key for key in (graph.reflexio.task, *REQUEST_KEYS) if key in keys]
    if "messages" in keys and graph.reflexio.task in (None, "messages"):
        return {"messages": _messages(conversation_of(past))}
    if named or len(keys) == 1:
        return {(named or keys)[0]: past.request}
    raise ConfigurationError(
        f"None of the graph's input keys, {keys}, is plainly the request. Say how to call it: "
        'prepare= returns {"input": {"your_key": ...}} for a past run or an example.'
    )


def _messages(conversation: Sequence[Message]) -> list[BaseMessage]:
    """Without tool calls and results that lack each other, which a provider would refuse."""
    calls = calls_answered(conversation)
    answered = set(map(id, calls.values()))
    messages: list[dict[str, Any]] = []
    for at, message in enumerate(conversation):
        said: dict[str, Any] = {"role": message.role, "content": message.content}
        if kept := [call.model_dump() for call in message.tool_calls if id(call) in answered]:
            messages.append(said | {"tool_calls": kept})
        elif at in calls:
            messages.append(said | {"tool_call_id": message.tool_call_id})
        elif message.role in ("user", "assistant") and message.content:
            messages.append(said)
    return convert_to_messages(messages)


def _has_memory(graph: Any) -> bool:
    return any(
        name.startswith("ReflexioMiddleware.") or isinstance(runnable, MemoryNode)
        for name, runnable in all_nodes(graph)
    )
