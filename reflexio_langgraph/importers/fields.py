"""The ids, labels and times that go with a conversation, however they are spelled."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any
from unicodedata import normalize

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.limits import check_id
from reflexio_langgraph.records.run import PASS_MARK
from reflexio_langgraph.text.names import Fields, first, fold

USER = ("user_id", "userid", "user", "user_email", "customer_id", "username")
THREAD = ("thread_id", "session_id", "conversation_id", "chat_id")
LABEL = ("passed", "verdict", "reward", "success", "kto_tag")
TIME = ("at", "created_at", "timestamp")

_PASSED = "pass passed true yes y ok correct right good success approved accepted ✓ ✔ ✅ 👍"
_FAILED = "fail failed false no n incorrect wrong bad failure rejected ✗ ✘ ❌ 👎"
_LABELS = dict.fromkeys(_PASSED.split(), True) | dict.fromkeys(_FAILED.split(), False)
_PLACEHOLDERS = {"", "-", "–", "—", "n/a", "#n/a", "null", "nan"}
_ENCODED = re.compile(r'[\s"\\]*[{\[]')  # Some exports encode it twice.
_FIRST_MILLISECOND = 1e11  # As seconds, this would be the year 5138.


def parsed(value: Any) -> Any:
    """The object or list in a string of JSON, as exports keep them. Anything else is itself."""
    if isinstance(value, str) and _ENCODED.match(value):
        with suppress(ValueError):
            inner = parsed(json.loads(value))
            return value if isinstance(inner, str) else inner
    return value


def members(value: Any) -> list[Fields]:
    """The objects in a list."""
    value = parsed(value)
    return [*filter(None, map(fold, value))] if isinstance(value, list) else []


def is_blank(text: str) -> bool:
    """Whether it is empty, or what people and spreadsheets write for nothing."""
    return text.strip().casefold() in _PLACEHOLDERS


def read_id(what: str, value: Any) -> str | None:
    if isinstance(value, Mapping):
        value = first(fold(value), "id", "email", "name")
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        value = str(int(value))
    if isinstance(value, str):
        value = value.strip() or None
    return None if value is None else check_id(what, value)


def read_label(value: Any) -> bool | None:
    """Pass or fail, from a boolean, a word or a score from 0 to 1."""
    text = (
        "" if value is None else normalize("NFKC", str(value)).strip().casefold().rstrip(".!\ufe0f")
    )
    if is_blank(text) or text in ("none", "na"):
        return None
    if text in _LABELS:
        return _LABELS[text]
    if re.fullmatch(r"[-+]?\d*[.,]?\d+(e-\d+)?", text):
        score = float(text.replace(",", "."))
        if score <= 1:
            return score >= PASS_MARK
    raise InputError(
        f"The verdict {value!r:.40} is not pass, fail, yes, no or a score from 0 to 1."
    )


def read_time(value: Any) -> datetime | None:
    """An ISO or epoch time. Any other spelling is ambiguous, and counts as no time."""
    try:
        if type(value) in (int, float) or re.fullmatch(r"\d{10,19}", str(value)):
            seconds = float(value)
            for _ in range(3):  # It may be in milli-, micro- or nanoseconds.
                seconds /= 1000 if seconds > _FIRST_MILLISECOND else 1
            return datetime.fromtimestamp(seconds, UTC)
        at = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        return at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        return None
