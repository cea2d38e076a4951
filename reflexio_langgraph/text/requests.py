"""What the English wording of a request shows: a new task, a question or a follow-up."""

import re

from reflexio_langgraph.text.corrections import REJECTION
from reflexio_langgraph.text.own_words import is_acknowledgement
from reflexio_langgraph.text.sentences import sentences
from reflexio_langgraph.text.terms import terms, words

_REFERENCE = re.compile(
    r"\b(?:the same|same (?:for|thing|with|but)|likewise|ditto|as before|as well|instead|"
    r"another one|one more|(?:that|this|the other|the next) one|"
    r"(?:do|try|repeat) (?:it|that|this))\b|\b(?:it|that|them|those|too|again)\W*$",
    re.IGNORECASE,
)
_CONTINUATION = re.compile(
    r"\W*(?:(?:ok(?:ay)?|great|thanks|good)\W+)*(?:and|also|now|then|what about|how about)\b",
    re.IGNORECASE,
)
_CONTINUATION_WORDS = 6
_FOLLOW_UP_WORDS = 14

_ASKING = re.compile(
    r"\b(?:please|pls|(?:can|could|would|will) you|i (?:need|want|would like)|i['’]d like|"
    r"help me|how (?:do|can|should) (?:i|we))\b",
    re.IGNORECASE,
)
_COMMAND = re.compile(
    r"^\W*(?:(?:anyway|so|now|also|btw|and)\W+)*(?:add|book|cancel|change|check|compare|convert|"
    r"create|debug|delete|deploy|draft|email|explain|find|fix|generate|get|give|list|make|open|"
    r"order|plan|refund|reply|review|route|run|schedule|send|set|show|summari[sz]e|tell|"
    r"translate|update|write)\b",
    re.IGNORECASE,
)
_TROUBLE = re.compile(r"error|exception|fail|fatal|denied", re.IGNORECASE)
_COURTESY = re.compile(
    r"^\W*(?:yes|yeah|yep|sure|of course)\b|\b(?:thanks?|thx|cheers|appreciate|bye|goodbye)\b",
    re.IGNORECASE,
)
_DESCRIPTION = re.compile(
    r"(?:\w{2,}ing|when(?:ever)?(?! \w+ (?:i|my)\b)|if|(?:the|a) user)\b", re.IGNORECASE
)
_PERSONAL = re.compile(r"\?|\b(?:i|me|my|we|our|you|please)\b|^(?:what|how|why|where|who)", re.I)
_QUESTION = re.compile(
    r"(?:so |and )?(?:(?:what|where|who|when|how)(?:['’]?s| (?:is|are|was|do|does|did|can|should))"
    r"|(?:is|are|was|were|does|did|has|will|should) (?:i|there|the|my|your|an?)"
    r"|how (?:to|many|much|long)|(?:what|which) \w+ (?:is|are|do|does|should|would|can))\b",
    re.IGNORECASE,
)
_GOING_ON = terms("ahead confirm continue proceed help assistance good great fine right correct")


def opens_a_task(text: str, *, after: str = "") -> bool:
    """Whether a turn asks for something new, and is no answer, consent, objection or thanks.

    Args:
        after: The agent's reply before it.
    """
    if is_acknowledgement(text) or (after and REJECTION.match(text)):
        return False
    topical = sum(term.isalpha() for term in terms(text) - _GOING_ON)
    if not after:
        return bool(terms(text))
    if _COURTESY.search(text):
        asks = any("?" in each or _COMMAND.match(each) for each in sentences(text))
        return topical >= 2 and (asks or "also" in words(text))
    if "?" in after[-200:]:
        return topical >= 2 and request_likeness(text) >= 2
    return topical > 0 and (not is_follow_up(text) or bool(topical > 2 and _COMMAND.match(text)))


def is_request(situation: str, *, likely: bool = False) -> bool:
    """Whether a situation is a request as somebody typed it, and not a description of many."""
    if _DESCRIPTION.match(situation) and "?" not in situation:
        return False
    return likely or bool(_PERSONAL.search(situation) or _COMMAND.match(situation))


def is_question(text: str) -> bool:
    """Whether it is one sentence that asks something, with a question mark or without."""
    return bool(_QUESTION.match(text) or text.endswith("?")) and len(sentences(text)) == 1


def asks_for_something(text: str) -> bool:
    """Whether it says "please", "I'd like" or the like."""
    return _ASKING.search(text) is not None


def is_follow_up(text: str) -> bool:
    """Whether it leans on an earlier request, as "do the same for billing" does."""
    length = len(text.split())
    if length <= _CONTINUATION_WORDS and _CONTINUATION.match(text):
        return True
    return length <= _FOLLOW_UP_WORDS and bool(_REFERENCE.search(text))


def request_likeness(sentence: str) -> int:
    """How much a sentence of a long paste looks like the reason for pasting it."""
    return (
        2 * bool(_ASKING.search(sentence))
        + 2 * bool(_COMMAND.match(sentence))
        + 2 * sentence.endswith("?")
        + bool(_TROUBLE.search(sentence))
    )
