"""Follow a run through callbacks, which fire even when the graph raises."""

import asyncio
import sys
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent
from langgraph.constants import START
from langgraph.errors import GraphBubbleUp, ParentCommand

from reflexio_langgraph.concurrency import Flow, adrive, drive
from reflexio_langgraph.messages import text_of
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.internals import GraphRun, OwnHandler, Place, is_middleware, was_sent
from reflexio_langgraph.nodes.recorder import ToolUse
from reflexio_langgraph.nodes.run import LiveRun
from reflexio_langgraph.records import Message, ToolCall
from reflexio_langgraph.records.run import Ending

_UNNAMED = "LangGraph"


class Sealer(OwnHandler):
    """Watches one task's model calls, and seals each reply before the task can return it."""

    run_inline = True

    def __init__(self, live: LiveRun, writes: Sequence[Any]) -> None:
        self.live, self._writes = live, writes
        self._prompts: dict[UUID, list[BaseMessage]] = {}

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        **kwargs: Any,
    ) -> None:
        self._prompts[run_id] = messages[0]
        self.live.note_system_prompt(messages[0])
        self.live.turn.seals.expect_sdk_reply(None, self._writes)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> Any:
        drive(self._seal(response, run_id))

    def _seal(self, response: LLMResult, run_id: UUID) -> Flow[None]:
        prompt, turn = self._prompts.pop(run_id, None), self.live.turn
        for each in response.generations[0]:
            if prompt and turn.seals.seal(prompt, [getattr(each, "message", None)]):
                yield from turn.save_seals()


class _AsyncSealer(Sealer):
    async def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        await adrive(self._seal(response, run_id))


def sealer(live: LiveRun, writes: Sequence[Any]) -> Sealer:
    """One that does not block the event loop, if the task is on one."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return Sealer(live, writes)
    return _AsyncSealer(live, writes)


class EndWatcher(OwnHandler):
    """Hears that a graph with nodes or middleware has stopped short of `reflect`, and saves."""

    def __init__(self, live: LiveRun, graph: GraphRun, *, learns: bool) -> None:
        self.live, self._graph, self._learns = live, graph, learns

    def on_chain_end(self, outputs: Any, **kwargs: Any) -> None:
        drive(self._save(None))

    def on_chain_error(self, error: BaseException, **kwargs: Any) -> None:
        if not sys.is_finalizing():
            drive(self._save(error))

    def _save(self, error: BaseException | None) -> Flow[None]:
        live, run = self.live, None
        # A graph that comes to its end by another way has chosen not to learn.
        if self._learns and (error or not self._graph.is_done):
            ending, state = ending_of(error, paused=not error), self._graph.state()
            live.recorder.note_end(state)
            failure = describe(error) if error and ending == "raised" else None
            run = yield from live.record(state, ending, failure)
        if run and run.messages[run.start :]:
            yield from live.save(run)
        else:
            yield from live.turn.save_without_run()


class Observer(OwnHandler, GraphCallbackHandler):
    """Watches one attempt. Every method only takes notes, so it runs inline on an event loop."""

    run_inline = True

    def __init__(
        self, live: LiveRun, inject_into: frozenset[str] | None, *, has_one_node: bool
    ) -> None:
        self.live = live
        self.inject_into = inject_into
        self.has_one_node = has_one_node
        self.root: UUID | None = None
        self.output: Any = None
        self.paused = False
        self.worked = False
        self._recorder = live.recorder
        self._names: dict[UUID, str] = {}

    def path_to(self, place: Place) -> tuple[str, ...]:
        """The nodes around a place, with the name of each sub-agent and of the tool that ran it."""
        path: list[str] = []
        for graph, nodes in zip(reversed(place.graphs), reversed(place.nodes), strict=True):
            if path and graph.callback_id:
                tool = self._recorder.tools.get(str(graph.parent_callback_id))
                for name in (tool.call.name if tool else None, self._names.get(graph.callback_id)):
                    if name and name not in (_UNNAMED, path[-1]):
                        path.append(name)
            path += reversed(nodes)
        return tuple(path)

    def on_chain_start(
        self,
        serialized: dict[str, Any],
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._names[run_id] = kwargs.get("name") or _UNNAMED
        node = (metadata or {}).get("langgraph_node", "")
        if is_middleware(node):  # Perhaps in an agent that a node calls, which `wrap` cannot see.
            self._recorder.screened = True
        if self.root is None:
            self.root = run_id
        elif parent_run_id == self.root and metadata:
            self.worked = True
            if node != START and not was_sent(metadata):
                self._recorder.note_state(inputs)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._names.pop(run_id, None)
        if run_id == self.root:
            self.output = outputs
            self._recorder.note_end(outputs)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        self.paused = self.paused or event.run_id == self.root

    def on_chat_model_start(
        self, serialized: dict[str, Any], messages: list[list[BaseMessage]], **kwargs: Any
    ) -> None:
        for prompt in messages:
            self._recorder.shown.note(prompt)

    def on_llm_start(self, serialized: dict[str, Any], prompts: list[str], **kwargs: Any) -> None:
        self._recorder.shown.note(prompts)

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        for best, *_ in filter(None, response.generations):
            self._recorder.note_reply(getattr(best, "message", ("assistant", best.text)))

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._recorder.tools[str(run_id)] = ToolUse(
            ToolCall(
                name=serialized.get("name") or "tool",
                args={"input": input_str} if inputs is None else inputs,
                id=kwargs.get("tool_call_id") or str(run_id),
            )
        )

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(output, ToolMessage):
            self._returned(run_id, chat.text(output), is_error=output.status == "error")
        else:
            self._returned(run_id, text_of(output), is_error=False)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
            self._returned(run_id, describe(error), is_error=True)

    def _returned(self, run_id: UUID, content: str, *, is_error: bool) -> None:
        if use := self._recorder.tools.get(str(run_id)):
            use.result = Message(
                role="tool",
                content=content,
                name=use.call.name,
                tool_call_id=use.call.id,
                is_error=is_error,
            )


def ending_of(error: BaseException | None, *, paused: bool) -> Ending:
    if error is None or isinstance(error, ParentCommand):
        return "paused" if paused else "finished"
    if isinstance(error, GraphBubbleUp):
        return "paused"
    return "raised" if isinstance(error, Exception) else "cancelled"


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
