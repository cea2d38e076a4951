"""How lessons fared in the runs that they fitted."""

from datetime import datetime

from pydantic import Field

from reflexio_langgraph.records.base import Record, Source


class Given(Record):
    """A lesson that a run's model received, or that was withheld from it for comparison."""

    lesson_id: str
    version: int
    agent: str
    """The lesson's own agent, which differs from the run's under `read_from`."""
    tokens: int = 0
    withheld: bool = False
    randomised: bool = False
    """Chance decided whether it was withheld, so the run can be compared with its like."""
    nodes: tuple[str, ...] = ()
    """The graph's nodes whose model received it, such as `answer` or `tools/researcher/model`.

    Empty if that is unknown, as for a published conversation.
    """


class Use(Record):
    """What one run has added to one lesson's outcomes, kept so that it can be taken back."""

    run_id: str
    at: datetime
    given: Given
    source: Source | None = None
    score: float | None = None
    stated: bool | None = None
    """As in its `Verdict`."""
    steps: int = 0
    tokens: int = 0


class Tally(Record):
    """Sums over runs that have a verdict."""

    runs: int = 0
    weight: float = 0.0
    """The runs, each counted by how far the source of its verdict is trusted."""
    score: float = 0.0
    """Their scores, weighted likewise."""
    steps: int = 0
    tokens: int = 0


class Outcomes(Record):
    """The sum of a lesson's uses."""

    given: int = 0
    passed: int = 0
    failed: int = 0
    confirmed: int = 0
    """Passes that more than a model's opinion vouches for."""
    tokens: int = 0
    """What its text has added to prompts."""
    delivered: Tally = Field(default_factory=Tally)
    """Every run that was given it."""
    treated: Tally = Field(default_factory=Tally)
    """The treatment arm: the randomised runs that were given it."""
    control: Tally = Field(default_factory=Tally)
    """The runs that went without."""


class Lift(Record):
    """What a lesson, or memory as a whole, does to the pass rate, among randomised runs only."""

    estimate: float | None = None
    """The pass rate with it less the rate without, from -1 to 1; `None` until both are known."""
    low: float | None = None
    high: float | None = None
    """The ends of a 95% interval."""
    runs_with: int = 0
    runs_without: int = 0
    lesson_tokens: float = 0.0
    """What its text adds to the prompt of an average run."""
    extra_tokens: float | None = None
    extra_steps: float | None = None
    """What an average run spends with it, less without. Negative is a saving."""

    def __str__(self) -> str:
        if self.estimate is None:
            return "not measured"
        return (
            f"{self.estimate:+.0%} ({self.low:+.0%} to {self.high:+.0%}; "
            f"{self.runs_with} runs with, {self.runs_without} without)"
        )
