"""Reading English advice as claims: what it asks for, and what it rules out.

An embedder cannot tell "retry once" from "never retry", so with no LLM the words must. They show
only the plain cases. Whatever they leave open is left alone.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from reflexio_langgraph.text import lexicon
from reflexio_langgraph.text.corrections import REJECTION
from reflexio_langgraph.text.terms import fold, tokens

Terms = frozenset[str]

# A condition stays with the clause that it qualifies.
_CLAUSE_END = re.compile(
    r"(?:[.,;:!?]+(?:\s+|$)|\s[-–—]+\s|[\n()—。，])"
    r"(?!(?:unless|except|only|if|when|then|but only)\b)"
    r"|\s(?=(?:but(?! only)|because|since|so that)\s)",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(r"(?:^|[.!?] +)(?:\w+, )?(?:for|when|whenever|if) ([^.,;:!?]+),", re.I)
# A sentence that only says what the one before is good for. It has no number, name or condition.
_PURPOSE = re.compile(
    r"(?<=[.!?]) +(?:This|It|That) (?:is to|(?:will )?(?:help|ensure)s?) "
    r"(?![^.]*\b(?:only|unless|except|until|but|for|when|if|in|on)\b)[a-z ,'-]+(?:\.|$)"
)
_COMPLAINT = re.compile(
    r"\s*(?:why (?:did|do|would) you|you (?:\w+(?<!e)ed|gave|put|sent|wrote|keep))\b", re.IGNORECASE
)
_DIGITS = re.compile(r"\b\d(?:[\d.,:]*\d)?\w*")
_MEASURE = re.compile(r"(\d[\d.,:]*?)(?::00)?(?:st|nd|rd|th|([a-z]{1,4}))?")


class Word(NamedTuple):
    text: str
    term: str
    is_value: bool = False
    """A number, a name or an identifier: nothing else can stand in for it."""


class Claim(NamedTuple):
    negated: bool
    terms: Terms


@dataclass(frozen=True, slots=True)
class Claims:
    words: tuple[Word, ...]
    each: tuple[Claim, ...]
    terms: Terms
    values: Terms
    condition: Terms
    """The terms of a lead-in, such as "For Acme," or "When I travel,"."""

    @property
    def sequence(self) -> tuple[str, ...]:
        """Every word's term in order, without the articles."""
        return tuple(word.term for word in self.words if word.text not in ("a", "an", "the"))

    @property
    def wanted(self) -> Terms:
        return frozenset().union(*(claim.terms for claim in self.each if not claim.negated))


@lru_cache(maxsize=4_096)
def claims(text: str) -> Claims:
    if rejection := REJECTION.match(text):  # It rejects the last answer, and not what follows it.
        text = text[rejection.end() :] if not rejection[0].endswith("not") else text
    text = lexicon.plainly(text.lower() if text.isupper() and " " in text else text)
    words: list[Word] = []
    found: list[Claim] = []
    for clause in _CLAUSE_END.split(_PURPOSE.sub("", text)):
        said = list(_words(clause))
        words += said
        if not _COMPLAINT.match(clause):  # "You booked the window" describes the mistake.
            found += _claims(said)
    terms = frozenset().union(*(claim.terms for claim in found))
    values = frozenset(word.term for word in words if word.is_value) & terms
    condition = terms & {word.term for word in _words(" ".join(_LEAD_IN.findall(text)))}
    return Claims(tuple(words), tuple(found), terms, values, condition)


def amounts(text: str) -> set[tuple[str, str]]:
    """Each number with its unit: the currency before it, or else the word after it."""
    said = ("", *claims(text).sequence, "")
    return {
        (term, before if before in lexicon.CURRENCIES else after)
        for before, term, after in zip(said, said[1:], said[2:], strict=False)
        if is_number(term)
    }


def with_number(text: str, old: str, new: str) -> str:
    """The text with one number, as `amounts` spells it, changed to another. Not one like 5k."""
    return _DIGITS.sub(lambda found: new if found[0].replace(",", "") == old else found[0], text)


def is_number(term: str) -> bool:
    return _MEASURE.fullmatch(term) is not None


def slot(a: Claims, b: Claims) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """What fills the one place in which two otherwise identical texts differ, if they are so."""
    one, other = a.sequence, b.sequence
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    x, y = one[start : len(one) - end], other[start : len(other) - end]
    return (x, y) if start + end >= max(1, len(x) - 1, len(y) - 1) else None


def are_reversed(a: Claims, b: Claims) -> bool:
    """As "lint before testing" is of "test first, then lint"."""
    return any(
        how == other_how and first & other_second and second & other_first
        for how, first, second in _orders(a)
        for other_how, other_first, other_second in _orders(b)
    )


def _shared_start(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (x, y) in pairs if x != y), min(len(one), len(other)))


def _orders(text: Claims) -> Iterator[tuple[str, Terms, Terms]]:
    """Each word that puts things in an order, with what comes first and what second."""
    terms = [word.term for word in text.words]
    marks = [(at, word.text) for at, word in enumerate(text.words) if word.text in lexicon.ORDERS]
    for at, mark in marks[:8]:
        before, after = {*terms[:at]}, {*terms[at + 1 :]}
        first, second = text.terms & before - after, text.terms & after - before
        yield (lexicon.ORDERS[mark], *((second, first) if mark == "after" else (first, second)))


def _words(clause: str) -> Iterator[Word]:
    for at, token in enumerate(tokens(clause)):
        text = fold(token)
        if measure := _MEASURE.fullmatch(text):
            yield Word(measure[1], measure[1].replace(",", ""), True)
            if measure[2] and measure[2] != "am":
                yield Word(measure[2], lexicon.term(measure[2]))
        elif text in lexicon.NUMBERS:
            yield Word(text, lexicon.NUMBERS[text], True)
        elif text in lexicon.FILLER:
            is_name = at > 0 and token in ("A", "US", "IT", "May")
            yield Word(text, token if is_name else text, is_name)
        else:
            term = lexicon.term(text)
            is_name = (
                not text.isalpha() or token[0 if at else 1 :] != token[0 if at else 1 :].lower()
            )
            yield Word(text, term, is_name and term not in lexicon.NEGATORS | lexicon.LIGHT)


def _claims(words: list[Word]) -> Iterator[Claim]:
    """One clause's claims. Each negator starts another, of the opposite sign."""
    negated, said_something = False, False
    terms: set[str] = set()
    for at, word in enumerate(words):
        before = [each.text for each in words[max(0, at - 2) : at]]
        if word.text in lexicon.FILLER and not word.is_value:
            continue
        said_something = True
        if word.text in lexicon.VETOES:
            negated = not negated
        elif word.term in lexicon.NEGATORS | lexicon.REMOVERS:
            # In "fees must not be counted", the subject is part of what is ruled out.
            has_subject = before and before[-1] in lexicon.AUXILIARIES and "and" not in before
            if negated and word.text == "without":  # "Never deploy without tests" bans nothing.
                terms = set()
            elif terms and not has_subject:
                yield Claim(negated, frozenset(terms))
                terms = set()
            negated = "and" in before or word.text == "nor" or not negated
            terms |= {word.term} & lexicon.REMOVERS
        elif word.term not in lexicon.LIGHT:
            terms.add(word.term)
    if terms or (said_something and len(words) > 1):
        yield Claim(negated, frozenset(terms))
