"""The analyst learns from a tool's error, and then from an expert's answer."""

import tempfile
from pathlib import Path

from agent import MODEL, SETTINGS, build
from database import create_shop

from reflexio_langgraph import Reflexio

EXPERT = "Revenue leaves out refunds, so sum only the orders with status = 'paid'."


def ask(analyst, user: str, question: str) -> str:
    """Print one run, and return the id of its answer."""
    print(f"  {user}: {question}")
    state = analyst.invoke({"messages": [("user", question)]}, {"configurable": {"user_id": user}})
    for message in state["messages"]:
        for call in getattr(message, "tool_calls", ()):
            print(f"    {call['name']}({', '.join(map(str, call['args'].values()))})")
        if message.type == "tool" and message.status == "error":
            print(f"    {message.text}")
    print(f"  analyst: {state['messages'][-1].text}")
    return state["messages"][-1].id


def main() -> None:
    print(f"Model: {MODEL or 'an offline stand-in, not an LLM (set AGENT_MODEL for a real one)'}")
    with (
        Reflexio(":memory:", model=MODEL, settings=SETTINGS) as memory,
        tempfile.TemporaryDirectory() as folder,
    ):
        analyst = build(memory, create_shop(Path(folder, "shop.db")))

        print("\n1. A query fails, and the analyst finds its way round.")
        ask(analyst, "ana", "How many orders were placed in January 2026?")
        memory.flush()
        for lesson in memory.lessons(user_id="ana"):
            print(f"  lesson: {lesson.do}")

        print("\n2. The next question starts from that lesson.")
        ask(analyst, "ana", "How many orders were placed in February 2026?")

        print("\n3. A query can run and still be wrong. An expert says what is right.")
        answer_id = ask(analyst, "ben", "What was our revenue in March 2026?")
        print(f"  expert: {EXPERT}")
        memory.feedback(message_id=answer_id, expert=EXPERT, source="expert", by="finance")
        memory.flush()

        print("\n4. That is a candidate at once. After approval, everyone gets it.")
        for candidate in memory.review.candidates():
            print(f"  candidate: {candidate.do}")
            memory.review.approve(candidate.id, by="data lead", version=candidate.version)
        ask(analyst, "ana", "What was our revenue in April 2026?")


if __name__ == "__main__":
    main()
