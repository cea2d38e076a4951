"""Banking77 tickets (PolyAI; Casanueva et al. 2020), where the user says which queue is right."""

import random
import re

from langchain_core.messages import AIMessage, HumanMessage

from benchmarks.learning.family import SCORED_TASKS, Conversation, Family, Task, rows

QUEUES = 15
EACH = SCORED_TASKS // QUEUES
ASK = "Route this ticket: "


def family(data, cell, split):
    tickets = {}
    for row in rows(data / "intents_banking.jsonl"):
        tickets.setdefault((row["intent"].lower().strip("?"), row["role"]), []).append(row["text"])
    known = sorted(queue for queue, role in tickets if role == "store")
    random.Random(0).shuffle(known)
    # The two splits share no queue.
    queues = sorted(known[:QUEUES] if split == "scored" else known[QUEUES : 2 * QUEUES])

    def tasks(role):
        chosen = [
            Task(f"{queue}/{role}{number}", ASK + text, queue, f"This belongs in {queue}.")
            for queue in queues
            for number, text in enumerate(tickets[queue, role][:EACH])
        ]
        return random.Random(1).sample(chosen, len(chosen))

    def routed(messages):
        said = re.sub(r"[^a-z]+", "_", messages[-1].text.lower())
        named = [queue for queue in queues if queue in said]
        return min(named, key=lambda queue: (said.index(queue), -len(queue)), default=None)

    def feedback(task, messages):
        chance, queue = random.Random(task.id), task.answer
        if chance.random() < cell.noise:
            queue = chance.choice([other for other in queues if other != queue])
        said = f"{'Yes' if routed(messages) == queue else 'No'}, that belongs in the {queue} queue."
        thread = [*messages, HumanMessage(said), AIMessage("Okay.")]
        return Conversation(task.user, thread, [f"{task.request} {said}"], label=queue)

    return Family(
        "You route a bank's support tickets. Reply with the name of one queue and nothing else.\n"
        f"Queues: {', '.join(queues)}",
        max_tokens=20,
        scored=tasks("query"),
        passed=lambda task, messages: routed(messages) == task.answer,
        practice=tasks("store"),
        feedback=feedback,
    )
