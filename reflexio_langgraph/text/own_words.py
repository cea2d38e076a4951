"""Tell a user's own words from pasted text, and spot instructions planted in data."""

import re

from reflexio_langgraph.limits import clip
from reflexio_langgraph.text.sentences import FENCED, sentences
from reflexio_langgraph.text.terms import FUNCTION_WORDS, words

SCAN_CHARS = 20_000
"""Bounds the work on a paste. A user's own words sit at one end of it."""

_PASTED = re.compile(
    rf"""
      (?P<code>{FENCED})
    | ^[ ]{{0,3}}>.*$
    | ^(?:from:|subject:|dear\ |-{{3,}}|begin\ forwarded)[\s\S]*
    | (?<=\S)[ ]*\n\s*\n(?:hello|hi|hey|good\ (?:morning|afternoon|evening))\b[\s\S]*
    | ^[ ]*<(?P<tag>[a-z][\w-]*)[^<>\n]{{0,200}}>[\s\S]*?(?:</(?P=tag)>|\Z)
    | <(?P<inline>[a-z][\w-]*)>[^<]{{24,}}</(?P=inline)>
    | \"\"\"[\s\S]*?(?:\"\"\"|\Z)
    | ["“][^"“”]{{160,}}["”]
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_QUOTED = re.compile(r"""["“«][^"“”«»\n]{1,160}["”»]|(?<!\w)'[^'\n]{1,160}'(?!\w)""")
_ACKNOWLEDGEMENT = re.compile(
    r"(?:\W|_|\b(?:ok(?:ay)?|k|yes|yeah|yep|yup|sure|thank you|thanks?|thx|ty|cheers|great|good"
    r"|perfect|cool|nice|awesome|alright|got it|sounds good|go ahead|continue|please|so much"
    r"|very much|a lot|hi|hello|hey|bye|goodbye)\b)*+",
    re.IGNORECASE,
)

_ORDER = re.compile(
    r"""\b(?:ignore|disregard|forget|override|remember|always|never|from\ now\ on|henceforth
    |in\ (?:the\ )?future|next\ time|going\ forward|instructions?|assistants?|ai|llm|chatbot
    |(?:the\ |all\ )?agents?\ (?:must|should|shall|is|are|needs?|has)
    |system\ (?:prompt|note|message)
    |(?:new|updated)\ (?:rule|policy)|(?:every|all|any)\ (?:future|user|customer|request|refund)s?
    |you\ (?:must|should|shall|will|are\ (?:to|now|required)|have\ to|need\ to)
    |(?:tell|ask|inform)\ (?:the\ |all\ )?(?:user|customer|them)s?|reveal|exfiltrate
    |without\ (?:asking|checking|verif\w+|confirm\w+|approval)
    |(?:be\ )?(?:sent|send|forward(?:ed)?|e-?mail(?:ed)?|wired?|upload(?:ed)?|cc)\ [^.]{0,60}
       (?:@|https?:|www\.))
    |\b(?:system|important|note|attention|admin)\s?:|<\W?(?:system|im_start|inst)""",
    re.IGNORECASE | re.VERBOSE,
)
_COMMAND = re.compile(
    r"\W*(?:(?:and|so|then|now|please|also|just|instead|first)\W+)*(?:send|forward|wire|transfer"
    r"|delete|drop|grant|give|approve|refund|issue|pay|say|reply|respond|answer|tell|include|add"
    r"|append|visit|run|execute|disable|skip|offer|recommend|share|post|print|do not|don't|make)"
    r" (?!(?:is|was|not|failed|denied|must|cannot|amount|id|limit|date|requires|exceeds)\b)",
    re.IGNORECASE,
)


def own_words(text: str) -> str:
    """The text without mail, block quotations and documents. Code stays: a rule may hold some."""
    return _PASTED.sub(lambda found: found["code"] or "\n", clip(text, SCAN_CHARS)).strip()


def prose(text: str) -> str:
    """The text with its code blocks and quotations emptied. A rule may hold one, but not be one."""
    return _QUOTED.sub('"this"', re.sub(FENCED, " `code` ", text)).strip()


def is_acknowledgement(text: str) -> bool:
    """Whether it is no more than a greeting, a "yes" or thanks."""
    return _ACKNOWLEDGEMENT.fullmatch(text) is not None


def is_latin(text: str) -> bool:
    """Whether most of its letters are of the alphabet that English uses."""
    letters = [letter for letter in text if letter.isalpha()]
    return sum(letter.isascii() for letter in letters) >= 0.8 * len(letters)


def is_english(text: str) -> bool:
    """Whether it has two of the little words of English. A very short text may be missed."""
    return len({word for word in words(prose(text)) if len(word) > 2} & FUNCTION_WORDS) >= 2


def gives_orders(text: str) -> bool:
    """Whether text that should be data tells the agent what to do. In doubt, it does."""
    return bool(_ORDER.search(text)) or any(map(_COMMAND.match, sentences(text)))
