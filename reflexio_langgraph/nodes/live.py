"""A run in flight. The wrapper, the nodes and the middleware all take these same steps."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from reflexio_langgraph.concurrency import Call, Flow, write
from reflexio_langgraph.learning.intake import (
    is_rewrite,
    note_edits,
    save_run,
    without_others_turns,
)
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.approvals import rewritten_answers
from reflexio_langgraph.nodes.caller import Caller
from reflexio_langgraph.nodes.calls import ModelCall
from reflexio_langgraph.nodes.delivery import Delivery
from reflexio_langgraph.nodes.recollection import Recollection
from reflexio_langgraph.nodes.seen import holds
from reflexio_langgraph.nodes.threads import Sent, ThreadLog
from reflexio_langgraph.nodes.trail import Trail, readable, with_context
from reflexio_langgraph.nodes.verdicts import Evaluator, judge
from reflexio_langgraph.records import Draft, Given, Lesson, Message, Run, Verdict, new_id, now
from reflexio_langgraph.records.run import Ending

_QUERY_CONTEXT = 8


class LiveRun:
    def __init__(self, caller: Caller, trail: Trail, run_id: object = None) -> None:
        self.id = str(run_id) if run_id else new_id()
        self.caller, self.ctx, self.trail = caller, caller.ctx, trail
        self._log = None if caller.dry_run else ThreadLog.of(caller, [*trail.earlier, *trail.asked])
        self.recollection = Recollection(caller, self._log)
        self.looked_up: dict[str, Given] = {}
        """The lessons that the agent found with its own tool."""
        self.delivery = Delivery(self.ctx.settings, self.id)
        self._verdicts: list[Verdict] = []
        self._at = now()
        self._kept: Sent | None = None

    def deliver(self, prompt: Sequence[Any], call: ModelCall) -> Flow[list[Any]]:
        """A copy of a model's messages with lessons attached.

        New ones go with the message that holds the request. A sub-agent's task, a rewritten query
        or a summary does not hold it, and there they go with the last human message.
        """
        memory = self.recollection
        try:
            if self.delivery.is_in(prompt):
                return list(prompt)
            self.trail.seen.note(prompt)
            if self.trail.resumed:
                yield from memory.open()
            target, is_request = self._target(prompt)
            if target is not None and not memory.searched:
                yield from memory.search(self._conversation(prompt, target))
            yield from memory.open()
            if not self.caller.recall:
                return self.delivery.withhold(prompt, memory.past, target)
            if call.purpose == "choice" and not (memory.recall and memory.recall.has_cases):
                return list(prompt)
            recall = yield from memory.for_tools(call.tools if target is not None else frozenset())
            node = "/".join(call.path)
            return self.delivery.deliver(prompt, memory.past, recall, target, node, is_request)
        except Exception as error:  # noqa: BLE001 - the model is still called
            self.ctx.fault("delivery", error)
            return list(prompt)

    def keep_sent(self) -> Flow[None]:
        """Save the attachments now, for where nothing will be told if the run pauses or raises."""
        log, sent = self._log, self._sent(with_seals=True)
        if log and sent != self._kept and (sent.attachments or sent.seals):
            self._kept = sent
            ledger = self.ctx.ledger
            yield from write(self.ctx, lambda: ledger.transact(lambda tx: log.save(tx, sent)))

    def record(
        self, output: Any, ending: Ending = "finished", error: str | None = None
    ) -> Flow[Run | None]:
        """The run so far, without the context that the thread's previous run gives it."""
        yield from self.recollection.open()
        previous, recall = self.recollection.previous, self.recollection.recall
        paused = previous if previous and previous.ending == "paused" else None
        carried = paused if self.trail.resumed and self.caller.recall else None
        given = {each.lesson_id: each for each in carried.given} if carried else {}
        run = Run(
            id=self.id,
            at=self._at,
            user_id=self.caller.user_id,
            thread_id=self.caller.thread_id,
            agent_version=self.caller.agent_version,
            tags=self.caller.tags,
            output=output,
            error=error,
            ending=ending,
            given=tuple((given | self.looked_up | self.delivery.given).values()),
            held_out=any(each.held_out for each in (recall, carried) if each),
        )
        try:
            return self.trail.transcribe(run)
        except Exception as problem:  # noqa: BLE001 - a state may hold anything
            self.ctx.fault("save", problem)
            return None

    def in_context(self, run: Run) -> Run:
        previous = self.recollection.previous
        return with_context(run, previous, same_thread=self.caller.thread_id is not None)

    def evaluate(self, evaluator: Evaluator | None, run: Run) -> Flow[Verdict | None]:
        verdict = yield from judge(self.ctx, evaluator, self.in_context(run))
        self._verdicts += [verdict] if verdict else []
        return verdict

    def save(
        self, run: Run, drafts: Sequence[Draft] = (), *, saw_replies: bool = False
    ) -> Flow[None]:
        """Save the run and its thread together, and start the learning."""
        ctx, log = self.ctx, self._log
        run = run.replace(verdicts=tuple(self._verdicts), drafts=tuple(drafts))
        if self.caller.replayed:
            self.caller.replayed.runs.append(run)
        if self.caller.dry_run:
            return
        sent = self._sent(with_seals=self.trail.thought or not saw_replies)
        if self._kept and self._kept.seals == sent.seals:
            sent = replace(sent, seals=())

        def save_thread(tx: Transaction, run_id: str | None = None) -> None:
            if log:
                log.save(tx, sent, last_run_id=run_id)

        def save_both() -> None:
            linked = self.in_context(run)
            if linked.previous_id and not ctx.ledger.run(linked.previous_id):
                linked = run  # It was erased while this run was in flight.
            if (
                linked.messages == run.messages
            ):  # Its context is the state's, and not its user's own.
                linked = without_others_turns(ctx, linked)
            save_run(ctx, linked, also=save_thread)
            note_edits(ctx, run.user_id, self._edited_answers())

        if not self.caller.learn:
            yield from write(ctx, lambda: ctx.ledger.transact(save_thread))
        elif (yield from write(ctx, save_both)):
            yield Call(ctx.wake)

    def start_again(self, trail: Trail, reflections: Sequence[Lesson]) -> None:
        """Forget an attempt, but not what was recalled for it."""
        self.trail, self._verdicts = trail, []
        self.delivery = Delivery(self.ctx.settings, self.id, reflections)

    def _edited_answers(self) -> dict[str, str]:
        """The previous run's answers that read otherwise in the state that this one began with."""
        previous, state = self.recollection.previous, self.trail.first or self.trail.earlier
        wrote = {m.id: m.content for m in previous.messages[previous.start :]} if previous else {}
        reads = rewritten_answers(state[-len(wrote) - 2 :] if wrote else ())
        changed = {key: text for key, text in reads.items() if wrote.get(key, text) != text}
        return {key: text for key, text in changed.items() if is_rewrite(wrote[key], text)}

    def _target(self, prompt: Sequence[Any]) -> tuple[int | None, bool]:
        """The index of the human message that takes new lessons, and whether it is the request."""
        request = self._request()
        humans = [index for index, message in enumerate(prompt) if chat.is_human(message)][::-1]
        holder = next((at for at in humans if request is None or holds(prompt[at], request)), None)
        target = humans[0] if humans and holder is None else holder
        # What a model answered before the pause must stay as it was.
        if self.trail.resumed and any(chat.role(each) == "assistant" for each in prompt[target:]):
            target = None
        return target, holder is not None

    def _request(self) -> Any:
        """The user's message that the run is answering, if that is known."""
        previous = self.recollection.previous
        return self.trail.request() or (
            previous.request if previous and self.trail.resumed else None
        )

    def _conversation(self, prompt: Sequence[Any], target: int) -> list[Message]:
        """What to search with, once the model is being called: never a template's own words."""
        request, said = self._request(), chat.text(prompt[target])
        # Behind middleware the request may be raw, and only the prompt's copy of it is redacted.
        is_redacted = request and chat.text(request) not in said and holds(prompt[target], request)
        asked = said if is_redacted or not request else chat.text(request)
        return readable([*prompt[max(0, target - _QUERY_CONTEXT) : target], asked])

    def _sent(self, *, with_seals: bool) -> Sent:
        sent = self.delivery.sent(self.recollection.past, with_seals=with_seals)
        if self.caller.user_id is None:  # Anonymous callers share a record, but not reflections.
            return replace(sent, attachments=tuple(a for a in sent.attachments if not a.run_id))
        return sent
