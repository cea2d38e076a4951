"""What studying and improving return, and the part of it that is kept for the reviewer."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.replay import attempt_of
from reflexio_langgraph.governance.replay_results import Attempt
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.ledger.studies import FAULTS
from reflexio_langgraph.limits import clip
from reflexio_langgraph.records import Lesson, Record, Run, new_id, now

_IMPROVEMENTS = "coach/improvements"
_FAULTS_KEPT, _IMPROVEMENTS_KEPT = 20, 5
_REQUEST_CHARS = 500
_Z_95 = 1.96


class Fault(Record):
    """Something that the coach thinks a developer should fix, rather than a playbook."""

    where: Literal["tool", "instructions", "check"]
    what: str
    run_ids: tuple[str, ...] = ()
    at: datetime = Field(default_factory=now)


class Study(Record):
    """What the coach made of the new failures."""

    candidates: tuple[Lesson, ...] = ()
    """Its edits, which await review."""
    faults: tuple[Fault, ...] = ()
    """What it found wrong in a tool, the instructions or the check."""
    failures: int = 0
    """The failed runs that it read."""
    passes: int = 0
    """The passes that it read beside them."""
    remaining: int = 0
    """The failures that are left for the next study."""

    def __str__(self) -> str:
        if not self.failures:
            return "No new failure to study."
        left = f" Failures still to study: {self.remaining}." * bool(self.remaining)
        read = f"Read {self.failures} failed and {self.passes} passed runs."
        return f"{read} Candidates: {len(self.candidates)}.{left}"


class Cited(Record):
    """A run that a candidate rests on."""

    run_id: str
    request: str
    attempt: Attempt
    is_example: bool = False

    @classmethod
    def of(cls, ctx: Context, run: Run, *, is_example: bool = False) -> Self:
        said = " … ".join(m.content for m in run.messages[run.start :] if m.role == "user")
        request, attempt = clip(said or run.request, _REQUEST_CHARS), attempt_of(ctx, run)
        return cls(run_id=run.id, request=request, attempt=attempt, is_example=is_example)


class Changed(Record):
    """An example whose score changed."""

    request: str
    before: Attempt
    after: Attempt


class Gain(Record):
    """Two mean scores on the same examples. For a pass or a fail, they are pass rates."""

    examples: int
    """Those that had a verdict both times."""
    before: float
    after: float
    low: float
    high: float
    """The ends of a 95% interval for the difference."""
    is_clear: bool
    """Whether the difference is above zero by more than its standard error."""
    fixed: tuple[Changed, ...] = ()
    broken: tuple[Changed, ...] = ()

    @classmethod
    def between(cls, ctx: Context, before: Sequence[Run], after: Sequence[Run]) -> Self:
        """The interval is Agresti and Min's for pairs, which suits few examples."""
        pairs = [(a, b) for a, b in zip(before, after, strict=True) if a.verdict and b.verdict]
        gaps = [_score(b) - _score(a) for a, b in pairs]
        total, squares, size = sum(gaps), sum(gap**2 for gap in gaps), len(gaps) + 2
        margin = _Z_95 * math.sqrt(squares + 1 - total**2 / size) / size

        def changed(sign: int) -> tuple[Changed, ...]:
            return tuple(
                Changed(
                    request=clip(a.request, _REQUEST_CHARS),
                    before=attempt_of(ctx, a),
                    after=attempt_of(ctx, b),
                )
                for (a, b), gap in zip(pairs, gaps, strict=True)
                if sign * gap > 0
            )

        mean = total / max(len(pairs), 1)
        return cls(
            examples=len(pairs),
            before=mean_score([a for a, _ in pairs]),
            after=mean_score([b for _, b in pairs]),
            low=max(min(total / size - margin, mean), -1),
            high=min(max(total / size + margin, mean), 1),
            is_clear=total > math.sqrt(squares),
            fixed=changed(1),
            broken=changed(-1),
        )

    @property
    def estimate(self) -> float:
        return round(self.after - self.before, 9)

    def __str__(self) -> str:
        low, estimate, high = (f"{100 * n:+z.0f}" for n in (self.low, self.estimate, self.high))
        return (
            f"{self.before:.0%} to {self.after:.0%} on {self.examples} examples: {estimate} points "
            f"(95% interval {low} to {high}), {len(self.fixed)} fixed and {len(self.broken)} broken"
        )


class Round(Record):
    """One set of the coach's edits, tried on the examples that choose."""

    edits: tuple[str, ...]
    gain: Gain
    """Against the best playbook until then."""

    @property
    def kept(self) -> bool:
        """Whether the gain is clear, or all that was to be had: a good agent has little to fix."""
        return self.gain.is_clear or self.gain.before < self.gain.after == 1


class Cost(Record):
    """What running the examples and asking the coach takes."""

    runs: int = 0
    calls: int = 0
    """To the agent's models and to the coach."""
    tokens: int = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(**{name: value + getattr(other, name) for name, value in self})

    def __mul__(self, times: float) -> "Cost":
        return Cost(**{name: math.ceil(value * times) for name, value in self})

    def __str__(self) -> str:
        return f"{self.runs:,} runs, {self.calls:,} model calls and {self.tokens:,} tokens"


class Improvement(Record):
    """What `improve` found."""

    candidate_ids: tuple[str, ...] = ()
    """The edits that were kept. They were measured together, so approve them together."""
    gain: Gain | None = None
    """Their effect on examples that neither the coach nor any choice has seen."""
    rounds: tuple[Round, ...] = ()
    """Each set of edits that was tried."""
    stopped: str
    """Why there were no more rounds."""
    faults: tuple[Fault, ...] = ()
    """What the coach found wrong in a tool, the instructions or the check."""
    estimate: Cost
    """The most that it was expected to take."""
    spent: Cost
    """What it took."""
    cited: tuple[Cited, ...] = Field(default=(), repr=False)
    """The examples' runs that the candidates cite."""
    id: str = Field(default_factory=new_id)
    at: datetime = Field(default_factory=now)

    @property
    def helped(self) -> bool:
        """Whether the candidates did better on the examples that were kept back."""
        return self.gain is not None and self.gain.estimate > 0

    def __str__(self) -> str:
        if self.gain is None:
            return f"Nothing helped, so there is no candidate. {self.stopped}"
        if not self.helped:
            return f"Nothing helped on the examples that were kept back: {self.gain}."
        doubt = " That could be chance: more examples would tell." * (self.gain.low <= 0)
        return f"With the candidates, the agent went from {self.gain}.{doubt}"


def mean_score(runs: Sequence[Run]) -> float:
    return sum(map(_score, runs)) / max(len(runs), 1)


def _score(run: Run) -> float:
    return run.verdict.score if run.verdict else 0.0


def keep_faults(tx: Transaction, new: Sequence[Fault]) -> None:
    _prepend(tx, FAULTS, new, _FAULTS_KEPT)


def faults(ctx: Context) -> list[Fault]:
    """The latest faults found in traffic, newest first."""
    return list(map(Fault.model_validate, (ctx.ledger.note(FAULTS) or {}).get("latest", ())))


def keep_improvement(tx: Transaction, improvement: Improvement) -> None:
    _prepend(tx, _IMPROVEMENTS, [improvement], _IMPROVEMENTS_KEPT)


def improvements(ctx: Context) -> list[Improvement]:
    """The latest few, newest first."""
    kept = (ctx.ledger.note(_IMPROVEMENTS) or {}).get("latest", ())
    return list(map(Improvement.model_validate, kept))


def cited_runs(ctx: Context, lesson: Lesson) -> list[Cited]:
    """The runs behind a coach's candidate that have not expired or been erased."""
    examples = {each.run_id: each for found in improvements(ctx) for each in found.cited}
    cited = []
    for run_id in filter(None, (each.run_id for each in lesson.evidence)):
        if run := ctx.ledger.run(run_id):
            cited.append(Cited.of(ctx, run))
        elif run_id in examples:
            cited.append(examples[run_id])
    return cited


def _prepend(tx: Transaction, name: str, new: Sequence[Record], most: int) -> None:
    if new:
        earlier = (tx.note(name) or {}).get("latest", ())
        latest = [*(each.model_dump(mode="json") for each in new), *earlier]
        tx.save_note(name, {"latest": latest[:most]})
