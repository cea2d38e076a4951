import json

import numpy as np
import pytest

from reflexio_langgraph import Reflexio, Settings
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.outcomes.verdicts import as_verdict, infer_verdict
from reflexio_langgraph.records import Verdict
from reflexio_langgraph.testing import HashEmbeddings, ScriptedChatModel
from tests.learning.extraction.runs import call, run_of


def evaluated(*runs, outcome=None, rate=1.0):
    """Each run's verdict, with a scripted judge if it is given an outcome."""
    reply = json.dumps({"reason": "Because.", "outcome": outcome})
    model = {"evaluation": ScriptedChatModel(lambda messages: reply)} if outcome else None
    options = {"embedder": HashEmbeddings(), "settings": Settings(judge_rate=rate), "worker": "off"}
    with Reflexio(":memory:", model=model, **options) as memory:
        return [infer_verdict(memory._context, run) for run in runs]


@pytest.mark.parametrize(
    ("run", "failure"),
    [
        (run_of("Go", call("pay", "Error: card declined"), "Sorry."), "tool_error"),
        (run_of("Go", call("pay", '{"ok": false, "message": "no funds"}')), "tool_error"),
        (run_of("Go", call("pay", "Error: permission denied")), "blocked"),
        (run_of("Go", *[call("find", "[]", q="x")] * 3), "loop"),
        (run_of("Go", error="GraphRecursionError: limit reached", ending="raised"), "loop"),
        (run_of("Go", error="KeyError: 'x'", ending="raised"), "system_error"),
    ],
)
def test_the_trajectory_shows_a_failure(run, failure):
    [verdict] = evaluated(run)
    assert (verdict.passed, verdict.source, verdict.failure) == (False, "tool", failure)


@pytest.mark.parametrize(
    "run",
    [
        run_of("Go", "Done."),
        run_of("Go", call("pay", "Error: declined"), call("pay", "ok"), "Done."),
        run_of("Go", *[call("poll", "pending")] * 3, call("poll", "ready"), "Done."),
        run_of("Go", call("stats", "Error rate: 2%"), "Low."),
        run_of("Go", call("stats", '{"errors": [], "success": 0}'), "None yet."),
        run_of("Go", call("pay", "Error: declined"), "Sorry.", "Thanks", "Bye.", start=4),
        run_of("Go", call("pay", "Error: declined"), ending="paused"),
        run_of("Go", call("pay", "Error: declined"), ending="cancelled"),
    ],
)
def test_otherwise_there_is_no_verdict(run):
    assert evaluated(run) == [None]


def test_the_judge_gives_an_opinion_or_none():
    [failed] = evaluated(run_of("Go", "No."), outcome="wrong_answer")
    assert (failed.passed, failed.source, failed.failure) == (False, "judge", "wrong_answer")
    assert evaluated(run_of("Go", "Done."), outcome="passed")[0].passed
    assert evaluated(run_of("Go", "Hm."), outcome="unclear") == [None]


def test_the_judge_leaves_a_run_that_has_a_verdict():
    assert evaluated(run_of("Go", "Done.", verdicts=(Verdict(score=1),)), outcome="passed") == [
        None
    ]


def test_the_judge_takes_the_same_share_of_runs_each_time():
    runs = [run_of("Go", "Done.", id=f"run-{number}") for number in range(200)]
    first, again = (list(map(bool, evaluated(*runs, outcome="passed", rate=0.2))) for _ in "12")
    assert first == again
    assert 25 <= sum(first) <= 55


@pytest.mark.parametrize(
    ("result", "score"), [(True, 1), (False, 0), (0.7, 0.7), (np.True_, 1), (np.float32(0.5), 0.5)]
)
def test_an_evaluators_result_is_a_check(result, score):
    verdict = as_verdict(result)
    assert (verdict.score, verdict.source) == (score, "check")


@pytest.mark.parametrize("result", ["pass", 7, -0.1, float("nan"), {"passed": True}])
def test_any_other_result_is_refused(result):
    with pytest.raises(ConfigurationError, match="The evaluator returned"):
        as_verdict(result)
