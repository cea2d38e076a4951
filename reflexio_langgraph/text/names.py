"""Names in code and data: field names in any spelling, identifiers, and what a name implies."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from reflexio_langgraph.text.terms import terms

Fields = dict[str, Any]

_DOTTED = re.compile(r"\w+(?:[-.]\w+)*")
_IDENTIFIER = re.compile(r"[^\W_]_+[^\W_]|[A-Za-z]-?\d{2}|[a-z]{2}[A-Z][a-z]|^E[A-Z]{5,}$|^0x\w")
_NUMBERED = re.compile(r"\b(?:error|errno|code|status|http|sqlstate)\W{1,3}(\d{3,}\w*)", re.I)
_MOST_IDENTIFIERS = 4

_SOFTWARE = re.compile(
    r"(?<![a-z])(?:scheduler|cron|timer|trigger|webhook|system|bot|agent|assistant|supervisor"
    r"|worker|tool|automation|middleware)s?(?![a-z])",
    re.IGNORECASE,
)
_UPKEEP = re.compile(
    r"(?<![a-z])(?:grade|grader|grading|guard|guardrails?|moderat(?:e|ion|or)|judge|summarization"
    r"|(?:summari[sz]e|compress|compact)[_ -]?(?:conversation|history|messages|context))(?![a-z])"
)
_EXPLANATION = re.compile("reason|explan|rationale|justif|thought|think", re.IGNORECASE)
_PERSONAL = re.compile(
    r"name|user|customer|mail|phone|address|street|city|owner|assignee|guest|recipient"
    r"|secret|token|pass|key|(?:^|[_.])(?:id|to)\b",
    re.IGNORECASE,
)
_LOOKING = terms("fetch find list load look lookup read retrieve search show view")

_CHANGING = terms("update change modify edit amend alter adjust")

_TOOL = re.compile(r"(?:calling|using) (?:the )?`?([\w.-]+)`?(?: tool)?", re.IGNORECASE)


@lru_cache(maxsize=4096)
def snake(name: str) -> str:
    """`userId`, `User ID` and `user-id` are all `user_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", normalize("NFKC", name)).casefold()
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"['’]s\b", "", spaced)))


def fold(value: Any) -> Fields:
    """An object's fields under their `snake` names; none for anything else."""
    if not isinstance(value, Mapping):
        return {}
    return {snake(str(name)): each for name, each in value.items()}


def first(fields: Mapping[str, Any], *names: str) -> Any:
    """The value of the first of these fields that has one."""
    return next((fields[name] for name in names if fields.get(name) not in (None, "")), None)


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """The plain values in nested arguments, each with a path such as `flights[].date`."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else str(key))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from leaves(item, f"{path}[]")
    else:
        yield path, value


def identifiers(text: str) -> list[str]:
    """Error codes, table names and the like, which an embedder cannot tell from their siblings."""
    tokens = filter(_IDENTIFIER.search, _DOTTED.findall(text))
    found = dict.fromkeys(each.casefold() for each in (*_NUMBERED.findall(text), *tokens))
    return list(found)[:_MOST_IDENTIFIERS]


def mentions(text: str, identifier: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(identifier)}(?!\w)", text, re.IGNORECASE))


def tool_named_by(situation: str) -> str | None:
    """The tool in a situation such as "Calling book_room"."""
    found = _TOOL.fullmatch(situation)
    return found[1] if found else None


def is_software(speaker: str) -> bool:
    """Whether a speaker's name is one under which an application writes in the user's role."""
    return bool(_SOFTWARE.search(speaker))


def is_upkeep(node: str) -> bool:
    """Whether a node's name says that it grades, guards, or condenses the conversation."""
    return bool(_UPKEEP.search(node.lower()))


def is_explanation(field: str) -> bool:
    """Whether a field of a structured reply holds the reason for its other fields."""
    return bool(_EXPLANATION.search(field))


def is_personal(argument: str) -> bool:
    """Whether an argument's name says that its value belongs to one person or one run."""
    return bool(_PERSONAL.search(argument))


def does_the_work(tool: str, request: str, *, helpers: Iterable[str] = ()) -> bool:
    """Whether a tool's name says that it does what the request asks, and does not only look.

    A word that the names of its `helpers` have too, such as "order", shows nothing.
    """
    verb, asked = terms(snake(tool).partition("_")[0]), terms(request)
    own = _name_terms(tool).difference(*map(_name_terms, helpers))
    return bool(
        verb - _LOOKING and ((own | verb) & asked or (verb & _CHANGING and asked & _CHANGING))
    )


def _name_terms(name: str) -> frozenset[str]:
    return terms(snake(name).replace("_", " "))
