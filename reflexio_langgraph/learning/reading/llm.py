"""Read a user's turns with an LLM. It is never shown a tool's result or pasted text."""

import json
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from reflexio_langgraph.context import Context
from reflexio_langgraph.learning.reading import local
from reflexio_langgraph.learning.reading.checks import Check
from reflexio_langgraph.learning.reading.entries import entries_for
from reflexio_langgraph.learning.reading.turns import (
    Conversation,
    Reading,
    Turn,
)
from reflexio_langgraph.limits import clip
from reflexio_langgraph.prompts import examples, json_line, render
from reflexio_langgraph.prompts.transcript import PHRASE_CHARS
from reflexio_langgraph.records import Lesson, Message
from reflexio_langgraph.text.own_words import is_acknowledgement

WINDOW_TURNS = 8
WINDOW_CHARS = 4_000
CONTEXT_TURNS = 2
TURN_CHARS = 2_000
REPLY_CHARS = 500
SAVED_LESSONS = 8

# The classifier's guesses, in the prompt's words. Without them a small model misses plain rules,
# and takes each answer to the agent's questions for a fact.
_HINTS = {
    "rule": "general_rule",
    "forget": "asks_to_forget",
    "private": "private",
    "play": "borrowed_words",
    "none": "this_task",
}


class Confirmation(BaseModel):
    worth_learning: bool


def read(ctx: Context, conversation: Conversation) -> Reading:
    reading = Reading()
    guesses = local.guesses(ctx, conversation)
    hints = {place: _HINTS.get(label, "personal_fact") for place, label in guesses.items()}
    for window in windows(conversation):
        shown = transcript(conversation, window, hints)
        if not is_worth_reading(ctx, shown):
            continue
        saved = _saved(ctx, conversation, window, reading)
        lines = [
            _line(today=f"{conversation.today:%A %Y-%m-%d}"),
            *(_line(saved=key, text=clip(each.do, REPLY_CHARS)) for key, each in saved.items()),
        ]
        reply = ctx.ask(
            "generation",
            "\n".join((*lines, shown)),
            entries_for(len(window)),
            system=render("extract", ctx.settings),
            examples=examples("extract"),
            max_tokens=1_024 + 384 * len(window),
        )
        check = Check(ctx, conversation, window, saved, _texts(shown))
        for entry in sorted(reply.turns, key=lambda entry: entry.turn):
            if 1 <= entry.turn <= len(window):
                check.note(entry, reading)
    return reading


def is_worth_reading(ctx: Context, shown: str) -> bool:
    """Ask the `should_learn` model, if there is one."""
    if not ctx.models.has("should_learn"):
        return True
    system = render("should_learn", ctx.settings)
    return ctx.ask("should_learn", shown, Confirmation, system=system, max_tokens=32).worth_learning


def windows(conversation: Conversation) -> Iterator[list[Turn]]:
    """The turns that are worth a call, in groups that one call can read."""
    window: list[Turn] = []
    for turn in conversation.new:
        if is_acknowledgement(turn.said):
            continue
        size = sum(min(len(each.said), TURN_CHARS) for each in (*window, turn))
        if len(window) == WINDOW_TURNS or size > WINDOW_CHARS:
            yield window
            window = []
        window.append(turn)
    if window:
        yield window


def transcript(conversation: Conversation, window: Sequence[Turn], hints: dict[int, str]) -> str:
    """The window's turns, numbered, each after what the agent last did, and a few turns before."""
    numbers = {turn.place: number for number, turn in enumerate(window, 1)}
    context = conversation.before(window[0], CONTEXT_TURNS)
    lines, start = [], context[0].place if context else 0
    for turn in (*context, *window):
        lines += _agents_part(conversation.run.messages[start : turn.place])
        if turn.place in numbers:
            hint = {"hint": hints[turn.place]} if turn.place in hints else {}
            lines.append(_line(turn=numbers[turn.place], user=clip(turn.said, TURN_CHARS), **hint))
        else:
            lines.append(_line(user=clip(turn.said, REPLY_CHARS)))
        start = turn.place
    return "\n".join(lines)


def _agents_part(messages: Sequence[Message]) -> list[str]:
    replies = [message for message in messages if message.role == "assistant"]
    calls = "; ".join(f"{call.name}({call.args})" for each in replies for call in each.tool_calls)
    said = next((each.content for each in reversed(replies) if each.content), "")
    parts = {"called": clip(calls, PHRASE_CHARS), "assistant": clip(said, REPLY_CHARS)}
    return [_line(**{name: text}) for name, text in parts.items() if text]


def _saved(
    ctx: Context, conversation: Conversation, window: Sequence[Turn], reading: Reading
) -> dict[str, Lesson]:
    """The lessons that the window may repeat, change or withdraw, under short ids."""
    texts = [turn.said for turn in (*conversation.before(window[0], 1), *window)]
    lessons = conversation.known(ctx, reading, texts, SAVED_LESSONS)
    return {f"L{number}": lesson for number, lesson in enumerate(lessons, 1)}


def _line(**fields: object) -> str:
    return json_line(fields)


def _texts(shown: str) -> str:
    lines = (json.loads(line) for line in shown.split("\n"))
    return "\n".join(text for line in lines for text in line.values() if isinstance(text, str))
