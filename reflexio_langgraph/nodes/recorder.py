"""Record one attempt of a run, cheaply as it goes, and turn that into messages at its end."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.messages import read_messages
from reflexio_langgraph.messages.trajectory import calls_answered
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.human_in_the_loop import with_decisions
from reflexio_langgraph.nodes.shown import UNSEEN, Shown
from reflexio_langgraph.nodes.state import answer_in, messages_in, split_request
from reflexio_langgraph.records import Message, Run, Setup, ToolCall, now

_HISTORY = 24
_SYSTEM_PROMPTS = 8  # One that shows the time or a step count differs at every call.


@dataclass(slots=True)
class ToolUse:
    call: ToolCall
    result: Message | None = None


@dataclass(slots=True)
class Recorder:
    given: Any = None
    """The graph's input."""
    earlier: list[Any] = field(default_factory=list)
    """The conversation before the request, where the input holds it."""
    asked: list[Any] = field(default_factory=list)
    """The user's new messages; none if an earlier run has recorded them."""
    resumed: bool = False
    """It goes on from a checkpoint, where a model may already have answered the request."""
    answers: list[str] = field(default_factory=list)
    """The texts that the user resumed the run with."""
    resume: Any = None
    """The value that they resumed it with."""
    screened: bool = False
    """Middleware edits the state before a model sees it, so what no model saw may be raw."""
    first: list[Any] | None = None
    """The state's messages when the first node began."""
    began_at: datetime = field(default_factory=now)
    latest: list[Any] = field(default_factory=list)
    shown: Shown = field(default_factory=Shown)
    tools: dict[str, ToolUse] = field(default_factory=dict)
    reply: Any = None
    """The last message that a model wrote."""
    model_calls: int = 0
    tokens: int = 0
    instructions: dict[str, None] = field(default_factory=dict)
    """The distinct system prompts of the calls that did the work, in order."""
    tool_descriptions: dict[frozenset[str], str] = field(default_factory=dict)

    def note_state(self, state: Any) -> None:
        self.note_end(state)
        if self.first is None:
            self.first, self.began_at = self.latest, now()

    def note_end(self, output: Any) -> None:
        self.latest = messages_in(output) or self.latest

    def skip_stored(self, previous: Run) -> None:
        """Begin after what an earlier run has stored of this turn, as it does at a pause."""
        stored = {each.id for each in previous.messages} - {None}
        found = (at for at, each in enumerate(self.latest, 1) if chat.identity(each) in stored)
        if self.first and (count := max(found, default=0)) > len(self.first):
            self.first, self.earlier, self.asked = self.latest[:count], [], []

    def note_reply(self, reply: Any) -> None:
        self.reply = reply
        self.model_calls += 1
        self.tokens += _tokens(reply)

    def note_setup(self, prompt: Sequence[Any], tools: Sequence[Any]) -> None:
        system = (chat.text(m) for m in prompt if chat.role(m) in ("system", "developer"))
        if (text := "\n\n".join(system)) and len(self.instructions) < _SYSTEM_PROMPTS:
            self.instructions[text] = None
        for tool in tools:
            if (name := chat.tool_names([tool])) and name not in self.tool_descriptions:
                self.tool_descriptions[name] = chat.tool_description(tool)

    def opening(self) -> tuple[list[Message], list[Message]]:
        """The history from its last answer on, and the request, as the run began."""
        if self.resumed and not self.asked:
            earlier, asked = split_request(self.first)
        else:
            earlier, asked, _ = self._parts()
        answers = (
            at for at in reversed(range(len(earlier))) if chat.role(earlier[at]) == "assistant"
        )
        return readable(earlier[next(answers, 0) :]), readable(asked)

    def recent(self) -> list[Message]:
        """The end of the conversation as it was handed in; nothing without a request."""
        return readable([*self.earlier[-_HISTORY:], *self.asked]) if self.asked else []

    def request(self) -> Any:
        """The user's last message, with its id if the state has given it one."""
        if not self.asked:
            return next(filter(chat.is_human, reversed(self.latest)), None)
        asked, stated = self.asked[-1], (self.first or self.asked)[-1]
        return stated if chat.text(stated) == chat.text(asked) else asked

    def transcribe(self, run: Run) -> Run:
        """The run with its messages, the earlier ones that the state holds, and its cost."""
        earlier, asked, after = self._parts()
        finished = run.ending == "finished"
        self.shown.drop_shared_ids(self.latest, (use.call.id for use in self.tools.values()))
        # A graph may write human messages of its own, such as a critic's. They are not the user's.
        new = [m for m in readable(after) if m.role != "user" or self._answers_a_pause(m)]
        answered = any(m.role == "assistant" and not m.tool_calls for m in new)
        history = readable(earlier[-_HISTORY:])
        new = with_decisions(new, history, after, self.resume)
        new = self._with_private_tools(new, history, before_last=finished and answered)
        if finished and not answered:
            new += self._answer(run.output, new)
        history = [self._as_seen(m, finished=True) for m in history]
        history = [m for m in history if m.role != "system" and m.content != UNSEEN]
        new = [self._as_seen(m, finished) for m in (*readable(asked), *new) if m.role != "system"]
        replies = self.model_calls or sum(m.role == "assistant" for m in new)
        return run.replace(
            messages=(*history, *new),
            start=len(history),
            steps=replies + sum(m.role == "tool" for m in new),
            tokens=self.tokens or sum(map(_tokens, after)),
            setup=self._setup(),
        )

    def _setup(self) -> Setup | None:
        instructions, tools = "\n\n".join(self.instructions), self.tool_descriptions.values()
        return (
            Setup(instructions=instructions, tools=tuple(tools)) if instructions or tools else None
        )

    def _parts(self) -> tuple[list[Any], list[Any], list[Any]]:
        """The messages before the request, the request, and those that followed it."""
        first = self.first or [*self.earlier, *self.asked]
        after = _following(first, self.latest)
        asked, count = self.asked, len(self.asked)
        texts = [chat.text(message) for message in asked]
        if count and [chat.text(message) for message in first[-count:]] == texts:
            first, asked = first[:-count], first[-count:]  # The state's copies have ids.
        copies = [i for i, m in enumerate(after) if chat.is_human(m) and chat.text(m) in texts[-1:]]
        if copies and self.latest[: len(first) + count] != [*first, *asked]:
            return [*first, *after[: copies[-1]]], asked, after[copies[-1] + 1 :]
        return first, asked, after

    def _answers_a_pause(self, message: Message) -> bool:
        return any(answer in message.content for answer in self.answers)

    def _with_private_tools(
        self, new: list[Message], history: list[Message], *, before_last: bool
    ) -> list[Message]:
        """Add the tool calls that left nothing in the state, such as one that raised."""
        said = (*history, *new)
        answered = set(map(id, calls_answered(said).values()))
        last_calls = {call.id: call for message in said for call in message.tool_calls}
        waiting = {key for key, call in last_calls.items() if id(call) not in answered}
        returned = Counter(message.tool_call_id for message in new)
        missing, met = [], Counter[str | None]()
        for use in list(self.tools.values()):
            met[key := use.call.id] += 1
            if use.result and met[key] > returned[key] and (key in waiting or not returned[key]):
                if key not in waiting:
                    missing.append(Message(role="assistant", tool_calls=(use.call,)))
                missing.append(use.result)
        at = len(new) - before_last
        return [*new[:at], *missing, *new[at:]]

    def _answer(self, output: Any, new: list[Message]) -> list[Message]:
        """The answer of a graph that keeps it outside its messages."""
        said = answer_in(output, self.given)
        reply = [m for m in readable([self.reply] if self.reply else []) if m.content]
        if said and not (reply and reply[0].content == said):
            return [Message(role="assistant", content=said, id=chat.identity(self.reply))]
        return [m for m in reply if not m.tool_calls and not self.screened and m not in new]

    def _as_seen(self, message: Message, finished: bool) -> Message:
        shown = self.shown
        if message.role == "user":
            return shown.part_of(message) if shown.texts or self.screened else message
        if not shown.has(message):
            if message.role == "tool" and self._may_be_raw(message):
                return shown.part_of(message)
            if message.role == "assistant" and self.screened and not finished:
                return message.replace(content="")
        return message if message.edited else shown.copy_of(message)

    def _may_be_raw(self, result: Message) -> bool:
        if result.is_error and any(result is use.result for use in self.tools.values()):
            return False  # It was raised, so there is no other copy of it.
        return (self.screened and not result.is_error) or self.shown.may_have_altered(result)


def readable(messages: Iterable[Any]) -> list[Message]:
    """Messages as records, without those of a role that is the application's own."""
    messages = list(messages)
    with suppress(InputError):
        return read_messages(messages)
    read = []
    for message in messages:
        with suppress(InputError):
            read += read_messages([message])
    return read


def _following(first: Sequence[Any], latest: Sequence[Any]) -> list[Any]:
    """What a state's messages gained, even if older ones were trimmed or summarised."""
    if not first:
        return list(latest)
    for index in (len(first) - 1, *reversed(range(len(latest)))):
        if index < len(latest) and _same(latest[index], first[-1]):
            return list(latest[index + 1 :])
    old = {chat.identity(message) or chat.text(message) for message in first}
    return [m for m in latest if (chat.identity(m) or chat.text(m)) not in old]


def _same(one: Any, other: Any) -> bool:
    if chat.identity(one) and chat.identity(other):
        return chat.identity(one) == chat.identity(other)
    return (chat.role(one), chat.text(one)) == (chat.role(other), chat.text(other))


def _tokens(message: Any) -> int:
    return int((chat.field(message, "usage_metadata") or {}).get("total_tokens", 0))
