"""The worker that does queued jobs: on a background thread, in the caller's, or not at all."""

import atexit
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Literal

from reflexio_langgraph.concurrency import await_saves, is_loading, saves_under_way
from reflexio_langgraph.context import Context
from reflexio_langgraph.governance import promote, sweep
from reflexio_langgraph.learning import recorded_settings
from reflexio_langgraph.learning.pipeline import learn
from reflexio_langgraph.ledger import Queue, Transaction
from reflexio_langgraph.ledger.daily import add_up
from reflexio_langgraph.ledger.leases import after_failure, lease, seconds_left
from reflexio_langgraph.records import Job

Mode = Literal["thread", "inline", "off"]

_POLL = 1.0  # How soon another process's job is noticed.
_GRACE = 0.05  # Lets the request that queued a job return before the job competes with it.
_SWEEP_EVERY = 3600.0
_FLUSH_PATIENCE = 3.0  # `flush` sits out a back-off this short, or a queue that stands still.
_EXIT_PATIENCE = 2.0
_SAVE_PATIENCE = 30.0  # For late saves. Past it, the database is taken to have hung.
_UNCOUNTED = 50  # Runs that may wait to be added to the daily sums.


class Worker:
    """One for each `Reflexio`, shared by its views. It serves every agent in the database."""

    def __init__(self, ctx: Context, mode: Mode) -> None:
        self._ctx = ctx
        self._mode = mode
        self._queue = Queue(ctx.ledger.store)
        self.stopped = False
        self._next_sweep = 0.0
        self._thread: threading.Thread | None = None
        self._pid: int | None = None
        self._woken = threading.Event()
        self._awaited = False
        self._failure: Exception | None = None
        if mode == "thread":
            self.start()

    def start(self) -> None:
        """Work on a background thread from now on, whatever the mode was."""
        self._mode = "thread"
        self.wake()
        # A daemon thread that is inside native code when the interpreter ends can crash it.
        atexit.register(self.stop)

    def wake(self, *, with_retries: bool = False) -> None:
        if self._mode == "off" or self.stopped:
            return
        if self._mode == "inline":
            if with_retries or not is_loading(self._ctx):
                self._work(with_retries=with_retries)
            return
        if self._pid != (pid := os.getpid()):  # Not started yet, or left behind by a fork.
            self._pid, self._woken = pid, threading.Event()
            self._thread = threading.Thread(target=self._loop, name="reflexio-worker", daemon=True)
            self._thread.start()
        self._woken.set()

    def flush(self, timeout: float | None) -> bool:
        """Wait for the jobs that can be done now, and say whether the queue is empty."""
        deadline = None if timeout is None else time.monotonic() + timeout
        head, moved, pause = None, time.monotonic(), 0.002
        self._failure = None
        await_saves(self._ctx, _SAVE_PATIENCE if timeout is None else timeout)
        while not self.stopped:
            self._awaited = True
            self.wake(with_retries=True)
            job = next(filter(self._is_worth_waiting_for, self._queue.jobs(parked=False)), None)
            if job != head:
                head, moved = job, time.monotonic()
            nobody_works = self._mode == "off" and time.monotonic() - moved > _FLUSH_PATIENCE
            if job is None or (deadline is not None and time.monotonic() >= deadline):
                break
            if self._failure:
                raise self._failure
            if deadline is None and nobody_works and seconds_left(job) <= 0:
                break
            time.sleep(pause := min(pause * 1.5, _GRACE))
        self._ctx.counters.save()
        if saves_under_way(self._ctx):
            return False
        return not any(next(self._queue.jobs(parked=parked), None) for parked in (False, True))

    def retry(self, tenant: str | None, agent: str) -> int:
        """Make an agent's parked and deferred jobs due now."""
        waiting = [
            job
            for parked in (False, True)
            for job in self._queue.jobs(parked=parked, where={"agent": agent})
            if job.tenant == tenant and job.error and not job.holder
        ]
        fresh = {"parked": False, "attempts": 0, "due": 0.0, "error": None}
        count = sum(self._queue.swap(job, job.replace(**fresh)) is not None for job in waiting)
        self.wake(with_retries=True)
        return count

    def stop(self) -> None:
        """Stop after any late saves and, if it is quick, the job in hand. The rest stay queued."""
        if self.stopped:
            return
        await_saves(self._ctx, _SAVE_PATIENCE)
        self.stopped = True
        atexit.unregister(self.stop)
        self._woken.set()
        if self._thread and self._pid == os.getpid():
            self._thread.join(_EXIT_PATIENCE)
        self._ctx.counters.save()

    def _loop(self) -> None:
        while not self.stopped:
            if self._woken.wait(_POLL) and not (self.stopped or self._awaited):
                time.sleep(_GRACE)
            self._awaited = False
            self._woken.clear()
            self._work(with_retries=True)

    def _work(self, *, with_retries: bool) -> None:
        try:
            while sum(map(self._attempt, self._jobs() if with_retries else self._callers_jobs())):
                pass
            self._sweep()
        except Exception as error:  # noqa: BLE001  The worker outlives any fault.
            if not self.stopped:
                self._failure = error
                self._ctx.fault("worker", error)
        if not self.stopped:
            self._ctx.counters.save()

    def _jobs(self) -> Iterator[Job]:
        for job in () if self.stopped else self._queue.jobs(parked=False):
            if self.stopped:
                return
            if self._can_do(job):
                yield job

    def _callers_jobs(self) -> Iterator[Job]:
        """New jobs, then their users' failed ones: no request waits out another user's retries."""
        jobs = list(self._jobs())
        new = [job for job in jobs if not job.error]
        users = {(job.tenant, job.user_id) for job in new}
        yield from new
        yield from islice((j for j in jobs if j.error and (j.tenant, j.user_id) in users), 1)

    def _attempt(self, job: Job) -> bool:
        with lease(self._queue, job, self._ctx.settings.lease) as held:
            if held is None:
                return False
            ctx = self._context_of(job.tenant, job.agent)
            try:
                _do(ctx, held)
            except Exception as error:  # noqa: BLE001  Kept on the job, which is tried again.
                if not self.stopped:
                    ctx.fault("learning", error)
                    self._queue.swap(held, after_failure(held, error, ctx.settings))
                return False
            return True

    def _sweep(self) -> None:
        if self.stopped or time.monotonic() < self._next_sweep:
            return
        self._next_sweep = time.monotonic() + _SWEEP_EVERY
        ledger = self._ctx.ledger
        for tenant in ledger.tenants():
            for agent in ledger.of(tenant, ledger.agent).agents():
                ctx = self._context_of(tenant, agent)
                if not self.stopped and ctx.ledger.transact(_claim_sweep):
                    sweep(ctx)
                    add_up(ctx.ledger)

    def _context_of(self, tenant: str | None, agent: str) -> Context:
        ctx = self._ctx.of(tenant, agent)
        return replace(ctx, settings=recorded_settings.load(ctx.ledger, ctx.settings))

    def _can_do(self, job: Job) -> bool:
        return set(job.needs) <= set(self._ctx.abilities)

    def _is_worth_waiting_for(self, job: Job) -> bool:
        if job.holder:
            return self._can_do(job) or seconds_left(job) > 0
        soon = seconds_left(job) <= _FLUSH_PATIENCE
        return soon and (self._mode == "off" or self._can_do(job))


def _do(ctx: Context, job: Job) -> None:
    def recount(tx: Transaction) -> None:
        promote(ctx, tx, job.subject)
        tx.finish(job)

    if job.kind == "learn":
        learn(ctx, job)
        add_up(ctx.ledger, at_least=_UNCOUNTED)
    else:
        ctx.ledger.transact(recount)


def _claim_sweep(tx: Transaction) -> bool:
    """Whether an agent is due a sweep, which no other process will then repeat."""
    if abs(time.time() - (tx.note("swept") or {}).get("at", 0.0)) < _SWEEP_EVERY:
        return False
    tx.save_note("swept", {"at": time.time()})
    return True
