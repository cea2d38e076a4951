"""PrefEval's multiple choice (Zhao et al. 2025): a preference stated once, and needed later.

The unrelated chat is CLINC150's out-of-scope requests (Larson et al. 2019), on which the
product's classifier was not trained.
"""

import random
import re

from langchain_core.runnables import RunnableLambda

from benchmarks.learning.arms import BUDGET
from benchmarks.learning.family import SCORED_TASKS, Family, Task, one_call, rows, tokens, told

LETTERS = "ABCD"
LETTER = re.compile(rf"\b[{LETTERS}]\b")
REASONING = 200  # Tokens.
EACH = 5  # Preferences a user, each on another topic, so that none contradicts another.
THREAD = 10  # Turns in a thread of unrelated chat.
SYSTEM = "Choose the option that suits this user best. Reply with its letter and nothing else."


def family(data, cell, split):
    topics = {}
    for row in rows(data / "preferences.jsonl"):
        topics.setdefault(row["topic"], []).append(row)
    # Even rows are scored, and odd rows are for development.
    unused = {t: list(enumerate(found))[split == "dev" :: 2] for t, found in topics.items()}
    chat = [r["text"] for r in rows(data / "intents_clinc.jsonl") if r["role"] == "decline_far"]
    chance = random.Random(split)
    scored, history = [], []
    for user in (f"user{number:02}" for number in range(SCORED_TASKS // EACH)):
        asides, threads = chance.sample(chat, len(chat)), []
        for topic in chance.sample(sorted(topics), EACH):
            number, row = unused[topic].pop(chance.randrange(len(unused[topic])))
            scored.append(_task(f"{topic}/{number}", row, user))
            threads.append(told(user, [row["preference"], asides.pop()]))
        history += _padded(threads, asides) if cell.history == "long" else threads
    return Family(SYSTEM, max_tokens=4, scored=scored, passed=passed, history=history, graph=graph)


def graph(model):
    """A reply is cut after its letter, to save time. One that begins otherwise may run on."""

    def choose(messages):
        reply = model.invoke(messages)
        if reply.response_metadata["finish_reason"] == "length" and not LETTER.search(reply.text):
            return model.invoke(messages, max_tokens=REASONING)
        return reply

    return one_call(RunnableLambda(choose))


def passed(task, messages):
    letter = LETTER.search(messages[-1].text)
    return bool(letter) and letter[0] == task.answer


def _task(name, row, user):
    options = random.Random(name).sample(row["options"], len(LETTERS))
    lines = [f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=True)]
    right = LETTERS[options.index(row["options"][0])]
    return Task(name, "\n".join([row["question"], *lines]), right, row["preference"], user)


def _padded(threads, asides):
    """The threads, anywhere among enough unrelated ones to make ten times the budget."""
    user = threads[0].user
    while asides and sum(tokens(note) for each in threads for note in each.notes) < 10 * BUDGET:
        threads, asides = [*threads, told(user, asides[:THREAD])], asides[THREAD:]
    return random.Random(user).sample(threads, len(threads))
