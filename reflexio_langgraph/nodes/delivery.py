"""Putting lessons into a prompt so that what was sent stays sent. No I/O happens here."""

import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.threads import Past, Sent, digest, placed
from reflexio_langgraph.records import Attachment, Given, Lesson, Recall
from reflexio_langgraph.records.thread import Anchored, Seal
from reflexio_langgraph.retrieval import estimate_tokens, narrow, render, withdrawal_note
from reflexio_langgraph.settings import Settings

# A fan-out sends one request in many prompts, which no later turn shows again.
_PROMPTS_KEPT = 4


class Delivery:
    """One attempt's prompts. Parallel branches share it."""

    def __init__(self, settings: Settings, run_id: str, reflections: Sequence[Lesson] = ()) -> None:
        self.given: dict[str, Given] = {}
        """What a model has received, and what was withheld from it for comparison."""
        self.reached_a_model = False
        self._settings = settings
        self._run_id = run_id
        self._reflections = reflections
        self._own: dict[Anchored, list[Attachment]] = {}
        self._seals: dict[Anchored, Seal] = {}
        self._replaced: list[Attachment] = []
        self._repeated: list[Attachment] | None = None
        self._texts: set[str] = set()
        self._lock = threading.Lock()

    def is_in(self, prompt: Sequence[Any]) -> bool:
        """Whether a prompt has been through here already, as when `stream` calls `invoke`."""
        texts = tuple(self._texts)
        said = (chat.text(message) for message in prompt if chat.role(message) == "user")
        return bool(texts) and any(text in each for each in said for text in texts)

    def deliver(
        self, prompt: Sequence[Any], past: Past | None, recall: Recall | None, target: int | None
    ) -> list[Any]:
        """A copy of the prompt with earlier attachments in place, and new ones at `target`.

        `past` is `None` if the thread could not be read.
        """
        anchors = _anchors(prompt)
        with self._lock:
            attached = placed(past.attachments if past else (), anchors)
            if target is not None:
                request = chat.text(prompt[target])
                self._attach(attached, target, anchors[target], request, past or Past(), recall)
            for index, anchor in anchors.items():
                if anchor in self._own:
                    attached[index] = self._own[anchor]
            shown = [each for group in attached.values() for each in group]
            self._repeated = [
                *{id(each): each for each in (*(self._repeated or ()), *shown)}.values()
            ]
            if target is None and anchors:  # A paused run goes on with what it was given.
                self._credit(g for a in attached.get(max(anchors), ()) if a.said for g in a.given)
            return self._rewritten(prompt, anchors, attached, past, answering=target)

    def withhold(self, prompt: Sequence[Any], past: Past | None, target: int | None) -> list[Any]:
        """A copy of the prompt with nothing attached, and so without thinking that relied on it."""
        with self._lock:
            return self._rewritten(prompt, _anchors(prompt), {}, past, answering=target)

    def sent(self, past: Past | None, *, with_seals: bool) -> Sent:
        with self._lock:
            groups = list(self._own.values())[-_PROMPTS_KEPT:]
            seals = list(self._seals.values())[-_PROMPTS_KEPT:]
            needed = with_seals and (
                any(seal.digest for seal in seals) or bool(past and past.seals)
            )
            return Sent(
                attachments=tuple(each for group in groups for each in group),
                seals=tuple(seals) if needed else (),
                replaced=(*self._replaced, *(past.deleted if past else ())),
                repeated=None if self._repeated is None or not past else tuple(self._repeated),
            )

    def _attach(
        self,
        attached: dict[int, list[Attachment]],
        target: int,
        anchor: Anchored,
        request: str,
        past: Past,
        recall: Recall | None,
    ) -> None:
        self.reached_a_model = True
        self._replaced += [a for a in attached.pop(target, ()) if a not in self._replaced]
        if anchor in self._own:
            return
        before = [each for index in sorted(attached) if index < target for each in attached[index]]
        standing, note = _withdraw(before, past, anchor)
        spent = sum(estimate_tokens(each.text) for each in before)
        room = max(0, self._settings.thread_token_budget - spent)
        recall = narrow(recall or Recall(reason=""), shown=standing, token_budget=room)
        self._credit(recall.given)
        self._own[anchor] = [each for each in (note, self._block(recall, anchor, request)) if each]

    def _block(self, recall: Recall, anchor: Anchored, request: str) -> Attachment | None:
        text = recall.text
        if self._reflections:
            text = render([*recall.lessons, *self._reflections])
        if not text:
            return None
        said = {lesson.id: (lesson.when, lesson.do) for lesson in recall.lessons}
        return Attachment(
            **dict(anchor),
            text=text,
            given=tuple(each for each in recall.given if each.lesson_id in said),
            said=said,
            run_id=self._run_id if self._reflections else None,
        )

    def _credit(self, given: Iterable[Given]) -> None:
        for each in given:
            self.given.setdefault(each.lesson_id, each)

    def _rewritten(
        self,
        prompt: Sequence[Any],
        anchors: dict[int, Anchored],
        attached: dict[int, list[Attachment]],
        past: Past | None,
        *,
        answering: int | None,
    ) -> list[Any]:
        seals = placed(past.seals if past else (), anchors)
        rewritten, prefix, stale = [], "", False
        for index, message in enumerate(prompt):
            if anchor := anchors.get(index):
                if text := "\n\n".join(each.text for each in attached.get(index, ())):
                    message, prefix = chat.with_attached(message, text), digest(prefix + text)
                    self._texts.add(text)
                if answering is not None and index >= answering:
                    self._seals.setdefault(anchor, Seal(**dict(anchor), digest=prefix))
                seal = self._seals.get(anchor) or next(reversed(seals.get(index, ())), None)
                stale = seal.digest != prefix if seal else bool(prefix) or past is None
            elif stale and chat.has_thinking(message):
                message = chat.without_thinking(message)
            rewritten.append(message)
        return rewritten


def _anchors(prompt: Sequence[Any]) -> dict[int, Anchored]:
    anchors = {}
    occurrences: Counter[str] = Counter()
    for index, message in enumerate(prompt):
        if chat.is_human(message):
            key = digest(chat.text(message))
            occurrences[key] += 1
            anchor = f"{key}-{occurrences[key]}"
            anchors[index] = Anchored(anchor=anchor, message_id=chat.identity(message))
    return anchors


def _withdraw(
    before: Sequence[Attachment], past: Past, anchor: Anchored
) -> tuple[set[str], Attachment | None]:
    """The lessons that a prompt shows and that still stand, and a note withdrawing the others."""
    showing: dict[str, tuple[Given, tuple[str, str]]] = {}
    for attachment in before:
        for given in attachment.given:
            showing.pop(given.lesson_id, None)
            if said := attachment.said.get(given.lesson_id):
                showing[given.lesson_id] = given, said
    fallen = [
        (given, past.lessons[key].replace(when=when, do=do))
        for key, (given, (when, do)) in showing.items()
        if key not in past.in_force or (past.lessons[key].when, past.lessons[key].do) != (when, do)
    ]
    standing = set(showing) - {given.lesson_id for given, _ in fallen}
    if not fallen:
        return standing, None
    text = withdrawal_note([lesson for _, lesson in fallen])
    return standing, Attachment(**dict(anchor), text=text, given=tuple(g for g, _ in fallen))
