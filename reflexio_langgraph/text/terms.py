"""The tokeniser and the stemmer.

The store's keyword index and the classifier's table of words keep their own, as both are stored.
"""

import re
import unicodedata
from functools import lru_cache

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W{_UNSPACED}]"
# What holds "don't", "a.b@c.org", "9:15", "1,000" and "eu-west-1" together, but not "opt-in".
_JOINT = r"['./@]|(?<=\d)[,:](?=\d)|(?<=\d)-|-(?=[\w-]{0,40}\d)"
_TOKEN = re.compile(rf"[{_UNSPACED}]|{_LETTER}+(?:(?:{_JOINT}){_LETTER}+)*(?:\+\+|#)?")
_PART = re.compile(r"[^\W_]+")
_CLITIC = re.compile(r"'(?:s|m|d|re|ve|ll)$")

_CACHED_CHARS = 2_000

_SUFFIXES = [
    (re.compile(suffix), replacement)
    for suffix, replacement in (
        (r"(?<=..)ie[sd]$", "y"),
        (r"(?<=.[^su])s$", ""),
        (r"(?<=....)(?:ly|ment)$|(?<=.....)al$|(?<=...[cp]t)ion$", ""),
        (r"^([^aeiou]*[aeiou][^aeiouwxy])(?:ing|ed)$", r"\1e"),  # "Noted" is "note", never "not".
        (r"(?<=...)at(?:ion|ing|ed|e)$", "at"),
        (r"(?<=...)(?:ing|(?<!e)ed)$", ""),
        (r"(?<=.....)at$", ""),
        (r"(?<=..[iy])z(?=e?$)", "s"),
        (r"(?<=....)e$|(?<=..[^aeiou][^aeiou])e$|(?<=.[xo])e$", ""),
        (r"([^aeiou])\1$", r"\1"),
    )
]


def word_set(text: str) -> frozenset[str]:
    """A word list, written as running text."""
    return frozenset(text.split())


FUNCTION_WORDS = word_set("""
    a about actually after again all already also always am an and another any anything are arent
    around as at be because been before being both but by can cannot cant could couldnt did didnt do
    does doesnt doing done dont each either else even ever every everything for from get gets go
    goes got had has have havent he her here him his how i if im in instead into is isnt it its ive
    just let lets like make may maybe me might more most much must my need needs never no nope nor
    not nothing now of off oh ok okay on once one only or other our ours out over please pls rather
    really same shall she should shouldnt since so some something still such sure than thank thanks
    that thats the their them then there theres these they theyre this those though to too up us
    use very want was wasnt we well were weve what whats when whenever where which while who why
    will with without wont would yeah yes yet you youll your youre youve
""")


def tokens(text: str) -> list[str]:
    """The words as written. A number, address or identifier is one; so is a Chinese character."""
    return _TOKEN.findall(unicodedata.normalize("NFKC", text).replace("’", "'"))


def fold(token: str) -> str:
    """A token in lower case, without the apostrophes that people so often leave out."""
    return _CLITIC.sub("", token.casefold()).replace("'", "")


def words(text: str) -> list[str]:
    return [fold(token) for token in tokens(text)]


def word_parts(text: str) -> tuple[str, ...]:
    """The words cut at every joint, so that `card_arrival` and "card arrival" compare equal."""
    return tuple(_PART.findall(" ".join(tokens(text)).casefold().replace("'", "")))


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    """Crude, but the same for the regular forms of a lower-case word, which is all that matters."""
    if word.isalpha():
        for suffix, replacement in _SUFFIXES:
            word = suffix.sub(replacement, word)
    return word


def terms(text: str) -> frozenset[str]:
    """The stems of the words that say what a text is about."""
    return _short_terms(text) if len(text) <= _CACHED_CHARS else _terms(text)


def clear_terms_cache() -> None:
    _short_terms.cache_clear()


def _terms(text: str) -> frozenset[str]:
    return frozenset(stem(word) for word in words(text) if word not in FUNCTION_WORDS)


# Recall compares each request with the same few lessons again and again.
_short_terms = lru_cache(maxsize=4_096)(_terms)
