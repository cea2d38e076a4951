"""Messages as records, from LangChain's form, a provider's, or pairs."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count
from typing import Any

from langchain_core.messages import BaseMessage

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.limits import MAX_BYTES, MAX_MESSAGES
from reflexio_langgraph.messages.blocks import Piece, optional, pieces, text_of, tool_call
from reflexio_langgraph.messages.items import as_message, is_item
from reflexio_langgraph.records import Message, ToolCall
from reflexio_langgraph.records.run import Role

MessageLike = BaseMessage | Message | Mapping[str, Any] | tuple[str, str] | str

_ROLES: dict[str, Role] = {
    "user": "user",
    "human": "user",
    "humanmessagechunk": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "aimessagechunk": "assistant",
    "agent": "assistant",
    "model": "assistant",
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
}
# How LangChain's middleware, deepagents and Claude Code mark a user's turn that they wrote.
_SOFTWARE_FLAGS = ("lc_source", "read_file_media_result", "isMeta", "isCompactSummary")
_SUMMARY_OPENINGS = (
    "Here is a summary of the conversation to date:",
    "You are in the middle of a conversation that has been summarized.",
    "Summary of the conversation so far:",
    "This session is being continued from a previous conversation",
)


def read_messages(messages: Iterable[MessageLike]) -> list[Message]:
    """Messages as records. Thinking is left out, and media leave a marker such as `[image]`."""
    if isinstance(messages, str | bytes | Mapping | BaseMessage) or not isinstance(
        messages, Iterable
    ):
        raise InputError(f"Expected a list of messages, not {type(messages).__name__}.")
    read: list[Message] = []
    for number, raw in enumerate(messages, 1):
        try:
            read += _read(raw)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"Message {number} cannot be read: {cause}") from error
    return list(_linked(read))


def read_request(request: str | Iterable[MessageLike]) -> list[Message]:
    """A request, or the conversation that ends in one, within the limits of a conversation."""
    messages = read_messages([request] if isinstance(request, str) else request)
    if len(messages) > MAX_MESSAGES or sum(len(each.content) for each in messages) > MAX_BYTES:
        raise InputError(f"A request is limited to {MAX_MESSAGES:,} messages and 16 MB.")
    return messages


def written_by_software(message: MessageLike) -> bool:
    """Whether a message in the user's role is a summary or a notice that nobody typed."""
    fields = _fields(message)
    marks = {**fields, **(fields.get("additional_kwargs") or {})}
    opening = text_of(_content(fields)).lstrip()
    return any(map(marks.get, _SOFTWARE_FLAGS)) or opening.startswith(_SUMMARY_OPENINGS)


def as_openai(message: Message) -> dict[str, Any]:
    """A message in OpenAI's chat format, which `read_messages` reads back."""
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        written["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": text_of(call.args)},
            }
            for call in message.tool_calls
        ]
    extras = message.model_dump(include={"name", "tool_call_id", "is_error", "corrects", "expert"})
    return written | {name: value for name, value in extras.items() if value}


def _read(raw: Any) -> Iterator[Message]:
    if isinstance(raw, Message):
        yield raw
        return
    fields: Mapping[str, Any] | None = _fields(raw)
    if fields and is_item(fields):
        fields = as_message(fields)
    if fields is None:
        return
    named = fields.get("role") or fields.get("type")
    role = _ROLES.get(str(named).strip().lower())
    if role is None:
        raise ValueError(f"its role is {named!r:.40}; expected user, assistant, tool or system.")
    said: list[Piece] = []
    has_results = False
    for piece in pieces(_content(fields)):
        if not isinstance(piece, Message):
            said.append(piece)
            continue
        # Most providers put a tool's result in the user's turn. It must not pass for their words.
        if role == "assistant" and any(said):
            yield _message(role, fields, said)
            said = []
        has_results = True
        yield piece
    if role == "tool" and not has_results:
        said = [text_of(_content(fields))]
    if any(said) or not has_results:
        yield _message(role, fields, said)


def _message(role: Role, fields: Mapping[str, Any], said: list[Piece]) -> Message:
    listed = fields.get("tool_calls") or filter(None, [fields.get("function_call")])
    calls = [*map(tool_call, listed)] or [each for each in said if isinstance(each, ToolCall)]
    return Message(
        role="system" if role == "user" and written_by_software(fields) else role,
        content="\n".join(each for each in said if each and isinstance(each, str)),
        id=optional(fields.get("id")),
        name=optional(fields.get("name")),
        tool_calls=tuple(calls),
        tool_call_id=optional(fields.get("tool_call_id")),
        is_error=fields.get("status") == "error" or bool(fields.get("is_error")),
        corrects=role in ("user", "tool") and fields.get("corrects") is True,
        expert=text_of(fields.get("expert")) or None,
    )


def _content(fields: Mapping[str, Any]) -> Any:
    return fields.get("parts") or fields.get("content")


def _fields(raw: Any) -> Mapping[str, Any]:
    if isinstance(raw, BaseMessage):
        return vars(raw)
    if isinstance(raw, Mapping):
        return raw
    if isinstance(raw, str):
        return {"role": "user", "content": raw}
    if isinstance(raw, tuple | list) and len(raw) == 2:
        return {"role": raw[0], "content": raw[1]}
    if hasattr(raw, "model_dump"):  # A provider SDK's own message object.
        return dict(raw.model_dump())
    raise TypeError(f"expected a message, a dict or a (role, text) pair, not {raw!r:.40}.")


def _linked(messages: Iterable[Message]) -> Iterator[Message]:
    """Tie each result to its call. One that names no call answers the first that waits."""
    names: dict[str | None, str] = {}
    waiting: dict[str | None, str] = {}
    made = (f"call_{number}" for number in count(1))
    for message in messages:
        if message.tool_calls:
            calls = tuple(c if c.id else c.replace(id=next(made)) for c in message.tool_calls)
            waiting.update((call.id, call.name) for call in calls)
            names |= waiting
            yield message.replace(tool_calls=calls)
        elif message.role == "tool":
            fitting = (key for key, name in waiting.items() if message.name in (None, name))
            key = message.tool_call_id or next(fitting, None)
            waiting.pop(key, None)
            yield message.replace(tool_call_id=key, name=message.name or names.get(key))
        else:
            waiting.clear()
            yield message
