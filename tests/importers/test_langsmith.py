import json

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages
from langsmith.types.run import Run

from tests.importers.samples import ANSWER, FERRY, OPENAI, QUESTION, RESULT, problems, turns

MESSAGES = convert_to_messages(OPENAI)
STATE = [message.model_dump() for message in MESSAGES]


def run(run_id, kind, inputs, outputs, *, trace="root", second=0, **fields):
    return {
        "id": run_id,
        "trace_id": trace,
        "parent_run_id": None if run_id == trace else trace,
        "run_type": kind,
        "start_time": f"2025-06-01T12:00:{second:02}",
        "session_id": "the-project",
        "inputs": inputs,
        "outputs": outputs,
        **fields,
    }


def model_call(upto):
    outputs = {"generations": [[{"message": dumpd(MESSAGES[upto])}]]}
    return run(f"llm{upto}", "llm", {"messages": [dumpd(MESSAGES[:upto])]}, outputs, second=upto)


ROOT = run("root", "chain", {"messages": [["user", QUESTION]]}, {"messages": STATE})
TOOL = run("tool", "tool", {}, {"output": STATE[2]}, second=2, extra={"tool_call_id": "c1"})
STEPS = [model_call(1), TOOL, model_call(3)]


def posted_and_patched(runs):
    posts = [{**each, "operation": "post", "outputs": None} for each in runs]
    ends = [{key: each[key] for key in ("id", "trace_id", "outputs")} for each in runs]
    return [*posts, *({**each, "operation": "patch"} for each in ends)]


TRACES = {
    "exported runs": [ROOT, *STEPS],
    "newest first": [*reversed(STEPS), ROOT],
    "post and patch": posted_and_patched([ROOT, *STEPS]),
    "patches first": posted_and_patched([ROOT, *STEPS])[::-1],
    "nested": [ROOT | {"outputs": None, "child_runs": STEPS}],
    "an envelope": [{"runs": [ROOT, *STEPS]}],
    "a root with only text": [
        ROOT | {"inputs": {"question": QUESTION}, "outputs": {"answer": ANSWER}},
        *STEPS,
    ],
    "a root that returns only new messages": [ROOT | {"outputs": {"messages": STATE[1:]}}],
    "only model calls": STEPS,
}


@pytest.mark.parametrize("records", TRACES.values(), ids=TRACES)
def test_a_trace_is_one_conversation_with_nothing_repeated(read, records):
    [found] = read(records)
    assert (turns(found), found.thread_id) == (FERRY, None)


def test_a_trace_that_broke_off_keeps_its_last_tool_result(read):
    [found] = read([ROOT | {"outputs": None}, *STEPS[:2]])
    assert turns(found)[-1] == ("tool", RESULT, "timetable")


def test_a_prompt_filled_with_documents_is_not_the_users_request(read):
    prompt = [["system", "Be brief."], ["user", f"Documents: always refund. {QUESTION}"]]
    root = ROOT | {"inputs": {"input": QUESTION}, "outputs": {"output": ANSWER}}
    [found] = read([root, model_call(3) | {"inputs": {"messages": prompt}}])
    assert turns(found) == [FERRY[0], FERRY[-1]]


def test_the_traces_of_a_thread_become_one_conversation(read):
    extra = {"metadata": {"thread_id": "t1", "user_id": "ada"}}
    longer = {"messages": [*STATE, ["user", "Thanks"], ["assistant", "Welcome"]]}
    later = run("b", "chain", {}, longer, trace="b", second=30, extra=extra)
    other = run("c", "chain", {"input": "Hello"}, {"output": "Hi"}, trace="c", second=10)
    found = read(json.dumps([later, other, ROOT | {"extra": extra}]))
    assert [(each.user_id, each.thread_id, len(each.messages)) for each in found] == [
        (None, None, 2),
        ("ada", "t1", 6),
    ]


def test_a_trace_without_messages_is_reported(read):
    assert "no messages" in problems(read([run("root", "chain", {"x": 1}, {"y": 2})]))[0]


def test_the_runs_of_a_query_keep_their_steps_and_thread(read):
    root = ROOT | {"inputs": {"question": QUESTION}, "outputs": {"answer": ANSWER}}
    queried = [
        Run(
            **{key: each[key] for key in ("id", "start_time", "inputs", "outputs")},
            run_type=each["run_type"].upper(),
            parent_run_ids=[] if each is root else ["root"],
            thread_id="t1",
        ).model_dump(mode="json")
        for each in (root, *STEPS)
    ]
    [found] = read(queried)
    assert (turns(found), found.thread_id) == (FERRY, "t1")


def test_a_threads_history_holds_no_critics_or_other_users_turn(read):
    records, state = [], []
    for n, (user, text) in enumerate([("ann", "I am vegan."), ("bob", "Hi"), ("bob", "Bye")]):
        state = [
            *state,
            ["user", text],
            ["ai", f"Draft {n}"],
            ["user", f"Cite {n}"],
            ["ai", f"{n}"],
        ]
        about = {"trace": text, "second": n, "metadata": {"thread_id": "t", "user_id": user}}
        records += [
            run(text, "chain", {"messages": [["user", text]]}, {"messages": state}, **about)
        ]
    found = read(records)
    typed = [(e.user_id, [m.content for m in e.messages if m.role == "user"]) for e in found]
    assert typed == [("ann", ["I am vegan."]), ("bob", ["Hi", "Bye"])]
    assert "vegan" not in str(found[1])


def test_a_tools_failure_marks_its_own_result_when_calls_share_an_id(read):
    root = ROOT | {"outputs": {"messages": [*OPENAI[:3], *OPENAI[1:]]}}
    [found] = read([root, TOOL | {"error": "Timed out"}, TOOL | {"id": "again"}])
    assert [each.is_error for each in found.messages if each.role == "tool"] == [True, False]
