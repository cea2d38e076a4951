"""Replay the SQL analyst template's `improve` command: python -m benchmarks.sql_analyst

The agent and the coach are a frontier model's recorded replies, model-written and replayed. The
graph, its tools and the check really run. A reply fits only the very messages that it was written
for, so a change to the template, the coach's prompt or the block of lessons needs new replies.
The agent's tokens are not counted.
"""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.learning.family import rows
from tests.models.provider import Fault, LoopbackProvider

REPLIES = Path(__file__).with_name("replies") / "sql_analyst.jsonl"
COMMAND = [sys.executable, "-m", "reflexio_langgraph"]
IMPROVE = ["improve", "examples.jsonl", "--graph", "graph:graph", "--evaluator", "check:check"]


def request_id(body):
    return hashlib.sha256(json.dumps(body["messages"], sort_keys=True).encode()).hexdigest()[:12]


def completion(text):
    """A reply is recorded as it was written: text, or JSON that lists its tool calls."""
    message = {"role": "assistant", "content": text}
    if text.startswith('{"tool_calls"'):
        [call] = json.loads(text)["tool_calls"]
        function = call | {"arguments": json.dumps(call["arguments"])}
        calls = [{"id": "call_0", "type": "function", "function": function}]
        message |= {"content": None, "tool_calls": calls}
    return json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})


def main():
    replies = {row["id"]: row["reply"] for row in rows(REPLIES)}

    def answer(request):
        if text := replies.get(request_id(request.body)):
            return Fault(200, body=completion(text))
        return Fault(400, "No reply was recorded for these messages.")

    with LoopbackProvider(answer) as server, TemporaryDirectory() as folder:
        model = "openai:recorded"
        variables = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "AGENT_MODEL": model}
        subprocess.run([*COMMAND, "init", "sql_analyst", folder], check=True)
        improve = [*COMMAND, *IMPROVE, "--model", model]
        subprocess.run(improve, cwd=folder, env=os.environ | variables, check=True)
    if missing := {request_id(each.body) for each in server.requests} - replies.keys():
        raise SystemExit(f"{len(missing)} requests had no recorded reply, so that is no result.")


if __name__ == "__main__":
    main()
