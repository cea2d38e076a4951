"""ACE's Formula task (Zhang et al. 2025): financial sums, learned from a checker's verdicts."""

import re

from benchmarks.learning.family import SCORED_TASKS, Conversation, Family, Task, rows

PRACTICE = 90  # The other `learn` rows are the development split.


def family(data, cell, split):
    examples = list(enumerate(rows(data / "formula.jsonl")))
    learn, test = ([(n, r) for n, r in examples if r["role"] == role] for role in ("learn", "test"))
    scored = test if split == "scored" else learn[PRACTICE:]
    return Family(
        "You are a calculator. Reply with one number and nothing else: no formula or working.",
        max_tokens=12,
        scored=[_task(*each) for each in scored[:SCORED_TASKS]],
        passed=passed,
        practice=[_task(*each) for each in learn[:PRACTICE]],
        feedback=feedback,
    )


def passed(task, messages):
    numbers = re.findall(r"-?\d+(?:\.\d+)?", messages[-1].text.replace(",", ""))
    return bool(numbers) and float(numbers[-1]) == task.answer


def feedback(task, messages):
    verdict = f"The expected answer is {task.answer:.2f}."
    complaint = None if passed(task, messages) else verdict
    return Conversation(task.user, messages, [f"{task.request} {verdict}"], complaint)


def _task(number, row):
    """The formula is in the question, so perfect advice is all but the digits: sign and scale."""
    answer = float(row["target"].replace(",", ""))
    whole = f"{answer:.2f}".partition(".")[0]
    shape = whole if whole.lstrip("-") == "0" else re.sub(r"\d", "#", whole)
    lesson = f"Write the result as {shape}.##, with a digit for each #."
    if shape == "0":
        lesson += " A rate is a decimal fraction here, not a percentage."
    return Task(str(number), row["context"], answer, lesson)
