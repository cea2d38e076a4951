"""What the English wording of a correction shows: a "No,", a ban, a rule, or "just this once"."""

import re

from reflexio_langgraph.text.sentences import sentences
from reflexio_langgraph.text.terms import terms, word_set, words

NEGATIVE = r"(?:do not|don['’]?t|never|no need to)"


REJECTION = re.compile(
    r"\W*(?:(?:no|nope|nah|wrong|incorrect)\s?[,.!:-]+|not quite\W*"
    r"|that(?:.?s| is) (?:(?:wrong|incorrect|not (?:right|correct|it))\b\W*|not))"
    r"(?: ?that(?:.?s| is) (?:wrong|incorrect|not (?:right|correct|it))[,.!:-]+)?",
    re.IGNORECASE,
)
"""The "No," with which a correction opens."""
_CONFIRMATION = re.compile(r"\W*(?:yes|yeah|yep|right|correct)\s?[,.!:-]+", re.IGNORECASE)
_GENERAL = re.compile(
    r"\b(?:always|never|every|whenever|all|any|from now on|going forward|in (?:the )?future|"
    r"by default|avoid|stop|do not|don\W?t|prefer|i|we|my|our)\b",
    re.IGNORECASE,
)
_FOR_GOOD = re.compile(
    r"\b(?:always|never|from now on|going forward|in (?:the )?future|next time|every time|as a rule"
    r"|by default|remember(?::| that))(?!\w)",
    re.IGNORECASE,
)
_ONCE = re.compile(
    r"(?<!not only )(?<!not just )(?<!time and )\bthis (?:time|once)\b(?! of| zone| you)"
    r"|(?<!not )\b(?:just|only) for (?:now|this one)\b",
    re.IGNORECASE,
)
_BAN = re.compile(rf"(?:please )?(?:{NEGATIVE}|stop)\b", re.IGNORECASE)
_FIRST_PERSON = word_set("i im ive me my mine we weve us our ours")
_THIRD_PERSON = re.compile(r"\b(?:is|are|was|were|has|he|she|they|theres)\b|\w['’]s\b", re.I)
_VALUE = re.compile(r"""(?<!\w)["'`]\w|[:=] ?\w|\bbe \w+\W*$""")
_RULE = re.compile(
    r"(?:^|[,.;:!–—-] |\b(?:please|and|but|should|must|you to"
    r"|(?:en)?sure (?:that )?you|(?:sure|remember) to) )"
    r"(?:always|never) "
    r"(?!mind|again|heard|been|seen|knew|had|thought|got|(?:an?|the|\w+(?:ing|[^e]ed|[^s]s))\b)"
    r"\w+ \w|\b(?:i|we) (?:always|never) (?:want|prefer|need|use)\b"
    r"|\b(?:always|never|must be):?\s+`code`"
    r"|(?:^|[,.;:!–—-] )(?:from now on|going forward|in (?:the )?future|as a rule),? (?!i\b)\w+ \w",
    re.IGNORECASE,
)
_BARE_VERDICT = terms("""
    wrong incorrect right correct bad failed fail fails failure false mistake error answer output
    result response check checker test tests evaluation evaluator expected match mismatch score
    think try good useless terrible unhelpful helpful sorry pass passed wrong_answer wrong_tool
""")


def says_for_good(text: str) -> bool:
    """Whether it says outright that it is meant for later occasions too."""
    return _FOR_GOOD.search(text) is not None


def says_once(text: str) -> bool:
    """Whether it says outright that it is for this occasion."""
    return _ONCE.search(text) is not None


def is_ban(text: str) -> bool:
    """Whether its last sentence tells the listener not to do something."""
    return any(map(_BAN.match, sentences(text)[-1:]))


def without_yes_or_no(text: str) -> str:
    """The text after the "Yes," or "No," with which it judges the last answer."""
    opening = REJECTION.match(text) or _CONFIRMATION.match(text)
    return text[opening.end() :] if opening else text


def is_about_self(text: str) -> bool:
    return not _FIRST_PERSON.isdisjoint(words(text))


def is_about_others(text: str) -> bool:
    """Whether it has a subject, and never the speaker. "Allergic to nuts" has none."""
    return _THIRD_PERSON.search(text) is not None and not is_about_self(text)


def states_a_rule(text: str) -> bool:
    """Whether it has the very form of a rule: "always do this", or "I never want that"."""
    return _RULE.search(text) is not None


def points_at_one(advice: str) -> bool:
    """Whether advice is about "this" or "these", and so about the request that it answers."""
    return not {"this", "that", "these", "those", "it", "them"}.isdisjoint(words(advice))


def is_wish(text: str) -> bool:
    """Whether it says what the speaker wants, rather than who they are."""
    return says_for_good(text) or not {"want", "prefer", "need", "rather"}.isdisjoint(words(text))


def says_why(reason: str) -> bool:
    """Whether there is more to a complaint than that the answer was wrong."""
    # A value that it names may be any word at all, even "a" or "no".
    return bool(terms(reason) - _BARE_VERDICT or _VALUE.search(reason))


def is_general(advice: str) -> bool:
    """Whether advice speaks of all occasions, or of the speaker's own ways."""
    return bool(_GENERAL.search(advice))
