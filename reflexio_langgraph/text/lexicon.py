"""The few English words that comparing two pieces of advice needs. Each stands for its forms."""

import re

from reflexio_langgraph.text.terms import stem, terms, word_set

_SYNONYMS = """
    answer reply respond response | check verify confirm validate | tell inform notify | ask request
    mark label tag | customer client | picture image photo | repository repo | book reserve
    before first beforehand | after afterwards last | write written wrote | send sent | show display
    mention state say | begin start prefix | end suffix | short brief concise | delete remove
    under maximum cap limit | over minimum
    dollar usd | euro eur | summary summarise | apology apologise | buy purchase
    call phone | fix repair | reject decline | record log | supplier vendor | attendee participant
"""
_CANONICAL = {
    stem(word): stem(group.split()[0])
    for group in re.split(r"[|\n]", _SYNONYMS)
    for word in group.split()
}


def term(word: str) -> str:
    return _CANONICAL.get(stem(word), stem(word))


def _terms(text: str) -> frozenset[str]:
    return frozenset(map(term, text.split()))


COURTESY = terms("""
    hello hi hey dear sorry apologies apologise apologize happy glad pleasure welcome help assist
    hope kindly certainly absolutely course great good question regards best day wonderful lovely
    reach contacting further know feel free hesitate understand hear patience appreciate
    inconvenience trouble news worry worries problem simply asking note unfortunately afraid
""")


AUXILIARIES = word_set("is are was were do does did can must should will would may need")
POINTERS = word_set("""
    from to into my your our their his her how what when where who why all some any may must and or
    in on at
""")
"""Filler, except where one of them is all that tells two texts apart."""
FILLER = (AUXILIARIES - {"need"}) | POINTERS | word_set("""
    a an the this that these those it its them they there here he she him i me we us you one ones
    be been am done has have had shall could of by for with as about during if whenever while which
    than so too very really just also ever still again always every each please pls thanks thank
    sorry oh ok okay well yes actually remember instead anymore now then thing anything
    else per
""")  # fmt: skip
LIGHT = _terms("""
    use want need prefer like make get give put go goes keep take set choose pick select stick
    ensure require provide turn switch enable allow include add attach run leave obtain apply
""")
"""Verbs that only carry the advice: "use tabs", "I want tabs" and "go with tabs" say one thing."""
ADDITIVE = _terms("include add attach cc copy mention check ask tell list show allow run allergic")
"""These add to a list, so two of them with different objects do not exclude each other."""
NEGATORS = _terms("""
    not no never nor nothing without avoid stop skip omit exclude forget disable hide hate dislike
    except nicht kein keine nie pas jamais nunca niet não
""")
REMOVERS = _terms("delete drop")
"""These negate too, and mean something of their own."""
VETOES = word_set("off optional unnecessary forbidden banned disabled excluded")
"""These negate their whole clause, from wherever they stand in it."""
ACTIVITIES = LIGHT | _terms("""
    write draft prepare create build generate handle work book schedule plan send show new user
    calculate format up out choose deal reply organise provision
""")
"""What is being done in a situation, where it hardly narrows the situation."""
CURRENCIES = _terms("dollar euro pound")
LIMITS = word_set("limit cap threshold")
UPDATING = LIMITS | word_set("""
    the my our new policy rule we is has have been changed updated raised lowered to now no actually
""")
"""All that "the limit has changed to 50" may say besides its figure and its subject."""
ABOVE = _terms("over above longer later higher larger bigger")
BELOW = _terms("under below shorter earlier lower smaller fewer")
ORDERS = {"before": "time", "then": "time", "after": "time", "to": "way", "into": "way"}
NUMBERS = {
    word: str(value)
    for value, word in enumerate("zero once two three four five six seven eight nine ten".split())  # noqa: SIM905
} | {"twice": "2", "twelve": "12", "twenty": "20", "thirty": "30", "sixty": "60", "ninety": "90"}

_CHOICES = [
    _terms(group)
    for group in re.split(r"[|\n]", """
    before after | up down | top bottom | over under | more less | early late | high low
    highest lowest | large small | largest smallest | long short | oldest newest | open close
    ascending descending | increase decrease | formal casual | public private | internal external
    accept reject | manually automatically | light dark | uppercase lowercase | weekday weekend
    domestic international | metric imperial | morning afternoon evening | aisle window | tab space
    minute hour day week month year | daily weekly monthly yearly
    """)
]  # fmt: skip

_PHRASES = [
    (re.compile(phrase, re.IGNORECASE), plain)
    for phrase, plain in (
        (r"\b(?:can(?:no|'?)t|won'?t)\b", "can not"),
        (r"\b(do|does|did|is|are|was|should|must|would|need)n'?t\b", r"\1 not"),
        (r"\b(?:instead of|rather than|no longer(?! than))\b", "not"),
        (r"\b(prefer\b[^.,]{1,60}?) (?:over|to(?= \w+\W*$))\b", r"\1 not"),
        (r"\b(?:make|be) sure\b", "ensure"),
        (r"\b(?:at most|no more than|less than|up to)\b", "under"),
        (r"\b(?:at least|more than)\b", "over"),
        (r"\bover(?= (?!\d)\w+\W*$)", "during"),
        (r"\b(?:from now on|going forward|next time|every time|any more)\b", "always"),
        (r"\b(?:leave|keep)((?: [\w'-]+){0,4}?) out\b|\b(\w+)-free\b", r"omit\1 \2"),
    )
]
_SYMBOLS = str.maketrans(
    {
        "$": " dollar ",
        "€": " euro ",
        "£": " pound ",
        "%": " percent ",
        "<": " under ",
        ">": " over ",
        "’": "'",
    }
)


def plainly(text: str) -> str:
    """The text with each set phrase as the one word that it stands for."""
    text = text.translate(_SYMBOLS)
    for phrase, plain in _PHRASES:
        text = phrase.sub(plain, text)
    return text


def exclude_each_other(one: str, other: str) -> bool:
    """Whether two terms are opposites, or choices of which advice can make only one."""
    short, long = sorted((one, other), key=len)
    is_negative = len(short) > 3 and long in (f"{no}{short}" for no in ("un", "in", "dis", "non"))
    return is_negative or (one != other and any({one, other} <= group for group in _CHOICES))
