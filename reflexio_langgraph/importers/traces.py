"""Traces, whichever tool exported them. Every run repeats the messages before it, so one
transcript is picked.

An adapter gives each run LangSmith's fields (`id`, `trace_id`, `parent_run_id`, `run_type`,
`name`, `start_time`, `inputs`, `outputs`, `error`) and four of ours: `format`, `about`, `scores`
and `call_id`.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.importers.fields import THREAD, USER, members, parsed
from reflexio_langgraph.importers.formats.chats import conversation, reply_turns
from reflexio_langgraph.importers.found import Conversation, Found
from reflexio_langgraph.importers.scores import Score, with_scores
from reflexio_langgraph.importers.turns import is_turn, read_turns, turns_in
from reflexio_langgraph.messages import text_of
from reflexio_langgraph.messages.trajectory import calls_answered
from reflexio_langgraph.records import Message, ToolCall
from reflexio_langgraph.text.names import Fields, first, fold

_REQUEST = (
    "input", "question", "query", "prompt", "user_input", "user_message", "message", "contents",
    "task",
)  # fmt: skip
_ANSWER = ("output", "answer", "result", "response")
STEPS = ("tool", "retriever", "embedding", "reranker", "guardrail", "evaluator")
"""The kinds of run whose input software wrote, as it did that of every run within them."""
_NEW_TASK = "New task:\n"  # How smolagents opens a request. Its other user turns are its own.


def as_inputs(value: Any) -> Fields:
    """A traced function's input."""
    value = parsed(value)
    if isinstance(value, dict) and not is_turn(value):
        arguments = fold(value)
        for wrapped in (arguments.get("inputs"), *members(arguments.get("args"))):
            arguments = fold(parsed(wrapped)) | arguments
        arguments = fold(arguments.get("kwargs")) | arguments
        if isinstance(given := arguments.get("args"), list) and len(given) == 1:
            arguments = {"input": given[0]} | arguments
        return arguments
    return {"input": value} if value else {}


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
    for run in runs:
        run["within"] = [each.get("run_type") for each in _ancestors(run, merged)]
    own = [run for run in runs if not any(kind in STEPS for kind in run["within"])]
    asking = [run for run in own if run.get("run_type") not in STEPS]
    root = next((run for run in asking if not run["within"]), None)
    messages = _transcript(root, asking) if root else ()
    if not (root and messages):
        raise InputError("The trace has no messages, in its root run or in a model call.")
    messages = _with_tool_runs(messages, [run for run in own if run.get("run_type") == "tool"])
    about = {name: value for run in (*runs[::-1], root) for name, value in _owners(run).items()}
    about |= root.get("about", {}) | {"at": root.get("start_time")}
    found = conversation(place, messages, about, root["format"])
    inner = [Score(*each).name for run in runs if run is not root for each in run.get("scores", ())]
    scored = with_scores(found, (Score(*each) for each in root.get("scores", ())))
    if any(run.get("run_type") == "tool" and _error(run) and run not in own for run in runs):
        scored = scored.without("a subagent's failed tool calls")
    return scored.without(*(f"the score {name} of a step" for name in inner))


def by_thread(traces: Iterable[Found]) -> Iterator[Found]:
    """Leave out a trace that the next one of its thread holds whole.

    A trace's history does not say who wrote it, but the thread's earlier traces do.
    """
    held: Conversation | None = None
    writers: dict[str, tuple[str | None, Message]] = {}
    for trace in traces:
        if not isinstance(trace, Conversation):
            yield trace
            continue
        if not (held and trace.thread_id and trace.thread_id == held.thread_id):
            writers = {}
        trace = _as_first_written(trace, writers)
        for message in trace.messages:
            writers.setdefault(_key(message), (trace.user_id, message))
        if held and not _continues(trace, held):
            yield held
        held = trace
    if held:
        yield held


def _as_first_written(
    trace: Conversation, writers: dict[str, tuple[str | None, Message]]
) -> Conversation:
    """Without other users' turns, and with what a node wrote in the user's role as the system's."""
    request = max((n for n, m in enumerate(trace.messages) if m.role == "user"), default=0)
    history = []
    for message in trace.messages[:request]:
        user_id, earlier = writers.get(_key(message), (trace.user_id, message))
        if user_id == trace.user_id:
            history.append(earlier if earlier.role == "system" else message)
    return replace(trace, messages=(*history, *trace.messages[request:]))


def _key(message: Message) -> str:
    return f"{message.role in ('user', 'system')} {message.id} {message.content}"


def _continues(later: Conversation, earlier: Conversation) -> bool:
    same = (later.thread_id, later.user_id) == (earlier.thread_id, earlier.user_id)
    if not (same and earlier.thread_id and earlier.passed is None):
        return False
    return _said(later.messages[: len(earlier.messages)]) == _said(earlier.messages)


def _ancestors(run: Fields, runs: dict[str, Fields]) -> Iterator[Fields]:
    seen = set()
    while (parent := str(run.get("parent_run_id"))) in runs and parent not in seen:
        seen.add(parent)
        yield (run := runs[parent])


def _transcript(root: Fields, runs: Sequence[Fields]) -> Sequence[Message]:
    """The graph's final state if the root has it; else the last model call on its request."""
    opening, ending = _read(asked(root)), _read(answered(root))
    if any(message.role == "user" for message in ending):
        overlap = not opening or _said(opening[-1:])[0] in _said(ending)
        return _ending_at(ending if overlap else (*opening, *ending), _request(opening))
    outer = _read([*asked(root), *answered(root)])
    models = [run for run in runs if run.get("run_type") == "llm"]
    calls = [_read([*asked(run), *answered(run)]) for run in models]
    # A subagent's prompt, or one filled with documents, is not what the user said.
    depths = [run["within"].count("agent") for run in models]
    outermost = [call for call, depth in zip(calls, depths, strict=True) if depth == min(depths)]
    request = _request(opening) or _first_request(outermost)
    for run in runs if request and not opening else ():
        given = [] if run in models else _request(_read(asked(run)))
        if given and given != request and given[0][1] in request[0][1]:  # It filled a template.
            return _transcript(run, runs)
    for inner in reversed(calls):
        is_fuller = not opening or len(inner) > len(outer)
        if is_fuller and all(said in _said(inner) for said in request):
            return _ending_at(inner, _request(opening) or _request(outermost[0]))
    return outer


def _read(turns: Sequence[Any]) -> Sequence[Message]:
    messages = read_turns(turns)
    if not any(each.role == "user" and each.content.startswith(_NEW_TASK) for each in messages):
        return messages
    return [_from_smolagents(each) if each.role == "user" else each for each in messages]


def _from_smolagents(message: Message) -> Message:
    if message.content.startswith(_NEW_TASK):
        return message.replace(content=message.content.removeprefix(_NEW_TASK))
    return message.replace(role="system")


def _ending_at(messages: Sequence[Message], request: list[tuple[str, str]]) -> Sequence[Message]:
    """A trace answers one request, so a user's turn after it is a node's, such as a critic's."""
    places = (n for n, said in enumerate(_said(messages)) if [said] == request)
    last = max(places, default=len(messages))
    return [
        message.replace(role="system") if n > last and message.role == "user" else message
        for n, message in enumerate(messages)
    ]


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


def _with_tool_runs(messages: Sequence[Message], tools: Sequence[Fields]) -> list[Message]:
    """Add what the transcript lacks of the tools that ran: a result, a failure or a whole call."""
    messages = list(messages)
    request = max((n for n, m in enumerate(messages) if m.role == "user"), default=0)
    calls = [call for message in messages[request:] for call in message.tool_calls]
    results = {id(call): n for n, call in calls_answered(messages).items()}
    has_failure = any(map(_error, tools))
    missing: list[Message] = []
    before: dict[int, list[Message]] = {}
    late: dict[int, Message] = {}
    for number, run in enumerate(tools, 1):
        named = [call for call in calls if call.name == run.get("name")]
        same = [call for call in calls if call.id == run.get("call_id")]
        same = same or [call for call in named if call.args == run.get("inputs")] or named
        if same:
            calls.remove(call := same[0])
            before[key := id(call)], missing = missing, []
            if key not in results:
                late[key] = _result(run, call)
            elif _error(run):
                messages[results[key]] = messages[results[key]].replace(is_error=True)
        elif has_failure:  # With the calls that worked, which show how it was put right.
            name, args = str(run.get("name") or "tool"), fold(run.get("inputs"))
            if "kwargs" in args:  # A traced function's, as `as_inputs` gives them.
                args = fold(args["kwargs"]) or {"input": args.get("input")}
            call = ToolCall(name=name, args=args, id=f"run_{number}")
            missing += [Message(role="assistant", tool_calls=(call,)), _result(run, call)]
    for n in reversed(range(request, len(messages))):
        keys = [*map(id, messages[n].tool_calls)]
        earlier = (message for key in keys for message in before.pop(key, ()))
        messages[n : n + 1] = [*earlier, messages[n], *(late[key] for key in keys if key in late)]
    end = len(messages) - (messages[-1].role == "assistant" and not messages[-1].tool_calls)
    return [*messages[:end], *missing, *messages[end:]]


def _result(run: Fields, call: ToolCall) -> Message:
    outputs = fold(run.get("outputs"))
    output = outputs.get("output", outputs or None)
    text = read_turns([output])[0].content if is_turn(output) else text_of(output)
    error = _error(run)
    return Message(
        role="tool",
        content=error or text,
        name=call.name,
        tool_call_id=call.id,
        is_error=bool(error),
    )


def _error(run: Fields) -> str:
    """LangGraph pauses and hands over by raising, which is no failure."""
    error = text_of(run.get("error"))
    return "" if error.startswith(("GraphInterrupt", "ParentCommand")) else error


def _owners(run: Fields) -> Fields:
    """The user and the thread, which some tools record only on a run within the trace."""
    return {name: value for name, value in run.get("about", {}).items() if name in USER + THREAD}


def _said(messages: Sequence[Message]) -> list[tuple[str, str]]:
    return [(message.role, message.content) for message in messages]
