"""Failed checks become reflections, which conflict, are resolved, and grow into a skill."""

from agent import MODEL, SETTINGS, build

from reflexio_langgraph import Reflexio

RELEASE, PULL_REQUEST = "a release branch", "a pull request"


def triage(memory: Reflexio, number: int, place: str, test: str) -> None:
    """Print what the agent did about one build, and what the check made of it."""
    request = f"Build {number} failed on {place}: {test} timed out."
    build(memory).invoke({"messages": [("user", request)]})
    memory.flush()
    [run] = memory.runs(limit=1)
    calls = [call.name for message in run.messages for call in message.tool_calls]
    print(f"  {request}")
    print(f"    {memory.agent}: {', '.join(calls) or run.answer}")
    if run.verdict:
        print(f"    check: {'passed' if run.verdict.passed else f'failed. {run.verdict.reason}'}")


def resolve_conflicts(memory: Reflexio) -> None:
    """What a person would see: each lesson is right for the kind of branch that taught it."""
    for conflict in memory.review.conflicts():
        situations = {}
        for lesson in map(memory.review.get, conflict.lesson_ids):
            place = RELEASE if RELEASE in lesson.when else PULL_REQUEST
            situations[lesson.id] = f"A build fails on {place} because a test timed out"
            print(f"  on {place}: {lesson.do}")
        memory.review.resolve(conflict.id, by="release manager", narrow=situations)


def main() -> None:
    print(f"Model: {MODEL or 'an offline stand-in, not an LLM (set AGENT_MODEL for a real one)'}")
    with Reflexio(
        ":memory:", model=MODEL, settings=SETTINGS, agent="learner", default_user="ci"
    ) as memory:
        print("\n1. Two failed checks leave opposite reflections.")
        triage(memory, 101, RELEASE, "test_checkout")
        triage(memory, 102, PULL_REQUEST, "test_login")

        print("\n2. While they conflict, the agent is told to ask first.")
        triage(memory, 103, RELEASE, "test_search")

        print("\n3. A person keeps both, each for its own situation.")
        resolve_conflicts(memory)

        print("\n4. Each further failure adds a step.")
        for number, test in enumerate(("test_upload", "test_export", "test_invite"), start=104):
            triage(memory, number, RELEASE, test)
            resolve_conflicts(memory)  # A real model may meet the conflict only now.

        print("\n5. The reflections become a skill, which a person approves.")
        for candidate in memory.review.candidates():
            print(f"  {candidate.kind}:", *candidate.do.splitlines(), sep="\n    ")
            memory.review.approve(candidate.id, by="release manager", version=candidate.version)

        print("\n6. New builds, and the same agent with no memory beside it.")
        triage(memory, 107, PULL_REQUEST, "test_cart")
        triage(memory, 108, RELEASE, "test_billing")
        triage(memory.scoped(agent="twin"), 108, RELEASE, "test_billing")


if __name__ == "__main__":
    main()
