"""Pre-retrieval: a standalone query from the conversation.

A query has one reading of the request on each line, and a lesson scores as its best line. The
first line is always the user's own message, so that the gate can read it.
"""

import json
from collections.abc import Sequence

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ModelError
from reflexio_langgraph.limits import clip
from reflexio_langgraph.prompts import render
from reflexio_langgraph.records import Message, Record
from reflexio_langgraph.retrieval.block import strip_lessons
from reflexio_langgraph.text.own_words import is_acknowledgement
from reflexio_langgraph.text.requests import is_follow_up, request_likeness
from reflexio_langgraph.text.sentences import sentences

MAX_READINGS = 6
MODEL_SHARE = 0.4
"""Of the recall deadline, for each of the two optional model calls."""

_READING_CHARS = 800  # About one window of the embedder.
_PASTE_CHARS = 300
_SCANNED_CHARS = 100_000
_SENTENCES = 3
_EARLIER_TURNS = 6
_ANSWER_WORDS = 6


class _Rewrite(Record):
    query: str


def make_query(ctx: Context, messages: Sequence[Message]) -> str:
    """The query for the last user message."""
    *earlier, last = _dialogue(messages) or [Message(role="user")]
    readings = _readings(last.content)
    if not is_acknowledgement(readings[0]):
        needs_help = earlier or len(readings) > 1
        rewrite = needs_help and ctx.models.has("pre_retrieval") and _rewrite(ctx, [*earlier, last])
        if rewrite:
            readings.append(rewrite)
        elif antecedent := _antecedent(readings[0], earlier):
            readings.append(f"{antecedent} {readings[0]}")
    return "\n".join(dict.fromkeys(readings))


def _dialogue(messages: Sequence[Message]) -> list[Message]:
    """The last few things said, up to the user's last message, without our own text."""
    said: list[Message] = []
    for message in reversed(messages):
        if message.role == "user" or (said and message.role == "assistant" and message.content):
            said.append(message.replace(content=strip_lessons(message.content)))
            if len(said) > _EARLIER_TURNS:
                break
    return said[::-1]


def _readings(text: str) -> list[str]:
    """The message, and from a long one the sentences most likely to be its request."""
    if len(text) <= _PASTE_CHARS:
        return [_line(text)]
    parts = list(dict.fromkeys(sentences(clip(text, _SCANNED_CHARS))))
    ends = {*parts[:1], *parts[-1:]}
    likeness = {each: request_likeness(each) + 1.5 * (each in ends) for each in parts}
    best = sorted(filter(likeness.get, parts), key=lambda each: -likeness[each])
    return [_line(each) for each in (text, *best[:_SENTENCES])]


def _antecedent(request: str, earlier: Sequence[Message]) -> str | None:
    """The earlier request that this one continues, if it cannot stand alone."""
    asked = bool(earlier) and earlier[-1].content.rstrip().endswith("?")
    answers = asked and len(request.split()) <= _ANSWER_WORDS and not request.endswith("?")
    if not (answers or is_follow_up(request)):
        return None
    requests = [_line(each.content) for each in reversed(earlier) if each.role == "user"]
    requests = [each for each in requests if not is_acknowledgement(each)]
    standalone = [each for each in requests if not is_follow_up(each)]
    return next(iter(standalone or requests), None)


def _rewrite(ctx: Context, dialogue: Sequence[Message]) -> str | None:
    turns = [{each.role: clip(each.content, _READING_CHARS)} for each in dialogue]
    prompt = render("pre_retrieval", conversation=json.dumps(turns, ensure_ascii=False))
    timeout = ctx.settings.recall_deadline * MODEL_SHARE
    try:
        reply = ctx.ask("pre_retrieval", prompt, _Rewrite, max_tokens=200, timeout=timeout)
    except ModelError as error:
        ctx.fault("pre_retrieval", error)
        return None
    return _line(reply.query)


def _line(text: str) -> str:
    return " ".join(clip(text, _READING_CHARS).split())
