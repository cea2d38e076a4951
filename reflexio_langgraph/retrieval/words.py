"""The keyword side of relevance: shared words, and identifiers that must match exactly."""

import re

_WORD = re.compile(r"[^\W_]+")
_COMMON = frozenset(
    """a about all also am an and any are as at be been but by can could did do does for from get
    had has have how i if in into is it its just know like me my need no not of on or our please s
    should so some t tell than that the their them then there they this to up us want was we were
    what when where which who why will with would you your""".split()  # noqa: SIM905
)
_STEM_CHARS = 5

_TOKEN = re.compile(r"\w+(?:[-.]\w+)*")
_IDENTIFIER = re.compile(r"[^\W_]_+[^\W_]|[A-Za-z]-?\d{2}|[a-z]{2}[A-Z][a-z]|^E[A-Z]{5,}$|^0x\w")
_NUMBERED = re.compile(r"\b(?:error|errno|code|status|http|sqlstate)\W{1,3}(\d{3,}\w*)", re.I)
_MOST_IDENTIFIERS = 4


def stems(text: str) -> set[str]:
    """A text's uncommon words, cut short so that "refund" meets "refunded"."""
    words = _WORD.findall(text.casefold())
    return {word.removesuffix("s")[:_STEM_CHARS] for word in words if word not in _COMMON}


def identifiers(text: str) -> list[str]:
    """Error codes, table names and the like, which an embedder cannot tell from their siblings."""
    tokens = filter(_IDENTIFIER.search, _TOKEN.findall(text))
    found = dict.fromkeys(each.casefold() for each in (*_NUMBERED.findall(text), *tokens))
    return list(found)[:_MOST_IDENTIFIERS]


def mentions(text: str, identifier: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(identifier)}(?!\w)", text, re.IGNORECASE))


def words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))
