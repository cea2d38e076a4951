"""`make bench-data`, against a loopback server that stands in for GitHub."""

import json

import pytest

from benchmarks import sources
from benchmarks.learning.family import rows
from tests.models.provider import LoopbackServer

SAMPLES = json.loads((sources.OURS / "samples.json").read_bytes())


class PrefEvalOnly(LoopbackServer):
    def __init__(self):
        self.paths = []

    def respond(self, handler):
        self.paths.append(handler.path)
        row = {"preference": "No tea.", "question": "A drink?", "classification_task_options": []}
        handler.reply(
            200 if sources.PREFEVAL in handler.path else 404, json.dumps([row]).encode(), {}
        )


def test_only_the_sampled_topics_are_fetched_and_a_failure_keeps_what_is_done(tmp_path):
    with PrefEvalOnly() as github:
        for _ in range(2):
            with pytest.raises(SystemExit, match=r"Cannot get .*dialogue_2\.json"):
                sources.main([str(tmp_path), "--mirror", github.url])

    topics = SAMPLES["preferences"]["topics"]
    assert [row["topic"] for row in rows(tmp_path / "preferences.jsonl")] == topics
    assert len(github.paths) == len(topics) + 2
    assert rows(tmp_path / "month.jsonl") == rows(sources.OURS / "month.jsonl")
    assert not (tmp_path / "conventions.jsonl").exists()


def test_a_sample_keeps_the_listed_rows_in_their_order():
    table = 'text,category\n"lost, stolen",card\nhello,greet\n'
    text = sources.sample(sources.intents_banking, lambda path: table, [3, 0], declined=["greet"])

    assert [(row["text"], row["role"]) for row in map(json.loads, text.splitlines())] == [
        ("hello", "decline_near"),
        ("lost, stolen", "store"),
    ]
