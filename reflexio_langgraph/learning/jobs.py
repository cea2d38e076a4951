"""Doing queued jobs: which of a user's comes next, with whose model, and what a failure costs."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import BudgetError, EmbeddingError, OutageError, StoreError
from reflexio_langgraph.governance import promote
from reflexio_langgraph.ledger import Layout, Queue, Transaction
from reflexio_langgraph.ledger.daily import add_up
from reflexio_langgraph.ledger.leases import (
    after_failure,
    is_free,
    lease,
    postponed,
    seconds_left,
)
from reflexio_langgraph.ledger.queue import Lane
from reflexio_langgraph.models.failures import explain
from reflexio_langgraph.records import Job

_TOGETHER = 20  # The most turns of a thread that are read at once.
_UNCOUNTED = 50  # Runs that may wait to be added to the daily sums.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 60.0  # In an outage, unless the provider asks for more.
_LONGEST_RETRY_AFTER = 86_400.0


class JobRunner:
    """One process's way of doing jobs. Any number of threads may use it, each in its own lane."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._queue = Queue(ctx.ledger.store)
        self.stopped = False
        self.end_pause()

    def can_do(self, job: Job) -> bool:
        """Whether this process has all that the job's agent learns with."""
        if self._is_own(job):
            return set(job.needs) <= {*self._ctx.abilities, "own worker"}
        return not job.needs or (job.needs == ("model",) and self._has_its_models(job))

    def front(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """The jobs of a lane that no other has to precede. Runs are learned from in order."""
        for job in jobs:
            if self.can_do(job) or (job.holder and not is_free(job)):
                yield job
                if job.kind == "learn":
                    return

    def seconds_until(self, job: Job) -> float:
        pause = self._paused_until - time.monotonic() if self._uses_models(job) else 0.0
        return max(0.0 if is_free(job) else seconds_left(job), pause)

    def next_job(self, jobs: Iterable[Job]) -> Job | None:
        return next((job for job in self.front(jobs) if self.seconds_until(job) <= 0), None)

    def advance(self, lane: Lane) -> bool:
        """Do a lane's next job, with any that go with it. False if there was none to try."""
        jobs = self._queue.in_lane(lane)
        job = self.next_job(jobs)
        if job is None or self.stopped:
            return False
        with lease(self._queue, job, self._ctx.settings.lease) as held:
            if held:
                self._attempt([held, *_same_thread(job, jobs)])
        return held is not None

    def end_pause(self) -> None:
        self._paused_until, self._pauses = 0.0, 0

    def _attempt(self, jobs: Sequence[Job]) -> None:
        ctx = self._context_of(jobs[0])
        try:
            _do(ctx, jobs)
        except Exception as error:  # noqa: BLE001  Kept on the job, which is tried again.
            if not self.stopped:
                ctx.fault("learning", error)
                self._queue.swap(jobs[0], self._failed(jobs, error))
        else:
            if jobs[0].error and time.monotonic() >= self._paused_until:
                self.end_pause()

    def _failed(self, jobs: Sequence[Job], error: Exception) -> Job:
        failure = error
        if type(error) is EmbeddingError and error.__cause__:  # From the application's embedder.
            failure = explain(error.__cause__, "The embedder", keys=())
        if isinstance(failure, OutageError):
            return postponed(jobs[0], error, self._pause(failure.retry_after))
        if len(jobs) > 1 and not isinstance(error, BudgetError | StoreError):
            # Any of them may be the cause, so the first is tried alone and loses no attempt.
            return postponed(jobs[0].replace(thread_id=None), error, 0.0)
        return after_failure(jobs[0], error, self._ctx.settings)

    def _pause(self, retry_after: float | None) -> float:
        """Hold back every job that needs the model, for longer each time. Returns the seconds."""
        at = time.monotonic()
        self._pauses += at >= self._paused_until  # Calls that fail together are one pause.
        first = max(self._ctx.settings.retry_delay, _SHORTEST_PAUSE)
        backoff = min(first * 2 ** min(self._pauses - 1, 20), _LONGEST_PAUSE)
        seconds = max(backoff, min(retry_after or 0.0, _LONGEST_RETRY_AFTER))
        self._paused_until = max(self._paused_until, at + seconds)
        return seconds

    def _context_of(self, job: Job) -> Context:
        if self._is_own(job):
            ctx = self._ctx.of(job.tenant, job.agent)
        else:
            ctx = self._ctx.visiting(job.tenant, job.agent, origin=_origin(job))
            if self._has_its_models(job):
                ctx = replace(ctx, models=self._ctx.models)
        return ctx.recorded()

    def _is_own(self, job: Job) -> bool:
        """Whether it is this agent's job, or was queued through one of its views."""
        return self._ctx.ledger.layout in (Layout(job.tenant, job.agent), _origin(job))

    def _has_its_models(self, job: Job) -> bool:
        return job.models is not None and job.models == self._ctx.models.named

    def _uses_models(self, job: Job) -> bool:
        return "model" in self._ctx.abilities and (self._is_own(job) or self._has_its_models(job))


def _origin(job: Job) -> Layout | None:
    return Layout(*job.origin) if job.origin else None


def _same_thread(first: Job, later: Iterator[Job]) -> Iterator[Job]:
    """The turns that came straight after this one in its thread, to be read along with it."""
    if first.thread_id is None or first.attempts:
        return
    turns = (job for job in later if job.kind == "learn")
    for _, job in zip(range(_TOGETHER - 1), turns, strict=False):
        if _together(job) != _together(first) or job.attempts or not is_free(job):
            return
        yield job


def _together(job: Job) -> tuple[object, ...]:
    return job.thread_id, job.origin, job.needs, job.models


def _do(ctx: Context, jobs: Sequence[Job]) -> None:
    # The learners load with the first job, so that no application's start waits for them.
    from reflexio_langgraph.experience import queue_study, study_in_background
    from reflexio_langgraph.learning.pipeline import learn

    if jobs[0].kind == "learn":
        learn(ctx, *jobs)
        add_up(ctx.ledger, at_least=_UNCOUNTED)
        queue_study(ctx)
    elif jobs[0].kind == "study":
        study_in_background(ctx, jobs[0])
    else:
        _promote(ctx, jobs[0])


def _promote(ctx: Context, job: Job) -> None:
    """Threads queue to add a candidate. If they raced, each loser would pay for its wording."""
    lock = ctx.singleton(_Locks).setdefault((os.getpid(), ctx.ledger.layout), threading.RLock())
    with ExitStack() as held:

        def recount(tx: Transaction) -> None:
            tx.before_shared_lock = lambda: held.enter_context(lock)
            promote(ctx, tx, job.subject)
            tx.finish(job)

        ctx.ledger.transact(recount)


class _Locks(dict[tuple[int, Layout], "threading.RLock"]):
    """By process, since one that is held across a fork is never released, and by agent."""
