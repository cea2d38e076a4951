"""Make a small model's reply a list of well-formed tool calls, by a JSON schema.

LangMem works only by tool calls, and llama.cpp lets a model answer it with prose or a broken call.
mem0's replies and ours are held to JSON by the server, so this gives LangMem the same help.
"""

import json
from uuid import uuid4

MOST_CALLS = 4


def as_schema(request):
    calls = [
        {
            "type": "object",
            "properties": {"name": {"enum": [tool["name"]]}, "arguments": tool["parameters"]},
            "required": ["name", "arguments"],
        }
        for tool in (each["function"] for each in request["tools"])
    ]
    schema = {"type": "array", "minItems": 1, "maxItems": MOST_CALLS, "items": {"anyOf": calls}}
    form = {"type": "json_schema", "json_schema": {"name": "calls", "schema": schema}}
    return request | {"tool_choice": "auto", "response_format": form}


def as_calls(reply):
    [choice] = reply["choices"]
    if choice["finish_reason"] != "stop":  # Cut short, so it is not JSON.
        return reply
    calls = [
        {
            "id": uuid4().hex[:8],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
        }
        for call in json.loads(choice["message"]["content"])
    ]
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    return reply | {"choices": [choice | {"message": message, "finish_reason": "tool_calls"}]}
