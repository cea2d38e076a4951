"""What `stats`, a dossier and `forget` cost at 10,000 runs and at 100,000.

    python -m benchmarks.upkeep_scale [--sizes 10000 100000] [--db URL]

Each user has ten runs, and every run was given the one playbook. With `--db`, an empty PostgreSQL
database is used in place of an SQLite file. It is measured at the first size, and then grown.
"""

import argparse
import tempfile
from datetime import timedelta
from pathlib import Path

from benchmarks.store_workload import median_ms
from reflexio_langgraph import Reflexio
from reflexio_langgraph.ledger.daily import add_up
from reflexio_langgraph.records import Given, Message, Run, Use, now

RUNS_A_USER = 10
BATCH = 500
REPEATS = 5


def fill(memory, playbook, numbers):
    def write(tx, batch):
        for number in batch:
            given = Given(lesson_id=playbook.id, version=playbook.version, agent=memory.agent)
            said = {"user": f"When does ferry {number} leave?", "assistant": "At nine. " * 60}
            run = Run(
                user_id=f"user-{number // RUNS_A_USER}",
                at=now() - timedelta(days=number % 30),
                messages=[Message(role=role, content=text) for role, text in said.items()],
                given=(given,),
            )
            tx.save_run(run)
            tx.save_use(Use(run_id=run.id, at=run.at, given=given))

    ledger = memory._context.ledger
    for start in range(0, len(numbers), BATCH):
        ledger.transact(lambda tx, batch=numbers[start : start + BATCH]: write(tx, batch))
        add_up(ledger)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--db")
    options = parser.parse_args()
    small, large = options.sizes
    users = (f"user-{number}" for number in range(small))
    with (
        tempfile.TemporaryDirectory() as folder,
        Reflexio(options.db or Path(folder, "memory.db"), worker="off") as memory,
    ):
        proposed = memory.review.propose("asked about a ferry", "Name the pier.", by="benchmark")
        playbook = memory.review.approve(proposed.id, by="benchmark")
        calls = {
            "stats": lambda _: memory.stats(),
            "dossier": lambda _: memory.review.dossier(playbook.id),
            "forget": lambda _: memory.forget(next(users)),
        }
        times = []
        for numbers in range(small), range(small, large):
            fill(memory, playbook, numbers)
            times.append([median_ms(call, REPEATS) for call in calls.values()])
    for name, before, after in zip(calls, *times, strict=True):
        print(f"{name:8} {before:8.1f} ms, then {after:8.1f} ms: {after / before:.1f} times")


if __name__ == "__main__":
    main()
