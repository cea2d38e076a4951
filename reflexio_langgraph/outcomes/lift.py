"""Estimate a lesson's utility from its outcomes, and its lift from the randomised ones."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from itertools import takewhile

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger.daily import Sums, daily_sums, share_of
from reflexio_langgraph.records import Lesson, Outcomes
from reflexio_langgraph.records.outcomes import Lift, Tally

PRIOR_RUNS = 8.0  # benchmarks/utility.py
"""A verdict or two must not sink a lesson, as often only failures get one."""
_Z_95 = 1.96


def utility(lesson: Lesson) -> float:
    """From 0 to 1, and a half while nothing is known."""
    return _belief(lesson.outcomes)[0]


def promise(lesson: Lesson) -> float:
    """Utility plus its uncertainty, less a new lesson's: so a new one gets tried, and scores 0."""
    outcomes = lesson.outcomes
    if not (outcomes.delivered.runs or outcomes.control.runs):
        return 0.0
    return sum(_belief(outcomes)) - 0.5 - 0.5 / math.sqrt(PRIOR_RUNS)


def lift(lesson: Lesson) -> Lift:
    """What the lesson does to the pass rate, and what it costs."""
    outcomes = lesson.outcomes
    return compare(outcomes.treated, outcomes.control, outcomes.tokens / max(outcomes.given, 1))


def memory_lift(ctx: Context, days: Mapping[date, Sums] | None = None) -> Lift:
    """What memory does to the pass rate of the runs that it has lessons for, under the hold-out."""
    days = daily_sums(ctx.ledger) if days is None else days
    # Chance decided who got lessons only from the first run that was held out to the last.
    held = [day for day, sums in days.items() if sums["control.runs"]]
    total = sum((sums for day, sums in days.items() if held and held[0] <= day <= held[-1]), Sums())
    for day, backwards in ((held[0], False), (held[-1], True)) if held else ():
        edge = datetime.combine(day + timedelta(backwards), time(), UTC)
        shares = map(share_of, ctx.ledger.timeline(after=edge, newest_first=backwards))
        for share in takewhile(lambda each: not each["control.runs"], shares):
            total.subtract(share)
    tokens = total["treated.lesson_tokens"] / max(total["treated.runs"], 1)
    return compare(_tally(total, "treated"), _tally(total, "control"), tokens)


def compare(treated: Tally, control: Tally, lesson_tokens: float = 0.0) -> Lift:
    """The difference of two pass rates, with Agresti and Caffo's interval, which suits few runs."""
    known = Lift(runs_with=treated.runs, runs_without=control.runs, lesson_tokens=lesson_tokens)
    if not (treated.runs and control.runs):
        return known
    (with_it, spread), (without, other_spread) = rate(treated), rate(control)
    centre, margin = with_it - without, _Z_95 * math.hypot(spread, other_spread)
    estimate = treated.score / treated.weight - control.score / control.weight
    extra_tokens = treated.tokens / treated.runs - control.tokens / control.runs
    return known.replace(
        estimate=estimate,
        low=max(min(centre - margin, estimate), -1.0),
        high=min(max(centre + margin, estimate), 1.0),
        extra_tokens=extra_tokens if treated.tokens and control.tokens else None,
        extra_steps=treated.steps / treated.runs - control.steps / control.runs,
    )


def rate(tally: Tally, prior_runs: float = 2.0) -> tuple[float, float]:
    """A pass rate, drawn towards a half while runs are few, and its standard error."""
    runs = tally.weight + prior_runs
    mean = (tally.score + prior_runs / 2) / runs
    return mean, math.sqrt(mean * (1 - mean) / runs)


def _belief(outcomes: Outcomes) -> tuple[float, float]:
    """The pass rate and its spread, against that of the same tasks without the lesson."""
    mean, spread = rate(outcomes.delivered, PRIOR_RUNS)
    baseline, _ = rate(outcomes.control, PRIOR_RUNS)
    return min(max(mean - baseline + 0.5, 0.0), 1.0), spread


def _tally(sums: Sums, arm: str) -> Tally:
    figures = {name: sums[f"{arm}.{name}"] for name in ("runs", "score", "steps", "tokens")}
    return Tally(weight=figures["runs"], **figures)
