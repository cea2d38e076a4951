"""English requests about memory itself: to leave it out, to list it, or to forget part of it."""

import re

from reflexio_langgraph.limits import clip
from reflexio_langgraph.text.corrections import NEGATIVE
from reflexio_langgraph.text.terms import terms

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
    rf"\b(?:{NEGATIVE}|stop) personali[sz](?:e|ing)"
    rf"(?: this| anything| (?:your|the|this) {_REPLY})?{_ENDS}|"
    rf"(?:^|[.!?] |\b{_REPLY}(?: this| me)?,? (?:with )?)"
    rf"(?:please )?(?:no|without) {_PERSONALISING}|"
    rf"\b{_REPLY}\b[^.!?\n]*, (?:no|without) {_PERSONALISING}|"
    rf"{_CLAUSE}(?:skip|disable|turn off|{NEGATIVE} use) (?:the )?{_PERSONALISING}|"
    rf"\b(?:non-?|un)personali[sz]ed {_REPLY}|"
    rf"\bwithout {_OUR_MEMORY}|"
    rf"(?:\b{NEGATIVE} (?:use|apply|rely on)|\bwithout using|{_CLAUSE}(?:ignor(?:e|ing)|disregard))"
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

_TAKING_BACK = terms("""
    forget ignore disregard scrap scratch drop delete remove erase wipe clear cancel undo withdraw
    retract unlearn take back stop remember memory saved stored note rule instruction preference
    fact thing stuff bit part said say told tell mentioned asked gave know earlier last previous
    longer apply applies anymore mind wait sorry hmm
""")


def opts_out(text: str) -> bool:
    """Whether it asks for an answer that is not personalised."""
    ends = clip(text, _OPT_OUT_CHARS)  # In the middle of a paste, it is not the user who asks.
    return bool(_OPT_OUT_WORDS.search(ends.lower()) and _OPT_OUT.search(ends))


def asks_about_memory(text: str) -> bool:
    """Whether it asks what the agent knows of the user."""
    return bool(_ABOUT_MEMORY.search(text))


def subject_of(order: str) -> frozenset[str]:
    """The terms that say what is to be forgotten. "Forget what I just said" has none."""
    return terms(order) - _TAKING_BACK
