"""A run in flight: recall, put lessons into each model call, evaluate, and save.

`wrap`, the nodes and the middleware all take these same steps on one `LiveRun`.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from reflexio_langgraph.concurrency import Flow
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.config import Caller
from reflexio_langgraph.nodes.injection import Injector
from reflexio_langgraph.nodes.ownership import Origin, own_part
from reflexio_langgraph.nodes.recalling import Recaller
from reflexio_langgraph.nodes.recorder import Recorder, readable
from reflexio_langgraph.nodes.shown import holds
from reflexio_langgraph.nodes.threads import ThreadHistory
from reflexio_langgraph.nodes.turn import Turn
from reflexio_langgraph.outcomes.verdicts import Evaluator, ask_evaluator
from reflexio_langgraph.records import Attachment, Draft, Lesson, Message, Run, Verdict, new_id
from reflexio_langgraph.records.run import Ending
from reflexio_langgraph.text.names import mentions

_QUERY_CONTEXT = 8


Purpose = Literal["work", "choice", "upkeep"]
"""A choice picks from fixed options. Upkeep grades, guards or condenses, and gets no lessons."""


@dataclass(frozen=True, slots=True)
class ModelCall:
    path: tuple[str, ...]
    """The nodes, tools and sub-agents around it, outermost first."""
    tools: Sequence[Any] = ()
    purpose: Purpose = "work"
    labels: Sequence[str] = ()
    """What a choice picks from."""
    system: Any = None
    """Its system message, if that is not in its prompt."""


@dataclass(slots=True)
class DeliveryWatch:
    """One graph's record of whether its lessons reach a model, so that it is warned only once."""

    has_delivered: bool = False
    has_warned: bool = False


class LiveRun:
    """All that is known of a run, through all its attempts."""

    def __init__(
        self, caller: Caller, recorder: Recorder, origin: Origin, run_id: object = None
    ) -> None:
        self.id = str(run_id) if run_id else new_id()
        self.caller, self.ctx = caller, caller.ctx
        self.recorder, self.recaller = recorder, Recaller(caller)
        self.turn = Turn(caller, recorder, origin, self.id)
        self.traced: set[str] = set()
        """The attached texts that tracers have been shown."""
        self._verdicts: list[Verdict] = []
        self._keeps_setup = bool(caller.dry_run) or self.ctx.models.has("coach")

    # Recalling

    def recall(self, messages: Sequence[Message], *, retrieve: bool = True) -> Flow[None]:
        """Load the thread and the lessons, once. The nodes leave the search to a later step."""
        read: list[ThreadHistory] = []  # Kept even if the rest then fails.

        def conversation() -> Sequence[Message]:
            read.append(self.turn.load())
            self.turn.take_back_edited(read[0].previous)
            return self._with_earlier_turns(messages, read[0].previous)

        if not self.recaller.has_begun:
            yield from self.recaller.begin(conversation, retrieve=retrieve)
            self.turn.settle(read[0] if read else None)
            if not self.caller.learn:  # Marked now, in case the process dies in mid-turn.
                yield from self.turn.save_without_run()

    def _read_thread(self) -> Flow[None]:
        if not self.turn.is_read:
            self.turn.settle((yield from self.recaller.deadline.read(self.turn.load)))

    def _with_earlier_turns(
        self, messages: Sequence[Message], previous: Run | None
    ) -> Sequence[Message]:
        if not messages:
            return messages
        asks_a_model = self.ctx.models.has("pre_retrieval")
        if asks_a_model:
            run = Run(
                user_id=self.caller.user_id, messages=tuple(messages), start=len(messages) - 1
            )
            messages = own_part(self.caller, run, Origin(), previous).messages
        elif self.caller.thread_id and previous and all(m.role != "assistant" for m in messages):
            messages = [*previous.messages, *messages]
        if self.ctx.redact or asks_a_model:
            return [m.replace(content=self.ctx.clean(m.content)) for m in messages]
        return messages

    # Calling a model

    def deliver(
        self, prompt: Sequence[Any], call: ModelCall
    ) -> Flow[tuple[list[Any], list[Attachment]]]:
        """A copy of a model's messages with lessons attached, and those attachments.

        New ones go with the message that holds the request. A sub-agent's task, a rewritten query
        or a summary does not hold it, and there they go with the last human message. A call that
        gets no lessons still loses the thinking that relied on them.
        """
        try:
            if self.turn.injector.is_in(prompt):
                return list(prompt), []
            self.recorder.shown.note(prompt)
            sent, attachments = list(prompt), list[Attachment]()
            if call.purpose != "upkeep":
                sent, attachments = yield from self._attach(prompt, call)
            yield from self._read_thread()
            return self.turn.seals.vouched_for(sent), attachments
        except Exception as error:  # noqa: BLE001 - the model is still called
            self.ctx.fault("delivery", error)
        with suppress(Exception):  # The fault may lie in the prompt itself.
            prompt = self.turn.seals.vouched_for(prompt)
        return list(prompt), []

    def note_system_prompt(self, prompt: Sequence[Any]) -> None:
        """A node may add its system prompt only after `with_lessons`."""
        is_due = self._keeps_setup and not self.recorder.instructions
        if is_due and self.turn.injector.reached_a_model:
            self.recorder.note_setup(prompt, ())

    def _attach(
        self, prompt: Sequence[Any], call: ModelCall
    ) -> Flow[tuple[list[Any], list[Attachment]]]:
        if self._keeps_setup and call.purpose == "work":
            self.recorder.note_setup([call.system, *prompt], call.tools)
        if self.recorder.resumed:
            yield from self._read_thread()
        target, is_request = self._target(prompt)
        if target is not None and not self.recaller.has_begun:
            yield from self.recall(self._conversation(prompt, target))
        yield from self._read_thread()
        if not self.caller.recall or (call.purpose == "choice" and not self._bears_on(call)):
            return list(prompt), []
        select = partial(self.recaller.select, chat.tool_names(call.tools))
        return self.turn.injector.deliver(prompt, select, target, "/".join(call.path), is_request)

    def _bears_on(self, choice: ModelCall) -> bool:
        """Whether a case was recalled, or a rule that names one of the labels."""
        recall = self.recaller.select()
        labels = [each for each in choice.labels if each.casefold() not in ("yes", "no")]
        return recall.has_cases or any(mentions(e.do, x) for e in recall.lessons for x in labels)

    def _target(self, prompt: Sequence[Any]) -> tuple[int | None, bool]:
        """The index of the human message that takes new lessons, and whether it is the request."""
        request = self._request()
        humans = (at for at in reversed(range(len(prompt))) if chat.is_human(prompt[at]))
        last = holder = next(humans, None)
        while holder is not None and request is not None and not holds(prompt[holder], request):
            holder = next(humans, None)
        target = last if holder is None else holder
        # What a model answered before the pause must stay as it was, while the model can read it.
        if self.recorder.resumed and self.turn.past.is_stored:
            answers = [each for each in prompt[target:] if chat.role(each) == "assistant"]
            if answers and not any(map(chat.has_compaction, prompt[target:])):
                target = None
        return target, holder is not None

    def _request(self) -> Any:
        """The user's message that the run is answering, if that is known."""
        previous = self.turn.past.previous
        return self.recorder.request() or (
            previous.request if previous and self.recorder.resumed else None
        )

    def _conversation(self, prompt: Sequence[Any], target: int) -> list[Message]:
        """What to search with, once the model is being called: never a template's own words."""
        request, said = self._request(), chat.text(prompt[target])
        # Behind middleware the request may be raw, and only the prompt's copy of it is redacted.
        is_redacted = request and chat.text(request) not in said and holds(prompt[target], request)
        asked = said if is_redacted or not request else chat.text(request)
        return readable([*prompt[max(0, target - _QUERY_CONTEXT) : target], asked])

    # Finishing

    def record(
        self, output: Any, ending: Ending = "finished", error: str | None = None
    ) -> Flow[Run | None]:
        """The run so far, with the history that its state holds. `own_part` is what is stored."""
        yield from self._read_thread()
        previous = self.turn.past.previous
        if previous and (self.recorder.resumed or ending != "finished"):
            self.recorder.skip_stored(previous)
        paused = previous if previous and previous.ending == "paused" else None
        carried = paused if self.recorder.resumed and self.caller.recall else None
        given = {e.lesson_id: e.replace(tokens=0) for e in carried.given} if carried else {}
        run = Run(
            id=self.id,
            at=self.recorder.began_at,
            user_id=self.caller.user_id,
            thread_id=self.caller.thread_id,
            project=self.caller.project,
            agent_version=self.caller.agent_version,
            tags=self.caller.tags,
            output=output,
            error=error,
            ending=ending,
            given=tuple((given | self.recaller.looked_up | self.turn.injector.given()).values()),
            lesson_tokens=self.turn.injector.tokens,
            held_out=self.recaller.held_out or bool(carried and carried.held_out),
        )
        try:
            return self.recorder.transcribe(run)
        except Exception as problem:  # noqa: BLE001 - a state may hold anything
            self.ctx.fault("save", problem)
            return None

    def evaluate(self, evaluator: Evaluator | None, run: Run) -> Flow[Verdict | None]:
        previous = self.turn.past.previous
        if previous and self.caller.thread_id and not run.start:  # The state keeps no history.
            run = run.replace(
                messages=previous.messages + run.messages, start=len(previous.messages)
            )
        verdict = yield from ask_evaluator(self.ctx, evaluator, run)
        self._verdicts += [verdict] if verdict else []
        return verdict

    def check_delivery(self, watch: DeliveryWatch) -> None:
        """Count a run whose recalled lessons reached no model, and log a graph's first."""
        if self.caller.dry_run:
            return
        if self.turn.injector.reached_a_model:
            watch.has_delivered = True
            return
        lessons = self.recaller.select().lessons
        # A graph that is wired rightly may still answer some turns without a model.
        if not lessons or (watch.has_delivered and not self.recorder.shown.texts):
            return
        if watch.has_warned:
            self.ctx.counters.add(self.ctx.ledger.layout, "faults.undelivered")
            return
        watch.has_warned = True
        self.ctx.fault(
            "undelivered",
            f"{len(lessons)} recalled lesson(s) reached no model. Call "
            "with_lessons(messages) in the node that calls it, or pass inject_into or task to "
            "wrap. A node with a cache_policy never gets lessons. This is logged once a graph.",
        )

    def save(self, run: Run, drafts: Sequence[Draft] = ()) -> Flow[None]:
        run = run.replace(verdicts=tuple(self._verdicts), drafts=tuple(drafts))
        if self.caller.replayed:
            self.caller.replayed.runs.append(run)
        is_kept = self.caller.learn and not self.caller.dry_run
        yield from self.turn.save(run) if is_kept else self.turn.save_without_run(run)

    def start_again(self, recorder: Recorder, reflections: Sequence[Lesson]) -> None:
        """Forget an attempt, but not what was recalled for it."""
        self.recorder = self.turn.recorder = recorder
        self.turn.injector, self._verdicts = Injector(self.turn.past, self.id, reflections), []
