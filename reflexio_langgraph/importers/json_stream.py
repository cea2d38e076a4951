"""A JSON file as a stream of records, in bounded memory. A bad record costs only itself.

`JSONDecoder.raw_decode` does the parsing. An event parser such as ijson cannot go on after a bad
record, and refuses the `NaN` that Python's and pandas' exports hold.
"""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.importers.decoding import check_decoded
from reflexio_langgraph.importers.found import Problem, at_line
from reflexio_langgraph.importers.turns import is_part
from reflexio_langgraph.limits import MAX_BYTES, MAX_NESTING, nests_too_deep

TOO_DEEP = f"It nests past the limit of {MAX_NESTING} levels."

_TOO_LARGE = f"The record is larger than the limit of {MAX_BYTES >> 20} MB."
_CHUNK = 64 * 1024
_LONGEST_TOKEN = len("\\ud83d\\ude00")
# People join files with `cat`, byte-order marks and all, and paste examples with their fences.
_GAP = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|(?://|```).*)*+")
_DECODER = json.JSONDecoder()


def json_records(name: str, text: IO[str]) -> Iterator[tuple[int, Any] | Problem]:
    """Each record with its line. An array's elements are the records, unless they are messages."""
    window, array, is_damaged = _Window(text), None, False
    while char := window.next_char():
        line = window.line
        if char == "]" and array:
            window.advance(1)
            array = None
        elif char == "[" and not array and not window.holds_messages():
            window.advance(1)
            array = line
        else:
            try:
                yield line, window.take()
            except InputError as error:
                is_damaged = True
                yield Problem(at_line(name, line), str(error))
    if array and not is_damaged:
        yield Problem(at_line(name, array), "This array never closes: the file is cut short.")


class _Window:
    """The text from here on, read only as far as one record needs."""

    def __init__(self, source: IO[str]) -> None:
        self._source, self._text, self._at = source, "", 0
        self.line, self._column = 1, 0

    def next_char(self) -> str:
        while self._gap_end(0) > len(self._text) - _LONGEST_TOKEN and self._grow():
            pass
        self.advance(self._gap_end(0) - self._at)
        return self._text[self._at : self._at + 1]

    def advance(self, count: int) -> None:
        passed = self._text[self._at : self._at + count]
        self._column = len(passed.rpartition("\n")[2]) + self._column * ("\n" not in passed)
        self.line, self._at = self.line + passed.count("\n"), self._at + count

    def holds_messages(self) -> bool:
        try:
            return is_part(self._parse(offset=1)[0])
        except InputError:
            return False

    def take(self) -> Any:
        """The record that starts here. Good or bad, it is left behind."""
        try:
            value, source = self._parse()
        except InputError as error:
            raise InputError(f"{error}{self._skip_damage()}") from error
        self.advance(len(source))
        check_decoded(source)
        if nests_too_deep(source.encode(errors="replace")):
            raise InputError(TOO_DEEP)
        return value

    def _parse(self, offset: int = 0) -> tuple[Any, str]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._gap_end(offset))
            except json.JSONDecodeError as error:
                is_cut = "Unterminated" in error.msg or len(self._text) - error.pos < _LONGEST_TOKEN
                if is_cut and len(self._text) - self._at > MAX_BYTES:
                    raise InputError(_TOO_LARGE) from error
                if not (is_cut and self._grow()):
                    raise InputError(f"Not valid JSON: {self._explain(error)}.") from error
            except (RecursionError, ValueError) as error:
                too_long = "It holds a number with thousands of digits."
                raise InputError(too_long if type(error) is ValueError else TOO_DEEP) from error
            else:
                if isinstance(value, dict | list) or self._text[end : end + 1] in ",]\n":
                    return value, self._text[self._at : end]
                raise InputError("Not valid JSON: a record starts with { or [.")

    def _explain(self, error: json.JSONDecodeError) -> str:
        read = self._text[self._at : error.pos]
        found = self._text[error.pos : error.pos + 1]
        is_comma = read.rstrip().endswith(",") and found in ("}", "]")
        if not is_comma and ("Unterminated" in error.msg or read[-1:] == "\n" or found in "\n"):
            return "it is cut short, or a string holds a raw line break"
        before, _, last = read.rpartition("\n")
        line = f"line {self.line + read.count(chr(10))}, " if before else ""
        column = len(last) + 1 + (0 if before else self._column)
        cause = "a comma after the last item" if is_comma else error.msg.removesuffix(" at").lower()
        return f"{cause} at {line}column {column}"

    def _skip_damage(self) -> str:
        """Pass the bad record's line, and if it is indented JSON, the lines that belong to it."""
        indent = self._column
        if not re.search(r"[{\[] *$", self._skip_line()[:200]):
            return " The rest of the line was left out." * (indent > 0)
        inner = re.compile(rf"[ \t]{{{indent + 1}}}|[ \t]*[}}\]]")
        while inner.match(self._text, self._at):
            self._skip_line()
        return ""

    def _skip_line(self) -> str:
        while (end := self._text.find("\n", self._at)) < 0:
            self.advance(max(len(self._text) - self._at - _CHUNK, 0))
            if not self._grow():
                end = len(self._text)
                break
        line = self._text[self._at : end]
        self.advance(min(end + 1, len(self._text)) - self._at)
        if len(self._text) - self._at < _CHUNK:
            self._grow()
        return line

    def _gap_end(self, offset: int) -> int:
        found = _GAP.match(self._text, self._at + offset)
        return found.end() if found else self._at

    def _grow(self) -> bool:
        """Double what is unread, so that a long record is parsed in linear time."""
        unread = len(self._text) - self._at
        more = self._source.read(max(_CHUNK, min(unread, MAX_BYTES - unread)))
        if more:
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
