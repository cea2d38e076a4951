"""Store a replay's result, for only as long as the runs that it was made from."""

from datetime import datetime
from functools import partial
from typing import Literal, get_args

from pydantic import Field, computed_field

from reflexio_langgraph.ledger import Ledger, Transaction
from reflexio_langgraph.ledger.reader import Reader
from reflexio_langgraph.records import Lesson, Record, Verdict, now

Change = Literal["worse", "better", "different", "failed", "undelivered", "same"]
"""In the order shown. `different`: nothing judged the two answers. `failed`: the graph raised both
times. `undelivered`: the lesson reached no model, so it caused no difference."""

_NOTE = "replay/"


class Attempt(Record):
    """What the graph did with one request."""

    answer: str = ""
    tool_calls: tuple[str, ...] = ()
    error: str | None = None
    paused: bool = False
    """It stopped at an interrupt."""
    steps: int = 0
    tokens: int | None = None
    """`None` if its model reported none."""
    verdict: Verdict | None = None


class Comparison(Record):
    """One past request, run without the lesson and with it."""

    run_id: str
    user_id: str | None = None
    request: str
    fits: bool
    """If not, the lesson would not be given for it: this shows what a wrong match would do."""
    without: Attempt
    with_lesson: Attempt
    change: Change
    reason: str | None = None


class Replay(Record):
    """What a lesson did to recent requests. The counts are of those that it fits."""

    lesson_id: str
    when: str
    do: str
    """The text that was tried."""
    comparisons: tuple[Comparison, ...]
    """The worse ones first."""
    judged_by: Literal["evaluator", "model"] | None = None
    at: datetime = Field(default_factory=now)
    stale: bool = False
    """The lesson has been reworded since, and not as it was tried."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def better(self) -> int:
        return self.counts["better"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def worse(self) -> int:
        return self.counts["worse"]

    @property
    def counts(self) -> dict[Change, int]:
        changes = [each.change for each in self.comparisons if each.fits]
        return {change: changes.count(change) for change in get_args(Change)}

    @property
    def extra_steps(self) -> float | None:
        """What an average run takes with it, less without."""
        return self._extra("steps")

    @property
    def extra_tokens(self) -> float | None:
        return self._extra("tokens")

    def __str__(self) -> str:
        words = {"different": "different but not judged", "same": "the same"}
        words |= {"failed": "failed both ways", "undelivered": "where it reached no model"}
        said = [f"{n} {words.get(change, change)}" for change, n in self.counts.items() if n]
        if not said:
            return "It fits none of the recent requests."
        total = sum(self.counts.values())
        return f"Of {total} request{'s' * (total != 1)} that it fits: {', '.join(said)}."

    def _extra(self, cost: str) -> float | None:
        pairs = [
            (getattr(each.without, cost), getattr(each.with_lesson, cost))
            for each in self.comparisons
            if each.fits and not (each.without.error or each.with_lesson.error)
        ]
        extras = [after - before for before, after in pairs if before and after]
        return sum(extras) / len(extras) if extras else None


class _Kept(Record):
    replay: Replay
    text: tuple[str, str]
    """The lesson's own `when` and `do` at the time."""
    lesson_ids: tuple[str, ...]
    """The lessons whose words the answers may repeat."""

    def has_sources(self, reader: Reader) -> bool:
        runs = (reader.run(each.run_id) for each in self.replay.comparisons)
        return all(map(reader.has_lesson, self.lesson_ids)) and all(runs)


def keep_replay(ledger: Ledger, lesson: Lesson, replay: Replay, others: set[str]) -> None:
    """Store a lesson's latest replay, unless something behind it was erased while it ran."""
    lenders = filter(None, (loan.lesson_id for loan in lesson.loans))
    kept = _Kept(
        replay=replay,
        text=(lesson.when, lesson.do),
        lesson_ids=tuple({lesson.id, *lenders, *others}),
    )

    def save(tx: Transaction) -> None:
        if kept.has_sources(tx):
            tx.save_note(_NOTE + lesson.id, kept.model_dump(mode="json"))

    ledger.transact(save)


def last_replay(ledger: Ledger, lesson: Lesson) -> Replay | None:
    note = ledger.note(_NOTE + lesson.id)
    if note is None:
        return None
    kept = _Kept.model_validate(note)
    tried = kept.replay.when, kept.replay.do
    return kept.replay.replace(stale=(lesson.when, lesson.do) not in (tried, kept.text))


def drop_replay(tx: Transaction, lesson_id: str) -> None:
    tx.save_note(_NOTE + lesson_id, None)


def prune_replays(ledger: Ledger) -> None:
    """Drop every replay that holds words of a run or a lesson that is gone."""
    for kept in map(_Kept.model_validate, ledger.notes(_NOTE)):
        if not kept.has_sources(ledger):
            ledger.transact(partial(drop_replay, lesson_id=kept.replay.lesson_id))
