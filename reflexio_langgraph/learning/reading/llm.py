"""Read a user's turns with an LLM, and check what it says against what they said.

It is never shown a tool's result or pasted text, and it never picks a source.
"""

import json
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance import Decided
from reflexio_langgraph.governance.comparison import Similarity
from reflexio_langgraph.learning.reading.turns import (
    Conversation,
    Reading,
    Taught,
    Turn,
    Withdrawn,
)
from reflexio_langgraph.limits import clip
from reflexio_langgraph.prompts import json_line, render
from reflexio_langgraph.prompts.transcript import PHRASE_CHARS, phrase
from reflexio_langgraph.records import Lesson, Message
from reflexio_langgraph.text.dates import is_about_tomorrow, spelled
from reflexio_langgraph.text.grounding import addresses, is_quoted, unsaid
from reflexio_langgraph.text.own_words import is_acknowledgement, prose
from reflexio_langgraph.text.requests import is_question, narrates, says_for_good, subject_of
from reflexio_langgraph.text.sentences import sentences
from reflexio_langgraph.text.terms import terms

WINDOW_TURNS = 8
WINDOW_CHARS = 4_000
CONTEXT_TURNS = 2
TURN_CHARS = 2_000
REPLY_CHARS = 500
SAVED_LESSONS = 8
ITEMS = 8  # For one turn. A small model that repeats itself then still ends within its limit.
EXAMPLES = 3
LONG_QUOTE_TERMS = 8
TYPOS = 0.8  # The share of its characters that a mended quote keeps.
SAME_SUBJECT = 0.15

_AS_ENUM = WithJsonSchema({"type": "string", "enum": ["forget"]})  # Not every provider has `const`.


class Found(BaseModel):
    quote: str
    lesson: str
    kind: Literal["rule", "fact", "standing"]
    when: str
    examples: list[str] = Field(default=[], json_schema_extra={"maxItems": EXAMPLES})
    until: str | None = None
    repeats: str | None = None
    replaces: str | None = None


class Withdrawal(BaseModel):
    quote: str
    id: str


# An entry has one of these three shapes, by what its turn is. Given one shape for all, a small
# model calls a turn a statement and then lists no lesson.
class Teaching(BaseModel):
    # Asked for, though a reply without it is still read.
    model_config = ConfigDict(json_schema_extra={"required": ["turn", "is", "lessons"]})

    turn: int
    gist: str = ""
    is_: Literal["correction", "statement"] = Field(alias="is")
    lessons: list[Found] = Field(default=[], json_schema_extra={"minItems": 1, "maxItems": ITEMS})
    withdraw: list[Withdrawal] = Field(default=[], json_schema_extra={"maxItems": ITEMS})


class Forgetting(BaseModel):
    turn: int
    gist: str = ""
    is_: Annotated[Literal["forget"], _AS_ENUM] = Field(alias="is")
    lessons: SkipJsonSchema[list[Found]] = []
    withdraw: list[Withdrawal] = Field(default=[], json_schema_extra={"maxItems": ITEMS})


class NoLesson(BaseModel):
    turn: int
    gist: str = ""
    is_: Literal["task", "complaint", "not_theirs", "private"] = Field(alias="is")


Entry = Teaching | Forgetting | NoLesson


class Entries(BaseModel):
    turns: list[Entry]


@cache
def _entries(count: int) -> type[Entries]:
    """The reply's schema, fixed at `count` entries so that a small model skips no turn."""
    size: dict[str, Any] = {"minItems": count, "maxItems": count}
    return create_model(
        "Entries", __base__=Entries, turns=(list[Entry], Field(json_schema_extra=size))
    )


class Confirmation(BaseModel):
    worth_learning: bool


def read(ctx: Context, conversation: Conversation) -> Reading:
    reading = Reading()
    for window in windows(conversation):
        shown = transcript(conversation, window)
        if not is_worth_reading(ctx, shown):
            continue
        saved = _saved(ctx, conversation, window, reading)
        lines = [
            _line(today=f"{conversation.today:%A %Y-%m-%d}"),
            *(_line(saved=key, lesson=clip(each.do, REPLY_CHARS)) for key, each in saved.items()),
        ]
        reply = ctx.ask(
            "generation",
            "\n".join((*lines, shown)),
            _entries(len(window)),
            system=render("extract", ctx.settings),
            max_tokens=1_024 + 384 * len(window),
        )
        for entry in sorted(reply.turns, key=lambda entry: entry.turn):
            if 1 <= entry.turn <= len(window):
                _note(ctx, reading, conversation, entry, window, saved, shown)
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


def transcript(conversation: Conversation, window: Sequence[Turn]) -> str:
    """The window's turns, numbered, each after what the agent last did, and a few turns before."""
    numbers = {turn.place: number for number, turn in enumerate(window, 1)}
    context = conversation.before(window[0], CONTEXT_TURNS)
    lines, start = [], context[0].place if context else 0
    for turn in (*context, *window):
        lines += _agents_part(conversation.run.messages[start : turn.place])
        if turn.place in numbers:
            lines.append(_line(turn=numbers[turn.place], user=clip(turn.said, TURN_CHARS)))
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


def _note(
    ctx: Context,
    reading: Reading,
    conversation: Conversation,
    entry: Entry,
    window: Sequence[Turn],
    saved: dict[str, Lesson],
    shown: str,
) -> None:
    """Add to the reading as much of the model's entry as the conversation bears out."""
    turn = window[entry.turn - 1]
    if entry.is_ in ("complaint", "correction"):
        reading.corrections.append(turn.place)
    if isinstance(entry, NoLesson):
        return
    ids = {key: lesson.id for key, lesson in saved.items()}
    reading.items += [
        Withdrawn(ids[each.id])
        for each in entry.withdraw
        if each.id in ids
        and _holds(turn, order := _meant(each.quote, turn, saved), entry)
        and _may_mean(ctx, order, saved[each.id])
    ]
    for found in (_requoted(each, turn, saved) for each in entry.lessons):
        source = next((each for each in (turn, *window) if _holds(each, found.quote, entry)), None)
        if source is None or narrates(found.lesson) or _is_copied(found, saved):
            continue
        until = _day(found.until)
        if until is None and found.kind == "fact" and is_about_tomorrow(found.lesson):
            until = conversation.today + timedelta(1)
        earlier = [saved[key].do for key in (found.repeats, found.replaces) if key in saved]
        own = "\n".join((*(each.said for each in conversation.turns), *earlier))
        text = found.lesson.strip()
        is_founded = text and not (
            unsaid(text, f"{own}\n{_texts(shown)}\n{until and spelled(until)} {until}")
            or _misses_the_point(text, found.quote)
            or any(not is_quoted(address, own) for address in addresses(text))
        )
        if not is_founded and is_question(found.quote) and not says_for_good(found.quote):
            continue
        draft = conversation.draft(
            source,
            text if is_founded else found.quote.strip(),
            quote=found.quote.strip(),
            is_fact=found.kind != "rule",
            standing=found.kind == "standing",
            when=phrase(found.when),
            wordings=[phrase(example) for example in found.examples[:EXAMPLES]],
            until=until,
        )
        if any(each.draft.do == draft.do for each in reading.taught()):
            continue
        decided = Decided(ids.get(found.repeats or ""), ids.get(found.replaces or ""))
        reading.items.append(Taught(draft, decided))


def _meant(quote: str, turn: Turn, saved: dict[str, Lesson]) -> str:
    """The user's words behind a quote whose typos were mended, or that is of a saved lesson."""
    if is_quoted(quote, turn.said):
        return quote
    said = sentences(turn.said)
    if len(said) == 1 and any(is_quoted(each.do, quote) for each in saved.values()):
        return turn.said
    return next(iter(get_close_matches(quote, said, 1, TYPOS)), quote)


def _requoted(found: Found, turn: Turn, saved: dict[str, Lesson]) -> Found:
    """With the quote that was meant. Text copied from a saved lesson then gives way to it."""
    if (quote := _meant(found.quote, turn, saved)) == found.quote:
        return found
    lesson = "" if _is_saved(found, saved) else found.lesson
    return found.model_copy(update={"quote": quote, "lesson": lesson})


def _is_saved(found: Found, saved: dict[str, Lesson]) -> bool:
    return any(found.lesson == each.do for each in saved.values())


def _is_copied(found: Found, saved: dict[str, Lesson]) -> bool:
    """Whether a saved lesson comes back as new, on the strength of words about something else."""
    shared = terms(found.lesson) & terms(found.quote)
    return _is_saved(found, saved) and not found.repeats and not shared


def _may_mean(ctx: Context, order: str, lesson: Lesson) -> bool:
    """Asked to forget what it never learned, a small model picks some other lesson."""
    subject, said = subject_of(order), f"{lesson.when}. {lesson.do}"
    if not subject or subject == terms(order):  # "Forget that", or not in English.
        return True
    return bool(subject & terms(said)) or Similarity(ctx)(order, said) >= SAME_SUBJECT


def _holds(turn: Turn, quote: str, entry: Entry) -> bool:
    """Only a correction may consist of code or of words in quotation marks."""
    if not is_quoted(quote, turn.said) or is_acknowledgement(quote):
        return False
    return entry.is_ == "correction" or is_quoted(prose(quote), prose(turn.said))


def _misses_the_point(lesson: str, quote: str) -> bool:
    """A small model sometimes says that the user wants changes, and not which."""
    said = terms(quote)
    return len(said) >= LONG_QUOTE_TERMS and len(said & terms(lesson)) <= len(said) / 4


def _texts(shown: str) -> str:
    lines = (json.loads(line) for line in shown.split("\n"))
    return "\n".join(text for line in lines for text in line.values() if isinstance(text, str))


def _day(text: str | None) -> date | None:
    try:
        return date.fromisoformat((text or "")[:10])
    except ValueError:
        return None


def _line(**fields: object) -> str:
    return json_line(fields)
