"""A cell is one arm on one family's tasks: which there are, what one costs, and how it is run."""

import time
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from rich.console import Console
from rich.progress import track

from benchmarks.learning import (
    arms,
    conventions,
    formula,
    optimisers,
    peers,
    preferences,
    routing,
    sql,
    tools,
)
from benchmarks.learning.family import tokens

PEER_TASKS = 30  # The peers learn slowly, so they are scored on the first tasks only.
FAMILIES = {
    "preferences": preferences,
    "conventions": conventions,
    "formula": formula,
    "routing": routing,
    "tools": tools,
    "sql": sql,
}
ARMS = {
    "cold": arms.Cold,
    "notes": arms.Notes,
    "nearest": arms.Nearest,
    "lookup": arms.Lookup,
    "langmem": peers.LangMem,
    "mem0": peers.Mem0,
    "ours": arms.Ours,
    "ours-llm": arms.OursWithLlm,
    "ceiling": arms.Ceiling,
}
# An optimiser's advice is written by `--coach`, or under a name in `-self` by the agent's model.
SQL_ARMS = {
    "cold": arms.Cold,
    "nearest": optimisers.NearestAttempts,
    "langmem": optimisers.LangMemPrompt,
    "gepa": optimisers.Gepa,
    "ours": optimisers.Improve,
    "ours-long": optimisers.ImproveAtLength,
    "langmem-self": optimisers.LangMemPrompt,
    "gepa-self": optimisers.Gepa,
    "ours-self": optimisers.Improve,
}


class Cell(NamedTuple):
    family: str
    arm: str
    noise: float = 0.0
    """The share of feedback that is wrong."""
    history: str = "short"

    @classmethod
    def of(cls, episode):
        return cls(*(episode[name] for name in cls._fields))

    @property
    def setting(self):
        return self.family + "-noisy" * bool(self.noise) + "-long" * (self.history == "long")

    @property
    def kind(self):
        return (SQL_ARMS if self.family == "sql" else ARMS)[self.arm]

    @property
    def is_optimiser(self):
        return issubclass(self.kind, optimisers.Optimiser)

    @property
    def needs_coach(self):
        return self.is_optimiser and not self.arm.endswith("-self")

    def __str__(self):
        return f"{self.setting}/{self.arm}"


CELLS = [
    Cell(family, arm, noise, history)
    for family, noise, history in [
        ("preferences", 0.0, "short"),
        ("preferences", 0.0, "long"),
        ("conventions", 0.0, "short"),
        ("formula", 0.0, "short"),
        ("routing", 0.0, "short"),
        ("routing", 0.2, "short"),
        ("tools", 0.0, "short"),
    ]
    for arm in ARMS
    if arm != "lookup" or family == "routing"
]
CELLS += [Cell("sql", arm) for arm in SQL_ARMS] + [Cell("sql", a, 0.2) for a in ("cold", "ours")]


def load(cell, data, split, limit=None):
    """The cell's tasks, and the history of only those users who have one."""
    family = FAMILIES[cell.family].family(data, cell, split)
    scored = family.scored[: PEER_TASKS if issubclass(cell.kind, peers.Peer) else None][:limit]
    users = {task.user for task in scored}
    return replace(family, scored=scored, history=[c for c in family.history if c.user in users])


def estimate(cell, family):
    """Calls, tokens read and tokens written, if every budget is filled and nothing is cached."""
    memory = 0 if cell.arm in ("cold", "ceiling") else arms.BUDGET
    asked = [tokens(family.system + task.request) + memory for task in family.scored] * family.steps
    asked = [] if cell.arm == "lookup" else asked
    heard = [tokens("".join(m.text for m in each.messages)) for each in family.history]
    heard += [tokens(task.request) + family.max_tokens for task in family.practice]
    prompt = cell.kind.learning_prompt
    if cell.is_optimiser:  # A round answers each practice question once more.
        asked += asked[:1] * len(family.practice) * family.rounds
    learned = [prompt + size for size in heard] if prompt else []
    written = len(asked) * family.max_tokens + len(learned) * 200
    return len(asked) + len(learned), sum(asked) + sum(learned), written


def run(cell, family, proxy, coach=None):
    """Learn the history, and give one row for each scored task. Nothing is learned from those."""
    history = list(family.history)
    if cell.arm not in ("cold", "ceiling"):
        novice = arms.Cold(family, proxy)
        with proxy.metered():
            for task in _shown(family.practice, f"{cell}: practice"):
                history.append(family.feedback(task, novice.answer(task)))
    coach = coach if cell.needs_coach else proxy
    with closing(cell.kind(family, proxy, *[coach] * cell.is_optimiser)) as arm:
        with coach.metered() as coaching, proxy.metered() as learning:
            for conversation in _shown(history, f"{cell}: learning"):
                arm.learn(conversation)
            arm.finish()
        shares = {
            "learning_calls": learning.calls + coaching.calls,
            "learning_tokens": sum(each.read + each.written for each in (learning, coaching)),
            "learning_faults": arm.faults,
        }
        shares = {name: round(total / len(family.scored), 3) for name, total in shares.items()}
        return [
            cell._asdict() | _episode(arm, task, family, proxy, shares) | {"model": proxy.model}
            for task in _shown(family.scored, f"{cell}: scoring")
        ]


def _episode(arm, task, family, proxy, shares):
    with proxy.metered() as meter:
        started = time.perf_counter()
        messages = arm.answer(task)
        seconds = time.perf_counter() - started
    return {
        "task": task.id,
        "passed": family.passed(task, messages),
        **({"novel": family.is_novel(task)} if family.is_novel else {}),
        "steps": meter.calls,
        "tokens": round(meter.read + meter.written + shares["learning_tokens"]),
        "prompt_tokens": meter.read,
        **shares,
        "overhead_ms": round(1000 * (seconds - meter.seconds), 1),
    }


def _shown(steps, label):
    return track(steps, label, console=Console(stderr=True), transient=True, disable=not steps)
