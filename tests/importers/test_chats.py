import json
from datetime import UTC, datetime

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, messages_to_dict

from tests.importers.samples import (
    ANSWER,
    FERRY,
    OPENAI,
    QUESTION,
    RESULT,
    chat,
    problems,
    requests,
    turns,
)

CALL = {"name": "timetable", "arguments": {"route": "Skye"}}
LANGCHAIN = convert_to_messages(OPENAI)
ANTHROPIC = [
    {"role": "user", "content": [{"type": "text", "text": QUESTION}]},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "I should look."},
            {"type": "tool_use", "id": "t1", "name": "timetable", "input": {"route": "Skye"}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": RESULT}]},
    {"role": "assistant", "content": ANSWER},
]


def sharegpt(speaker, call):
    said = [("human", QUESTION), (speaker, call), ("observation", RESULT), ("gpt", ANSWER)]
    return {"conversations": [{"from": who, "value": text} for who, text in said]}


FORMATS = {
    "openai": {"messages": OPENAI},
    "a bare list": OPENAI,
    "anthropic": {"messages": ANTHROPIC},
    "langchain dumpd": dumpd(LANGCHAIN),
    "langchain messages_to_dict": messages_to_dict(LANGCHAIN),
    "langchain model_dump": {"messages": [each.model_dump() for each in LANGCHAIN]},
    "sharegpt": sharegpt("function_call", json.dumps(CALL)),
    "sharegpt with tagged calls": sharegpt("gpt", f"<tool_call>\n{json.dumps(CALL)}\n</tool_call>"),
    "tau-bench": {"traj": OPENAI, "info": {"task": {}}},
    "a request and its response": {
        "request": {"messages": OPENAI[:-1]},
        "response": {"choices": [{"message": OPENAI[-1]}]},
    },
    "openai responses": {
        "input": [
            OPENAI[0],
            {"type": "reasoning", "summary": []},
            {"type": "function_call", "id": "fc", "call_id": "c1", **CALL},
            {"type": "function_call_output", "call_id": "c1", "output": RESULT},
        ],
        "output": [{"role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}],
    },
    "messages in a text column": {"messages": json.dumps(OPENAI)},
    "an envelope": {"data": [{"messages": OPENAI}], "has_more": False},
}


@pytest.mark.parametrize("record", FORMATS.values(), ids=FORMATS)
def test_each_format_reads_as_the_same_conversation(read, record):
    [found] = read([record])
    assert turns(found) == FERRY
    assert found.messages[2].tool_call_id == found.messages[1].tool_calls[0].id is not None


def test_one_file_may_mix_formats(read):
    assert [turns(each) for each in read(list(FORMATS.values()))] == [FERRY] * len(FORMATS)


def test_reflexios_format_keeps_ids_tools_and_the_experts_answer(read):
    agent = {
        "role": "Agent",
        "content": "Booked",
        "expert_content": "Which day?",
        "shadow_content": "Sure",
        "tools_used": [{"tool_name": "book", "tool_data": {"cabin": 4}}],
    }
    ids = {"user_id": "u1", "session_id": "s1", "agent_version": "v2"}
    [found] = read([{**ids, "interactions": [{"role": "USER", "content": "A cabin"}, agent]}])
    assert turns(found) == [("user", "A cabin"), ("assistant", "Booked", ("book", {"cabin": 4}))]
    assert (found.user_id, found.thread_id, found.agent_version) == ("u1", "s1", "v2")
    assert found.messages[1].expert == "Which day?"


def test_parallel_calls_without_ids_are_answered_in_order(read):
    calls = [{"name": "tide", "arguments": {}}, {"name": "wind", "arguments": {}}]
    record = sharegpt("function_call", json.dumps(calls))
    record["conversations"].insert(3, {"from": "observation", "value": "gale"})
    [found] = read([record])
    assert turns(found)[2:4] == [("tool", RESULT, "tide"), ("tool", "gale", "wind")]


def test_keys_may_be_in_any_case(read):
    [found] = read([{"UserId": 42, "Messages": [{"Role": "User", "Content": "Hello"}]}])
    assert (found.user_id, turns(found)) == ("42", [("user", "Hello")])


def test_the_given_user_is_only_for_conversations_that_name_none(read):
    records = [chat(user_id="ada"), chat(metadata={"user_id": "bo"}), chat(user_id=" "), chat()]
    assert [each.user_id for each in read(records, user_id="cy")] == ["ada", "bo", "cy", "cy"]


@pytest.mark.parametrize(
    ("label", "passed"),
    [
        ({"reward": 1.0}, True),
        ({"reward": 0}, False),
        ({"reward": -1}, False),
        ({"passed": False}, False),
        ({"passed": "TRUE"}, True),
        ({"verdict": "Fail"}, False),
        ({"reward": None}, None),
        ({}, None),
    ],
)
def test_a_label_is_read_where_there_is_one(read, label, passed):
    assert read([chat(**label)])[0].passed is passed


@pytest.mark.parametrize("at", ["2025-06-01T12:00:00Z", 1748779200, 1748779200000])
def test_the_time_may_be_iso_seconds_or_milliseconds(read, at):
    assert read([chat(timestamp=at)])[0].at == datetime(2025, 6, 1, 12, tzinfo=UTC)


def test_what_a_dry_run_prints_reads_back_the_same(read):
    [found] = read([{"messages": ANTHROPIC, "user": "ada", "reward": 0, "timestamp": 1748779200}])
    assert read([found.as_json()]) == [found]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"mesages": []}, "Its keys: mesages"),
        ({"messages": "Hello"}, "must be a list"),
        ({"messages": []}, "no messages"),
        ({"messages": ["Hello"]}, "Message 1 cannot be read"),
        ({"messages": [{"role": "narrator", "content": "x"}]}, "'narrator'"),
        ({"messages": [{"role": "user", "contnet": "x"}]}, "no content"),
        (sharegpt("function_call", "{broken"), "not valid JSON"),
        (chat(verdict="maybe"), "'maybe'"),
        (chat(reward=4), "score from 0 to 1"),
        (chat(user_id="u" * 513), "limit is 512"),
        (chat(user_id=["ada"]), "must be a non-empty string"),
        ({"messages": OPENAI[:1] * 10_001}, "10,000 messages"),
        (7, "Expected an object"),
    ],
)
def test_a_bad_record_is_reported_and_the_rest_are_kept(read, record, cause):
    found = read([chat("a"), record, chat("b")])
    [problem] = problems(found)
    assert problem.startswith("log.jsonl, line 2: ")
    assert cause in problem
    assert requests(found) == ["a", "b"]


def test_a_conversations_own_user_outranks_its_envelopes(read):
    asked = {"messages": [["user", QUESTION]]}
    members = [
        asked,
        asked | {"user": "bo"},
        asked | {"metadata": {"user_id": "cy"}},
        asked | {"user_id": None, "metadata": {"user_id": "di"}},
    ]
    found = read([{"user_id": "ada", "conversations": members}])
    assert [each.user_id for each in found] == ["ada", "bo", "cy", "di"]


def test_an_ambiguous_time_is_reported_as_not_used(read):
    (found,) = read([chat("Hello", timestamp="02/03/2026")])
    assert (found.at, found.unused) == (None, ("a time that is not ISO 8601 or epoch",))
