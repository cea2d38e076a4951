"""Record a person's rejection or edit of a tool call, or rewrite of an answer, as a correction."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from reflexio_langgraph.messages.trajectory import calls_answered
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
    rejections = filter(_is_rejection, originals)
    marked = {(chat.field(each, "tool_call_id"), chat.identity(each)) for each in rejections}
    calls = calls_answered((*history, *new))
    results = {at: each for at, each in enumerate(new, len(history)) if at in calls}
    edits = _edits(decisions, results, calls)
    reasons = [each.get("message") or "" for each in decisions if each["type"] == "reject"]
    decided: list[Message] = []
    said: list[str] = []
    for at, message in enumerate((*new, None), len(history)):
        if message is None or message.role != "tool":
            decided += [Message(role="user", content=text, corrects=True) for text in said if text]
            said = []
        elif at in edits:
            result = message.content.partition(_RESULT)[2].lstrip() or message.content
            message = message.replace(content=result, corrects=True, edited=edits[at])
        elif message.is_error:
            reason = next((each for each in reasons if _gives(message, each)), None)
            if (message.tool_call_id, message.id) in marked:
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
    results: Mapping[int, Message],
    calls: Mapping[int, ToolCall],
) -> dict[int, ToolCall]:
    """The call that ran in the place of each edited one. Decisions come in order, with no ids."""
    edits: dict[int, ToolCall] = {}
    for action in (each.get("edited_action") for each in decisions):
        if not isinstance(action, Mapping) or not isinstance(action.get("args"), Mapping):
            continue
        name, args = str(action.get("name")), dict(action["args"])
        notice = f"{name} with arguments {json.dumps(args, default=str)}"
        free = {at: result for at, result in results.items() if at not in edits}
        noticed = [at for at, result in free.items() if notice in result.content]
        named = [at for at, result in free.items() if result.name == name]
        if found := noticed or (named if len(named) == 1 else []):
            edits[found[0]] = calls[found[0]].replace(name=name, args=args)
    return edits
