import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reflexio_langgraph import importers
from reflexio_langgraph.importers import json_stream
from tests.importers.samples import chat, problems, requests

TEXTS = ["a", 'é "b" \\ ]}, \u2028 🚢', "c"]
RECORDS = [chat(text, reward=1.0) for text in TEXTS]
LINES = [json.dumps(record) for record in RECORDS]
LAYOUTS = {
    "lines": "\n".join(LINES),
    "blank lines": "\n\n" + "\n  \n".join(LINES) + "\n\n",
    "trailing commas": ",\n".join(LINES) + ",\n",
    "joined files": "".join(f"\ufeff{line}\n" for line in LINES),
    "a pasted example": "```json\n// Three chats\n" + "\n".join(LINES) + "\n```",
    "an array": json.dumps(RECORDS),
    "an indented array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "an array of lists": json.dumps([record["messages"] for record in RECORDS]),
}


@pytest.mark.parametrize("chunk", [1, 7, 65536])
@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_reads_the_same_wherever_a_chunk_ends(read, monkeypatch, text, chunk):
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    found = read(text)
    assert (requests(found), problems(found)) == (TEXTS, [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (LINES[1][:30], "cut short"),
        ('{"messages": [', "cut short"),
        ("{'messages': []}", "double quotes at column 2"),
        ('{"messages": [],}', "a comma after the last item at column 17"),
        ("Exported on Monday", "Not valid JSON"),
        ("2025-06-01 12:00 INFO started", "Not valid JSON"),
        ('"messages": []}', "Not valid JSON"),
        ('{"a":' * 5000, "64 levels"),
        ('{"b":' * 65 + "1" + "}" * 65, "64 levels"),
        ('{"n": ' + "9" * 5000 + "}", "thousands of digits"),
    ],
    ids=lambda value: value[:20],
)
def test_each_bad_line_is_reported_by_its_number(read, line, cause):
    found = read("\n".join([LINES[0], line, LINES[2], LINES[0], line, "oops", LINES[2]]))
    assert requests(found) == ["a", "c", "a", "c"]
    assert [each.split(":")[0] for each in problems(found)] == [
        f"log.jsonl, line {number}" for number in (2, 5, 6)
    ]
    assert cause in problems(found)[0]


def test_a_bad_element_of_an_indented_array_costs_only_itself(read):
    text = json.dumps([chat("a"), chat("BAD"), chat("c")], indent=2).replace('"BAD"', "BAD")
    found = read(text)
    assert requests(found) == ["a", "c"]
    assert problems(found) == [
        "log.jsonl, line 14: Not valid JSON: expecting value at line 18, column 20."
    ]


def test_damage_in_a_one_line_array_says_that_the_rest_is_lost(read):
    found = read(f"[{LINES[0]}, {{oops}}, {LINES[2]}]")
    assert requests(found) == ["a"]
    assert "The rest of the line was left out" in problems(found)[0]


def test_an_array_that_is_cut_short_keeps_its_whole_elements(read):
    found = read(f"[\n{LINES[0]},\n")
    assert requests(found) == ["a"]
    assert "cut short" in problems(found)[0]


def test_a_record_past_the_limit_is_refused_and_the_next_is_read(read):
    found = read([chat("x" * 17_000_000), chat("b")])
    assert problems(found) == ["log.jsonl, line 1: The record is larger than the limit of 16 MB."]
    assert requests(found) == ["b"]


@pytest.mark.parametrize("opening", [b"", b"["])
def test_the_first_record_comes_before_the_file_is_read(opening):
    stream = io.BytesIO(opening + f"{LINES[0]},".encode() * 50_000)
    assert requests([next(importers.read(stream))]) == ["a"]
    assert stream.tell() < 500_000


KEYS = st.sampled_from(
    [
        "messages",
        "role",
        "content",
        "type",
        "id",
        "kwargs",
        "lc",
        "data",
        "message",
        "tool_calls",
        "function",
        "name",
        "from",
        "value",
        "run_type",
        "inputs",
        "outputs",
        "generations",
        "child_runs",
        "trace_id",
        "extra",
        "metadata",
        "sessionId",
        "uuid",
        "user_id",
        "reward",
        "timestamp",
        "response",
        "choices",
        "input",
        "output",
        "question",
        "answer",
        "conversations",
    ]
)
WORDS = st.sampled_from(["user", "assistant", "tool", "llm", "function_call", "text", "tool_use"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=20,
)
SHAPES = st.one_of(
    VALUES,
    st.dictionaries(KEYS, VALUES, max_size=4).flatmap(
        lambda fields: WORDS.flatmap(
            lambda role: st.sampled_from(
                [
                    {"messages": [{"role": role, "content": "x", **fields}]},
                    {"message": {"role": role, "content": [fields], "id": "m", **fields}},
                    {"run_type": "llm", "inputs": fields, "outputs": fields, **fields},
                    chat(**{k: v for k, v in fields.items() if k != "text"}),
                ]
            )
        )
    ),
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(SHAPES)
def test_no_record_stops_the_ones_around_it(record):
    text = "\n".join([LINES[0], json.dumps(record), LINES[2]])
    assert {"a", "c"} <= set(requests(importers.read(io.BytesIO(text.encode()))))


def test_a_comma_before_an_indented_objects_last_line_is_named(read):
    (problem,) = read('{\n "messages": [],\n}\n')
    assert "a comma after the last item at line 3" in problem.cause
