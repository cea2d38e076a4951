"""Processes publish, teach and learn at once while some are killed. Is anything lost or doubled?

python -m benchmarks.kills [--db postgresql://...]
"""

import argparse
import itertools
import json
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

from reflexio_langgraph import Reflexio
from reflexio_langgraph.testing import HashEmbeddings

USERS = [f"user{number}" for number in range(5)]
REQUEST = "Book me a flight to Oslo"
CORRECTION = "No, always book refundable fares."
APPLYING = ("learned", "reinforced", "revived")  # A flag cites a run too, but applies nothing.


def storm(database, *, processes, kills, seed):
    chance = random.Random(seed)
    with Reflexio(database, embedder=HashEmbeddings()) as memory:
        candidate = memory.review.propose(REQUEST, "Offer travel insurance.", by="test")
        playbook = memory.review.approve(candidate.id, by="test")
    spawner = multiprocessing.get_context("forkserver")
    spawner.set_forkserver_preload([__spec__.name, "reflexio_langgraph.memory"])
    with tempfile.TemporaryDirectory() as folder:
        logs = (Path(folder, str(number)) for number in itertools.count())

        def start():
            log = next(logs)
            process = spawner.Process(target=serve, args=(database, log), daemon=True)
            process.start()
            return process, log

        alive, crashed = [start() for _ in range(processes)], 0
        try:
            for _ in range(kills):
                process, log = alive.pop(chance.randrange(processes))
                while process.is_alive() and not (log.exists() and log.stat().st_size):
                    time.sleep(0.01)
                time.sleep(chance.uniform(0, 0.3))
                crashed += not process.is_alive()
                process.kill()
                process.join()
                alive.append(start())
        finally:
            for process, _ in alive:
                process.kill()
                process.join()
        acknowledged = [run for log in Path(folder).iterdir() for run in log.read_text().split()]
    with Reflexio(database, embedder=HashEmbeddings(), worker="inline") as memory:
        problems = [f"{crashed} processes crashed"] * bool(crashed)
        problems += audit(memory, playbook.id, acknowledged)
        return {"acknowledged": len(acknowledged), "kills": kills, "problems": problems}


def serve(database, log):
    """Every run is given the one playbook, so all processes contend for its counts."""
    memory = Reflexio(database, embedder=HashEmbeddings())
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for number in range(10_000):
        user = USERS[number % len(USERS)]
        messages = [("user", REQUEST), ("assistant", "I booked the saver fare.")]
        if number % 4 == 0:
            messages.append(("user", CORRECTION))
        recall = memory.recall(REQUEST, user_id=user)
        run_id = memory.publish(messages, user_id=user, passed=number % 4 > 0, recall=recall)
        os.write(descriptor, f"{run_id}\n".encode())
        time.sleep(0.05)


def audit(memory, playbook_id, acknowledged):
    if not memory.flush():
        yield f"jobs remain: {memory.stats().queue}"
    runs = memory.runs(limit=10**9)
    if lost := set(acknowledged) - {run.id for run in runs}:
        yield f"{len(lost)} acknowledged runs are lost"
    if any(run.id not in run.learned for run in runs):
        yield "a run was never learned from"
    lessons = [lesson for user in USERS for lesson in memory.lessons(user_id=user, status=None)]
    for lesson in [memory.review.get(playbook_id), *lessons]:
        given = [
            r for r in runs if any(g.lesson_id == lesson.id and not g.withheld for g in r.given)
        ]
        expected = len(given), sum(run.verdict.passed for run in given)
        if (lesson.outcomes.given, lesson.outcomes.passed) != expected:
            yield f"the counts of {lesson.id} drifted from {expected}"
    for user in USERS:
        taught = Counter(run.id for run in runs if run.user_id == user and len(run.messages) == 3)
        learned = [each for each in lessons if (each.user_id, each.do) == (user, CORRECTION)]
        events = [event for each in learned for event in memory.review.history(each.id)]
        applied = Counter(id for each in events if each.action in APPLYING for id in each.run_ids)
        if len(learned) != bool(taught) or any(applied[run_id] != 1 for run_id in taught):
            yield f"a correction of {user} was not applied exactly once"
    yield from memory.store.check()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--db", help="an empty database; by default a temporary SQLite file")
    with tempfile.TemporaryDirectory() as folder:
        database = parser.parse_args().db or str(Path(folder, "kills.db"))
        report = storm(database, processes=8, kills=100, seed=0)
    print(json.dumps(report))
    raise SystemExit(bool(report["problems"]))


if __name__ == "__main__":
    main()
