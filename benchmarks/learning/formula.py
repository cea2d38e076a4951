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
    digits = len(str(int(abs(answer)))) if abs(answer) >= 1 else 0
    low, high = 10**digits // 10, 10**digits
    low, high = (-high, -low) if answer < 0 else (low, high)
    lesson = f"The result is between {low} and {high}. Give only the number, to 2 decimal places."
    return Task(str(number), row["context"], answer, lesson)
