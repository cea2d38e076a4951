"""Reading messages in any of the usual forms: LangChain's, OpenAI's, Anthropic's, or pairs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.limits import MAX_BYTES, MAX_MESSAGES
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
    "system": "system",
    "developer": "system",
    "tool": "tool",
    "function": "tool",
}
_MEDIA = {"image", "image_url", "audio", "input_audio", "input_image", "video", "file", "document"}
_NOT_TEXT = {
    "toolUse", "toolResult", "reasoningContent", "cachePoint", "functionCall", "functionResponse",
    "function_call", "function_response", "image", "document", "inline_data", "inlineData",
}  # fmt: skip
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
    tools: dict[str | None, str] = {}
    for number, raw in enumerate(messages, 1):
        try:
            for message in _read(raw):
                tools.update((call.id, call.name) for call in message.tool_calls)
                nameless = message.role == "tool" and not message.name
                read.append(
                    message.replace(name=tools.get(message.tool_call_id)) if nameless else message
                )
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"Message {number} cannot be read: {cause}") from error
    return read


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
    opening = text_of(fields.get("content")).lstrip()
    return any(map(marks.get, _SOFTWARE_FLAGS)) or opening.startswith(_SUMMARY_OPENINGS)


def text_of(content: Any) -> str:
    """The text in a message's content, which may be a list of blocks."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(_block_text, content)))
    if isinstance(content, Mapping) and content.get("type") == "text":
        return _block_text(content)
    return json.dumps(content, ensure_ascii=False, default=str, skipkeys=True)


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
    fields = _fields(raw)
    named = fields.get("role") or fields.get("type")
    role = _ROLES.get(str(named).strip().lower())
    if role is None:
        raise ValueError(f"its role is {named!r:.40}; expected user, assistant, tool or system.")
    content = fields.get("content")
    blocks = [b for b in content if isinstance(b, Mapping)] if isinstance(content, list) else []
    # Anthropic puts tool results in the user's turn. They must never pass for the user's words.
    results = [block for block in blocks if block.get("type") == "tool_result"]
    for result in results:
        yield Message(
            role="tool",
            content=text_of(result.get("content")),
            tool_call_id=_id(result.get("tool_use_id")),
            is_error=bool(result.get("is_error")),
        )
    text = text_of(content)
    if text or not results:
        yield Message(
            role="system" if role == "user" and written_by_software(fields) else role,
            content=text,
            id=_id(fields.get("id")),
            name=_id(fields.get("name")),
            tool_calls=tuple(map(_tool_call, _calls(fields, blocks))),
            tool_call_id=_id(fields.get("tool_call_id")),
            is_error=fields.get("status") == "error" or bool(fields.get("is_error")),
            corrects=role == "user" and fields.get("corrects") is True,
            expert=text_of(fields.get("expert")) or None,
        )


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


def _calls(fields: Mapping[str, Any], blocks: list[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    if calls := fields.get("tool_calls"):
        return list(calls)
    if call := fields.get("function_call"):
        return [call]
    return [block for block in blocks if block.get("type") in ("tool_use", "tool_call")]


def _tool_call(raw: Mapping[str, Any]) -> ToolCall:
    call = raw.get("function") or raw
    if not call.get("name"):
        raise ValueError("one of its tool calls has no name.")
    args: Any = next((call[key] for key in ("args", "arguments", "input") if call.get(key)), {})
    if isinstance(args, str):
        try:
            args = json.loads(args)
        except json.JSONDecodeError:
            args = {"input": args}  # Models do write broken JSON, and that is worth learning from.
    named = {str(k): v for k, v in args.items()} if isinstance(args, Mapping) else {"input": args}
    return ToolCall(name=str(call["name"]), args=named, id=_id(raw.get("id")))


def _block_text(block: Any) -> str:
    if hasattr(block, "model_dump"):
        block = block.model_dump(exclude_none=True)
    if not isinstance(block, Mapping):
        return text_of(block)
    if "type" not in block:  # Google's and Bedrock's blocks are known by their one key.
        if "text" in block:
            return "" if block.get("thought") else str(block["text"])
        return "" if _NOT_TEXT.intersection(block) else text_of(block)
    kind = str(block["type"])
    if kind in ("text", "input_text", "output_text"):
        return str(block.get("text") or "")
    return f"[{'image' if 'image' in kind else kind}]" if kind in _MEDIA else ""


def _id(value: Any) -> str | None:
    return None if value in (None, "") else str(value)
