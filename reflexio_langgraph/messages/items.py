"""The items of OpenAI's Responses API and Agents SDK that are not messages, as messages."""

from collections.abc import Mapping
from typing import Any

from reflexio_langgraph.text.names import Fields, first, fold

_RESULTS = ("_call_output", "_call_result")
_UNSPOKEN = ("reasoning", "compaction", "item_reference", "mcp_list_tools", "mcp_approval_")
_BUILT_IN_ARGUMENTS = ("action", "queries", "code", "operation")


def is_item(fields: Mapping[str, Any]) -> bool:
    kind = fields.get("type")
    is_known = isinstance(kind, str) and (
        kind.endswith(("_call", *_RESULTS)) or kind.startswith(_UNSPOKEN)
    )
    return is_known and not fields.get("role")


def as_message(item: Mapping[str, Any]) -> Fields | None:
    """A call or a result; `None` for thinking and bookkeeping."""
    fields = fold(item)
    kind, key = fields["type"], first(fields, "call_id", "id")
    if kind.startswith(_UNSPOKEN):
        return None
    error = fields.get("error")
    result = {
        "type": "tool_result",
        "id": key,
        "content": error or first(fields, "output", "outputs", "results", "content"),
        "is_error": bool(error) or fields.get("status") == "failed",
    }
    if kind.endswith(_RESULTS):
        return {"role": "tool", "content": [result]}
    built_in = {name: fields[name] for name in _BUILT_IN_ARGUMENTS if fields.get(name)}
    call = {
        "type": "tool_use",
        "id": key,
        "name": fields.get("name") or kind.removesuffix("_call"),
        "args": first(fields, "arguments", "args", "input") or built_in.get("action", built_in),
    }
    has_result = result["content"] is not None or result["is_error"]
    return {"role": "assistant", "content": [call, result] if has_result else [call]}
