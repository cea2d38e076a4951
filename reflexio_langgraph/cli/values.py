"""Parse and apply common option values: times, pairs, limits and confirmations."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TypeVar

import typer

from reflexio_langgraph.cli import output
from reflexio_langgraph.limits import visible

T = TypeVar("T")

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def moment(text: str) -> datetime:
    """An ISO date or time, local unless it says otherwise, or an age such as 36h or 7d."""
    return _time(text, -1)


def deadline(text: str) -> datetime:
    """Like `moment`, but still to come: 7d is a week from now."""
    if (time := _time(text, 1)) <= datetime.now(UTC):
        raise typer.BadParameter("That time has passed.")
    return time


def _time(text: str, direction: int) -> datetime:
    try:
        if span := re.fullmatch(r"(\d+)([mhdw])", text):
            return datetime.now(UTC) + direction * timedelta(**{_UNITS[span[2]]: int(span[1])})
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError) as error:
        raise typer.BadParameter(
            f"{text!r} is not a time such as 2026-03-01, 2026-03-01T14:30 or 7d."
        ) from error


def pairs(option: str, given: Sequence[str] | None) -> dict[str, str]:
    """The repeats of an option of the form NAME=VALUE."""
    split = [each.partition("=") for each in given or ()]
    if not all(name.strip() and value.strip() for name, _, value in split):
        raise typer.BadParameter("Write it as NAME=VALUE.", param_hint=option)
    return {name.strip().lower(): value.strip() for name, _, value in split}


def at_most(rows: Iterable[T], limit: int) -> list[T]:
    """The first rows, with a note if there are more."""
    taken = list(islice(rows, limit + 1 if limit else None))
    if limit and len(taken) > limit:
        output.note(f"Showing the first {limit:,}; --limit 0 shows all.")
    return taken[: limit or None]


def confirm(question: str, agreed: bool) -> None:
    """Ask before what cannot be undone, if there is a person to ask."""
    if not agreed and sys.stdin.isatty():
        typer.confirm(visible(question), abort=True, err=True)
