"""Render a run for an LLM: short enough for a small context window, and plainly data."""

from reflexio_langgraph.limits import clip
from reflexio_langgraph.messages.tasks import task_of
from reflexio_langgraph.messages.trajectory import Step, diagnosis, steps
from reflexio_langgraph.prompts import json_line
from reflexio_langgraph.records import Run
from reflexio_langgraph.text.sentences import one_line

TRANSCRIPT_CHARS = 5_000  # With the prompt and the reply, inside a window of 4,096 tokens.
LINE_CHARS = 600
PHRASE_CHARS = 300


def transcript(run: Run, *, results: bool) -> str:
    """The request and as much of the run's end as fits, one JSON object a line.

    Without `results`, a tool is shown only to have worked, or by the diagnosis in its error: what
    a model never reads, it cannot turn into a lesson.
    """
    by_turn = {step.turn: step for step in steps(run)}
    lines: list[str] = []
    room = TRANSCRIPT_CHARS
    for turn in reversed(range(run.start, len(run.messages))):
        message = run.messages[turn]
        if turn in by_turn:
            line = _step_line(by_turn[turn], results)
        elif message.content and message.role in ("user", "assistant"):
            line = json_line({message.role: clip(message.content, LINE_CHARS)})
        else:
            continue
        room -= len(line)
        if room < 0:
            lines += [
                json_line({"left_out": "earlier turns"}),
                json_line({"user": task_of(run).request}),
            ]
            break
        lines.append(line)
    return "\n".join(reversed(lines))


def phrase(text: str) -> str:
    """A short field of a model's reply."""
    return clip(one_line(text), PHRASE_CHARS)


def _step_line(step: Step, results: bool) -> str:
    line = {"tool": step.tool, "arguments": clip(json_line(step.call.args), LINE_CHARS // 2)}
    if step.error:
        return json_line(line | {"error": diagnosis(step)})
    return json_line(line | {"result": clip(step.result, LINE_CHARS) if results else "ok"})
