"""The thoughts in an English sentence: where they part, and what they refer to."""

import re

from reflexio_langgraph.text.terms import terms

_COMMA = re.compile(r"[,;:] +| +[-–—]+ +")
_LIST = re.compile(r"[^:,`]{1,40}: +(?P<items>[^:`]+, [^:`]+, [^:`]+)")
_SELF = re.compile(r"(?:\w+\W+){0,2}?(?:I|my)\b", re.IGNORECASE)
_ABOUT_SELF = re.compile(
    r"""
      (?:,\ |;\ |,?\ and\ )(?:also,?\ )?(?=(?:I|my)\b)
    | (?<=^)(?P<first>I(?:['’]?m|\ am)\ [\w-]+),?\ and\ (?=\w+\ \w)
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LEANS = re.compile(
    r"\W*(?:and )?(?:it|its|that|thats|this|these|those|they|theyre|there|he|she|so|but|because"
    r"|since|otherwise|unless|except|only|if not|or|then|which|instead|not)\b"
    r"|.*\b(?:it|them|that|those|there|instead|too|either)\W*$",
    re.IGNORECASE | re.DOTALL,
)

_TAKING_BACK = terms("""
    forget ignore disregard scrap scratch drop delete remove erase wipe clear cancel undo withdraw
    retract unlearn take back stop remember memory saved stored note rule instruction preference
    fact thing stuff bit part said say told tell mentioned asked gave know earlier last previous
    longer apply applies anymore mind wait sorry hmm
""")


def splits(sentence: str) -> list[tuple[str, str]]:
    """Each way to cut the sentence in two at a comma or a dash, and the sentence uncut."""
    cuts = [(sentence[: cut.start()], sentence[cut.end() :]) for cut in _COMMA.finditer(sentence)]
    return [*cuts, (sentence, "")]


def parts(sentence: str) -> list[str]:
    """The items of "notes: a, b and c", or the statements in "I'm A and I have B"."""
    if listed := _LIST.fullmatch(sentence):
        return re.split(r", (?:and )?", listed["items"])
    found, start = [], 0
    # After an order, "I can't sleep on planes" is its reason.
    own = _SELF.match(sentence)
    for cut in _ABOUT_SELF.finditer(sentence) if own else ():
        if own and cut.end() < own.end():
            continue
        found.append(sentence[start : cut.end("first") if cut["first"] else cut.start()])
        start = cut.end()
    return [*found, sentence[start:]]


def leans_back(sentence: str) -> bool:
    """Whether it needs what came before it to be understood."""
    return _LEANS.match(sentence) is not None


def subject_of(order: str) -> frozenset[str]:
    """The terms that say what is to be forgotten. "Forget what I just said" has none."""
    return terms(order) - _TAKING_BACK
