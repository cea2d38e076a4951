"""A run's tool calls, each with its result."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from reflexio_langgraph.records import Message, Run, ToolCall
from reflexio_langgraph.text.names import leaves
from reflexio_langgraph.text.personal import without_values
from reflexio_langgraph.text.tool_errors import looks_like_an_error, safe_error_text

RESULT_CHARS = 20_000
LOOP_CALLS = 3
LOOKAHEAD = 30  # Steps. A success later than this has little to do with the failure.


@dataclass(frozen=True, slots=True)
class Step:
    call: ToolCall
    result: str
    turn: int
    """The index of the result in `run.messages`."""
    error: str | None
    """What the tool said went wrong. It is untrusted, like the rest of the result."""
    proposed: ToolCall | None = None
    """The call as the model wrote it, if a person changed it before it ran."""

    @property
    def tool(self) -> str:
        return self.call.name


def calls_answered(messages: Iterable[Message]) -> dict[int, ToolCall]:
    """The call that each result names, by the result's index.

    Some servers number the calls of every reply from zero, so an id means its latest call.
    """
    found = {}
    waiting: dict[str | None, list[ToolCall]] = {}
    for at, message in enumerate(messages):
        for call in reversed(message.tool_calls):
            waiting.setdefault(call.id, []).append(call)
        if message.tool_call_id and waiting.get(message.tool_call_id):
            found[at] = waiting[message.tool_call_id].pop()
    return found


def steps(run: Run) -> list[Step]:
    """Every call that got a result, those before `run.start` included."""
    found = []
    waiting: dict[str, list[ToolCall]] = {}
    for turn, message in enumerate(run.messages):
        if message.tool_calls:
            waiting = {}
            for call in reversed(message.tool_calls):
                waiting.setdefault(call.id or call.name, []).append(call)
        elif message.role == "tool" and waiting:
            key = message.tool_call_id or message.name or ""
            key = key if key in waiting else next(reversed(waiting))
            call = waiting[key].pop()
            if not waiting[key]:
                del waiting[key]
            result, error = message.content[:RESULT_CHARS], _error_in(message)
            if message.edited:
                found.append(Step(message.edited, result, turn, error, proposed=call))
            elif not message.corrects:  # A call that a person rejected never ran.
                found.append(Step(call, result, turn, error))
    return found


def new_steps(run: Run) -> list[Step]:
    return [step for step in steps(run) if step.turn >= run.start]


class Retry(NamedTuple):
    """A call that worked after the same tool had failed."""

    failures: list[Step]
    since_first_failure: list[Step]
    """Every call from the first of those failures on, whatever its tool."""
    worked: Step


def retries(run: Run) -> Iterator[Retry]:
    """Each new call that worked where the last call of its tool had failed."""
    taken = steps(run)
    for at, worked in enumerate(taken):
        if worked.error or worked.turn < run.start:
            continue
        earlier = taken[max(0, at - LOOKAHEAD) : at]
        same = [step for step in earlier if step.tool == worked.tool]
        failures = list(takewhile(lambda step: step.error, reversed(same)))[::-1]
        if failures:
            yield Retry(failures, [s for s in earlier if s.turn >= failures[0].turn], worked)


def stuck_on(taken: Sequence[Step]) -> Step | None:
    """The call that the run was still repeating, to the same result, when it ended."""
    if not taken:
        return None
    last = taken[-1]
    repeats = sum(
        (step.tool, step.call.args, step.result) == (last.tool, last.call.args, last.result)
        for step in taken[-2 * LOOP_CALLS :]
    )
    return last if repeats >= LOOP_CALLS else None


def _error_in(message: Message) -> str | None:
    text = message.content[:RESULT_CHARS].strip()
    if text.startswith("{") and (reported := _json_error(text)):
        return reported
    # A shell's exit code comes last, after output of any length and shape.
    has_exit_code = "[Command failed with exit code" in message.content[-400:]
    is_text = not text.startswith(("{", "["))
    if message.is_error or has_exit_code or (is_text and looks_like_an_error(text)):
        return text or "error"
    return None


def _json_error(text: str) -> str | None:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return None
    error = body.get("error") or body.get("errors")
    if not (
        error
        or body.get("status") == "error"
        or any(body.get(key) is False for key in ("ok", "success"))
    ):
        return None
    said = [error, *(body.get(key) for key in ("message", "detail", "reason"))]
    return ": ".join(value for _, value in leaves(said) if isinstance(value, str)) or "error"


def diagnosis(step: Step, called: Collection[str] = ()) -> str:
    """A failed step's error, without orders or that call's values. It may be empty."""
    return without_values(safe_error_text(step.error or "", called, step.call.args), step.call.args)
