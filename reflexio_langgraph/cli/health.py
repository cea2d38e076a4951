"""`stats`, `doctor`, `models` and `calibrate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflexio_langgraph.cli import output
from reflexio_langgraph.cli.options import Code, Model, Options

if TYPE_CHECKING:
    from reflexio_langgraph.models import Choice
    from reflexio_langgraph.stats import Rates, Stats


def stats(
    options: Options,
    days: Annotated[int, typer.Option(min=1, help="How many of the latest days to list.")] = 14,
) -> None:
    """Show sizes, cost, and outcomes by day with and without memory."""
    with options.open() as memory:
        figures = memory.stats()
    if options.json:
        output.emit(figures)
        return
    output.fields(
        {
            "Runs": figures.runs,
            "Lessons": figures.lessons,
            "Playbooks": figures.playbooks,
            "Candidates": figures.candidates,
            "Conflicts": figures.conflicts,
            "Lift": figures.lift,
            "Tokens of lessons": figures.injected_tokens,
            "Tokens of learning": _counts(figures.tokens),
            **_upkeep(figures),
        }
    )
    if figures.days:
        output.say()
        output.table(
            ("Day (UTC)", "With memory", "Without"),
            (
                (d.day, _rates(d.with_memory), _rates(d.without_memory))
                for d in figures.days[-days:]
            ),
        )


def doctor(
    options: Options,
    model: Model = None,
    check: Annotated[
        bool, typer.Option("--check", help="Also read the whole database for damage.")
    ] = False,
) -> None:
    """Show the database and vector path in use, each role's model, the queue and the faults.

    Exits with 3 if a job is parked or the database is damaged.
    """
    from reflexio_langgraph.admin import Admin
    from reflexio_langgraph.models import Models

    choices = Models(model).choices()  # Not through the memory, which would record them as chosen.
    with options.open() as memory:
        store, figures = memory.store.describe(), memory.stats()
        damage = memory.store.check() if check else []
        admin = Admin(memory)
        agents, last_used = admin.agents(), admin.models_last_used()
    if options.json:
        health = figures.model_dump(mode="json", include={"queue", "faults"})
        known = {"agents": agents, "models": choices, "models_last_used": last_used}
        output.emit({"store": store, **known, **health, "damage": damage})
    else:
        output.fields(_database(store) | {"Agents": agents} | _upkeep(figures))
        output.fields([("Failing", f"{n:,} × {why}") for why, n in figures.queue.errors.items()])
        output.say()
        _choices(choices, last_used)
        if check:
            output.say(f"\nDamage: {' '.join(damage) or 'none found.'}")
    if store["backend"] == "sqlite" and _has_wal_fault(store["backend_version"]):
        output.note(
            f"SQLite {store['backend_version']} has a rare fault that can corrupt a file which "
            "several connections write in WAL mode. Use a Python with SQLite 3.51.3 or later."
        )
    if damage or figures.queue.parked:
        raise typer.Exit(Code.INCOMPLETE)


def models(
    options: Options,
    model: Model = None,
    pin: Annotated[
        bool,
        typer.Option("--pin", help="Write them to reflexio.toml, so that no new key changes them."),
    ] = False,
) -> None:
    """Show which model would play each role, and why. Calls none of them."""
    from reflexio_langgraph.models import Models

    chosen = Models(model or ("auto" if pin else None))
    path = chosen.pin() if pin else None
    if options.json:
        output.emit({"models": chosen.choices(), "pinned": path})
        return
    _choices(chosen.choices(), {})
    if path:
        output.say(f"\nPinned in {path}.")


def calibrate(options: Options) -> None:
    """Set the bar for relevance to suit an embedder other than the default."""
    from reflexio_langgraph.admin import Admin

    with options.open() as memory:
        result = Admin(memory).calibrate()
    options.report(
        result,
        f"Calibrated {result.embedder}: reworded requests score {result.related:.2f},"
        f" unrelated ones under {result.unrelated:.2f}.",
    )


def _has_wal_fault(version: str) -> bool:
    return tuple(map(int, version.split(".")[:3])) < (3, 51, 3)


def _database(store: dict[str, Any]) -> dict[str, Any]:
    embedder = store["embedder"] and f"{store['embedder']}, {store['dims']} dimensions"
    return {
        "Version": store["library_version"],
        "Database": store["location"],
        "Back end": f"{store['backend']} {store['backend_version']}, format {store['format']}",
        "Vector search": store["vector_search"],
        "Vectors from": embedder or "none yet",
        "Size": f"{store['items']:,} items, {store['vectors']:,} vectors,"
        f" {store['bytes'] / 1e6:,.1f} MB",
        "Not embedded": store["items_not_embedded"] or None,
    }


def _upkeep(figures: "Stats") -> dict[str, Any]:
    queue = figures.queue
    return {
        "Queue": f"{queue.ready:,} ready, {queue.deferred:,} deferred, {queue.parked:,} parked",
        "Other agents' jobs": queue.elsewhere or None,
        "Jobs that need": (queue.needs and _counts(queue.needs)) or None,
        "Faults": _counts(figures.faults),
    }


def _choices(choices: "list[Choice]", last_used: dict[str, str]) -> None:
    columns = ("Role", "Model", "Why", *["Last used here"] * bool(last_used))
    rows = ((c.role, c.model or "none", c.why, last_used.get(c.role)) for c in choices)
    output.table(columns, (row[: len(columns)] for row in rows))


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {number:,}" for name, number in sorted(counts.items())) or "none"


def _rates(rates: "Rates") -> str:
    shares = {"passed": rates.success_rate, "corrected": rates.correction_rate}
    known = (f"{share:.0%} {name}" for name, share in shares.items() if share is not None)
    return ", ".join([output.count(rates.runs, "run"), *known])
