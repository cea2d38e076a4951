"""What a stream of bytes is: an archive, Parquet, a workbook, JSON or a table in text."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO
from zipfile import ZipFile

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.importers.containers import parquet_records, worksheets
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
                    yield from replace(self, on_bytes=lambda _: None)._archive(name, file)
                else:
                    yield from read_records(name, parquet_records(file))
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

    def _archive(self, name: str, file: IO[bytes]) -> Iterator[Found]:
        with ZipFile(file) as archive:
            if "xl/workbook.xml" in archive.namelist():
                for title, sheet in worksheets(file):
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
