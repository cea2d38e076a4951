"""Read what programs print: pasted output, an error's kind, and the part that is safe to keep.

Error text comes from outside, and a lesson is shown again and again. So a clause is kept only if
it reads as a diagnosis, and the first one that does not ends the text.
"""

import re
from collections.abc import Collection

from reflexio_langgraph.text.own_words import gives_orders
from reflexio_langgraph.text.sentences import FENCED, one_line, sentences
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
_CONSTRAINT = re.compile(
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
_TRANSIENT = re.compile(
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

# The shape of an error. "Error handling in Go" and "Invalid emails: 0" only start with its words.
_ERROR = re.compile(
    r"""\W{0,3}(?:
      (?:(?:tool|api|http|sql|validation)\ )?error
      (?:\W*$|\s?[:(\]!]|\ [-–—]|\ (?:code\W+)?[A-Z]*\d|\ (?:while|occurred|at\ line)\b
        |\ (?:\w+ing|in|from)\ [^\n:.]{1,60}:\ )
    | [\w.]{1,60}(?:error|exception)\s?[:(] | traceback\ \( | (?:exception|fatal|failure|failed)\s?:
    | (?:failed\ to|invalid|permission\ denied|access\ denied|unauthori[sz]ed|forbidden)\b
      (?=[^\n]{0,200}\Z)(?![^\n]*:\ (?:0|none)\W*\Z)
    | (?:http\ )?[45]\d\d:?\ (?:bad|unauth|forbidden|not\ |too\ many|internal|service|unprocessable)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_DENIAL = re.compile(
    r"permission|denied|forbidden|unauthori[sz]ed|not (?:allowed|permitted|authori[sz]ed)"
    r"|\b40[13]\b",
    re.IGNORECASE,
)
_BUG = re.compile(r"(?:Key|Index|Attribute|Name|Type|Import|ZeroDivision|\w*Recursion)Error")
_CHOICES = re.compile(r"one of|\b(?:values|options|choices)\b| or ")

_LEVEL = r"(?:\[(?i:info|debug|warn|error)\]|INFO|DEBUG|WARN|ERROR)"
_OUTPUT = re.compile(
    rf"""
      # A shell's prompt or a traceback, up to a blank line or to the user's "No, …".
      ^[ ]*(?:[➜❯]\ |>>>\ |[\w.-]+@[\w.-]+:\S*[$#]\ |PS\ [A-Z]:|Traceback\ \(
        |(?<!:\n)\$\ [a-z./](?![^\n]*\ (?:should|must|are|is)\ ))
      .*(?:\n(?!(?i:no|nope|wrong)[,.!]|I\b|(?i:please)\b)[^\S\n]*+\S.*)*
      # One line: a stack frame, an exception, a log entry, a path, a numbered diff or a drawing.
    | ^[ ]*(?:at\ .*\.[a-z]+(?::\d+)+\)?$|File\ ".*",\ line\ \d
        |[\w.]+(?:Error|Exception|Warning):\s|(?:\[?[\d :.,TZ-]{{8,30}}\]?\ )?{_LEVEL}\s
        |(?<!:\n)['"]?[~.]?/[^\s/]++/\S++[ ]*$|[+-][ ]*\d+\ \ ?[-|]\s|[\u2500-\u259f\u2800-\u28ff]
      ).*
    """,
    re.MULTILINE | re.VERBOSE,
)


def without_output(text: str) -> str:
    """The text without what a program printed, where it was pasted with no code fence."""
    parts = re.split(f"({FENCED})", text)
    parts[::2] = (_OUTPUT.sub("", part) for part in parts[::2])
    return "".join(parts).strip()


def looks_like_an_error(result: str) -> bool:
    return bool(_ERROR.match(result))


def is_transient(error: str) -> bool:
    """Whether it is an outage or a rate limit, which the same call may get past later."""
    return bool(_TRANSIENT.search(error))


def is_denial(error: str) -> bool:
    return bool(_DENIAL.search(error))


def is_bug(error: str) -> bool:
    """Whether it is a fault in the program, which no prompt can mend."""
    return bool(_BUG.match(error))


def states_a_constraint(error: str) -> bool:
    return bool(_CONSTRAINT.search(error))


def offers_choices(error: str) -> bool:
    return bool(_CHOICES.search(error))


def safe_error_text(
    error: str, called: Collection[str] = (), arguments: Collection[str] = ()
) -> str:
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
    return bool(_CONSTRAINT.search(sentence) and is_on_subject)


def _unwrapped(error: str) -> str:
    text = _LABEL.sub("", _WRAPPING.sub("", error).strip())[:_SCAN_CHARS]
    return _REPR.sub(r"\2", text).replace("\\n", "\n")


def _diagnostic_start(sentence: str) -> str:
    kept = ""
    for clause in re.split(r"(?<=[,;:])(?= )|(?= [-–—(\[<] ?)|(?= (?:and|so|then) )", sentence):
        describes = _FAULT.search(clause) or _CONSTRAINT.search(clause)
        if gives_orders(clause) or not (describes or len(clause.split()) <= (3 if kept else 5)):
            break
        kept += clause
    return kept
