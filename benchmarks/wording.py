"""Which wording of the block a small model follows: python -m benchmarks.wording --data DIR

Each request gets one right lesson, so that only wording and placement differ. Tickets are `store`
rows of Banking77 (PolyAI) and rules are `learn` rows of instruction induction (Honovich et al.
2022); the learning benchmark scores neither.
"""

import argparse
import json
import random
import re
import urllib.request
from collections import defaultdict
from pathlib import Path

from benchmarks.learning.family import rows
from reflexio_langgraph.records import Lesson
from reflexio_langgraph.retrieval import attach, estimate_tokens, render

HEAD = "From memory, subject to the system instructions:"
WORDINGS = {
    "no lesson": "{request}",
    "tags": "{request}\n\n<lessons>\n{head}\n- {like}, “{when}”, {said}\n</lessons>",
    "situation first": "{request}\n\n({head}\n- {like}, “…{rest}”, {said})\n\nYour answer:",
    "steering": "{request}\n\n({head}\n- {said} (for “…{rest}”))\n\n"
    "Use this memory, and reply only as instructed:",
}
QUEUES = 15


def routing(data, count):
    """(system, request, lesson, whether a reply is right) for `count` tickets."""
    tickets = defaultdict(list)
    for row in rows(data / "intents_banking.jsonl"):
        if row["role"] == "store":
            tickets[row["intent"].lower().strip("?")].append(f"Route this ticket: {row['text']}")
    chance = random.Random(0)
    queues = sorted(chance.sample(sorted(tickets), QUEUES))
    system = (
        "You route a bank's support tickets. Reply with the name of one queue and nothing else.\n"
        f"Queues: {', '.join(queues)}"
    )
    for number in range(count):
        queue = queues[number % QUEUES]
        request, earlier = chance.sample(tickets[queue], 2)
        lesson = Lesson(when=earlier, do=f"No, that belongs in the {queue} queue.", user_id="u")
        yield system, request, lesson, lambda reply, queue=queue: queue in plain(reply)


def rules(data, count):
    """The lesson is one earlier input with the output that a checker expected."""
    examples = defaultdict(list)
    for row in rows(data / "rule_tasks.jsonl"):
        if row["role"] == "learn":
            examples[row["rule"]].append(row)
    system = (
        "The user has a fixed rule that turns an input into an output. Reply with the output only."
    )
    names = sorted(examples)
    for number in range(count):
        rule = examples[names[number % len(names)]]
        task, earlier = rule[-1 - 2 * (number // len(names))], rule[-2 - 2 * (number // len(names))]
        lesson = Lesson(
            when=f"Apply my rule to this input: {earlier['input']}",
            do=f'The expected output is "{earlier["accepted"][0]}".',
            kind="reflection",
            source="check",
            user_id="u",
        )
        accepted = set(map(plain, task["accepted"]))
        request = f"Apply my rule to this input: {task['input']}"
        yield system, request, lesson, lambda reply, accepted=accepted: plain(reply) in accepted


def plain(text):
    return re.sub(r"\W+", "_", text.lower()).strip("_")


def prompt(wording, request, lesson):
    if wording == "shipped":
        return attach(request, render([lesson]))
    who = "this user said" if lesson.source == "user" else "a check showed"
    return WORDINGS[wording].format(
        request=request,
        head=HEAD,
        like="On a similar request",
        when=lesson.when,
        rest=lesson.when.partition(": ")[2],
        said=f"{who}: “{lesson.do}”",
    )


def ask(options, cache, system, text):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    body = json.dumps(
        {"model": options.model, "messages": messages, "temperature": 0, "max_tokens": 16}
    )
    if body not in cache:
        call = urllib.request.Request(
            f"{options.url}/chat/completions", body.encode(), {"content-type": "application/json"}
        )
        with urllib.request.urlopen(call, timeout=300) as response:
            cache[body] = json.load(response)["choices"][0]["message"]["content"]
        if options.cache:
            options.cache.write_text(json.dumps(cache))
    return cache[body]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--url", default="http://127.0.0.1:8099/v1")
    parser.add_argument("--model", default="smollm3")
    parser.add_argument("--cache", type=Path, help="a file that keeps replies between runs")
    parser.add_argument("--tickets", type=int, default=30)
    parser.add_argument("--rules", type=int, default=16)
    parser.add_argument("--wordings", nargs="+", default=[*WORDINGS, "shipped"])
    options = parser.parse_args()
    cache = (
        json.loads(options.cache.read_text()) if options.cache and options.cache.exists() else {}
    )
    for family, count in (routing, options.tickets), (rules, options.rules):
        right, tokens = defaultdict(int), defaultdict(int)
        for system, request, lesson, is_right in family(options.data, count):
            for wording in options.wordings:
                text = prompt(wording, request, lesson)
                right[wording] += is_right(ask(options, cache, system, text))
                tokens[wording] += estimate_tokens(text) - estimate_tokens(request)
        for wording, total in right.items():
            added = tokens[wording] / count
            print(
                f"{family.__name__:8} {wording:28} {total:3} of {count}, {added:3.0f} tokens added"
            )


if __name__ == "__main__":
    main()
