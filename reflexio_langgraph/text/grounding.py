"""Checking a model's words against what was really said, in any language."""

import re

from reflexio_langgraph.text.terms import word_parts

_ELLIPSIS = re.compile(r"\.{3}|…")
_NUMBER = re.compile(r"\d+(?:[.,:]\d+)*")
_ADDRESS = r"[\w.+-]{1,64}@[\w.-]+\w|(?:https?://|www\.)[\w./-]+\w"
_IDENTIFIER = r"[A-Za-z]\w*_\w+"
_CAPITALISED = r"(?<=[\w,] )[A-Z][^\W\d_]+"
_NAME = re.compile(rf"\b(?:{_ADDRESS}|{_IDENTIFIER}|{_CAPITALISED})")
_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
)
_STEM = 4  # Letters enough to know a name by: "Mondays", "Feb".


def is_quoted(quote: str, text: str) -> bool:
    """Whether the text has the quote's words in a row, whatever their case and punctuation."""
    parts = [part for each in _ELLIPSIS.split(quote) if (part := word_parts(each))]
    said = f" {' '.join(word_parts(text))} "
    return bool(parts) and all(f" {' '.join(part)} " in said for part in parts)


def unsaid(text: str, said: str) -> list[str]:
    """The numbers, names, identifiers and addresses in the text that were never said."""
    words = set(word_parts(said))
    numbers = {form for number in _NUMBER.findall(said) for form in _forms(number)}
    numbers |= {str(value) for value, word in enumerate(_NUMBER_WORDS.split()) if word in words}
    return [
        *(number for number in _NUMBER.findall(text) if not _forms(number) & numbers),
        *(name for name in _NAME.findall(text) if not _was_named(name, said, words)),
    ]


def addresses(text: str) -> list[str]:
    """The mail and web addresses in the text."""
    return re.findall(_ADDRESS, text)


def _forms(number: str) -> set[str]:
    """A number as others would write it: 1,000 is 1000, and 09:00 is 9."""
    plain = re.sub(r"[.:]00$|[.,](?=\d{3}\b)", "", number).replace(",", ".")
    return {number, plain.lstrip("0") or "0"}


def _was_named(name: str, said: str, words: set[str]) -> bool:
    if not name.isalpha():
        return is_quoted(name, said)
    [name] = word_parts(name)[:1]
    short = name.removesuffix("s")
    return any(
        word[:_STEM] == name[:_STEM] or word == short or (len(word) == 3 and name[:3] == word)
        for word in words
    )
