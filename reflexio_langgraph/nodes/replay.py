"""Run a past request through a graph again, as a dry run in a thread of its own."""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel

from reflexio_langgraph.concurrency import Call, Flow, drive
from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.governance.replay import Player, Prepare, conversation_of
from reflexio_langgraph.nodes.config import DryRun, current_dry_run
from reflexio_langgraph.nodes.current_run import MemoryNode
from reflexio_langgraph.nodes.internals import all_nodes, state_keys
from reflexio_langgraph.nodes.state import REQUEST_KEYS
from reflexio_langgraph.nodes.wrapper import wrap
from reflexio_langgraph.outcomes.verdicts import Evaluator, as_verdict, check_evaluator
from reflexio_langgraph.records import Message, Recall, Run, Verdict, new_id


@contextmanager
def player(
    ctx: Context, graph: Any, evaluator: Evaluator | None, prepare: Prepare | None
) -> Iterator[Player]:
    """One event loop serves a whole replay, since an async client stays tied to its first."""
    if not isinstance(graph, Pregel):
        hint = " Call its compile() first." if hasattr(graph, "compile") else ""
        raise ConfigurationError(
            f"replay takes a compiled LangGraph graph, not a {type(graph).__name__}.{hint}"
        )
    check_evaluator(evaluator)
    if not hasattr(graph, "reflexio"):
        # Where nodes or middleware place the lessons, the wrapper only watches.
        graph = wrap(ctx, graph, inject_into=() if _has_memory(graph) else None)
    graph = graph.copy({"checkpointer": graph.checkpointer and InMemorySaver(), "cache": None})
    loop = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    with ThreadPoolExecutor(1) as thread:  # The caller's may have a loop, as in a notebook.
        try:
            yield _Player(ctx, graph, evaluator, prepare, thread, loop)
        finally:
            thread.submit(loop.close)


class _Player:
    def __init__(
        self,
        ctx: Context,
        graph: Any,
        evaluator: Evaluator | None,
        prepare: Prepare | None,
        thread: ThreadPoolExecutor,
        loop: asyncio.Runner,
    ) -> None:
        self._ctx, self._graph, self._evaluator, self._prepare = ctx, graph, evaluator, prepare
        self._thread, self._loop = thread, loop
        self._is_async = False

    def __call__(self, past: Run, recall: Recall) -> Run:
        dry_run, arguments = DryRun(self._ctx.ledger.agent, recall), self._arguments(past)
        token = current_dry_run.set(dry_run)
        try:
            self._invoke(arguments)
        except Exception as error:
            if _needs_async(error) and not self._is_async:
                self._is_async = True
                return self(past, recall)
            if not dry_run.runs:
                raise ConfigurationError(f"The graph could not be run: {error}") from error
        finally:
            current_dry_run.reset(token)
        if not dry_run.runs:
            raise ConfigurationError(
                f"The graph's memory is not that of agent {self._ctx.ledger.agent!r}. "
                "Pass that agent's graph, or one with no memory."
            )
        run = dry_run.runs[-1]
        if self._evaluator and run.ending == "finished":
            verdict = drive(_evaluate(self._evaluator, run))
            return run.replace(verdicts=(verdict,) if verdict else ())
        return run

    def _invoke(self, arguments: dict[str, Any]) -> None:
        if self._is_async:
            running = self._graph.ainvoke(**arguments)
            self._thread.submit(self._loop.run, running, context=copy_context()).result()
        else:
            self._graph.invoke(**arguments)

    def _arguments(self, past: Run) -> dict[str, Any]:
        arguments = dict(self._prepare(past) if self._prepare else {})
        if unknown := arguments.keys() - {"input", "config", "context"}:
            raise ConfigurationError(
                f"prepare returns a dict of input, config and context, not {sorted(unknown)}."
            )
        if "input" not in arguments:
            arguments["input"] = _input(self._graph, past)
        if past.user_id and "user_id" in getattr(self._graph.context_schema, "__annotations__", ()):
            arguments.setdefault("context", {"user_id": past.user_id})
        config = arguments.get("config", {})
        options = {"agent_version": past.agent_version, "tags": past.tags}
        configurable = {"user_id": past.user_id, **config.get("configurable", {})}
        configurable |= {"thread_id": f"replay-{new_id()}", "reflexio": options}
        metadata = {**config.get("metadata", {}), "reflexio_replay": True}
        return arguments | {"config": config | {"configurable": configurable, "metadata": metadata}}


def _evaluate(evaluator: Evaluator, run: Run) -> Flow[Verdict | None]:
    return as_verdict((yield Call(lambda: evaluator(run))))


def _needs_async(error: Exception) -> bool:
    """How LangGraph and LangChain refuse to call an async node, tool or hook from `invoke`."""
    return isinstance(error, TypeError | NotImplementedError) and "sync" in str(error).lower()


def _input(graph: Any, past: Run) -> Any:
    """A past request in the form that the graph takes."""
    schema: dict[str, Any] = {}
    with suppress(Exception):  # A state may hold types that have no JSON schema.
        schema = graph.get_input_jsonschema()
    if schema.get("type") == "string":
        return past.request
    if schema.get("type") == "array":
        return _messages(conversation_of(past))
    keys = list(schema.get("properties") or state_keys(graph))
    named = [key for key in (graph.reflexio.task, *REQUEST_KEYS) if key in keys]
    if "messages" in keys and graph.reflexio.task in (None, "messages"):
        return {"messages": _messages(conversation_of(past))}
    if named or len(keys) == 1:
        return {(named or keys)[0]: past.request}
    raise ConfigurationError(
        f"None of the graph's input keys, {keys}, is plainly the request. Say how to call it: "
        'prepare=lambda run: {"input": {"your_key": run.request}}.'
    )


def _messages(conversation: Sequence[Message]) -> list[BaseMessage]:
    """Without tool calls and results that lack each other, which a provider would refuse."""
    calls = {call.id for message in conversation for call in message.tool_calls}
    answered = calls & {message.tool_call_id for message in conversation} - {None}
    messages: list[dict[str, Any]] = []
    for message in conversation:
        said: dict[str, Any] = {"role": message.role, "content": message.content}
        if kept := [call.model_dump() for call in message.tool_calls if call.id in answered]:
            messages.append(said | {"tool_calls": kept})
        elif message.role == "tool" and message.tool_call_id in answered:
            messages.append(said | {"tool_call_id": message.tool_call_id})
        elif message.role in ("user", "assistant") and message.content:
            messages.append(said)
    return convert_to_messages(messages)


def _has_memory(graph: Any) -> bool:
    return any(
        name.startswith("ReflexioMiddleware.") or isinstance(runnable, MemoryNode)
        for name, runnable in all_nodes(graph)
    )
