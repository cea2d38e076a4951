"""Traces, whichever tool exported them. Every run repeats the messages before it, so one
transcript is picked.

An adapter gives each run LangSmith's fields (`id`, `trace_id`, `parent_run_id`, `run_type`,
`start_time`, `inputs`, `outputs`) and three of ours: `format`, `about` and `scores`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.importers.fields import THREAD, USER, members, parsed
from reflexio_langgraph.importers.formats.chats import conversation, reply_turns
from reflexio_langgraph.importers.found import Conversation, Found
from reflexio_langgraph.importers.scores import Score, with_scores
from reflexio_langgraph.importers.turns import is_turn, read_turns, turns_in
from reflexio_langgraph.messages import text_of
from reflexio_langgraph.records import Message
from reflexio_langgraph.text.names import Fields, first, fold

_REQUEST = (
    "input",
    "question",
    "query",
    "prompt",
    "user_input",
    "user_message",
    "message",
    "contents",
)
_ANSWER = ("output", "answer", "result", "response")


def as_inputs(value: Any, is_request: bool = True) -> Fields:
    """A traced function's input. Bare text is a request only where a person's could be."""
    value = parsed(value)
    if isinstance(value, dict) and not is_turn(value):
        arguments = fold(value)
        for wrapped in (arguments.get("inputs"), *members(arguments.get("args"))):
            arguments = fold(parsed(wrapped)) | arguments
        arguments = fold(arguments.get("kwargs")) | arguments
        if isinstance(given := arguments.get("args"), list) and len(given) == 1:
            arguments = {"input": given[0]} | arguments
        return arguments if is_request else {}
    return {"input": value} if is_request and value else {}


def as_outputs(value: Any) -> Fields:
    value = parsed(value)
    if isinstance(value, dict) and not is_turn(value):
        return fold(fold(value).get("outputs")) | fold(value)
    return {"output": value} if value else {}


def rank(run: Fields) -> list[str] | None:
    """Sorts traces by thread and then by time, since exports list the newest first."""
    if run.get("parent_run_id") or not run.get("start_time"):
        return None
    thread = first(run["about"], *THREAD)
    return [str(thread or ""), str(run["start_time"])]


def read_trace(place: str, records: Iterable[Fields]) -> Conversation:
    merged: dict[str, Fields] = {}
    for record in records:  # A `post` opens a run and a `patch` ends it.
        known = merged.setdefault(str(record["id"] or len(merged)), {})
        known |= {name: value for name, value in record.items() if value not in (None, {})}
    runs = sorted(merged.values(), key=lambda run: str(run.get("start_time") or "~"))
    root = next((run for run in runs if str(run.get("parent_run_id")) not in merged), runs[0])
    messages = _transcript(root, runs)
    if not messages:
        raise InputError("The trace has no messages, in its root run or in a model call.")
    about = {name: value for run in (*runs[::-1], root) for name, value in _owners(run).items()}
    about |= root.get("about", {}) | {"at": root.get("start_time")}
    found = conversation(place, messages, about, root["format"])
    inner = [Score(*each).name for run in runs if run is not root for each in run.get("scores", ())]
    scored = with_scores(found, (Score(*each) for each in root.get("scores", ())))
    return scored.without(*(f"the score {name} of a step" for name in inner))


def without_repeats(traces: Iterable[Found]) -> Iterator[Found]:
    """Leave out a trace that the next one of its thread holds whole."""
    held: Conversation | None = None
    for trace in traces:
        if not isinstance(trace, Conversation):
            yield trace
            continue
        if held and not _continues(trace, held):
            yield held
        held = trace
    if held:
        yield held


def _continues(later: Conversation, earlier: Conversation) -> bool:
    same = (later.thread_id, later.user_id) == (earlier.thread_id, earlier.user_id)
    if not (same and earlier.thread_id and earlier.passed is None):
        return False
    return _said(later.messages[: len(earlier.messages)]) == _said(earlier.messages)


def _transcript(root: Fields, runs: Sequence[Fields]) -> Sequence[Message]:
    """The graph's final state if the root has it; else the last model call on its request."""
    opening, ending = read_turns(asked(root)), read_turns(answered(root))
    if any(message.role == "user" for message in ending):
        overlap = not opening or _said(opening[-1:])[0] in _said(ending)
        return ending if overlap else (*opening, *ending)
    outer = read_turns([*asked(root), *answered(root)])
    calls = [read_turns([*asked(r), *answered(r)]) for r in runs if r.get("run_type") == "llm"]
    # A subagent's prompt, or one filled with documents, is not what the user said.
    request = _request(opening) or _first_request(calls)
    for inner in reversed(calls):
        if all(said in _said(inner) for said in request) and len(inner) > len(outer) * bool(
            opening
        ):
            return (*inner, *_late_results(inner[-1], runs))
    return outer


def _request(messages: Sequence[Message]) -> list[tuple[str, str]]:
    return [said for said in _said(messages) if said[0] == "user"][-1:]


def _first_request(calls: Sequence[Sequence[Message]]) -> list[tuple[str, str]]:
    """Where the root records none: the one that most model calls hold, and of those the first."""
    requests = Counter(said for each in calls for said in _request(each))
    return [said for said, _ in requests.most_common(1)]


def asked(run: Fields) -> list[Any]:
    inputs = fold(run.get("inputs"))
    if turns := turns_in(first(inputs, "messages", "input", "contents", "new_message")):
        system = inputs.get("system")
        return [{"role": "system", "content": system}, *turns] if system else turns
    request = first(inputs, "messages", *_REQUEST)
    if not isinstance(request, str):
        return []
    return [*turns_in(inputs.get("chat_history")), {"role": "user", "content": request}]


def answered(run: Fields) -> list[Any]:
    outputs = fold(run.get("outputs"))
    match outputs.get("generations"):
        case [[{**generation}, *_], *_] | [{**generation}, *_]:
            text = {"role": "assistant", "content": generation.get("text")}
            return [generation.get("message") or text]
    answer = first(outputs, "messages", *_ANSWER)
    return turns_in(answer) or reply_turns(outputs) or reply_turns(answer)


def _late_results(last: Message, runs: Sequence[Fields]) -> Iterator[Message]:
    """What the last calls returned, in a trace that ended before a model saw it."""
    tools = {fold(run.get("extra")).get("tool_call_id"): run for run in runs}
    for call in last.tool_calls:
        if run := tools.get(call.id):
            output = fold(run.get("outputs")).get("output")
            text = read_turns([output])[0].content if is_turn(output) else text_of(output)
            error = text_of(run.get("error"))
            yield Message(
                role="tool",
                content=error or text,
                name=call.name,
                tool_call_id=call.id,
                is_error=bool(error),
            )


def _owners(run: Fields) -> Fields:
    """The user and the thread, which some tools record only on a run within the trace."""
    return {name: value for name, value in run.get("about", {}).items() if name in USER + THREAD}


def _said(messages: Sequence[Message]) -> list[tuple[str, str]]:
    return [(message.role, message.content) for message in messages]
