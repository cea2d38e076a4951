"""Logs with a line for each message, or for each of its blocks, as coding agents write them."""

from collections.abc import Iterable
from typing import Any

from reflexio_langgraph.importers.fields import LABEL, THREAD, TIME, USER
from reflexio_langgraph.importers.formats.chats import conversation
from reflexio_langgraph.importers.formats.harness import without_harness
from reflexio_langgraph.importers.found import Conversation
from reflexio_langgraph.importers.turns import check_length, is_turn, plain_turn, read_turns
from reflexio_langgraph.messages import text_of
from reflexio_langgraph.text.names import Fields, first, fold

_MOST_LINES_A_MESSAGE = 10
_HARNESS_FLAGS = ("is_meta", "is_compact_summary")


def logged_turn(line: Fields) -> Any:
    """The message on a line; `None` if the line is the log's own bookkeeping."""
    if inner := next(filter(is_turn, (line.get("message"), line.get("payload"))), None):
        return inner
    is_notice = line.get("type") == "system" and ("subtype" in line or "uuid" in line)
    return line if is_turn(line) and not is_notice else None


def is_logged(line: Fields) -> bool:
    return bool(logged_turn(line) or _session(line))


def log_key(line: Fields, previous: Any) -> Any:
    """What ties a line to others: its thread, else its user, else whatever tied the line before."""
    key = _session(line) or first(line, *THREAD, *USER)
    return previous if key is None else key


def by_user(lines: Iterable[Fields]) -> list[list[Fields]]:
    """A thread's lines for each of its users. One that names nobody goes with the one before."""
    users: dict[str, list[Fields]] = {}
    current: list[Fields] = []
    for count, line in enumerate(lines):
        check_length(count // _MOST_LINES_A_MESSAGE)
        if (user := first(line, *USER)) is not None:
            current = users.setdefault(str(user), [] if users else current)
        current.append(line)
    return list(users.values()) or [current]


def read_log(place: str, lines: Iterable[Fields]) -> Conversation:
    """One conversation from its lines.

    A subagent's lines, and the events in which Codex repeats each message, count only if there
    are no others.
    """
    main: dict[Any, Fields] = {}
    side: dict[Any, Fields] = {}
    about: Fields = {}
    seen: set[str] = set()
    format = "message log"
    for number, line in enumerate(lines):
        if uuid := line.get("uuid"):
            if str(uuid) in seen:  # A resumed session writes its history again.
                continue
            seen.add(str(uuid))
        about |= {
            name: line[name]
            for name in (*USER, *THREAD, *LABEL, *TIME)
            if line.get(name) is not None
        }
        if session := _session(line):
            about["thread_id"] = session
        elif turn := plain_turn(logged_turn(line)):
            turns = side if line.get("is_sidechain") or line.get("type") == "event_msg" else main
            is_harness = turn["role"] == "user" and any(map(line.get, _HARNESS_FLAGS))
            _add(turns, number, turn | {"role": "system"} if is_harness else turn)
            check_length(len(turns))
        format = "Codex" if "payload" in line else "Claude Code" if "uuid" in line else format
    messages = without_harness(read_turns(list((main or side).values())))
    said = [m for m in messages if m.content.strip() or m.tool_calls or m.role == "tool"]
    return conversation(place, said, about, format)


def _session(line: Fields) -> Any:
    """The id in the line that opens a Codex rollout."""
    return fold(line.get("payload")).get("id") if line.get("type") == "session_meta" else None


def _add(turns: dict[Any, Fields], number: int, turn: Fields) -> None:
    """Add a turn, or join it to the earlier lines of the same reply."""
    in_blocks = isinstance(turn["content"], list)
    if not (turn["role"] == "assistant" and turn.get("id") and in_blocks):
        turns[number] = turn
        return
    whole = turns.setdefault(str(turn["id"]), turn | {"content": []})
    for block in turn["content"]:
        fields = fold(block)
        blank = fields.get("type") == "text" and not text_of([block]).strip()
        if not blank and block not in whole["content"]:
            whole["content"].append(block)
