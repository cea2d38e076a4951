"""Split text into sentences and clauses. A code block belongs to the sentence before it."""

import re
from itertools import pairwise

FENCED = r"```[\s\S]*?(?:```|\Z)"

_BREAK = re.compile(
    rf"""
      (?P<whole>\s*{FENCED}|`[^`\n]{{1,200}}`|["“][^"“”\n]{{1,200}}["”])
    | (?:^|\n)[ \t]*(?:[-*•]|\d\d?[.)])[ \t]+    # An item of a list,
    | [ ]\(?\d\)[ ]                              # also within a line.
    | (?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!\b[DM]r\.)(?<!\bM[sr]\.)(?<!\bvs\.)(?<!\bSt\.)
      [ \t]+(?!\s*```)
    | (?<=[。！？])
    | \n
    """,
    re.VERBOSE,
)

_COMMA = re.compile(r"[,;:] +| +[-–—]+ +")
# Only under a bare label do items stand alone: "never do these:" and "for Acme:" govern theirs.
_LIST = re.compile(
    r"(?:(?:a few|some|more|other|ok|but|about|my|two|three|four|five|\d) )*"
    r"(?:(?:thing|rule|note|point|preference)s|feedback|me|but|also|remember): +"
    r"(?P<items>[^:`]+, [^:`]+, [^:`]+)",
    re.IGNORECASE,
)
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
_POINTS = re.compile(r"\W*(?:(?!i\b)\w+ ){1,3}(?:it|them)\b", re.IGNORECASE)

_CLAUSE_BREAK = re.compile(r"(?<=[.,;!?])\s+|\s+[-–—]+\s+|\s+(?=(?:because|since)\s)")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends, without list markers and surrounding space."""
    breaks = [found.span() for found in _BREAK.finditer(text) if not found["whole"]]
    spans = []
    for (_, start), (end, _) in pairwise([(0, 0), *breaks, (len(text), 0)]):
        part = text[start:end]
        if part.strip():
            spans.append((end - len(part.lstrip()), start + len(part.rstrip())))
    return spans


def sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_spans(text)]


def one_line(text: str) -> str:
    return " ".join(text.split())


def clause_splits(sentence: str) -> list[tuple[str, str]]:
    """Each way to cut the sentence in two at a comma or a dash, and the sentence uncut."""
    cuts = [(sentence[: cut.start()], sentence[cut.end() :]) for cut in _COMMA.finditer(sentence)]
    return [*cuts, (sentence, "")]


def statements(sentence: str) -> list[str]:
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


def points_back(sentence: str) -> bool:
    """Whether its object was named before it, as in "Always start them with a verb"."""
    return _POINTS.match(sentence) is not None


def clauses(text: str) -> list[str]:
    """The text cut at punctuation, and before a reason."""
    return _CLAUSE_BREAK.split(text)
