"""Recognise facts that have one value at a time, such as a home or an employer."""

import re

_I_AM = r"\b(?:i(?:'?m| am)|we(?:'re| are)|the user is)(?: now| currently| actually)?"
_I = r"\b(?:i|we|the user)(?:'ve| have| has)?(?: now| just| recently| currently| actually)?"
_NAME = r"(?-i:[A-Z])"
_MOVED = rf"{_I} (?:moved|relocated) (?:\w+ ){{0,3}}to {_NAME}"
# The keys are stored with a fact, as its `topic`.
_ATTRIBUTES = {
    "home": rf"{_I} lives? in \w|{_I_AM} (?:based|living) in \w|{_MOVED}",
    "employer": rf"{_I} (?:works? (?:at|for)|started (?:a new job |working )?at) {_NAME}",
    "occupation": rf"{_I} works? as an? \w",
    "diet": rf"(?:{_I_AM}|{_I} (?:gone|went|become|became)) (?:an? |fully )?"
    r"(?:vegan|vegetarian|pescatarian)\b",
    "name": rf"\b(?:call me|i go by|my name is|my name's) {_NAME}",
    "language": r"\b(?:answer|reply|respond|talk|speak)(?: to)?(?: me)?(?: only)? in "
    rf"{_NAME}[a-z]+(?:ish|an|ese|ch)\W*$",
    "time zone": rf"{_I_AM} (?:in|on) [\w/+ -]{{2,30}} time(?: ?zone)?\b",
    "": r"\b(?:my|our|the user's) (?:new |current )?(?P<what>(?:favou?rite|preferred|default) \w+"
    r"(?: \w+)??|time ?zone|(?:\w+ )?(?:region|size|address|number)|e-?mail|birthday|employer"
    r"|job title|manager|budget|pronouns) (?:is|are|has changed to) (?:now )?"
    r"(?:(?-i:[A-Z\d$€£])|\S+\W*$)",
}
_ATTRIBUTE = re.compile("|".join(f"({pattern})" for pattern in _ATTRIBUTES.values()), re.IGNORECASE)
_CHANGE = re.compile(
    r"\b(?:instead|any ?more|no longer|these days|changed?|moved|switch(?:ed)?|now(?! on)"
    r"|scratch that|actually)\b",
    re.IGNORECASE,
)


def attribute(text: str) -> str | None:
    """The one thing, such as their home, for which the speaker gives a value."""
    found = _ATTRIBUTE.search(text.replace("’", "'"))
    if found is None or found["what"]:
        return found and found["what"].lower().replace("timezone", "time zone")
    return list(_ATTRIBUTES)[found.groups().index(found[0])]


def moved_to(text: str) -> str | None:
    """The name of what the speaker has moved to, which may be a town or a text editor."""
    found = re.search(rf"{_MOVED}\w*", text.replace("’", "'"), re.IGNORECASE)
    return found and found[0].rpartition(" ")[2]


def announces_a_change(text: str) -> bool:
    return _CHANGE.search(text) is not None
