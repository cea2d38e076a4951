"""Training data that judges an answer: a chosen one beside a rejected one, or a KTO label."""

import re
from dataclasses import replace
from typing import Any

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.importers.formats.chats import TURNS, context_of, conversation
from reflexio_langgraph.importers.found import Conversation
from reflexio_langgraph.importers.turns import read_turns, turns_in
from reflexio_langgraph.records import Message
from reflexio_langgraph.text.names import Fields, first

_SPEAKER = re.compile(r"\n\n(Human|Assistant): ")


def read_preference(place: str, fields: Fields) -> Conversation | None:
    """The rejected answer is the agent's, and the chosen one an expert's."""
    chosen = first(fields, "chosen", "preferred_output")
    rejected = first(fields, "rejected", "non_preferred_output")
    if not (isinstance(chosen, str | list | dict) and isinstance(rejected, str | list | dict)):
        return None
    *before, worse = _whole(fields, rejected)
    better = _whole(fields, chosen)[-1]
    found = conversation(place, [*before, worse], context_of(fields), "preference pairs")
    if not better.content:
        return replace(found, passed=False).without("a chosen tool call")
    return replace(found, messages=(*before, worse.replace(expert=better.content)))


def read_labelled(place: str, fields: Fields) -> Conversation | None:
    """An answer apart from its prompt, which `label` calls good or bad."""
    if not (isinstance(fields.get("label"), bool) and fields.get("completion")):
        return None
    return conversation(place, _whole(fields, fields["completion"]), context_of(fields), "KTO")


def _whole(fields: Fields, answer: Any) -> tuple[Message, ...]:
    """The conversation that ends in an answer, which may or may not repeat its prompt."""
    messages = _messages("assistant", answer)
    if not any(message.role == "user" for message in messages):
        prompt = first(fields, "prompt", "question", "instruction", *TURNS, "input")
        messages = (*_messages("user", prompt), *messages)
    if len(messages) < 2 or messages[-1].role != "assistant":
        raise InputError("It needs a prompt, and answers that end with the assistant's turn.")
    return messages


def _messages(role: str, value: Any) -> tuple[Message, ...]:
    if not isinstance(value, str):
        return read_turns(turns_in(value))
    if not _SPEAKER.match(value):
        return (Message(role="user" if role == "user" else "assistant", content=value),)
    parts = _SPEAKER.split(value)[1:]
    return read_turns([[*pair] for pair in zip(parts[::2], parts[1::2], strict=True)])
