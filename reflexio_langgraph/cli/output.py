"""What reaches the terminal. Text from a lesson, a user or a file is never markup or an escape."""

import json
import logging
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, is_dataclass
from datetime import date, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TextIO

from reflexio_langgraph.limits import visible
from reflexio_langgraph.text.secrets import mask_secrets

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_SHORT_ID = 8
_LOG_EVERY = 10.0
_UNWRAPPED = 2_000


def console(*, stderr: bool = False) -> "Console":
    return _console_on(sys.stderr if stderr else sys.stdout)


def say(text: str = "", *, style: str | None = None, stderr: bool = False) -> None:
    """Print one line, unwrapped, so that it can be copied."""
    console(stderr=stderr).print(visible(text), style=style, soft_wrap=True)


def note(text: str) -> None:
    """Tell the person something that is no part of the result."""
    say(text, style="dim", stderr=True)


def warn(text: str) -> None:
    say(text, style="yellow", stderr=True)


def error(text: str) -> None:
    say(f"Error: {mask_secrets(text)}", style="red", stderr=True)


@contextmanager
def library_warnings() -> Iterator[None]:
    """Show what the library logs as notes, since it may quote a file or a user."""
    logger, handler = logging.getLogger("reflexio_langgraph"), _Notes(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def emit(value: Any) -> None:
    """Print JSON on one line. Records, dataclasses and times may be anywhere in it."""
    sys.stdout.write(json.dumps(value, default=_plain) + "\n")


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]], *, empty: str = "") -> None:
    """Print rows, or `empty` if there are none. Columns of short values are never broken."""
    from rich import box
    from rich.table import Table

    cells = [[_cell(value) for value in row] for row in rows]
    if not cells:
        if empty:
            say(empty)
        return
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    widths = [max(row[index].cell_len for row in cells) for index in range(len(columns))]
    for name, width in zip(columns, widths, strict=True):
        grid.add_column(name, overflow="fold", no_wrap=width <= len("2000-01-01 00:00"))
    for row in cells:
        grid.add_row(*row)
    _print_grid(grid)


def fields(values: Mapping[str, Any] | Sequence[tuple[str, Any]]) -> None:
    """Print names beside their values, leaving out those that have none."""
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in values.items() if isinstance(values, Mapping) else values:
        if (cell := _cell(value)).plain:
            grid.add_row(_cell(name), cell)
    _print_grid(grid)


def heading(text: str) -> None:
    say(f"\n{text}", style="bold")


def short(record_id: str) -> str:
    """Enough of one of our ids to name it. An id that an application chose stays whole."""
    return record_id[:_SHORT_ID] if re.fullmatch("[0-9a-f]{24}", record_id) else record_id


def brief(text: str, chars: int = 200) -> str:
    """Text for a row of a table. `show` has all of it."""
    line = " ".join(text.split())
    return line if len(line) <= chars else f"{line[: chars - 1]}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@contextmanager
def bar(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A progress bar on standard error, as a function that advances it.

    Where that is no terminal, as in a log, long work leaves a line now and then instead.
    """
    from rich import progress

    screen = console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description:9}"),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=screen,
        disable=not screen.is_terminal,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task, noted = bars.add_task(description, total=total), time.monotonic()

    def advance(amount: int) -> None:
        nonlocal noted
        bars.advance(task, amount)
        if bars.disable and time.monotonic() > noted + _LOG_EVERY:
            noted = time.monotonic()
            note(f"{description}: {bars.tasks[0].percentage:.0f}%" if total else f"{description}…")

    with nullcontext() if bars.disable else bars:
        yield advance


@lru_cache(maxsize=2)
def _console_on(stream: TextIO) -> "Console":
    """One for each stream, so that a warning appears above a progress bar and not through it."""
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)


def _print_grid(grid: "Table") -> None:
    """A terminal gets it wrapped. A pipe gets one line a row, for grep."""
    screen = console()
    if screen.is_terminal:
        screen.print(grid)
        return
    screen.width = _UNWRAPPED
    with screen.capture() as captured:
        screen.print(grid)
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(mask_secrets(record.getMessage()))


def _cell(value: Any) -> "Text":
    from rich.text import Text

    return Text(visible(_words(value)))


def _words(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.2f}"
        case datetime():
            return f"{value.astimezone():%Y-%m-%d %H:%M}"
        case list() | tuple():
            return ", ".join(map(_words, value))
    return str(value)


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    return value.isoformat() if isinstance(value, date) else str(value)
