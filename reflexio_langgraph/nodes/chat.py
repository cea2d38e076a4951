"""Read and copy a chat message in the form that it came in: LangChain's, a provider's or a pair."""

from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from reflexio_langgraph.messages import text_of
from reflexio_langgraph.retrieval import attach

_THINKING = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
# OpenAI's Responses API refuses an item with one of these ids once its reasoning item is gone.
_REASONED = ("msg_", "fc_", "ctc_")
_REASONED_SEARCHES = ("ws_", "fs_", "ci_")
_OLD_RESPONSES_FIELDS = ("reasoning", "__openai_function_call_ids__")


def field(item: Any, name: str) -> Any:
    return item.get(name) if isinstance(item, Mapping) else getattr(item, name, None)


def role(message: Any) -> str | None:
    """`user`, `assistant` or another role; `None` for what is no message."""
    if isinstance(message, HumanMessage | str):
        return "user"
    if isinstance(message, AIMessage):
        return "assistant"
    named = message[0] if _is_pair(message) else field(message, "role") or field(message, "type")
    if not isinstance(named, str):
        return None
    return {"human": "user", "ai": "assistant", "model": "assistant"}.get(named, named)


def is_message(item: Any) -> bool:
    known = role(item) in ("user", "assistant", "system", "developer", "tool")
    return isinstance(item, BaseMessage) or (known and not isinstance(item, str))


def is_human(message: Any) -> bool:
    """Whether a person could have written it: tool results in a user's turn have no text."""
    return role(message) == "user" and bool(text(message))


def content(message: Any) -> Any:
    if isinstance(message, str):
        return message
    return message[1] if _is_pair(message) else field(message, _content_key(message))


def text(message: Any) -> str:
    return text_of(content(message))


def identity(message: Any) -> str | None:
    found = field(message, "id")
    return found if isinstance(found, str) else None


def with_attached(message: Any, attached: str) -> Any:
    said, blocks = text(message), content(message)
    whole = attach(said, attached)
    if isinstance(blocks, str):
        return _with_content(message, whole)
    return _with_content(message, [*blocks, _text_block(whole[len(said) :], like=blocks)])


def relies_on_prefix(message: Any) -> bool:
    """Whether a provider ties it to the exact prompt that it answered.

    That is so of thinking, and of a response that OpenAI has stored along with its prompt.
    """
    return _has_thinking(message) or _has_id(field(message, "response_metadata"), ("resp_",))


def without_prefix(message: Any) -> Any | None:
    """The message as it may follow another prompt than it answered; `None` if it may not."""
    if isinstance(message, AIMessage):
        return _detached(message) if relies_on_prefix(message) else message
    if _is_thinking(message) or _has_id(message, _REASONED_SEARCHES):  # An item of its own.
        return None
    if _has_thinking(message):
        message = _with_content(message, [b for b in content(message) if not _is_thinking(b)] or "")
    return (
        _without_id(message) if field(message, "status") or field(message, "call_id") else message
    )


def tool_names(tools: Any) -> frozenset[str]:
    """The names of bound tools, in any provider's form."""
    specs = (_spec(each) for each in tools) if isinstance(tools, list | tuple) else ()
    return frozenset(name for spec in specs if isinstance(name := field(spec, "name"), str))


def _detached(message: AIMessage) -> AIMessage:
    metadata = dict(message.response_metadata)
    if _has_id(metadata, ("resp_",)):  # With `use_previous_response_id`, all is then sent afresh.
        del metadata["id"]
    update: dict[str, Any] = {"response_metadata": metadata}
    if _has_thinking(message):
        extras = message.additional_kwargs.items()
        update["additional_kwargs"] = {k: v for k, v in extras if k not in _OLD_RESPONSES_FIELDS}
        if "reasoning" in message.additional_kwargs:
            update["id"] = None
        if isinstance(message.content, list):
            kept = (b for b in message.content if not (_is_thinking(b) or _is_search(b)))
            update["content"] = [_without_id(block) for block in kept] or ""
    return message.model_copy(update=update)


def _has_thinking(message: Any) -> bool:
    blocks = content(message)
    has_block = isinstance(blocks, list) and any(map(_is_thinking, blocks))
    return has_block or isinstance(field(field(message, "additional_kwargs"), "reasoning"), Mapping)


def _is_thinking(block: Any) -> bool:
    if field(block, "type") == "non_standard":
        block = field(block, "value")
    is_untyped = field(block, "reasoningContent") or field(block, "thought") is True
    return field(block, "type") in _THINKING or bool(is_untyped)


def _is_search(block: Any) -> bool:
    ids = (field(block, "id"), field(block, "tool_call_id"))
    return any(isinstance(each, str) and each.startswith(_REASONED_SEARCHES) for each in ids)


def _has_id(item: Any, prefixes: tuple[str, ...]) -> bool:
    return (identity(item) or "").startswith(prefixes)


def _without_id(item: Any) -> Any:
    if _has_id(item, _REASONED) and hasattr(item, "model_dump"):
        item = item.model_dump(exclude_none=True)
    if not isinstance(item, Mapping):
        return item
    if extras := item.get("extras"):
        item = {**item, "extras": {k: v for k, v in extras.items() if k != "item_id"}}
    return {k: v for k, v in item.items() if k != "id"} if _has_id(item, _REASONED) else item


def _text_block(text: str, *, like: Any) -> Any:
    """Google's and Bedrock's blocks have no type, and Google's may be objects or strings."""
    first = next(iter(like))
    if hasattr(first, "model_copy"):
        return type(first)(text=text)
    kinds = [str(kind) for block in like if (kind := field(block, "type"))]
    if not kinds:
        return text if isinstance(first, str) else {"text": text}
    return {"type": "input_text" if kinds[0].startswith("input_") else "text", "text": text}


def _is_pair(message: Any) -> bool:
    return isinstance(message, tuple | list) and len(message) == 2


def _content_key(message: Any) -> str:
    is_googles = not isinstance(message, BaseMessage) and field(message, "parts") is not None
    return "parts" if is_googles else "content"


def _with_content(message: Any, new: Any) -> Any:
    if isinstance(message, str):
        return new
    if _is_pair(message):
        return (message[0], new)
    if isinstance(message, Mapping):
        return {**message, _content_key(message): new}
    return message.model_copy(update={_content_key(message): new})


def _spec(tool: Any) -> Any:
    return field(tool, "function") or field(tool, "toolSpec") or tool
