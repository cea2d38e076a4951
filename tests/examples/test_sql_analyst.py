"""The template, run offline with its stand-in model."""

import json
import runpy
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from tests.experience.scene import edit, says
from tests.models.provider import LoopbackProvider

TEMPLATE = Path(__file__).parents[2] / "examples" / "sql_analyst"


def test_it_learns_from_a_tool_error_and_from_an_expert(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, TEMPLATE / "main.py"], cwd=tmp_path, text=True
    )
    banner, first, second, wrong, approved = printed.split("\n\n")

    assert "stand-in" in banner
    assert "Error: no such column: created_at" in first
    assert (first.count("run_query(SELECT"), second.count("run_query(SELECT")) == (2, 1)
    assert "There were 2 orders." in second
    assert "Revenue was 640." in wrong  # With a refund of 400.
    assert "Revenue was 350." in approved  # Without a refund of 75.


def test_its_served_graph_keeps_what_it_learns(tmp_path):
    script = (
        "from graph import graph, memory\n"
        "question = 'How many orders were placed in March 2026?'\n"
        "graph.invoke({'messages': [question]}, {'configurable': {'user_id': 'ana'}})\n"
        "memory.flush()\n"
        "print(memory.lessons(user_id='ana')[0].do)"
    )
    command = [
        sys.executable,
        "-c",
        f"import sys; sys.path.insert(0, sys.argv[1])\n{script}",
        TEMPLATE,
    ]

    assert "placed_on" in subprocess.check_output(command, cwd=tmp_path, text=True)
    assert (tmp_path / "memory.db").exists()


@pytest.mark.parametrize("sql", ["DELETE FROM orders", "ATTACH ':memory:' AS other"])
def test_its_tools_can_only_read(tmp_path, sql):
    database = runpy.run_path(str(TEMPLATE / "database.py"))
    run_query, _ = database["sql_tools"](database["create_shop"](tmp_path / "shop.db"))

    with pytest.raises(sqlite3.DatabaseError, match="not authorized"):
        run_query.invoke({"sql": sql})


def test_each_examples_query_gives_its_answer(tmp_path):
    database = runpy.run_path(str(TEMPLATE / "database.py"))
    run_query, _ = database["sql_tools"](database["create_shop"](tmp_path / "shop.db"))

    for line in (TEMPLATE / "examples.jsonl").read_text().splitlines():
        outputs = json.loads(line)["outputs"]
        assert json.loads(run_query.invoke(outputs["sql"])) == [[outputs["answer"]]]


def test_improve_runs_its_examples(tmp_path):
    """The coach is scripted, and the stand-in knows only a month's figures."""
    rule = edit(when="Summing revenue", do="Keep only status = 'paid'.")
    options = ["--graph", "graph:graph", "--evaluator", "check:check", "--rounds", "1", "--json"]
    with LoopbackProvider(lambda request: says(rule)) as coach:
        command = [sys.executable, "-m", "reflexio_langgraph", "improve", "examples.jsonl"]
        command += [*options, "--model", f"openai:scripted@{coach.url}/v1"]
        printed = subprocess.check_output(command, cwd=shutil.copytree(TEMPLATE, tmp_path / "own"))

    assert json.loads(printed)["rounds"][0]["gain"]["examples"] == 8
    read = str(coach.requests[0].body)
    assert all(text in read for text in ("The right figure is", "Return the CREATE", "a shop"))
