"""What the wording of a request or a prompt shows, with no model. The patterns are for English."""

import re

from reflexio_langgraph.limits import clip
from reflexio_langgraph.text.own_words import is_acknowledgement
from reflexio_langgraph.text.sentences import sentences
from reflexio_langgraph.text.terms import terms, word_set, words

_NOT = r"(?:do not|don['’]?t|never|no need to)"
_CLAUSE = r"(?:^|[.,:;!?(] ?|\b(?:please|and|but|just|now) )"
_ENDS = r"(?=\s*(?:$|[.,:;!?)]|(?:for|on) this\b|here\b|please\b|this time\b))"
_REPLY = r"(?:answer|repl(?:y|ies)|respon(?:d|se)|recommend(?:ation)?|suggest(?:ion)?|result)s?"
_PERSONALISING = rf"(?:any )?personali[sz](?:ing|ation){_ENDS}"
_OUR_MEMORY = (
    r"(?:(?:your|(?:(?:any|your|the) )?(?:saved|stored|learned)) (?:memor(?:y|ies)|lessons)|"
    r"(?:what|anything|everything) you(?: know| remember|(?: have|['’]ve)? learn\w+) about me)"
)
# These are memory only where they are used or ignored: a ski trip too may come without lessons.
_MEMORY = (
    rf"(?:{_OUR_MEMORY}|(?:(?:any )?(?:memor(?:y|ies)|lessons)|my (?:profile|history)){_ENDS}|"
    r"(?:my|(?:(?:any|my) )?(?:saved|stored|usual|past|previous)) (?:preferences|corrections)|"
    r"(?:(?:our|my|any) )?(?:past|previous|earlier) (?:conversations|chats))"
)
_OPT_OUT = re.compile(
    # What is not to be personalised must be the reply, and not a mug or an email.
    rf"\b(?:{_NOT}|stop) personali[sz](?:e|ing)"
    rf"(?: this| anything| (?:your|the|this) {_REPLY})?{_ENDS}|"
    rf"(?:^|[.!?] |\b{_REPLY}(?: this| me)?,? (?:with )?)"
    rf"(?:please )?(?:no|without) {_PERSONALISING}|"
    rf"\b{_REPLY}\b[^.!?\n]*, (?:no|without) {_PERSONALISING}|"
    rf"{_CLAUSE}(?:skip|disable|turn off|{_NOT} use) (?:the )?{_PERSONALISING}|"
    rf"\b(?:non-?|un)personali[sz]ed {_REPLY}|"
    rf"\bwithout {_OUR_MEMORY}|"
    rf"(?:\b{_NOT} (?:use|apply|rely on)|\bwithout using|{_CLAUSE}(?:ignor(?:e|ing)|disregard))"
    rf" {_MEMORY}",
    re.IGNORECASE | re.MULTILINE,
)
_OPT_OUT_CHARS = 800
# Nearly every request lacks these, which spares it the pattern above.
_OPT_OUT_WORDS = re.compile(
    "personali|memor|lesson|prefer|correct|profile|histor|about me|conver|chat"
)
_ABOUT_MEMORY = re.compile(
    r"\byou\b[^.?!\n]{0,30}\b(?:know|remember|learn\w*|saved|stored|noted)\b[^.?!\n]{0,12} me\b|"
    r"\bwhat (?:do you remember\W*$|have i (?:told|taught) you|are my (?:preferences|rules))",
    re.IGNORECASE,
)
_GENERAL = re.compile(
    r"\b(?:always|never|every|whenever|all|any|from now on|going forward|in (?:the )?future|"
    r"by default|avoid|stop|do not|don\W?t|prefer|i|we|my|our)\b",
    re.IGNORECASE,
)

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

REJECTION = re.compile(
    r"\W*(?:(?:no|nope|nah|wrong|incorrect)\s?[,.!:-]+|not quite\W*"
    r"|that(?:.?s| is) (?:(?:wrong|incorrect|not (?:right|correct|it))\b\W*|not))"
    r"(?: ?that(?:.?s| is) (?:wrong|incorrect|not (?:right|correct|it))[,.!:-]+)?",
    re.IGNORECASE,
)
"""The "No," with which a correction opens."""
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
    r"|how (?:to|many|much|long)|(?:what|which) \w+ (?:is|are|do|does|should|would|can))\b",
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
_BAN = re.compile(rf"(?:please )?(?:{_NOT}|stop)\b", re.IGNORECASE)
_NARRATION = re.compile(
    r"the user (?:asked about|requested an?|agreed to|corrected the)\b", re.IGNORECASE
)
_CONFIRMATION = re.compile(r"\W*(?:yes|yeah|yep|right|correct)\s?[,.!:-]+", re.IGNORECASE)
_FIRST_PERSON = word_set("i im ive me my mine we weve us our ours")
_VALUE = re.compile(r"""(?<!\w)["'`]\w|[:=] ?\w|\bbe \w+\W*$""")
_RULE = re.compile(
    r"(?:^|[,.;:!–—-] |\b(?:please|and|but|should|must|you to"
    r"|sure (?:that )?you|(?:sure|remember) to) )"
    r"(?:always|never) "
    r"(?!mind|again|heard|been|seen|knew|had|thought|got|(?:an?|the|\w+(?:ing|[^e]ed|[^s]s))\b)"
    r"\w+ \w|\b(?:i|we) (?:always|never) (?:want|prefer|need|use)\b"
    r"|\b(?:always|never|must be):?\s+`code`"
    r"|(?:^|[,.;:!–—-] )(?:from now on|going forward|in (?:the )?future|as a rule),? (?!i\b)\w+ \w",
    re.IGNORECASE,
)
_GOING_ON = terms("ahead confirm continue proceed help assistance good great fine right correct")
_BARE_VERDICT = terms("""
    wrong incorrect right correct bad failed fail fails failure false mistake error answer output
    result response check checker test tests evaluation evaluator expected match mismatch score
    think try good useless terrible unhelpful helpful sorry pass passed wrong_answer wrong_tool
""")

_TAKING_BACK = terms("""
    forget ignore disregard scrap scratch drop delete remove erase wipe clear cancel undo withdraw
    retract unlearn take back stop remember memory saved stored note rule instruction preference
    fact thing stuff bit part said say told tell mentioned asked gave know earlier last previous
    longer apply applies anymore mind wait sorry hmm
""")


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


def says_for_good(text: str) -> bool:
    """Whether it says outright that it is meant for later occasions too."""
    return _FOR_GOOD.search(text) is not None


def says_once(text: str) -> bool:
    """Whether it says outright that it is for this occasion."""
    return _ONCE.search(text) is not None


def is_ban(text: str) -> bool:
    """Whether its last sentence tells the listener not to do something."""
    return any(map(_BAN.match, sentences(text)[-1:]))


def narrates(text: str) -> bool:
    """Whether a model's text only reports what the user did in the conversation."""
    return _NARRATION.match(text) is not None


def without_yes_or_no(text: str) -> str:
    """The text after the "Yes," or "No," with which it judges the last answer."""
    opening = REJECTION.match(text) or _CONFIRMATION.match(text)
    return text[opening.end() :] if opening else text


def is_about_self(text: str) -> bool:
    return not _FIRST_PERSON.isdisjoint(words(text))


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


def opts_out(text: str) -> bool:
    """Whether it asks for an answer that is not personalised."""
    ends = clip(text, _OPT_OUT_CHARS)  # In the middle of a paste, it is not the user who asks.
    return bool(_OPT_OUT_WORDS.search(ends.lower()) and _OPT_OUT.search(ends))


def asks_about_memory(text: str) -> bool:
    """Whether it asks what the agent knows of the user."""
    return bool(_ABOUT_MEMORY.search(text))


def is_general(advice: str) -> bool:
    """Whether advice speaks of all occasions, or of the speaker's own ways."""
    return bool(_GENERAL.search(advice))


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


def subject_of(order: str) -> frozenset[str]:
    """The terms that say what is to be forgotten. "Forget what I just said" has none."""
    return terms(order) - _TAKING_BACK
