"""A cell is one arm on one family's tasks: which there are, what one costs, and how it is run."""

import time
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from rich.console import Console
from rich.progress import track

from benchmarks.learning import arms, conventions, formula, peers, preferences, routing, tools
from benchmarks.learning.family import tokens

PEER_TASKS = 30  # The peers learn slowly, so they are scored on the first tasks only.
FAMILIES = {
    "preferences": preferences,
    "conventions": conventions,
    "formula": formula,
    "routing": routing,
    "tools": tools,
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


def load(cell, data, split, limit=None):
    """The cell's tasks, and the history of only those users who have one."""
    family = FAMILIES[cell.family].family(data, cell, split)
    scored = family.scored[: PEER_TASKS if issubclass(ARMS[cell.arm], peers.Peer) else None][:limit]
    users = {task.user for task in scored}
    return replace(family, scored=scored, history=[c for c in family.history if c.user in users])


def estimate(cell, family):
    """Calls, tokens read and tokens written, if every budget is filled and nothing is cached."""
    memory = 0 if cell.arm in ("cold", "ceiling") else arms.BUDGET
    asked = [tokens(family.system + task.request) + memory for task in family.scored] * family.steps
    asked = [] if cell.arm == "lookup" else asked
    heard = [tokens("".join(m.text for m in each.messages)) for each in family.history]
    heard += [tokens(task.request) + family.max_tokens for task in family.practice]
    prompt = ARMS[cell.arm].learning_prompt
    learned = [prompt + size for size in heard] if prompt else []
    written = len(asked) * family.max_tokens + len(learned) * 200
    return len(asked) + len(learned), sum(asked) + sum(learned), written


def run(cell, family, proxy):
    """Learn the history, and give one row for each scored task. Nothing is learned from those."""
    history = list(family.history)
    if cell.arm not in ("cold", "ceiling"):
        novice = arms.Cold(family, proxy)
        with proxy.metered():
            for task in _shown(family.practice, f"{cell}: practice"):
                history.append(family.feedback(task, novice.answer(task)))
    with closing(ARMS[cell.arm](family, proxy)) as arm:
        with proxy.metered() as learning:
            for conversation in _shown(history, f"{cell}: learning"):
                arm.learn(conversation)
        shares = {
            "learning_calls": learning.calls,
            "learning_tokens": learning.read + learning.written,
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
        "steps": meter.calls,
        "tokens": round(meter.read + meter.written + shares["learning_tokens"]),
        "prompt_tokens": meter.read,
        **shares,
        "overhead_ms": round(1000 * (seconds - meter.seconds), 1),
    }


def _shown(steps, label):
    return track(steps, label, console=Console(stderr=True), transient=True, disable=not steps)
