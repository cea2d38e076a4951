import pytest
from langchain.agents import create_agent

from tests.nodes.graphs import DO, KEY, REQUEST, UNRELATED, WHEN, ask, calling, config, shown


def agent_calling(memory, name, args):
    model = calling(name, args)
    middleware = [memory.middleware()]
    return create_agent(model, memory.tools(), middleware=middleware), model


async def test_a_search_finds_only_the_callers_lessons_and_credits_them(memory):
    lesson = memory.teach(WHEN, DO, user_id="alice")
    agent, model = agent_calling(memory, "search_lessons", {"query": REQUEST, "user_id": "alice"})
    await agent.ainvoke(ask(UNRELATED), config())
    run = memory.runs()[0]
    assert KEY in shown(model) and KEY not in str(run.messages)
    assert [each.lesson_id for each in run.given] == [lesson.id]
    for other in (config("bob"), config(thread="t2", recall=False)):
        await agent.ainvoke(ask(UNRELATED), other)
        assert KEY not in shown(model)


def test_a_proposal_is_the_agents_own_unverified_word(memory):
    agent = create_agent(calling("propose_lesson", {"when": WHEN, "do": DO}), memory.tools())
    agent.invoke(ask(), config())
    [lesson] = memory.lessons(user_id="alice")
    assert (lesson.do, lesson.source, lesson.verified) == (DO, "agent", False)


@pytest.mark.parametrize(
    ("do", "given"), [(" ", config()), (DO, config(None)), (DO, config(learn=False))]
)
def test_a_proposal_that_cannot_be_kept_is_refused_to_the_model(memory, do, given):
    agent, model = agent_calling(memory, "propose_lesson", {"when": WHEN, "do": do})
    agent.invoke(ask(), given)
    assert "Not saved" in shown(model) and memory.lessons(user_id="alice") == []
