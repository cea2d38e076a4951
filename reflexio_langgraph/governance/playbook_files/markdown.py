"""Playbooks as Markdown: a heading for the situation, a block of terms, and then the advice.

Text that would not read back exactly is written as a JSON string, and named under `escaped`.
"""

import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

from pydantic import ValidationError

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.governance.playbook_files.passages import blocks, lines_of, span
from reflexio_langgraph.limits import check_id, visible
from reflexio_langgraph.records import Lesson
from reflexio_langgraph.records.lesson import TERMS

TITLE = "# Playbooks"

_DEFAULT = Lesson(when="", do="", sort="rule")
_KEYS = ("id", *TERMS, "examples", "escaped")
_LISTS = ("agent_versions", "tags", "tools", "coexists", "examples", "escaped")
_FENCE = "```playbook"
_PULLED = "<!-- As of "
_HELP = (
    "<!-- Each heading is a situation, and the text under it is the advice. A new playbook needs\n"
    "no id. `reflexio-langgraph push` makes a database match this file. -->"
)


class Entry(NamedTuple):
    line: int
    lesson: Lesson
    """Its id is empty if the file gives none."""


def own_examples(playbook: Lesson) -> tuple[str, ...]:
    """Its wordings, unless any could be a user's request."""
    is_learned = playbook.supporters or playbook.evidence or playbook.loans
    return () if is_learned or playbook.source != "operator" else playbook.wordings


def write(playbooks: Iterable[Lesson], as_of: datetime | None) -> str:
    ordered = sorted(
        playbooks, key=lambda each: (each.project or "", each.when.casefold(), each.id)
    )
    stamp = [f"{_PULLED}{as_of.isoformat()} -->"] if as_of else []
    return "\n\n".join([TITLE, _HELP, *stamp, *map(section, ordered)]) + "\n"


def section(playbook: Lesson) -> str:
    """One playbook, as plainly as its text allows."""
    for escaped in ((), ("when",), ("do",)):
        if visible(text := _section(playbook, escaped)) != text:
            continue
        try:
            # The second heading shows that the text leaves no code block open.
            back = [(e.lesson.when, e.lesson.do) for e in read(f"{TITLE}\n{text}\n## .\n.")[0]]
        except InputError:
            continue
        if back == [(playbook.when, playbook.do), (".", ".")]:
            return text
    return _section(playbook, ("when", "do"))


def read(text: str) -> tuple[list[Entry], datetime | None]:
    """A file's playbooks, and the time of the last change before it was pulled."""
    lines = lines_of(text)
    starts = _headings(lines)
    as_of = _read_opening(lines[: starts[0]] if starts else lines)
    entries = [_entry(lines, start, end) for start, end in pairwise([*starts, len(lines)])]
    first_lines: dict[str, int] = {}
    for line, lesson in entries:
        key = lesson.id or repr((lesson.when, lesson.do, lesson.project))
        if first_lines.setdefault(key, line) != line:
            same = "has the same id as" if lesson.id else "repeats"
            _refuse(line, f"This playbook {same} the one at line {first_lines[key]}.")
    return entries, as_of


def _section(playbook: Lesson, escaped: Sequence[str]) -> str:
    dumped = playbook.model_dump(mode="json")
    terms = {"id": playbook.id}
    terms |= {
        k: dumped[k] for k in TERMS if getattr(playbook, k) not in (None, getattr(_DEFAULT, k))
    }
    terms |= {"examples": own_examples(playbook), "escaped": escaped}  # type: ignore[dict-item]
    listed = [f"{key}: {_term(value)}" for key, value in terms.items() if value]
    when, do = (_quoted(dumped[k]) if k in escaped else dumped[k] for k in ("when", "do"))
    return "\n".join([f"## {when}", "", _FENCE, *listed, "```", "", do])


def _term(value: Any) -> str:
    is_plain = isinstance(value, str) and _is_safe(value) and value == value.strip()
    return value if is_plain and not value.startswith(('"', "'", "[")) else _quoted(value)


def _quoted(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if _is_safe(text) else json.dumps(value)


def _is_safe(text: str) -> bool:
    return text.isprintable() and lines_of(text) == [text]


def _headings(lines: list[str]) -> list[int]:
    """The index of each playbook's first line. What only looks like a heading is a mistake."""
    starts = []
    for number, line in enumerate(lines, 1):
        if line.startswith(("<<<<<<< ", ">>>>>>> ")):
            _refuse(number, "A merge conflict is unresolved.")
    opening = next((line for line in lines if line), "")
    if opening.strip().casefold() != TITLE.casefold():
        _refuse(
            1, f'A file of playbooks starts with "{TITLE}". For a document, use `propose --file`.'
        )
    for block in blocks("\n".join(lines), "lheading", "html_block", "reference")[1:]:
        start, end = span(block)
        if block.tag == "h2":
            starts.append(start)
        elif block.type == "fence":
            if end - start < 2 or not lines[end - 1].strip().startswith(block.markup):
                _refuse(start + 1, "This code block is never closed.")
        elif bad := [
            n for n in range(start, end) if lines[n].startswith("##") or block.tag == "h1"
        ]:
            _refuse(bad[0] + 1, 'A playbook\'s heading starts with "## ", and its advice has none.')
    return starts


def _read_opening(lines: list[str]) -> datetime | None:
    as_of, in_comment = None, False
    for number, line in enumerate(lines, 1):
        line = line.strip()
        if line.startswith(_PULLED):
            try:
                as_of = datetime.fromisoformat(line[len(_PULLED) : -3].strip()).astimezone()
            except ValueError:
                _refuse(number, "The time that `pull` wrote here is damaged.")
        elif in_comment or line.startswith("<!--"):
            in_comment = not line.endswith("-->")
        elif line and line.casefold() != TITLE.casefold():
            _refuse(number, 'This text is under no playbook\'s "## " heading.')
    return as_of


def _entry(lines: list[str], start: int, end: int) -> Entry:
    fields: dict[str, Any] = {"when": lines[start].strip()[2:].strip()}
    places = {"when": start + 1}
    at = next((n for n in range(start + 1, end) if lines[n]), end)
    if at < end and lines[at].strip() == _FENCE:
        for at in range(at + 1, end):  # noqa: B020
            if lines[at].strip().startswith("```"):
                break
            if lines[at]:
                key, value = _read_term(lines[at], at + 1)
                if places.setdefault(key, at + 1) != at + 1:
                    _refuse(at + 1, f"{key} is given twice.")
                fields[key] = value
        at += 1
    for number in range(at, end):
        if lines[number].strip() == _FENCE:
            _refuse(number + 1, "These terms follow no heading, or a code block above is open.")
    fields["do"] = "\n".join(lines[at:end]).strip()
    for key in fields.pop("escaped", ()):
        if key in ("when", "do"):
            fields[key] = _json(fields[key], start + 1)
    if not (fields["when"] and fields["do"]):
        _refuse(start + 1, "A playbook needs a situation in its heading, and advice under it.")
    return Entry(start + 1, _lesson(fields, places))


def _read_term(line: str, number: int) -> tuple[str, Any]:
    key, colon, value = (part.strip() for part in line.partition(":"))
    key = key.lower()
    if not colon or key not in _KEYS:
        near = get_close_matches(key, _KEYS, 1)
        hint = f"Did you mean {near[0]}?" if near else f"The terms are {', '.join(_KEYS)}."
        _refuse(number, f"{line.strip()!r:.60} is no term. {hint}")
    if value.startswith(('"', "'", "[")):
        read = _json(value, number)
        return key, [read] if key in _LISTS and isinstance(read, str) else read
    if key in _LISTS:
        return key, [each.strip() for each in value.split(",") if each.strip()]
    return key, value or None


def _json(text: str, number: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        _refuse(number, f'{text!r:.60} is not valid JSON, such as "text" or ["one", "two"].')


def _lesson(fields: dict[str, Any], places: dict[str, int]) -> Lesson:
    given = {"id": "", "sort": "rule"} | {k: v for k, v in fields.items() if v is not None}
    try:
        lesson = Lesson(**given, wordings=given.get("examples", ()), source="operator")
    except ValidationError as error:
        problem = error.errors()[0]
        key = str(problem["loc"][0]).replace("wordings", "examples")
        _refuse(places.get(key, places["when"]), f"{key} is wrong: {problem['msg']}.")
    if lesson.kind == "fact":
        _refuse(places["kind"], "A fact is one user's, and cannot be a playbook.")
    if lesson.expires_at and not lesson.expires_at.tzinfo:
        _refuse(places["expires_at"], "Give a time with its zone, such as 2031-05-01T00:00Z.")
    for key in ("id", "project", "agent_versions", "tags"):
        value = getattr(lesson, key)
        for name in value if isinstance(value, tuple) else filter(None, [value]):
            try:
                check_id(key, name)
            except InputError as error:
                _refuse(places[key], str(error))
    return lesson


def _refuse(line: int, cause: str) -> NoReturn:
    raise InputError(f"line {line}: {cause}")
