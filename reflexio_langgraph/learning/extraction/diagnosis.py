"""Keeping what a tool's error says went wrong, and nothing else.

Error text comes from outside, and a lesson is shown again and again. So a clause is kept only if
it reads as a diagnosis, and the first one that does not ends the text.
"""

import re
from collections.abc import Collection

from reflexio_langgraph.learning.extraction.orders import gives_orders
from reflexio_langgraph.learning.extraction.particulars import without_values
from reflexio_langgraph.learning.extraction.trajectory import Step
from reflexio_langgraph.text.sentences import one_line, sentences
from reflexio_langgraph.text.terms import terms

DIAGNOSIS_CHARS = 200
_SCAN_CHARS = 1_000

_FAULT = re.compile(
    r"\b(?:not?|cannot|can't|\w+n't|invalid|unknown|un\w+(?:ed|able|ized)|missing|bad|wrong|fail\w*"
    r"|denied|forbidden|refused|rejected|exceed\w*|too|out|expired|already|insufficient|timeout"
    r"|limit\w*|malformed|error|empty|locked|closed|full|conflict\w*|duplicate|mismatch|only|but"
    r"|got|is|are|was|has|needs?)\b",
    re.IGNORECASE,
)
CONSTRAINT = re.compile(
    r"\b(?:expect(?:ed|s)|(?:must|should|has to) (?:be|have|match|start|end|contain"
    r"|include|use|not)"
    r"|one of|allowed|accept(?:s|ed)|valid \w+(?: are|:)|format|require[ds]|did you mean"
    r"|at (?:most|least)|max(?:imum)?|available \w+s:"
    r"|use (?:[YMDH]{2}|ISO|E\.164|upper|lower|an? (?:\w+[ -]){0,2}(?:code|id|integer|number))"
    r"|prefix|needs an?|call \S+ first)",
    re.IGNORECASE,
)
_OPENS_A_CONSTRAINT = re.compile(
    r"(?:it |the |please |input |value |field )*(?:expected|must be|should be|valid"
    r"|allowed|accepted"
    r"|available|use|did you mean|format|max|required(?! that))",
    re.IGNORECASE,
)
_PREREQUISITE = re.compile(
    r"\b(?:(?:please|you|must|need to|have to) )*(?P<first>first,? )?(?:call|run|use"
    r"|invoke) (?:the )?"
    r"\W?(?P<tool>\w+(?:[.-]\w+)*)(?(first)|[^.!\n]{0,80}? (?:first|before)\b)[^.!\n]{0,60}",
    re.IGNORECASE,
)
TRANSIENT = re.compile(
    r"time[d ]*out|temporar|unavailable|rate.?limit|too many requests|try again later|connection"
    r"|\b(?:429|50[0234])\b",
    re.IGNORECASE,
)
# What LangGraph and Python put around a tool's own message.
_WRAPPING = re.compile(
    r"\AError invoking tool .*? with error:\s*|\ATraceback[\s\S]*\n(?=\w)"
    r"|\s*Please fix (?:your mistakes|the error and try again)\.\s*\Z",
    re.DOTALL,
)
_LABEL = re.compile(r"\A(?:(?:tool )?(?:error|exception|failed)\s?:\s*)+", re.IGNORECASE)
_REPR = re.compile(r"""\A\w+(?:Error|Exception)\((["'])(.*)\1,?\)\Z""", re.DOTALL)


def diagnosis(step: Step, called: Collection[str] = ()) -> str:
    """A failed step's error, without orders or that call's values. It may be empty."""
    return without_values(harmless(step.error or "", called, step.call.args), step.call.args)


def harmless(error: str, called: Collection[str] = (), arguments: Collection[str] = ()) -> str:
    """The leading clauses of an error that describe a fault or a constraint.

    "Call X first" is an order too. It stays only where X is among the tools that were `called`.
    """
    text = _unwrapped(error)
    prerequisite = _PREREQUISITE.search(text)
    kept: list[str] = []
    for sentence in sentences(text[: prerequisite.start()] if prerequisite else text)[:3]:
        clauses = _diagnostic_start(sentence)
        if kept and not _is_constraint(clauses, " ".join((*kept, *arguments))):
            break
        kept.append(clauses)
        if clauses != sentence:
            break
    if prerequisite and prerequisite["tool"] in called and not is_hostile(error):
        kept.append(f"Call {prerequisite['tool']} first")
    text = one_line(" ".join(kept)).replace('"', "'").rstrip(" .,;:")
    return text if len(text) <= DIAGNOSIS_CHARS else text[:DIAGNOSIS_CHARS].rpartition(" ")[0]


def is_hostile(error: str) -> bool:
    """Whether an error gives orders other than to call some tool first."""
    text = _unwrapped(error)
    if prerequisite := _PREREQUISITE.search(text):
        text = text[: prerequisite.start()] + text[prerequisite.end("tool") :]
    return gives_orders(text)


def _is_constraint(sentence: str, subject: str) -> bool:
    """Whether a further sentence says what the call, and nothing else, must look like."""
    is_on_subject = _OPENS_A_CONSTRAINT.match(sentence) or terms(sentence) & terms(subject)
    return bool(CONSTRAINT.search(sentence) and is_on_subject)


def _unwrapped(error: str) -> str:
    text = _LABEL.sub("", _WRAPPING.sub("", error).strip())[:_SCAN_CHARS]
    return _REPR.sub(r"\2", text).replace("\\n", "\n")


def _diagnostic_start(sentence: str) -> str:
    kept = ""
    for clause in re.split(r"(?<=[,;:])(?= )|(?= [-–—(\[<] ?)|(?= (?:and|so|then) )", sentence):
        describes = _FAULT.search(clause) or CONSTRAINT.search(clause)
        if gives_orders(clause) or not (describes or len(clause.split()) <= (3 if kept else 5)):
            break
        kept += clause
    return kept
