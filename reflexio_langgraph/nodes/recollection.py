"""What a run reads from memory before its model is called: its thread, and its lessons."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from reflexio_langgraph import retrieval
from reflexio_langgraph.concurrency import Flow, RecallDeadline, load_models
from reflexio_langgraph.nodes.caller import Caller
from reflexio_langgraph.nodes.threads import Past, ThreadLog
from reflexio_langgraph.records import Message, Recall, Run


class Recollection:
    def __init__(self, caller: Caller, log: ThreadLog | None) -> None:
        self.past: Past | None = None
        """`None` until the thread is read, and if it cannot be."""
        self.recall: Recall | None = None
        self.searched = False
        """Whether the search has been made, or is left to the nodes."""
        self._caller, self._ctx, self._log = caller, caller.ctx, log
        self._deadline = RecallDeadline(caller.ctx)
        self._opened = False
        self._with_tools: dict[frozenset[str], Recall] = {}
        self._request = ""
        self._query: str | None = None

    @property
    def previous(self) -> Run | None:
        return self.past.previous if self.past else None

    def open(self) -> Flow[None]:
        """Read the thread, once."""
        if not self._opened:
            self._settle((yield from self._deadline.wait_for(self._read_thread)))

    def search(self, messages: Sequence[Message]) -> Flow[None]:
        """`open` and the three steps below, in one wait."""
        read: list[Past] = []  # Kept even if the search then fails.

        def work() -> Recall:
            read.append(self.past or self._read_thread())
            conversation = self._conversation(messages, read[0].previous)
            self._request = conversation[-1].content if conversation else ""
            return retrieval.recall(self._ctx, conversation, **self._scope())

        if self._caller.replayed:
            self.recall = self._caller.replayed.recall
        elif self._caller.recall and (yield from load_models(self._ctx)):
            found = yield from self._deadline.wait_for(work)
            self._settle(read[0] if read else None)
            self.recall = self.recall or found
        self.searched = True

    def pre_retrieval(self, messages: Sequence[Message]) -> Flow[None]:
        def work() -> tuple[str, str]:
            conversation = self._conversation(messages, self.previous)
            return conversation[-1].content, retrieval.make_query(self._ctx, conversation)

        self.searched = True
        yield from self.open()
        if self._caller.recall and messages and (yield from load_models(self._ctx)):
            self._request, self._query = (yield from self._deadline.wait_for(work)) or ("", None)

    def should_run(self) -> Flow[bool]:
        def work() -> bool:
            return not retrieval.decline(self._ctx, self._request, user_id=self._caller.user_id)

        if self._caller.replayed:
            return bool(self._caller.replayed.recall.lessons)
        return bool(self._query and (yield from self._deadline.wait_for(work)))

    def retrieve(self) -> Flow[None]:
        if self._query:
            self.recall = yield from self._retrieved(self._query, self._deadline)

    def for_tools(self, tools: frozenset[str]) -> Flow[Recall | None]:
        """The recall, with the lessons about the tools that are bound to one call."""
        found = self.recall
        if not tools or found is None or self._caller.replayed:
            return found
        if tools not in self._with_tools:
            add = partial(retrieval.with_tool_lessons, self._ctx, found, self._request, tools)
            fuller = yield from self._deadline.wait_for(partial(add, **self._scope()))
            self._with_tools.setdefault(tools, fuller or found)
        return self._with_tools[tools]

    def look_up(self, query: str) -> Flow[Recall | None]:
        """A further search, which the agent has asked for."""
        if not (yield from load_models(self._ctx)):
            return None
        return (yield from self._retrieved(query, RecallDeadline(self._ctx)))

    def _retrieved(self, query: str, deadline: RecallDeadline) -> Flow[Recall | None]:
        if self._caller.replayed:
            return self._caller.replayed.recall
        search = partial(retrieval.retrieve, self._ctx, query, **self._scope())
        return (yield from deadline.wait_for(search))

    def _read_thread(self) -> Past:
        return self._log.load() if self._log else Past()

    def _settle(self, past: Past | None) -> None:
        # The first answer stands, so that parallel branches send the same prefix.
        if not self._opened:
            self.past, self._opened = past, True

    def _conversation(self, messages: Sequence[Message], previous: Run | None) -> list[Message]:
        if self._caller.thread_id and previous and all(m.role != "assistant" for m in messages):
            messages = [*previous.messages, *messages]
        if self._ctx.redact or self._ctx.models.has("pre_retrieval"):
            return [m.replace(content=self._ctx.clean(m.content)) for m in messages]
        return list(messages)

    def _scope(self) -> dict[str, Any]:
        caller = self._caller
        return {
            "user_id": caller.user_id,
            "thread_id": caller.thread_id,
            "agent_version": caller.agent_version,
        }
