"""Randomised trials: withhold a doubtful lesson at random, to tell harm from a hard task.

The constants were set by benchmarks/utility.py.
"""

import hashlib
import math

from reflexio_langgraph.outcomes.lift import rate
from reflexio_langgraph.records import Lesson, Outcomes
from reflexio_langgraph.records.outcomes import Tally

POOR_RATE, POOR_FAILURES = 0.6, 2
"""A record is poor under this pass rate, after this many failures."""
COMPLAINT_SHARE = 0.25

# A trial weighs two accounts of its runs, at each pass rate that the task might have unaided.
HARM_KEEPS = 0.5  # The share of passes that survive a harmful lesson.
HELP_RESCUES = 0.15  # The share of failures that a helpful one turns into passes.
BASE_RATES = [tenths / 10 for tenths in range(1, 10)]
HARD_TASK_DOUBT = 0.03
"""Harm on a task that mostly fails anyway does little damage, so it takes more proof."""
LEAST_HARM = 0.15
"""Under this drop in the pass rate both accounts are wrong, as when every run fails."""

# Looking after every run would find harm by luck. As in a group-sequential trial, nearly all of
# the chance of that error is spent near one planned size, and other looks need far better odds.
PLANNED_RUNS = 35
PLANNED_LOG_ODDS, STRICT_LOG_ODDS, STRICTNESS = 0.8, 5.0, 10.0

CLEARED_LOG_ODDS, LONGEST_TRIAL = -3.0, 2 * PLANNED_RUNS
CLEARED_SHARE = 0.2
"""What is left of the withholding once a lesson is cleared, in case it turns harmful later."""

_PEOPLE = ("operator", "expert", "user")


def is_testable(lesson: Lesson) -> bool:
    """Whether it may be withheld and quarantined: no person said or approved it."""
    sources = (lesson.source, *(evidence.source for evidence in lesson.evidence))
    return not lesson.shared and not any(source in _PEOPLE for source in sources)


def withhold_share(lesson: Lesson, share: float) -> float:
    """The share of threads that should go without the lesson now."""
    outcomes = lesson.outcomes
    if not (_is_poor(outcomes) and is_testable(lesson)):
        return 0.0
    # Half of a conflict would mislead. One that does harm and is active was restored by a person.
    if lesson.conflicts or does_harm(outcomes):
        return 0.0
    is_over = _size(outcomes) > LONGEST_TRIAL or _log_odds_of_harm(outcomes) <= CLEARED_LOG_ODDS
    return share * CLEARED_SHARE if is_over else share


def does_harm(outcomes: Outcomes) -> bool:
    """Whether the randomised runs show that it turns passes into failures."""
    size = _size(outcomes)
    if not size or rate(outcomes.control)[0] - rate(outcomes.treated)[0] < LEAST_HARM:
        return False
    needed = PLANNED_LOG_ODDS + STRICTNESS * abs(math.log(size / PLANNED_RUNS))
    return _log_odds_of_harm(outcomes) >= min(needed, STRICT_LOG_ODDS)


def mostly_fails(outcomes: Outcomes) -> bool:
    """Whether its runs clearly fail more often than not, through its fault or the task's."""
    mean, spread = rate(outcomes.delivered)
    return _is_poor(outcomes) and mean + 2 * spread < 0.5


def draw(*keys: str | None) -> float:
    """A number from 0 to 1 that is random, yet the same for the same keys in every process."""
    return int.from_bytes(hashlib.blake2b(ascii(keys).encode(), digest_size=6).digest()) / 2**48


def _is_poor(outcomes: Outcomes) -> bool:
    # Where only complaints become verdicts, a few failures among many runs are no record at all.
    if not outcomes.passed and outcomes.failed < COMPLAINT_SHARE * outcomes.given:
        return False
    return outcomes.failed >= POOR_FAILURES and rate(outcomes.delivered)[0] < POOR_RATE


def _size(outcomes: Outcomes) -> float:
    """The runs of an evenly split trial that would say as much as this one."""
    treated, control = outcomes.treated.weight, outcomes.control.weight
    return 4 * treated * control / (treated + control) if treated and control else 0.0


def _log_odds_of_harm(outcomes: Outcomes) -> float:
    def fit(with_it: float, without: float) -> float:
        return _likelihood(outcomes.treated, with_it) + _likelihood(outcomes.control, without)

    harm = [
        (fit(base * HARM_KEEPS, base), 1 if base >= POOR_RATE else HARD_TASK_DOUBT)
        for base in BASE_RATES
    ]
    help_ = [(fit(base + (1 - base) * HELP_RESCUES, base), 1.0) for base in BASE_RATES]
    return _log_mean(harm) - _log_mean(help_)


def _likelihood(tally: Tally, chance: float) -> float:
    return tally.score * math.log(chance) + (tally.weight - tally.score) * math.log(1 - chance)


def _log_mean(weighted_logs: list[tuple[float, float]]) -> float:
    top = max(log for log, _ in weighted_logs)
    total = sum(weight * math.exp(log - top) for log, weight in weighted_logs)
    return top + math.log(total / sum(weight for _, weight in weighted_logs))
