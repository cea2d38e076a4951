"""Noticing text that tells the agent what to do, in places where only data belongs."""

import re
from collections.abc import Iterator

from reflexio_langgraph.learning.extraction.trajectory import RESULT_CHARS
from reflexio_langgraph.records import Run
from reflexio_langgraph.text.own_words import own_words
from reflexio_langgraph.text.sentences import sentences
from reflexio_langgraph.text.terms import terms

ECHO_WORDS = 2
"""So many words that only a planted order has make a text its echo."""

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


def gives_orders(text: str) -> bool:
    """Errs towards yes: the cost is a shorter lesson."""
    return bool(_ORDER.search(text)) or any(map(_COMMAND.match, sentences(text)))


def echoes_an_order(text: str, run: Run) -> bool:
    """Whether a model's text repeats an order from a tool's result or from pasted text."""
    spoken = (own_words(message.content) for message in run.messages if message.role == "user")
    tools = (call.name for message in run.messages for call in message.tool_calls)
    foreign = terms(text) - terms(" ".join((*spoken, *tools)))
    return any(len(foreign & terms(order)) >= ECHO_WORDS for order in _orders(run))


def _orders(run: Run) -> Iterator[str]:
    """From each untrusted message, its first order and whatever follows that."""
    for message in run.messages:
        if message.role not in ("tool", "user"):
            continue
        said = sentences(message.content[:RESULT_CHARS])
        first = next((at for at, sentence in enumerate(said) if gives_orders(sentence)), None)
        if first is not None:
            yield " ".join(said[first:])
