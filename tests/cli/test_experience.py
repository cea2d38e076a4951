"""`study`, `improve` and `evaluate`. The coach is a scripted loopback server."""

import json
from pathlib import Path

import pytest

from reflexio_langgraph import Reflexio
from tests.experience.scene import EXAMPLES, RULE, edit, fail, says
from tests.models.provider import LoopbackProvider

SCENE = "tests.experience.scene"
ON_EXAMPLES = ("examples.jsonl", "--graph", f"{SCENE}:graph", "--evaluator", f"{SCENE}:in_region")


@pytest.fixture
def model():
    fault = {"where": "tool", "what": "deploy ignores the region.", "runs": ["R1"]}
    with LoopbackProvider(lambda request: says(edit(**RULE), faults=[fault])) as provider:
        yield "--model", f"openai:scripted@{provider.url}/v1"


def write(examples):
    Path("examples.jsonl").write_text("\n".join(map(json.dumps, examples)))


def test_study_prints_its_candidates_and_faults(cli, model):
    with Reflexio(cli.db, worker="off") as memory:
        fail(memory)
    assert "--model" in cli("study", code=1).output
    printed = cli("study", *model).output
    assert RULE["do"] in printed
    assert "in the tool: deploy ignores the region." in printed


def test_improve_gives_the_command_that_approves_and_evaluate_guards_the_result(cli, model):
    write(EXAMPLES)
    assert "Estimate: up to" in cli("improve", *ON_EXAMPLES, *model, "--estimate").output
    printed = cli("improve", *ON_EXAMPLES, *model).stdout
    cli(*printed.rpartition("reflexio-langgraph ")[2].split(), "--by", "rita")
    assert "0% to 100% on 12 examples" in cli("evaluate", *ON_EXAMPLES).stdout

    write([*EXAMPLES[:2], *(e | {"outputs": {"region": "us-east-1"}} for e in EXAMPLES[2:5])])
    assert "Deploy service number 4" in cli("evaluate", *ON_EXAMPLES, code=1).stdout
    assert len(cli.json("evaluate", *ON_EXAMPLES, "--tolerance", 20)["broken"]) == 3


def test_improve_loads_the_graph_before_it_creates_a_database(cli, model):
    write(EXAMPLES)
    failed = cli("improve", *ON_EXAMPLES, *model, "--graph", "absent:graph", code=1)
    assert "absent" in failed.output
    assert not Path(cli.db).exists()
