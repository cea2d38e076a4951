"""Improve the playbooks on examples, keeping only the edits that are measured to help.

The examples are split in four. In each round the coach studies two parts, and a third chooses
whether its edits stay. Those three take turns, so that the coach learns from them all. The fourth
is run only at the end, so the gain that it gives is not one that was picked.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import InputError
from reflexio_langgraph.experience.coach import check_coach, consult
from reflexio_langgraph.experience.examples import Examples, bind_evaluator, read_examples
from reflexio_langgraph.experience.proposal import Proposal
from reflexio_langgraph.experience.results import (
    Cited,
    Cost,
    Fault,
    Gain,
    Improvement,
    Round,
    keep_improvement,
)
from reflexio_langgraph.experience.running import Checkpoint, Runner, content, digest
from reflexio_langgraph.governance.replay import Player
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.ledger.studies import clear_checkpoints
from reflexio_langgraph.limits import check_count, clip
from reflexio_langgraph.records import Lesson, Run

FEWEST_EXAMPLES = 8
_COACH_TOKENS = 3_000  # Its instructions and its reply, for the estimate.
_ANSWER_CHARS = 300


@dataclass(frozen=True)
class Plan:
    """The arguments of `Reflexio.improve`, which describes them."""

    evaluator: Callable[..., Any]
    rounds: int = 3
    max_calls: int | None = None
    max_tokens: int | None = None
    concurrency: int = 4
    prepare: Callable[[Any], Mapping[str, Any]] | None = None
    confirm: Callable[[Cost], bool] | None = None
    resume: bool = True
    progress: bool = True

    def __post_init__(self) -> None:
        for name in ("rounds", "max_calls", "max_tokens", "concurrency"):
            value = getattr(self, name)
            if not (value is None and name.startswith("max_")):
                check_count(name, value)

    def allows(self, cost: Cost) -> bool:
        limits = (self.max_calls, cost.calls), (self.max_tokens, cost.tokens)
        return all(limit is None or needed <= limit for limit, needed in limits)

    def runner(self, ctx: Context, play: Player, key: str | None = None) -> Runner:
        judge, checkpoint = bind_evaluator(self.evaluator), Checkpoint(ctx, key)
        return Runner(ctx, play, judge, self.prepare, self.concurrency, self.progress, checkpoint)


def evaluate(ctx: Context, play: Player, examples: Examples, plan: Plan) -> Gain:
    """What the approved playbooks do to the examples."""
    runner, chosen = plan.runner(ctx, play), read_examples(examples)
    without = runner.run("Without the playbooks", chosen, None)
    return Gain.between(ctx, without, runner.run("With them", chosen, Proposal.load(ctx)))


def improve(ctx: Context, play: Player, examples: Examples, plan: Plan) -> Improvement:
    check_coach(ctx)
    return _Improver(ctx, play, read_examples(examples), plan).run()


class _Improver:
    def __init__(self, ctx: Context, play: Player, examples: Sequence[Any], plan: Plan) -> None:
        self.ctx, self.plan = ctx, plan
        self.parts, self.kept_back = _split(examples)
        # An example has no project and no agent version, so it can measure no other playbook.
        approved = Proposal.load(ctx).approved
        general = (each for each in approved if not (each.project or each.agent_versions))
        self.start = self.best = Proposal(tuple(general))
        key = digest([*map(content, examples)], [(e.id, e.version) for e in self.start.approved])
        clear_checkpoints(ctx.ledger, spared=key if plan.resume else None)
        self.runner = plan.runner(ctx, play, key)
        self.rounds: list[Round] = []
        self.faults: list[Fault] = []
        self.read: dict[str, Run] = {}

    def run(self) -> Improvement:
        self.runner.run("One example, for the estimate", self.parts[-1][:1], self.start)
        estimate = self._cost_of(self.plan.rounds)
        self.runner.say(f"Estimate: up to {estimate}.")
        if self.plan.confirm and not self.plan.confirm(estimate):
            stopped = "It was not confirmed, so nothing was tried."
            return Improvement(stopped=stopped, estimate=estimate, spent=self.runner.spent)
        if not self.plan.allows(least := self._cost_of(1)):
            raise InputError(
                f"One round takes about {least}. Raise the limit, or use fewer examples."
            )
        reasons = filter(None, map(self._round, range(1, self.plan.rounds + 1)))
        stopped = next(reasons, "It reached its limit of rounds.")
        gain = None
        if self.best.candidates:
            gain = self._compare("Measuring the gain", self.kept_back, self.start, self.best)
        cited = {e.run_id for each in self.best.candidates for e in each.evidence}
        result = Improvement(
            gain=gain,
            rounds=tuple(self.rounds),
            stopped=stopped,
            faults=tuple(each.replace(run_ids=()) for each in self.faults),
            estimate=estimate,
            spent=self.runner.spent,
            cited=tuple(
                Cited.of(self.ctx, run, is_example=True)
                for run in self.read.values()
                if run.id in cited
            ),
        )
        result = self.ctx.ledger.transact(partial(self._save, result))
        clear_checkpoints(self.ctx.ledger)
        return result

    def _round(self, number: int) -> str | None:
        """Try one more set of edits, and say why to stop, if there is a reason."""
        if number > 1 and not self.plan.allows(self.runner.spent + self._cost_of(1, begun=True)):
            return "Another round would pass its limit of calls or tokens."
        choosing = self.parts[(number - 1) % len(self.parts)]
        studied = [each for part in self.parts if part is not choosing for each in part]
        runs = self.runner.run(f"Round {number}, examples to study", studied, self.best)
        self.read |= {run.id: run for run in runs}
        failures = [run for run in runs if run.verdict and not run.verdict.passed]
        if not failures:
            return "Every example that the coach may study passes."
        passes = [run for run in runs if run.verdict and run.verdict.passed]
        random.Random(number).shuffle(failures)  # A window that holds only some gets others.
        self.runner.say(f"Round {number}: the coach is reading {len(failures)} failures")
        advice = self.runner.checkpoint.recall(
            f"round-{number}", lambda: self._consult(failures, passes)
        )
        self.runner.spent += Cost(**advice["cost"])
        self.faults += map(Fault.model_validate, advice["faults"])
        candidates = tuple(map(Lesson.model_validate, advice["candidates"]))
        tried = self.best._replace(candidates=candidates)
        if not (edits := _differences(self.best, tried)):
            return "The coach had no more edits."
        gain = self._compare(f"Round {number}, trying the edits", choosing, self.best, tried)
        self.rounds.append(last := Round(edits=edits, gain=gain))
        self.runner.say(f"Round {number}: {gain}. {'Kept' if last.kept else 'Not kept'}.")
        self.best = tried if last.kept else self.best
        return None

    def _consult(self, failures: Sequence[Run], passes: Sequence[Run]) -> dict[str, Any]:
        """The coach hears how its edits did, but sees no example that will choose in this round."""
        history: list[dict[str, object]] = [
            {"edits_undone_as_no_clear_gain": each.edits, "on_other_examples": str(each.gain)}
            for each in self.rounds
            if not each.kept
        ]
        if self.rounds and not (last := self.rounds[-1]).kept:
            for what, changed in ("they_fixed", last.gain.fixed), ("they_broke", last.gain.broken):
                history += (
                    {what: each.request, "answer": clip(each.after.answer, _ANSWER_CHARS)}
                    for each in changed
                )
        history += ({"fault_reported": each.what} for each in self.faults)
        advice = consult(self.ctx, self.best, failures, passes, history, has_users=False)
        return {
            "candidates": [each.model_dump(mode="json") for each in advice.proposal.candidates],
            "faults": [each.model_dump(mode="json") for each in advice.faults],
            "cost": advice.cost.model_dump(),
        }

    def _compare(self, title: str, examples: Sequence[Any], old: Proposal, new: Proposal) -> Gain:
        before, after = (self.runner.run(title, examples, each) for each in (old, new))
        return Gain.between(self.ctx, before, after)

    def _cost_of(self, rounds: int, *, begun: bool = False) -> Cost:
        """Of so many rounds and the last measurement, going by the runs so far."""
        spent, sizes = self.runner.spent, [*map(len, self.parts)]
        runs = rounds * sum(sizes) + max(sizes) * (not begun) + 2 * len(self.kept_back)
        read = min(2 * max(sizes) * spent.tokens // spent.runs, self.ctx.settings.model_window)
        coach = Cost(calls=1, tokens=read + _COACH_TOKENS)
        budget = 0 if begun else self.ctx.settings.playbook_token_budget  # Each call may carry it.
        playbook = Cost(tokens=spent.calls * budget)
        return (spent + playbook) * (runs / spent.runs) + coach * rounds

    def _save(self, result: Improvement, tx: Transaction) -> Improvement:
        flags = () if result.helped else (str(result),)
        marked = tuple(each.replace(flags=flags) for each in self.best.candidates)
        reason = f"Measured with the rest of its set: {result.gain}."
        saved = self.best._replace(candidates=marked).save(self.ctx, tx, reason=reason)
        result = result.replace(candidate_ids=tuple(each.id for each in saved))
        keep_improvement(tx, result)
        return result


def _split(examples: Sequence[Any]) -> tuple[list[list[Any]], list[Any]]:
    """Always the same way. A repeated input counts once, or it could be on both sides."""
    distinct = list({digest(each.inputs): each for each in examples}.values())
    if len(distinct) < FEWEST_EXAMPLES:
        raise InputError(
            f"improve needs at least {FEWEST_EXAMPLES} examples with different inputs, and got "
            f"{len(distinct)}. Forty or more give a gain that can be told from chance."
        )
    random.Random(0).shuffle(distinct)
    *parts, kept_back = (distinct[start::4] for start in range(4))
    return parts, kept_back


def _differences(old: Proposal, new: Proposal) -> tuple[str, ...]:
    before, after = ([f"{e.when}: {e.do}" for e in each.entries] for each in (old, new))
    removed = (f"Removed. {text}" for text in before if text not in after)
    return (*(f"Added. {text}" for text in after if text not in before), *removed)
