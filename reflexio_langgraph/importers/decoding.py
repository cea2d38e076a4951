"""From the bytes of a file, as it was saved, to text."""

import io
import json
import logging
import re
from typing import IO

from reflexio_langgraph.errors import InputError

logger = logging.getLogger(__name__)

_UNDECODED = re.compile("[\udc80-\udcff]")


def decode(name: str, head: bytes, stream: IO[bytes], named: str | None) -> tuple[str, IO[str]]:
    """The start of the text, by which to recognise it, and a stream of all of it.

    Bytes that do not decode are kept, so that `check_decoded` refuses only their own record.
    """
    encoding: str = json.detect_encoding(head)
    if encoding == "utf-8":
        if b"\0" in head[:64]:
            raise InputError("It is not a text file.")
        if not named and _is_western(head):
            logger.warning("%s is not UTF-8; read as Windows-1252. --encoding names another.", name)
            named = "cp1252"
        encoding = named or encoding
    return head.decode(encoding, "replace"), io.TextIOWrapper(stream, encoding, "surrogateescape")


def check_decoded(text: str) -> None:
    if not text.isascii() and (found := _UNDECODED.search(text)):
        raise InputError(
            f"Byte 0x{ord(found[0]) & 0xFF:02X} is not valid in the file's encoding. Save the file"
            " as UTF-8, or name its encoding with --encoding, such as cp1252 or shift_jis."
        )


def _is_western(head: bytes) -> bool:
    """No UTF-8, and accents scattered among ASCII letters. Other scripts come in runs."""
    has_accents = re.search(rb"[\x80-\xff][\x00-\x7f]", head)
    is_utf8 = not head.decode("utf-8", "ignore").isascii()
    return bool(has_accents) and not is_utf8 and not re.search(rb"[\x80-\xff]{4}", head)
