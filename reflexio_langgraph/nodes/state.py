"""Find the conversation, the request and the answer in a graph's input, state and output."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langgraph.types import Overwrite
from pydantic import BaseModel

from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.messages import text_of
from reflexio_langgraph.nodes import chat

Task = str | Callable[[Any], str | None]
"""The key of the graph's input that holds the user's request, or a function from input to it."""

REQUEST_KEYS = (
    "question", "query", "input", "request", "task", "prompt", "message", "user_input", "text",
)  # fmt: skip
_ANSWER_KEYS = ("answer", "output", "response", "reply", "result", "generation", "final_answer")


def messages_in(payload: Any) -> list[Any]:
    """The conversation, without system messages: one that comes last would hide the request."""
    return [each for each in _listed(payload) if chat.role(each) not in ("system", "developer")]


def split_request(payload: Any, task: Task | None = None) -> tuple[list[Any], list[Any]]:
    """The earlier messages, and the user's new ones. Either may be empty."""
    messages = messages_in(payload)
    start = len(messages)
    while start and chat.is_human(messages[start - 1]):
        start -= 1
    earlier, new = messages[:start], messages[start:]
    if task is not None:
        request = _named_request(payload, task)
        return earlier, [m for m in new if chat.text(m) == request][-1:] or _as_list(request)
    return earlier, new or _as_list(_guessed_request(payload, only_by_name=bool(messages)))


def answer_in(output: Any, given: Any) -> str:
    """The text in an output that was not in the input."""
    if isinstance(output, str):
        return output
    if chat.is_message(output):
        return chat.text(output)
    before, after = _fields(given), _fields(output)
    named = next((after[key] for key in _ANSWER_KEYS if after.get(key) not in (None, "")), None)
    if named is not None:
        return chat.text(named) if chat.is_message(named) else text_of(named)
    texts = (v for key, v in after.items() if isinstance(v, str) and v != before.get(key))
    return max(texts, key=len, default="")


def texts_in(value: Any, depth: int = 4) -> list[str]:
    """The strings in a value, such as the one that resumes a paused run."""
    if isinstance(value, str):
        return _as_list(value)
    parts = value if isinstance(value, list | tuple) else _fields(value).values()
    return [text for part in parts for text in texts_in(part, depth - 1)] if depth else []


def _listed(payload: Any) -> list[Any]:
    """What is under `messages`, else the first list of messages under any key."""
    if _is_conversation(payload):
        return list(payload)
    fields = _fields(payload)
    found = fields.get("messages")
    if isinstance(found, Overwrite):
        found = found.value
    if chat.is_message(found) or (isinstance(found, str) and found):
        return [found]
    if isinstance(found, list | tuple) and found:
        return [each for each in found if isinstance(each, str) or chat.is_message(each)]
    return list(next(filter(_is_conversation, fields.values()), ()))


def _named_request(payload: Any, task: Task) -> str | None:
    request: Any
    if callable(task):
        request = task(payload)
    elif task in (fields := _fields(payload)):
        request = fields[task]
    else:
        raise ConfigurationError(f"task={task!r} is not among the input's keys: {list(fields)}.")
    if _is_conversation(request):
        return chat.text(request[-1])
    return chat.text(request) if chat.is_message(request) else text_of(request)


def _guessed_request(payload: Any, *, only_by_name: bool) -> str | None:
    if isinstance(payload, str):
        return payload
    texts = {key: value for key, value in _fields(payload).items() if isinstance(value, str)}
    named = next((texts[key] for key in REQUEST_KEYS if texts.get(key)), None)
    if named or only_by_name:
        return named
    return max((v for key, v in texts.items() if not str(key).endswith("id")), key=len, default="")


def _as_list(text: str | None) -> list[str]:
    return [text] if text and text.strip() else []


def _is_conversation(value: Any) -> bool:
    is_list = isinstance(value, Sequence) and not isinstance(value, str | bytes)
    return is_list and bool(value) and chat.is_message(value[0]) and chat.is_message(value[-1])


def _fields(payload: Any) -> Mapping[str, Any]:
    if isinstance(payload, Mapping):
        return payload
    if isinstance(payload, BaseModel):
        return dict(payload)
    if dataclasses.is_dataclass(payload):
        return {
            each.name: getattr(payload, each.name, None) for each in dataclasses.fields(payload)
        }
    return {}
