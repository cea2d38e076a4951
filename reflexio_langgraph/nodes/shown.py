"""What the models were shown. A run records no more, so that the application's redaction holds."""

import string
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from reflexio_langgraph.nodes import chat
from reflexio_langgraph.records import Message
from reflexio_langgraph.retrieval.block import strip_lessons

UNSEEN = "[…]"
# Messages further back than this were noted at an earlier call, or are too old to be recorded.
_RECENT = 48
_ALIKE = 0.6


@dataclass(slots=True)
class Shown:
    texts: set[str] = field(default_factory=set)
    _by_id: dict[str, str] = field(default_factory=dict)
    _results: set[tuple[str, str]] = field(default_factory=set)
    """Each tool result's call id and text."""
    _altered: set[str] = field(default_factory=set)

    def note(self, prompt: Sequence[Any]) -> None:
        for message in prompt[-_RECENT:]:
            self.texts.add(text := chat.text(message))
            if key := chat.identity(message):
                self._by_id[key] = text
            if key := chat.field(message, "tool_call_id"):
                self._by_id[key] = text
                self._results.add((key, text))

    def drop_shared_ids(self, state: Sequence[Any], called: Iterable[str | None]) -> None:
        """Some servers give many calls one id, which then tells no result from another."""
        results = [(key, chat.text(m)) for m in state if (key := chat.field(m, "tool_call_id"))]
        counts = Counter[str | None](key for key, _ in results) | Counter(called)
        shared = {key for key, count in counts.items() if key and count > 1}
        self._by_id = {key: text for key, text in self._by_id.items() if key not in shared}
        self._altered = shared & {key for key, _ in self._results.difference(results)}

    def may_have_altered(self, result: Message) -> bool:
        """Whether a model got, under this result's shared id, a text that the state lacks."""
        return result.tool_call_id in self._altered

    def has(self, message: Message) -> bool:
        return self._under_its_id(message) is not None or message.content in self.texts

    def copy_of(self, message: Message) -> Message:
        """The message as a model got it, if one did and it can be told by its id."""
        shown = self._under_its_id(message)
        if shown is None or message.content in shown:
            return message
        return message.replace(content=strip_lessons(shown))

    def part_of(self, message: Message) -> Message:
        """The message without the words that no model got.

        The prompt itself would not do: a template's words must not pass for the user's.
        """
        if self.has(message):
            return self.copy_of(message)
        if any(message.content in text for text in self.texts):
            return message
        shown = {word for text in self.texts for word in _words(text)}
        kept = [UNSEEN]
        for word in message.content.split():
            if _bare(word) in shown:
                kept.append(word)
            elif kept[-1] != UNSEEN:
                kept.append(UNSEEN)
        return message.replace(content=" ".join(kept[1:]) or UNSEEN)

    def _under_its_id(self, message: Message) -> str | None:
        return self._by_id.get(message.tool_call_id or "", self._by_id.get(message.id or ""))


def holds(message: Any, request: Any) -> bool:
    """Whether a prompt's message holds the request, perhaps with some words redacted."""
    said, asked = chat.text(message), chat.text(request).strip()
    if asked in said or chat.identity(message) == (chat.identity(request) or ""):
        return True
    wanted = _words(asked)
    return len(wanted & _words(said)) >= _ALIKE * len(wanted)


def _words(text: str) -> set[str]:
    return set(map(_bare, text.split()))


def _bare(word: str) -> str:
    return word.strip(string.punctuation).casefold()
