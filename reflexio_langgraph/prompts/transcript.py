"""Show runs to a model as plain data. What does not fit its window is marked as left out."""

from collections.abc import Iterator, Mapping, Sequence

from reflexio_langgraph.limits import clip
from reflexio_langgraph.messages.trajectory import Step, calls_answered, diagnosis, steps
from reflexio_langgraph.prompts import json_line
from reflexio_langgraph.records import Run, ToolCall
from reflexio_langgraph.settings import Settings
from reflexio_langgraph.text.sentences import one_line

PHRASE_CHARS = 300
ARGUMENT_TOKENS = 200  # A call may hold a whole file, which says little about what was done.
_BYTES_A_TOKEN = 3  # Too few for English, and about right for code and for Chinese.
_SCHEMA_TOKENS = 400


def tokens_in(text: str) -> int:
    """An estimate that errs on the high side."""
    return len(text.encode(errors="replace")) // _BYTES_A_TOKEN + 1


def room_for_input(settings: Settings, instructions: str) -> int:
    """The tokens that are left beside the instructions and a quarter of the window for a reply."""
    room = settings.model_window * 3 // 4 - tokens_in(instructions) - _SCHEMA_TOKENS
    return max(room, settings.model_window // 4)


def shorten(text: str, tokens: int) -> str:
    """The text, or its two ends with a note of how much is missing between them."""
    if tokens_in(text) <= tokens:
        return text
    half = len(text) * tokens // tokens_in(text) // 2
    missing = len(text) - 2 * half
    return f"{text[:half]} [{missing:,} characters left out] {text[half + missing :]}"


def pieces(text: str, tokens: int) -> Iterator[str]:
    """All of the text, in pieces of about that size that end with a line where they can."""
    size = max(1, len(text) * tokens // tokens_in(text))
    start = 0
    while len(text) - start > size:
        end = start + size
        cuts = (text.rfind(mark, start + size // 2, end) + len(mark) for mark in ("\n", ". ", " "))
        end = next((cut for cut in cuts if cut > start + 1), end)
        yield text[start:end]
        start = end
    yield text[start:]


def message_lines(run: Run, longest: int, *, results: bool) -> dict[int, dict[str, object]]:
    """What to show of each message, by its index. A tool call is shown with its result.

    Without `results`, a tool is shown only to have worked, or by the diagnosis in its error: what
    a model never reads, it cannot turn into a lesson.
    """
    lines = {step.turn: step_line(step, longest, results=results) for step in steps(run)}
    calls = calls_answered(run.messages)
    for place, message in enumerate(run.messages):
        if message.role in ("user", "assistant") and message.content:
            lines[place] = {message.role: shorten(message.content, longest)}
        elif message.role == "tool" and place not in lines and message.corrects:
            call = calls.get(place) or ToolCall(name=message.name or "")
            lines[place] = _call_line(call, longest) | {"rejected_by_the_user": True}
    return dict(sorted(lines.items()))


def step_line(step: Step, longest: int, *, results: bool) -> dict[str, object]:
    line = _call_line(step.call, longest)
    if step.error:
        return {**line, "error": diagnosis(step)}
    return {**line, "result": shorten(step.result, longest) if results else "not shown"}


def transcript(runs: Sequence[Run], room: int, *, results: bool) -> str:
    """The runs of one thread, one JSON object a line."""
    lines = [
        line
        for number, run in enumerate(runs)
        for place, line in message_lines(run, room // 4, results=results).items()
        if number == 0 or place >= run.start
    ]
    return fitted(lines, room)


def fitted(objects: Sequence[Mapping[str, object]], room: int) -> str:
    """One JSON object a line. If they must, the lines leave out their middle, and say so."""
    lines = list(map(json_line, objects))
    if sum(map(tokens_in, lines)) <= room:
        return "\n".join(lines)
    head = _as_many_as_fit(lines, room // 3)
    tail = _as_many_as_fit(lines[len(head) :][::-1], room - sum(map(tokens_in, head)))[::-1]
    gap = json_line({"left_out": f"{len(lines) - len(head) - len(tail)} messages"})
    return "\n".join((*head, gap, *tail))


def phrase(text: str) -> str:
    """A short field of a model's reply."""
    return clip(one_line(text), PHRASE_CHARS)


def _call_line(call: ToolCall, longest: int) -> dict[str, object]:
    arguments = json_line(call.args)
    shown = shorten(arguments, min(longest, ARGUMENT_TOKENS))
    return {"tool": call.name, "arguments": call.args if shown == arguments else shown}


def _as_many_as_fit(lines: Sequence[str], room: int) -> list[str]:
    kept = []
    for line in lines:
        room -= tokens_in(line)
        if room < 0:
            break
        kept.append(line)
    return kept
