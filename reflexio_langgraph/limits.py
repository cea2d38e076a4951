"""The limits on input, the checks that enforce them, and making text safe to store and show."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import TypeVar

from reflexio_langgraph.errors import InputError

T = TypeVar("T", bound=str)

MAX_LESSON_CHARS = 4_000
MAX_MESSAGES = 10_000
MAX_BYTES = 16 * 1024 * 1024
MAX_NESTING = 64
MAX_ID_CHARS = 512

# Control characters, and those that reorder or hide the text around them.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u2028-\u202e"
    "\u2060-\u206f\u3164\ud800-\udfff\ufeff\uffa0\U000e0000-\U000e01ef]"
)
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def check_id(what: str, value: object) -> str:
    """Return a user, agent, tenant or thread id, or say why it cannot be one."""
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"{what} must be a non-empty string, not {value!r:.60}.")
    if len(value) > MAX_ID_CHARS:
        raise InputError(f"{what} has {len(value):,} characters; the limit is {MAX_ID_CHARS}.")
    if storable(value) != value:
        raise InputError(f"{what} holds a NUL or an unpaired surrogate: {value!r:.60}.")
    return value


def check_project(name: str | None) -> str | None:
    """Return a project's name, or `None` for everywhere."""
    return None if name is None else check_id("project", name)


def check_count(what: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise InputError(f"{what} must be a whole number from 1, not {value!r:.40}.")


def check_names(what: str, values: Iterable[str]) -> tuple[str, ...]:
    """Return tags or agent names."""
    return tuple(check_id(what, each) for each in several(what, values))


def several(what: str, values: Iterable[str]) -> Iterable[str]:
    """Return strings to iterate over. A lone string is one of them, not its letters."""
    if not isinstance(values, Iterable):
        raise InputError(f"{what} must be a list of strings, not {values!r:.60}.")
    return [values] if isinstance(values, str) else values


def check_choice(what: str, value: T, choices: tuple[str, ...]) -> T:
    if value not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}, not {value!r:.60}.")
    return value


def check_lesson_text(what: str, value: object) -> str:
    """Return one part of a lesson's text, trimmed, or say why it cannot be one."""
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"A lesson's {what} must be non-empty text, not {value!r:.60}.")
    if len(value) > MAX_LESSON_CHARS:
        raise InputError(
            f"A lesson's {what} has {len(value):,} characters; the limit is {MAX_LESSON_CHARS:,}."
        )
    return storable(value.strip())


def nests_too_deep(json: bytes) -> bool:
    """Whether JSON is past the limit. It is not parsed, since a parser would recurse into it."""
    if json.count(b"{") + json.count(b"[") <= MAX_NESTING:
        return False
    brackets = _JSON_STRING.sub(b"", json).translate(None, _NOT_BRACKETS)
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    return any(depth > MAX_NESTING for depth in depths)


def clip(text: str, chars: int) -> str:
    """Shorten text to `chars` by cutting its middle: a request sits at one end of a paste."""
    if len(text) <= chars:
        return text
    half = (chars - 3) // 2
    return f"{text[:half]} … {text[len(text) - half :]}"


def storable(text: str) -> str:
    """Replace what no database holds: NUL and unpaired surrogates."""
    text = text.replace("\0", "\ufffd")
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def visible(text: str) -> str:
    """Spell out each character that a terminal would act on, or that a page would hide."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
