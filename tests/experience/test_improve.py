"""Improving on examples, with real graphs. Both models are scripted, so this shows plumbing."""

import asyncio
import random
import threading
from types import SimpleNamespace
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph

from reflexio_langgraph import Run, Verdict
from reflexio_langgraph.errors import ConfigurationError, InputError
from reflexio_langgraph.experience import Gain
from reflexio_langgraph.experience.examples import read_examples
from reflexio_langgraph.experience.improving import _split
from reflexio_langgraph.testing import ScriptedChatModel
from tests.experience.scene import (
    EXAMPLES,
    RULE,
    coach,
    edit,
    graph,
    in_region,
    obedient,
    read_by,
    says,
)
from tests.nodes.graphs import KEY, WAYS, chatbot, fitted, one_node

GOOD, USELESS = says(edit(**RULE)), says(edit(when="Deploying", do="Try harder."))


@pytest.fixture
def model():
    return coach(GOOD)


@pytest.fixture
def memory(open_memory, model):
    return open_memory(model={"coach": model})


@pytest.mark.parametrize("way", WAYS)
def test_it_leaves_measured_candidates_and_nothing_else(way, memory):
    saver = InMemorySaver()
    agent = fitted(way, memory, obedient(), checkpointer=saver)

    found = memory.improve(agent, EXAMPLES, evaluator=in_region)

    assert (found.helped, found.gain.before, found.gain.after) == (True, 0, 1)
    assert (len(found.gain.fixed), found.gain.broken) == (3, ())
    assert (memory.runs(), memory.playbooks(), list(saver.list(None))) == ([], [], [])
    assert "+100 points" in memory.review.history(found.candidate_ids[0])[0].reason
    memory.review.approve_all(found.candidate_ids, by="rita")
    assert KEY in memory.recall("Ship it", user_id="new").text


@pytest.mark.parametrize("way", WAYS)
def test_the_graph_may_have_opened_the_memory_itself(way, memory, open_memory):
    agent = fitted(way, open_memory(), obedient())
    assert memory.improve(agent, EXAMPLES, evaluator=in_region, rounds=1).helped


def test_what_is_served_after_approval_is_what_was_measured(open_memory):
    more = (edit(when=f"Case {n}", do=f"Mind rule {n}.") for n in range(4))
    memory, agent = open_memory(model={"coach": coach(says(edit(**RULE), *more))}), obedient()
    found = memory.improve(chatbot(agent).compile(), EXAMPLES, evaluator=in_region)
    memory.review.approve_all(found.candidate_ids, by="rita")
    for request in ("Ship it", "Deploying a service to the region", "Mind case 0"):
        assert memory.recall(request, user_id="new").text in read_by(agent)


def test_the_gain_comes_from_examples_that_chose_nothing(memory, model):
    found = memory.improve(graph, EXAMPLES * 2, evaluator=in_region)
    kept_back, chose = ({e.request for e in g.fixed} for g in (found.gain, found.rounds[0].gain))
    assert len(kept_back) == len(chose) == 3
    assert not kept_back & chose
    assert not any(f'{request}"' in read_by(model, 0) for request in kept_back | chose)


def test_each_round_is_chosen_by_examples_that_it_did_not_study(open_memory):
    memory = open_memory(model={"coach": (model := coach(USELESS, USELESS, GOOD))})
    found = memory.improve(graph, EXAMPLES, evaluator=in_region)
    requests = {each["inputs"]["question"] for each in EXAMPLES}
    studied = [{each for each in requests if f'{each}"' in read_by(model, n)} for n in range(3)]
    assert [*map(len, studied)] == [6, 6, 6]
    assert not studied[2] & {each.request for each in found.rounds[2].gain.fixed}
    assert requests - set.union(*studied) == {each.request for each in found.gain.fixed}


def test_the_coach_sees_what_its_undone_edits_broke(open_memory):
    def check(run):
        return (KEY in run.answer) != (int(run.request.split()[-1]) % 3 > 0)

    memory = open_memory(model={"coach": (model := coach(GOOD))})
    [undone] = memory.improve(graph, EXAMPLES, evaluator=check).rounds
    assert undone.gain.broken
    for each in undone.gain.broken:
        assert f'"they_broke":"{each.request}","answer":"{KEY}"' in read_by(model, 1)


def test_an_edit_that_does_not_help_is_undone_and_the_coach_is_told(open_memory):
    memory = open_memory(model={"coach": (model := coach(USELESS, GOOD))})
    found = memory.improve(graph, EXAMPLES, evaluator=in_region)
    assert [each.kept for each in found.rounds] == [False, True]
    assert "Try harder." in read_by(model, 1)
    assert [each.do for each in memory.review.candidates()] == [RULE["do"]]


def test_an_edit_that_fixes_a_good_agents_only_failure_is_kept(memory):
    parts, _ = _split(read_examples(EXAMPLES))
    hard = {part[0].inputs["question"] for part in parts}

    def check(run):
        return KEY in run.answer or run.request not in hard

    [only] = memory.improve(graph, EXAMPLES, evaluator=check).rounds
    assert (len(only.gain.fixed), only.gain.is_clear, only.kept) == (1, False, True)
    assert [each.do for each in memory.review.candidates()] == [RULE["do"]]


def test_it_says_so_when_nothing_helped(open_memory):
    memory = open_memory(model={"coach": coach(USELESS)})
    found = memory.improve(graph, EXAMPLES, evaluator=in_region, rounds=1)
    assert str(found).startswith("Nothing helped")
    assert (found.helped, memory.review.candidates()) == (False, [])


def test_it_retires_a_playbook_that_does_harm(open_memory):
    memory = open_memory(model={"coach": coach(says(edit("retire", entries=["P1"])))})
    memory.review.approve(memory.review.propose(*RULE.values(), by="rita").id, by="rita")
    found = memory.improve(graph, EXAMPLES, evaluator=lambda run: KEY not in run.answer)
    memory.review.approve_all(found.candidate_ids, by="rita")
    assert (found.helped, memory.playbooks()) == (True, [])


def test_it_resumes_without_repeating_a_run_or_a_question_to_the_coach(memory, model):
    agent, judged = obedient(), []

    def interrupted(run, example):
        judged.append(run)
        if len(judged) == 11:
            raise KeyboardInterrupt
        return in_region(run, example)

    options = {"evaluator": interrupted, "rounds": 1, "concurrency": 1}
    with pytest.raises(KeyboardInterrupt):
        memory.improve(chatbot(agent).compile(), EXAMPLES, **options)
    found = memory.improve(chatbot(agent).compile(), EXAMPLES, **options)
    assert (found.helped, len(model.requests)) == (True, 1)
    assert len(agent.requests) == found.spent.runs + 1 == 19
    assert list(memory._context.ledger.notes("coach/checkpoint/")) == []


def test_the_estimate_comes_first_and_covers_what_is_spent(memory, model, capsys):
    refused = memory.improve(graph, EXAMPLES, evaluator=in_region, confirm=lambda cost: False)
    assert (refused.spent.runs, model.requests) == (1, [])
    assert str(refused.estimate) in capsys.readouterr().err
    found = memory.improve(graph, EXAMPLES, evaluator=in_region, progress=False)
    assert all(value <= getattr(found.estimate, name) for name, value in found.spent)
    assert capsys.readouterr().err == ""


def test_it_keeps_to_a_limit_of_calls(open_memory):
    memory = open_memory(model={"coach": coach(USELESS, GOOD)})
    with pytest.raises(InputError, match="One round takes about"):
        memory.improve(graph, EXAMPLES, evaluator=in_region, max_calls=5)
    found = memory.improve(graph, EXAMPLES, evaluator=in_region, max_calls=20)
    assert (len(found.rounds), found.spent.calls <= 20) == (1, True)
    assert "limit of calls" in found.stopped


def test_examples_run_at_the_same_time(memory):
    three = threading.Barrier(3, timeout=30)

    def together(run, example):
        if KEY in run.answer:
            three.wait()
        return in_region(run, example)

    assert memory.improve(graph, EXAMPLES, evaluator=together, concurrency=3, rounds=1).helped


def langsmiths(inputs, outputs, reference_outputs):
    passed = reference_outputs["region"] in outputs["messages"][-1].text
    return {"key": "region", "score": passed, "comment": f"Checked {inputs['question']}"}


def test_langsmiths_examples_and_evaluator_work(memory, model):
    examples = [SimpleNamespace(**each) for each in EXAMPLES]
    assert memory.improve(graph, examples, evaluator=langsmiths).helped
    assert "Checked Deploy service" in read_by(model, 0)


def test_inputs_that_are_the_graphs_own_are_passed_as_they_are(memory):
    class State(TypedDict):
        question: str
        team: str
        answer: str

    agent = obedient()
    node = one_node(lambda s: {"answer": s["team"] + agent.invoke(s["question"]).text}, State)
    examples = [e | {"inputs": e["inputs"] | {"team": "ops:"}} for e in EXAMPLES]
    found = memory.improve(
        node.compile(), examples, evaluator=lambda outputs: outputs["answer"] == f"ops:{KEY}"
    )
    assert found.helped


def async_agent(loops, gate=None):
    agent = obedient()

    async def node(state):
        loops.append(asyncio.get_running_loop())
        if gate:
            await gate()
        return {"messages": [await agent.ainvoke(state["messages"])]}

    return one_node(node).compile()


async def async_check(run, example):
    return in_region(run, example)


def test_an_async_graph_and_evaluator_work_from_a_plain_call(memory):
    assert memory.improve(async_agent(loops := []), EXAMPLES, evaluator=async_check).helped
    assert len(set(loops)) == 1


def test_the_async_twin_runs_the_graph_on_the_callers_loop(memory):
    async def main():
        found = await memory.aimprove(async_agent(loops := []), EXAMPLES, evaluator=async_check)
        assert (found.helped, set(loops)) == (True, {asyncio.get_running_loop()})

    asyncio.run(main())


def test_cancelling_the_async_twin_stops_the_work(memory, model):
    async def main():
        began = asyncio.Event()

        async def hang():
            began.set()
            await asyncio.Event().wait()

        agent = async_agent(loops, hang)
        task = asyncio.create_task(memory.aimprove(agent, EXAMPLES, evaluator=async_check))
        await began.wait()
        task.cancel()

    loops = []
    asyncio.run(main())  # It waits for the thread that did the work.
    assert (len(loops), model.requests) == (1, [])


def test_an_outage_is_tried_again_and_is_no_failure(memory):
    faults = iter([TimeoutError("503 Service Unavailable")])

    def reply(messages):
        if error := next(faults, None):
            raise error
        return KEY

    found = memory.improve(
        chatbot(ScriptedChatModel(reply)).compile(), EXAMPLES, evaluator=in_region
    )
    assert "Every example" in found.stopped


@pytest.mark.parametrize(
    ("node", "evaluator", "cause"),
    [
        (lambda state: 1 / 0, in_region, "raised on every example"),
        (lambda state: {"messages": [("ai", "Ohio")]}, in_region, "reached no model"),
        (lambda state: {"messages": [("ai", "Ohio")]}, lambda run: None, "no verdict"),
        (lambda state: {"messages": [("ai", "Ohio")]}, lambda run: "yes", "evaluator returned"),
        (lambda state: {"messages": [("ai", "Ohio")]}, lambda a, b, c: True, "takes a, b, c"),
    ],
)
def test_what_would_measure_nothing_is_refused(memory, node, evaluator, cause):
    with pytest.raises(ConfigurationError, match=cause):
        memory.improve(one_node(node).compile(), EXAMPLES, evaluator=evaluator)


def test_a_run_that_loops_is_a_failure_for_the_coach_to_read(memory, model):
    agent = obedient()
    builder = StateGraph(MessagesState).add_edge(START, "agent")
    builder.add_node("agent", lambda state: {"messages": [agent.invoke(state["messages"][:1])]})

    def route(state):
        is_done = KEY in state["messages"][-1].text or state["messages"][0].text[-1] in "02468"
        return END if is_done else "agent"

    looping = builder.add_conditional_edges("agent", route).compile().with_config(recursion_limit=3)
    found = memory.improve(looping, EXAMPLES, evaluator=in_region, rounds=1)
    assert (found.gain.examples, found.rounds[0].gain.examples) == (3, 3)
    assert "Recursion limit" in read_by(model)


def test_too_few_examples_are_refused(memory):
    with pytest.raises(InputError, match="at least 8 examples with different inputs, and got 3"):
        memory.improve(graph, EXAMPLES[:3] * 4, evaluator=in_region)


def test_the_interval_covers_the_true_gain(memory):
    chance = random.Random(0)

    def runs(rate):
        return [Run(verdicts=(Verdict(passed=chance.random() < rate),)) for _ in range(20)]

    gains = [Gain.between(memory._context, runs(0.4), runs(0.6)) for _ in range(200)]
    assert sum(each.low <= 0.2 <= each.high for each in gains) >= 184
    assert max(each.high - each.low for each in gains) < 0.8
