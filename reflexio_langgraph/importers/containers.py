"""Parquet files and workbooks, through the libraries of the `tables` extra."""

import csv
import io
from collections.abc import Iterator
from importlib import import_module
from tempfile import TemporaryFile
from typing import IO, Any

from reflexio_langgraph.errors import InputError

_BATCH_ROWS = 256


def parquet_records(stream: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Each row with its number."""
    parquet, failure = _library("pyarrow.parquet"), _library("pyarrow").ArrowException
    try:
        batches = parquet.ParquetFile(stream).iter_batches(_BATCH_ROWS)
        yield from enumerate((_filled(row) for each in batches for row in each.to_pylist()), 1)
    except failure as error:
        raise InputError(f"It is a damaged Parquet file: {error}") from error


def worksheets(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    """Each visible sheet's title, and its cells as CSV."""
    workbook = _library("openpyxl").load_workbook(stream, read_only=True, data_only=True)
    for sheet in (each for each in workbook.worksheets if each.sheet_state == "visible"):
        sheet.reset_dimensions()  # Some programs record them wrongly.
        with TemporaryFile() as file:
            text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
            csv.writer(text).writerows(sheet.iter_rows(values_only=True))
            text.detach().seek(0)
            yield sheet.title, file


def _filled(value: Any) -> Any:
    """Parquet gives each object every field that any has, as a null."""
    if isinstance(value, dict):
        kept = ("content", "input", "output")
        return {k: _filled(v) for k, v in value.items() if v is not None or k in kept}
    return [*map(_filled, value)] if isinstance(value, list) else value


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            'Reading it needs the `tables` extra: pip install "reflexio-langgraph[tables]".'
        ) from error
