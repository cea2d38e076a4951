"""Detect and open a file: an archive, Parquet, a workbook, JSON or a table in text."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import PurePosixPath
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Any
from zipfile import ZipFile

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.importers.decoding import decode
from reflexio_langgraph.importers.found import Found, Problem
from reflexio_langgraph.importers.json_stream import json_records
from reflexio_langgraph.importers.records import read_records
from reflexio_langgraph.importers.streams import opened, reading
from reflexio_langgraph.importers.tables import read_table

_JSON = {".json", ".jsonl", ".ndjson"}
_SHEETS = {".csv", ".tsv"}
_MEMBERS = {*_JSON, *_SHEETS, ".parquet", ".xlsx"}
SUFFIXES = {*_MEMBERS, ".zip"}

_JSON_OBJECT = re.compile(r'[\s\[]*\{\s*"')
_CHATGPT = re.compile(r"(?:^|/)conversations[-_\d]*\.json$")

_BATCH_ROWS = 256


@dataclass(frozen=True, slots=True)
class FileReader:
    columns: Mapping[str, str]
    encoding: str | None
    on_bytes: Callable[[int], None]

    def read(self, name: str, stream: IO[bytes]) -> Iterator[Found]:
        head, whole = opened(stream, self.on_bytes)
        if head.startswith((b"PK\x03\x04", b"PAR1")):
            with TemporaryFile() as file:  # Both keep their index at the end; a pipe cannot seek.
                copyfileobj(whole, file)
                if head.startswith(b"PK"):
                    yield from replace(self, on_bytes=lambda _: None).read_archive(name, file)
                else:
                    yield from read_records(name, _parquet_records(file))
        else:
            yield from self._text(name, *decode(name, head, whole, self.encoding))

    def _text(self, name: str, head: str, text: IO[str]) -> Iterator[Found]:
        opening, suffix = head.lstrip("\ufeff \t\r\n"), suffix_of(name)
        if not opening:
            return
        is_json = suffix in _JSON or (suffix not in _SHEETS and opening[0] in "{[")
        if is_json or _JSON_OBJECT.match(opening):
            yield from read_records(name, json_records(name, text))
        else:
            yield from read_table(name, head, text, self.columns)

    def read_archive(self, name: str, file: IO[bytes]) -> Iterator[Found]:
        with ZipFile(file) as archive:
            if "xl/workbook.xml" in archive.namelist():
                for title, sheet in _worksheets(file):
                    yield from self._member(f"{name}, sheet {title}", sheet)
                return
            members = sorted(filter(_is_readable, archive.namelist()))
            # ChatGPT's archive also holds account details and ratings, in JSON files of their own.
            for member in [*filter(_CHATGPT.search, members)] or members:
                try:
                    stream = archive.open(member)
                except RuntimeError as error:  # It has a password, or a rare compression.
                    raise InputError(f"Unpack it first: {error}.") from error
                with stream:
                    yield from self._member(f"{name}/{member}", stream)

    def _member(self, name: str, stream: IO[bytes]) -> Iterator[Found]:
        try:
            with reading():
                yield from self.read(name, stream)
        except InputError as error:
            yield Problem(name, str(error))


def suffix_of(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def _is_readable(member: str) -> bool:
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in member.split("/"))
    return not is_hidden and suffix_of(member) in _MEMBERS


def _parquet_records(stream: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Each row with its number."""
    parquet, failure = _library("pyarrow.parquet"), _library("pyarrow").ArrowException
    try:
        batches = parquet.ParquetFile(stream).iter_batches(_BATCH_ROWS)
        yield from enumerate((_filled(row) for each in batches for row in each.to_pylist()), 1)
    except failure as error:
        raise InputError(f"It is a damaged Parquet file: {error}") from error


def _worksheets(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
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
