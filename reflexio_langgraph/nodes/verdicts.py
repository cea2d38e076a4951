"""Asking the developer's evaluator."""

from collections.abc import Awaitable, Callable

from reflexio_langgraph.concurrency import Call, Flow
from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.learning.evaluation import as_verdict
from reflexio_langgraph.records import Run, Verdict

Judgement = bool | float | Verdict | None
Evaluator = Callable[[Run], Judgement | Awaitable[Judgement]]
"""Judges a run in the serving process. `None` is no verdict, neither a pass nor a failure."""


def check_evaluator(evaluator: Evaluator | None) -> Evaluator | None:
    if evaluator is not None and not callable(evaluator):
        raise ConfigurationError(f"evaluator must be a function of a run, not {evaluator!r:.40}.")
    return evaluator


def judge(ctx: Context, evaluator: Evaluator | None, run: Run) -> Flow[Verdict | None]:
    if evaluator is None or run.ending in ("paused", "cancelled"):
        return None
    try:
        return as_verdict((yield Call(lambda: evaluator(run))))
    except Exception as error:  # noqa: BLE001 - the agent's answer must still get out
        ctx.fault("evaluator", error)
        return None
