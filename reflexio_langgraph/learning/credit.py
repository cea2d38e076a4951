"""A run's verdict, passed on to the lessons that it was given or went without."""

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.records import Given, Lesson, Run, Use
from reflexio_langgraph.retrieval import lift, trial
from reflexio_langgraph.retrieval.benefit import count

_BY = "utility"
_FLAG = "Runs that are given it tend to fail."


def credit(ctx: Context, tx: Transaction, run: Run) -> None:
    """Make each lesson's outcomes agree with the verdict that stands now. Twice is as once."""
    for given in run.given:
        _credit(ctx.of(tx.tenant, given.agent), tx.of_agent(given.agent), run, given)


def _credit(ctx: Context, tx: Transaction, run: Run, given: Given) -> None:
    before = tx.lesson(given.lesson_id)
    if before is None or before.user_id not in (None, run.user_id):
        return
    verdict = run.verdict
    use = Use(
        run_id=run.id,
        at=run.at,
        given=given,
        source=verdict.source if verdict else None,
        score=verdict.score if verdict else None,
        stated=verdict.stated if verdict else None,
        steps=run.steps,
        tokens=run.tokens,
    )
    earlier = tx.use(before.id, run.id)
    if earlier == use:
        return
    outcomes = count(before.outcomes, earlier, -1) if earlier else before.outcomes
    after = before.replace(outcomes=count(outcomes, use))
    tx.save_use(use)
    tx.save_outcomes(after.id, after.outcomes)
    if after.status != "active":
        return
    quarantined = _react(tx, before, after, run)
    # A first pass makes a model's opinion count toward sharing, and a finding enough on its own.
    is_news = (after.outcomes.confirmed > 0) != (before.outcomes.confirmed > 0)
    if quarantined or (is_news and after.source in ("tool", "check", "judge", "agent")):
        tx.enqueue(ctx.job("promote", after.id, after.user_id))


def _react(tx: Transaction, before: Lesson, after: Lesson, run: Run) -> bool:
    """Quarantine or flag, and say if it was the first.

    Only the run that crosses a line does so: a person who undoes it is not overruled by the next.
    """
    old, new, testable = before.outcomes, after.outcomes, trial.is_testable(after)
    if trial.does_harm(new) and not trial.does_harm(old):
        reason = f"Runs pass less often with it: a lift of {lift(after)}."
    elif not testable and trial.mostly_fails(new) and not trial.mostly_fails(old):
        reason = f"{new.failed} of the {new.delivered.runs} judged runs that were given it failed."
    else:
        return False
    if testable:
        changed = after.replace(status="quarantined")
        tx.save_lesson(changed, "quarantined", by=_BY, reason=reason, run_ids=[run.id])
    elif _FLAG not in after.flags:
        changed = after.replace(flags=(*after.flags, _FLAG))
        tx.save_lesson(changed, "flagged", by=_BY, reason=reason, run_ids=[run.id])
    return testable
