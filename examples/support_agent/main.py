"""Three people correct the agent, a manager approves, and a fourth person benefits."""

import uuid

from agent import MODEL, SETTINGS, build
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from reflexio_langgraph import Reflexio

CORRECTIONS = {
    "ana": (
        "Order 1001 arrived broken.",
        "No, that's wrong. When an order arrives broken, always send a replacement, not a refund.",
    ),
    "ben": (
        "The customer says order 1002 arrived broken.",
        "Don't refund those. If an order arrives broken, always send a replacement.",
    ),
    "chloe": (
        "Order 1003 was broken on arrival.",
        "That's not right. From now on, send a replacement when an order arrives broken.",
    ),
}
LATER = "A customer's order 1004 came damaged, in pieces."


def chat(agent, user: str, *messages: str) -> None:
    """One new thread, in which every refund is approved."""
    config = {"configurable": {"user_id": user, "thread_id": str(uuid.uuid4())}}
    for message in messages:
        print(f"  {user}: {message}")
        result = agent.invoke({"messages": [("user", message)]}, config)
        while pauses := result.get("__interrupt__"):
            decisions = [{"type": "approve"} for _ in pauses[0].value["action_requests"]]
            result = agent.invoke(Command(resume={"decisions": decisions}), config)
        print(f"  agent: {result['messages'][-1].text}")


def main() -> None:
    print(f"Model: {MODEL or 'an offline stand-in, not an LLM (set AGENT_MODEL for a real one)'}")
    with Reflexio(":memory:", model=MODEL, settings=SETTINGS) as memory:
        agent = build(memory, InMemorySaver())

        print("\n1. Three people make the same correction.")
        for user, messages in CORRECTIONS.items():
            chat(agent, user, *messages)
        memory.flush()

        print("\n2. Each has a lesson of their own now. Nobody else is affected.")
        chat(agent, "ana", LATER)
        chat(agent, "dev", LATER)

        print("\n3. Their lessons make a candidate, which a person approves.")
        for candidate in memory.review.candidates():
            print(f"  candidate: {candidate.do}")
            memory.review.approve(candidate.id, by="support manager", version=candidate.version)

        print("\n4. It is a playbook now, and everyone gets it.")
        chat(agent, "dev", LATER)


if __name__ == "__main__":
    main()
