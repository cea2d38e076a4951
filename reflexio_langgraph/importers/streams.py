"""A file or a pipe, with a look at its first bytes."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, cast
from zipfile import BadZipFile

from reflexio_langgraph.errors import InputError

_HEAD_BYTES = 256 * 1024
_REFUSED = {
    b"\xd0\xcf\x11\xe0": "It is an old or a locked Excel workbook. Save the sheet as CSV.",
    b"%PDF": "It is a PDF. Export the conversations as JSON or CSV.",
    b"SQLite format 3\0": "It is a database, which can be read only by its path, uncompressed.",
}


def opened(
    stream: IO[bytes], on_bytes: Callable[[int], None] = lambda _: None
) -> tuple[bytes, IO[bytes]]:
    """The first bytes, and a stream of all of them. Both are unpacked if it is gzipped."""
    head = stream.read(_HEAD_BYTES)
    whole = io.BufferedReader(_Rewound(head, stream, on_bytes))
    if head.startswith(b"\x1f\x8b"):
        return opened(cast(IO[bytes], gzip.GzipFile(fileobj=whole)))
    for mark, cause in _REFUSED.items():
        if head.startswith(mark):
            raise InputError(cause)
    return head, whole


@contextmanager
def reading() -> Iterator[None]:
    """Say why a file breaks off while it is being read."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"Its encoding is damaged ({error}). Save it as UTF-8.") from error
    except BadZipFile as error:
        raise InputError(f"It is a damaged workbook or zip archive: {error}.") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"It cannot be read: {cause}.") from error


class _Rewound(io.RawIOBase):
    """A stream with its head put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: IO[bytes], on_bytes: Callable[[int], None]) -> None:
        self._head = io.BytesIO(head)
        self._rest = rest
        self._on_bytes = on_bytes

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        self._on_bytes(len(data))
        return len(data)
