"""Record a person's rejection or edit of a tool call, or rewrite of an answer, as a correction."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from reflexio_langgraph.nodes import chat
from reflexio_langgraph.records import Message, ToolCall

_REASON = " with reason: "
_RESULT = "\n\nTool response:"


def with_decisions(
    new: Sequence[Message], history: Sequence[Message], originals: Iterable[Any], resume: Any
) -> list[Message]:
    """The messages, with what `HumanInTheLoopMiddleware` wrote as tool results made a person's.

    A tool could write the same text, so a decision counts only if the run was resumed with it, or
    if the middleware marked its message among the `originals`.
    """
    decisions = list(_decisions(resume))
    marked = {chat.field(each, "tool_call_id") for each in originals if _is_rejection(each)}
    calls = {call.id: call for message in (*history, *new) for call in message.tool_calls}
    edits = _edits(decisions, [m for m in new if m.role == "tool"], calls)
    reasons = [each.get("message") or "" for each in decisions if each["type"] == "reject"]
    decided: list[Message] = []
    said: list[str] = []
    for message in (*new, None):
        if message is None or message.role != "tool":
            decided += [Message(role="user", content=text, corrects=True) for text in said if text]
            said = []
        elif message.tool_call_id in edits:
            result = message.content.partition(_RESULT)[2].lstrip() or message.content
            edited = edits[message.tool_call_id]
            message = message.replace(content=result, corrects=True, edited=edited)
        elif message.is_error:
            reason = next((each for each in reasons if _gives(message, each)), None)
            if message.tool_call_id in marked:
                reason = message.content.partition(_REASON)[2]
            if reason is not None:
                said.append(reason)
                message = message.replace(is_error=False, corrects=True)
        decided += filter(None, [message])
    return decided


def rewritten_answers(messages: Iterable[Any]) -> dict[str, str]:
    """The text of each AI message that has an id, and so may stand in the place of an answer."""
    answers = (each for each in messages if chat.role(each) == "assistant")
    return {
        key: text for each in answers if (key := chat.identity(each)) and (text := chat.text(each))
    }


def _decisions(resume: Any, depth: int = 4) -> Iterator[Mapping[str, Any]]:
    """They come in a list, alone, or by the id of their interrupt."""
    if isinstance(resume, Mapping) and resume.get("type") in ("reject", "edit"):
        yield resume
    elif depth and isinstance(resume, Mapping | list | tuple):
        for part in resume.values() if isinstance(resume, Mapping) else resume:
            yield from _decisions(part, depth - 1)


def _is_rejection(message: Any) -> bool:
    marks = chat.field(message, "additional_kwargs") or {}
    is_decision = marks.get("lc_source") == "hitl_interrupt_decision"
    return is_decision and chat.field(marks.get("lc_data"), "decision") == "reject"


def _gives(result: Message, reason: str) -> bool:
    return result.content.endswith(reason) if reason else result.content.startswith("User rejected")


def _edits(
    decisions: Sequence[Mapping[str, Any]],
    results: Sequence[Message],
    calls: Mapping[str | None, ToolCall],
) -> dict[str | None, ToolCall]:
    """The call that ran in the place of each edited one. Decisions come in order, with no ids."""
    edits: dict[str | None, ToolCall] = {}
    for action in (each.get("edited_action") for each in decisions):
        if not isinstance(action, Mapping) or not isinstance(action.get("args"), Mapping):
            continue
        name, args = str(action.get("name")), dict(action["args"])
        notice = f"{name} with arguments {json.dumps(args, default=str)}"
        free = [m for m in results if m.tool_call_id in calls.keys() - edits.keys()]
        named = [m for m in free if notice in m.content] or [m for m in free if m.name == name]
        if named and (len(named) == 1 or notice in named[0].content):
            call = calls[named[0].tool_call_id]
            edits[call.id] = call.replace(name=name, args=args)
    return edits
