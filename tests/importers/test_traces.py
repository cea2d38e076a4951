"""Spans and Langfuse traces, in each spelling of the one conversation."""

import json

import pytest

from tests.importers.samples import ANSWER, FERRY, OPENAI, QUESTION, RESULT, problems, turns

ARGUMENTS = '{"route": "Skye"}'
CALL = {"type": "tool_call", "id": "c1", "name": "timetable", "arguments": {"route": "Skye"}}
PARTS = [
    {"role": "user", "parts": [{"type": "text", "content": QUESTION}]},
    {"role": "assistant", "parts": [CALL]},
    {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": RESULT}]},
    {"role": "assistant", "parts": [{"type": "text", "content": ANSWER}]},
]
STRUCTURED = {
    "gen_ai.input.messages": json.dumps(PARTS[:3]),
    "gen_ai.output.messages": json.dumps(PARTS[3:]),
}
FLATTENED = {
    "gen_ai.prompt.0.role": "user",
    "gen_ai.prompt.0.content": QUESTION,
    "gen_ai.prompt.1.role": "assistant",
    "gen_ai.prompt.1.tool_calls.0.id": "c1",
    "gen_ai.prompt.1.tool_calls.0.name": "timetable",
    "gen_ai.prompt.1.tool_calls.0.arguments": ARGUMENTS,
    "gen_ai.prompt.2.role": "tool",
    "gen_ai.prompt.2.tool_call_id": "c1",
    "gen_ai.prompt.2.content": RESULT,
    "gen_ai.completion.0.content": ANSWER,
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.type": "text",
    "llm.input_messages.0.message.contents.0.message_content.text": QUESTION,
    "llm.input_messages.1.message.role": "assistant",
    "llm.input_messages.1.message.tool_calls.0.tool_call.id": "c1",
    "llm.input_messages.1.message.tool_calls.0.tool_call.function.name": "timetable",
    "llm.input_messages.1.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS,
    "llm.input_messages.2.message.role": "tool",
    "llm.input_messages.2.message.tool_call_id": "c1",
    "llm.input_messages.2.message.content": RESULT,
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": ANSWER,
}
EVENTS = [
    ("gen_ai.user.message", {"content": QUESTION}),
    ("gen_ai.assistant.message", {"gen_ai.event.content": json.dumps(OPENAI[1])}),
    ("gen_ai.tool.message", {"content": RESULT, "id": "c1"}),
    ("gen_ai.choice", {"message": ANSWER}),
]


def typed(values):
    return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]


def span(number, attributes, events=()):
    return {
        "traceId": "t",
        "spanId": f"s{number}",
        "parentSpanId": "s0" if number else "",
        "startTimeUnixNano": str(1_772_445_600_000_000_000 + number * 10**9),
        "attributes": typed(attributes),
        "events": [{"name": name, "attributes": typed(values)} for name, values in events],
    }


@pytest.mark.parametrize("envelope", ["resourceSpans", "batches"])
@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        (STRUCTURED, ()),
        (FLATTENED, ()),
        (OPENINFERENCE, ()),
        ({}, EVENTS),
        ({}, [("gen_ai.client.inference.operation.details", STRUCTURED)]),
    ],
    ids=["structured", "flattened", "OpenInference", "events", "one event"],
)
def test_a_trace_is_one_conversation_however_many_calls_it_has(read, envelope, attributes, events):
    opening = span(1, {"gen_ai.input.messages": json.dumps(PARTS[:1])})
    batches = [[span(2, attributes, events)], [opening, span(0, {"user.id": "ada"})]]
    [found] = read([{envelope: [{"scopeSpans": [{"spans": each}]}]} for each in batches])
    assert (turns(found), found.user_id, found.at.year) == (FERRY, "ada", 2026)


def test_a_trace_that_recorded_no_content_says_so(read):
    spans = [span(0, {"gen_ai.request.model": "m"})]
    found = read([{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}])
    assert "has no messages" in problems(found)[0]


def download(request, reply, observations=(), **fields):
    trace = {"id": "t", "input": request, "output": reply, **fields}
    return {"trace": trace, "observations": list(observations)}


@pytest.mark.parametrize("times", [0, 1, 2])
def test_a_langfuse_value_may_be_encoded_any_number_of_times(read, times):
    values = [{"messages": OPENAI[:1]}, {"messages": OPENAI}, QUESTION, ANSWER]
    for _ in range(times):
        values = [*map(json.dumps, values)]
    assert turns(read([download(*values[:2])])[0]) == FERRY
    assert turns(read([download(*values[2:])])[0]) == [FERRY[0], FERRY[-1]]


def test_an_input_that_is_no_request_gives_way_to_the_model_call(read):
    result = {"role": "timetable", "content": RESULT, "additional_kwargs": {"tool_call_id": "c1"}}
    call = {"id": "o", "type": "GENERATION", "input": [*OPENAI[:2], result], "output": OPENAI[3]}
    assert turns(read([download({"ticket": 12}, None, [call])])[0]) == FERRY


def test_only_a_persons_score_is_a_verdict_and_the_rest_are_named(read):
    scores = [
        {"name": "correctness", "value": 0, "source": "EVAL"},
        {"name": "user-rating", "value": 1},
        {"name": "latency", "value": 0.2},
    ]
    [found] = read([download(QUESTION, ANSWER, scores=scores)])
    assert (found.passed, len(found.unused)) == (None, 3)
