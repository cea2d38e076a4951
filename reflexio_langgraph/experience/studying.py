"""Study the failures that the coach has not read yet, on request or in the background."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from reflexio_langgraph.context import Context
from reflexio_langgraph.experience.coach import Advice, check_coach, consult
from reflexio_langgraph.experience.proposal import COACH, Proposal
from reflexio_langgraph.experience.results import Study, faults, improvements, keep_faults
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.ledger.studies import count_unstudied, unstudied
from reflexio_langgraph.limits import check_count
from reflexio_langgraph.records import Job, Lesson, Run, now

# These bound the work of one call to the coach, whatever the size of the database.
_FAILURES = 100
_RECENT_RUNS = 1_000
_PASSES = 200
_OTHER_CANDIDATES = 30

_TODAY = "studies-today"


def study(ctx: Context, max_calls: int) -> Study:
    """Read new failures, newest first. Each call sees the candidates that earlier ones left."""
    check_coach(ctx)
    check_count("max_calls", max_calls)
    ledger, made, found, read = ctx.ledger, list[Lesson](), [], dict[str, Run]()
    for _ in range(max_calls):
        if not (failures := list(islice(unstudied(ledger), _FAILURES))):
            break
        own, others = _waiting(ctx)
        history: list[dict[str, object]] = [
            {"also_awaiting_review": {"when": each.when, "do": each.do}} for each in others
        ]
        history += [{"fault_reported": each.what} for each in faults(ctx)]
        advice = consult(ctx, Proposal.load(ctx, own), failures, _passes(ctx), history)
        made += ledger.transact(partial(_commit, ctx, advice, own))
        found += advice.faults
        read |= {run.id: run for run in advice.read}
    standing = filter(None, map(ledger.lesson, dict.fromkeys(each.id for each in made)))
    failed = sum(map(_has_failed, read.values()))
    return Study(
        candidates=tuple(each for each in standing if each.status == "candidate"),
        faults=tuple(found),
        failures=failed,
        passes=len(read) - failed,
        remaining=count_unstudied(ledger),
    )


def queue_study(ctx: Context) -> None:
    """Queue a study if enough failures have gathered, none is queued, and today has one left."""
    enough, day = ctx.settings.study_after, now().date().isoformat()

    def claim(tx: Transaction) -> None:
        note = tx.note(_TODAY) or {}
        today = note if note.get("day") == day else {"count": 0, "queued": False}
        if not today["queued"] and today["count"] < ctx.settings.studies_per_day:
            tx.save_note(_TODAY, {"day": day, "count": today["count"] + 1, "queued": True})
            tx.enqueue(ctx.job("study", day, None))

    if ctx.models.has("coach") and count_unstudied(ctx.ledger, limit=enough) >= enough:
        ctx.ledger.transact(claim)


def study_in_background(ctx: Context, job: Job) -> None:
    def finish(tx: Transaction) -> None:
        tx.save_note(_TODAY, (tx.note(_TODAY) or {}) | {"queued": False})
        tx.finish(job)

    if ctx.models.has("coach"):
        study(ctx, max_calls=1)
    ctx.ledger.transact(finish)


def _waiting(ctx: Context) -> tuple[list[Lesson], list[Lesson]]:
    """The candidates that the coach may still revise, and the others.

    It leaves alone what a person has touched, and what was measured as it stands.
    """
    waiting = ctx.ledger.inactive(None).lessons({"status": "candidate"})
    measured = {id for each in improvements(ctx) for id in each.candidate_ids}
    own, others = list[Lesson](), list[Lesson]()
    for each in sorted(waiting, key=lambda each: each.created_at):
        is_own = each.author == COACH and each.id not in measured
        is_own = is_own and all(event.by == COACH for event in ctx.ledger.events(each.id))
        (own if is_own else others).append(each)
    return own, others[-_OTHER_CANDIDATES:]


def _passes(ctx: Context) -> list[Run]:
    passed = (each.id for each in islice(ctx.ledger.timeline(), _RECENT_RUNS) if each.passed)
    return list(filter(None, map(ctx.ledger.run, islice(passed, _PASSES))))


def _commit(
    ctx: Context, advice: Advice, earlier: Sequence[Lesson], tx: Transaction
) -> list[Lesson]:
    """Keep the advice, unless one of its runs was erased or studied while the coach was reading."""
    stored = [(run, tx.run(run.id)) for run in advice.read]
    if any(today is None or today.studied != run.studied for run, today in stored):
        return []
    for run, today in stored:
        if today and run.verdict and _has_failed(run):
            tx.save_run(today.replace(studied=run.verdict.id))
    keep_faults(tx, advice.faults)
    return advice.proposal.save(ctx, tx, earlier)


def _has_failed(run: Run) -> bool:
    return run.verdict is not None and not run.verdict.passed
