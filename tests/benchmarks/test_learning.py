"""The learning benchmark's plumbing, on made-up rows and a scripted model behind a real server."""

import json
import re

import pytest

from benchmarks.learning.__main__ import main
from benchmarks.learning.arms import BUDGET, chat_model
from benchmarks.learning.cells import PEER_TASKS, Cell, load
from benchmarks.learning.conventions import follows
from benchmarks.learning.family import rows, tokens
from benchmarks.learning.proxy import Proxy
from benchmarks.learning.report import difference
from tests.models.provider import LoopbackServer


class Model(LoopbackServer):
    """Answers with `script(messages)`: text, a tool call, or an HTTP status."""

    def __init__(self, script):
        self.script, self.requests, self.keys = script, [], []

    def respond(self, handler):
        request = json.loads(handler.rfile.read(int(handler.headers["Content-Length"])))
        self.requests.append(request)
        self.keys.append(handler.headers["Authorization"])
        said = self.script(request["messages"])
        if isinstance(said, int):
            return handler.reply(said, b"{}", {})
        message = {"role": "assistant", "content": said}
        if isinstance(said, dict):
            call = {"id": "call", "type": "function", "function": said}
            message |= {"content": None, "tool_calls": [call]}
        is_cut = isinstance(said, str) and len(said.split()) > request.get("max_tokens", 1000)
        if is_cut:
            message["content"] = " ".join(said.split()[: request["max_tokens"]])
        choice = {"index": 0, "message": message, "finish_reason": "length" if is_cut else "stop"}
        usage = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
        return handler.reply(200, json.dumps({"choices": [choice], "usage": usage}).encode(), {})


@pytest.fixture
def data(tmp_path):
    def write(name, made):
        (tmp_path / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in made))

    write(
        "preferences",
        (
            {
                "topic": f"topic{topic}",
                "preference": f"I always prefer {thing} of brand{topic}x{n}.",
                "question": f"Which {thing} should I buy?",
                "options": [f"brand{topic}x{n}", "any", "none", "all"],
            }
            for topic, thing in enumerate(["shoes", "tea", "paint", "tyres", "pianos"])
            for n in range(24)
        ),
    )
    asides = (f"what is the height of mountain number {n} in metres" for n in range(600))
    write("intents_clinc", ({"text": text, "role": "decline_far"} for text in asides))
    write(
        "intents_banking",
        (
            {"text": f"{role} {n} about {word}", "intent": word, "role": role}
            for word in (f"{a}_{b}" for a in ("card", "loan", "cash") for b in "abcdefghij")
            for role in ("store", "query")
            for n in range(4)
        ),
    )
    return tmp_path


@pytest.fixture
def bench(data):
    def bench(model, *cells, limit=5):
        out = data / "results.jsonl"
        options = f"--data {data} --cache {data} --out {out} --split dev --limit {limit}".split()
        main([*options, "--model", f"openai:scripted@{model.url}/v1", "--only", *cells])
        return rows(out)

    return bench


def chooser(messages):
    """Picks the option that the prompt names twice."""
    prompt = "\n".join(message["content"] for message in messages)
    options = re.findall(r"^([A-D])\. (brand\w+)$", prompt, re.MULTILINE)
    return next((letter for letter, brand in options if prompt.count(brand) > 1), "No idea.")


def test_each_memory_brings_the_preference_to_the_model(bench, capsys):
    arms = {"cold": 0, "notes": 5, "nearest": 5, "ours": 5, "ceiling": 5}
    with Model(chooser) as model:
        episodes = bench(model, *(f"preferences/{arm}" for arm in arms))

    assert {arm: sum(e["passed"] for e in episodes if e["arm"] == arm) for arm in arms} == arms
    assert {(e["steps"], e["prompt_tokens"], e["tokens"]) for e in episodes} == {(1, 20, 30)}
    printed = capsys.readouterr().out
    assert printed.index("Estimate: $") < printed.index("| `ours` | 5 of 5 (100%) | +100")
    assert "No figure: `langmem`, `mem0`, `ours-llm`." in printed


def test_a_long_history_is_ten_budgets_and_notes_keep_to_one(bench, data):
    history = load(Cell("preferences", "notes", history="long"), data, "dev", 5).history
    assert sum(tokens(note) for each in history for note in each.notes) >= 10 * BUDGET

    with Model(chooser) as model:
        bench(model, "preferences-long/notes")
    _, *notes = model.requests[0]["messages"][0]["content"].split("\n- ")
    assert notes[0] == history[-1].notes[-1]
    assert 0.9 * BUDGET < sum(tokens(f"- {note}") for note in notes) <= BUDGET


def test_learning_calls_are_metered_and_an_unusable_reply_is_a_fault(bench):
    with Model(chooser) as model:
        episodes = bench(model, "preferences/ours-llm")

    calls = len(model.requests) - len(episodes)
    assert calls >= 5
    assert sum(episode["learning_tokens"] for episode in episodes) == 30 * calls
    assert sum(episode["learning_faults"] for episode in episodes) == 5


def test_an_outage_scores_nothing_and_the_next_run_asks_only_for_the_rest(bench, data):
    replies = iter(["A", "A", 429, "A", "A", "A"])
    with Model(lambda messages: next(replies)) as model:
        with pytest.raises(SystemExit, match="429"):
            bench(model, "preferences/cold")
        assert not (data / "results.jsonl").exists()

        episodes = bench(model, "preferences/cold", "preferences-long/cold")
        assert bench(model, "preferences/cold") == episodes

    assert (len(episodes), len(model.requests)) == (10, 6)


def test_the_lookup_answers_from_feedback_with_no_model_call(bench):
    with Model(lambda messages: "No idea.") as model:
        episodes = bench(model, "routing/lookup", limit=60)

    assert sum(episode["passed"] for episode in episodes) > 50
    assert {episode["steps"] for episode in episodes} == {0}


def test_tools_are_really_called_and_their_errors_become_notes(bench):
    def booker(messages):
        room, *_ = re.findall(r"room (\d+)", messages[1]["content"]) or ["1"]
        return {"name": "book_room", "arguments": json.dumps({"room": room, "date": "2027/01/01"})}

    with Model(booker) as model:
        [episode] = bench(model, "tools/notes", limit=1)

    assert (episode["passed"], episode["steps"]) == (False, 2)  # It repeats itself, and is stopped.
    system, *_, result = model.requests[-1]["messages"]
    assert result["role"] == "tool"
    assert "room needs the prefix R-" in system["content"]
    assert len(model.requests[-1]["tools"]) == 4


@pytest.mark.parametrize("family", ["preferences", "routing", "tools"])
def test_the_splits_share_no_task_and_the_peers_get_the_first_half(data, family):
    dev, scored = (load(Cell(family, "ours"), data, split).scored for split in ("dev", "scored"))

    assert len({task.id for task in dev + scored}) == 120
    assert load(Cell(family, "mem0"), data, "scored").scored == scored[:PEER_TASKS]


def test_a_key_goes_to_its_provider_and_never_to_a_named_url(tmp_path, monkeypatch):
    request = {"messages": [], "temperature": 0.7, "max_tokens": 5000}
    with Model(lambda messages: "Hello.") as model:
        monkeypatch.setenv("ACME_API_KEY", "secret")
        monkeypatch.setenv("ACME_BASE_URL", model.url)
        for spec in ("acme:large", f"acme:small@{model.url}"):
            with Proxy(spec, tmp_path) as proxy:
                proxy.complete(request)

    assert model.keys == ["Bearer secret", None]
    assert model.requests == [
        {"messages": [], "model": "large"},
        {"messages": [], "model": "small", "temperature": 0, "max_tokens": 1024},
    ]


def test_a_difference_is_paired_on_the_tasks_that_both_have():
    first = [{"task": n, "passed": n < 30} for n in range(60)]
    second = [{"task": n, "passed": True} for n in reversed(range(30))]

    assert difference(first, second) == "+0 (+0 to +0)"


CODE = """```python
import locale

class Stack:
    def __init__(self):
        self.at_items = []

    @pedantic.timer()
    def push_md(self, item: int):
        for each in [item]:
            v_size = 1
```"""


@pytest.mark.parametrize(
    ("checks", "passes"),
    [
        ([["method", ".*_md$"], ["attribute", "^at_.*"], ["variable", "^v_.*"]], True),
        ([["method decorator", ["timer", True]], ["import", ["locale", True]]], True),
        ([["method annotation", True], ["function", "^f_.*"]], True),
        ([["function", "^f_.*"]], False),
        ([["method", ".*_md$"], ["method docstring", True]], False),
        ([["comment", True]], False),
    ],
)
def test_code_passes_if_it_meets_every_convention_that_applies(checks, passes):
    assert follows(CODE, checks) is passes


def test_a_forced_request_is_held_to_its_tools_and_answered_with_calls(tmp_path):
    tool = {"name": "save", "description": "Save.", "parameters": {"type": "object"}}
    written = json.dumps([{"name": "save", "arguments": {"note": n}} for n in ("tea", "Rome")])
    with (
        Model(lambda messages: written) as model,
        Proxy(f"openai:scripted@{model.url}/v1", tmp_path) as proxy,
    ):
        reply = chat_model(proxy, proxy.forcing_url).bind_tools([tool]).invoke("Note this")

    assert [call["args"] for call in reply.tool_calls] == [{"note": "tea"}, {"note": "Rome"}]
    [call] = model.requests[0]["response_format"]["json_schema"]["schema"]["items"]["anyOf"]
    assert call["properties"] == {"name": {"enum": ["save"]}, "arguments": tool["parameters"]}


def test_a_choice_that_follows_some_reasoning_counts_and_its_prompt_is_metered_once(bench):
    with Model(lambda messages: f"Given what they like, I choose {chooser(messages)}") as model:
        episodes = bench(model, "preferences/notes")

    assert {(e["passed"], e["steps"], e["prompt_tokens"]) for e in episodes} == {(True, 1, 20)}
