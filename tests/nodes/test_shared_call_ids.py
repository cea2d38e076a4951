"""Some servers number the tool calls of every reply from zero."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from reflexio_langgraph.messages.trajectory import steps
from reflexio_langgraph.prompts.transcript import message_lines
from reflexio_langgraph.testing import ScriptedChatModel
from tests.nodes.graphs import ask, chatbot, config


@tool
def deploy(region: str) -> str:
    """Deploy the service."""
    if region == "moon":
        raise ValueError("no such region")
    return f"live in {region} for ana@example.com"


def deploying(*regions):
    calls = ({"name": "deploy", "args": {"region": each}, "id": "call_0"} for each in regions)
    return ScriptedChatModel([*(AIMessage("", tool_calls=[each]) for each in calls), "Done."])


def by_hand(model, prepare=list):
    builder = chatbot(model, prepare).add_node("tools", ToolNode([deploy]))
    builder.add_conditional_edges("agent", tools_condition)
    return builder.add_edge("tools", "agent").compile()


def results(run):
    return [(step.call.args["region"], step.result) for step in steps(run)]


@pytest.mark.parametrize("way", ["wrap", "middleware"])
def test_each_call_is_saved_with_its_own_result(way, memory):
    middleware = [memory.middleware()] if way == "middleware" else []
    agent = create_agent(deploying("east", "west"), [deploy], middleware=middleware)
    (memory.wrap(agent) if way == "wrap" else agent).invoke(ask(), config())

    [run] = memory.runs()
    assert results(run) == [
        ("east", "live in east for ana@example.com"),
        ("west", "live in west for ana@example.com"),
    ]


@pytest.mark.parametrize("keeps_ids", [True, False])
def test_a_result_is_saved_as_the_application_redacted_it(keeps_ids, memory):
    def redacted(message):
        text, id = message.text.replace("ana@example.com", "[…]"), message.id if keeps_ids else None
        return ToolMessage(text, tool_call_id="call_0", id=id)

    def prepare(messages):
        return [redacted(each) if each.type == "tool" else each for each in messages]

    memory.wrap(by_hand(deploying("east", "west"), prepare)).invoke(ask(), config())

    [run] = memory.runs()
    assert results(run) == [("east", "live in east for […]"), ("west", "live in west for […]")]


def test_a_later_call_that_raises_is_saved_with_its_error(memory):
    with pytest.raises(ValueError, match="no such region"):
        memory.wrap(by_hand(deploying("east", "moon"))).invoke(ask(), config())

    [run] = memory.runs()
    assert [step.error for step in steps(run)] == [None, "ValueError: no such region"]


def decided(memory, decision):
    """The run in which a person decided on the call for east, and the model then tried west."""
    middleware = [HumanInTheLoopMiddleware({"deploy": True})]
    model = deploying("east", "west")
    agent = create_agent(model, [deploy], middleware=middleware, checkpointer=InMemorySaver())
    agent = memory.wrap(agent)
    agent.invoke(ask(), config())
    agent.invoke(Command(resume={"decisions": [decision]}), config())
    return next(run for run in memory.runs() if any(each.corrects for each in run.messages))


def test_a_rejection_is_read_beside_the_call_that_was_rejected(memory):
    lines = message_lines(decided(memory, {"type": "reject"}), 100, results=True)

    [rejected] = (str(line) for line in lines.values() if "rejected_by_the_user" in line)
    assert "east" in rejected


def test_an_edit_is_of_the_call_that_was_edited(memory):
    edit = {"type": "edit", "edited_action": {"name": "deploy", "args": {"region": "north"}}}

    [step] = steps(decided(memory, edit))
    assert (step.proposed.args, step.call.args) == ({"region": "east"}, {"region": "north"})
