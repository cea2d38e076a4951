"""`worker`, `jobs` and `retry`: do, list and retry queued learning."""

import signal
import threading
import time
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from reflexio_langgraph.cli import output, values
from reflexio_langgraph.cli.options import Code, Limit, Model, Options
from reflexio_langgraph.errors import ConfigurationError

if TYPE_CHECKING:
    from reflexio_langgraph.memory import Reflexio
    from reflexio_langgraph.records import Job

_REFRESH = 1.0


def worker(
    options: Options,
    once: Annotated[bool, typer.Option("--once", help="Do what is queued, then exit.")] = False,
    app: Annotated[
        str | None,
        typer.Option(
            metavar="MODULE:NAME",
            help="Work as the application's own Reflexio, with its models and its extractor.",
        ),
    ] = None,
    model: Model = None,
) -> None:
    """Learn from queued runs, for every agent in the database, until stopped."""
    stop = threading.Event()
    with ExitStack() as stack:
        opened = _own(app) if app else options.open(create=not once, model=model, worker="thread")
        memory = stack.enter_context(opened)
        if once:
            _finish(options, work_through(memory), {})
            return
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        output.note(f"Working for {memory.store!r}. Ctrl-C stops it.")
        while not stop.wait(_REFRESH):  # An endless wait would not hear Ctrl-C on Windows.
            pass


def jobs(options: Options, limit: Limit = 50) -> None:
    """List the learning that waits, and why."""
    from reflexio_langgraph.admin import Admin

    with options.open() as memory:
        waiting = values.at_most(Admin(memory).jobs(), limit)
    if options.json:
        output.emit([job.model_dump(mode="json") | {"state": _state(job)} for job in waiting])
        return
    output.table(
        ("Queued", "Job", "For", "State", "Tries", "Needs", "Last error"),
        (
            (j.at, j.kind, output.short(j.subject), _state(j), j.attempts, j.needs, j.error)
            for j in waiting
        ),
        empty="Nothing is waiting.",
    )


def retry(options: Options, model: Model = None) -> None:
    """Try the failed jobs again now. Those that were queued with a model need --model."""
    with options.open(model=model, worker="thread") as memory:
        retried = memory.retry()
        if not options.json:
            output.say(f"Retrying {output.count(retried, 'job')}.")
        _finish(options, work_through(memory), {"retried": retried})


def work_through(memory: "Reflexio") -> int:
    """Do the jobs that can be done now, and return how many of the agent's still wait."""
    from reflexio_langgraph.admin import Admin

    admin = Admin(memory)
    left = admin.steps_left()
    with output.bar("Learning", left) as advance:
        while True:
            deadline = time.monotonic() + _REFRESH
            if memory.flush(_REFRESH) or time.monotonic() < deadline:  # Done, or stuck.
                break
            before, left = left, min(left, admin.steps_left())
            advance(before - left)
    if waiting := sum(1 for _ in admin.jobs()):
        output.warn(f"Jobs still waiting: {waiting:,}. `reflexio-langgraph jobs` says why.")
    return waiting


def _finish(options: Options, waiting: int, result: dict[str, int]) -> None:
    done = "Did what could be done." if waiting else "Nothing is waiting."
    options.report(result | {"jobs_waiting": waiting}, done)
    if waiting:
        raise typer.Exit(Code.INCOMPLETE)


def _own(name: str) -> "Reflexio":
    from reflexio_langgraph.admin import Admin
    from reflexio_langgraph.cli.opening import load_object
    from reflexio_langgraph.memory import Reflexio

    memory = load_object(name)
    if not isinstance(memory, Reflexio):
        raise ConfigurationError(f"{name} is a {type(memory).__name__}, not a Reflexio.")
    Admin(memory).start_worker()  # The application will have turned it off.
    return memory


def _state(job: "Job") -> str:
    if job.parked:
        return "parked"
    if job.due <= time.time():
        return "ready"
    return "running" if job.holder else "deferred"
