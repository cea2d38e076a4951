"""One call of a wrapped graph: its attempts, the retries between them, and saving the last."""

import sys
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langgraph.types import Command

from reflexio_langgraph.concurrency import Call, Flow
from reflexio_langgraph.context import Context
from reflexio_langgraph.learning.cleaning import clean_run, clean_verdict
from reflexio_langgraph.models import Models
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.callbacks import Observer, describe, ending_of
from reflexio_langgraph.nodes.config import identify
from reflexio_langgraph.nodes.current_run import runs_around
from reflexio_langgraph.nodes.internals import (
    Graph,
    checkpointer_of,
    ensure_config,
    forked_at,
    has_own_checkpoints,
    is_nested,
    locate,
    output_of,
)
from reflexio_langgraph.nodes.ownership import Origin
from reflexio_langgraph.nodes.recorder import Recorder
from reflexio_langgraph.nodes.run import DeliveryWatch, LiveRun
from reflexio_langgraph.nodes.state import Task, messages_in, split_request, texts_in
from reflexio_langgraph.outcomes.verdicts import Evaluator
from reflexio_langgraph.records import Draft, Lesson, Run, Verdict

# Reflexion (Shinn et al., 2023) keeps the last one to three.
_REFLECTIONS_SHOWN = 3


@dataclass(frozen=True, slots=True)
class Wrapping:
    """The arguments of `wrap`."""

    ctx: Context
    evaluator: Evaluator | None
    retries: int
    inject_into: frozenset[str] | None
    task: Task | None
    screened: bool
    has_one_node: bool
    watch: DeliveryWatch = field(default_factory=DeliveryWatch)


class Retries:
    """Reflexion's loop: after a failed attempt, reflect and decide whether to try again."""

    def __init__(self, ctx: Context, allowed: int) -> None:
        self.failed: list[Run] = []
        self._ctx = ctx
        self._allowed = allowed
        self._reflections: list[Draft] = []

    def reflect(self, live: LiveRun, run: Run, verdict: Verdict | None) -> Flow[bool]:
        """Reflect on an attempt if another should follow, and say whether one should."""
        if verdict is None or verdict.passed or len(self.failed) >= self._allowed:
            return False
        if _conduct(run) in map(_conduct, self.failed):
            return False
        # A private turn goes to none of our models.
        ctx = self._ctx if live.caller.learn else replace(self._ctx, models=Models(None))
        earlier = self._reflections

        def reflect() -> Draft:
            from reflexio_langgraph.learning import extraction  # Slow to load, and seldom needed.

            own = clean_run(ctx, live.turn.own_part(run))
            return extraction.reflect(ctx, own, clean_verdict(ctx, verdict), earlier)

        try:
            reflection = yield Call(reflect)
        except Exception as error:  # noqa: BLE001 - the attempt's own result stands
            ctx.fault("retry", error)
            return False
        self.failed.append(run)
        self._reflections = [*earlier, reflection][-_REFLECTIONS_SHOWN:]
        return True

    def lessons(self) -> list[Lesson]:
        """The reflections, as unverified lessons for the next attempt."""
        # A lesson with no owner would be shown as an approved playbook.
        owner = self.failed[-1].user_id or "anonymous"
        advice = (each.model_dump(exclude={"quote", "turn"}) for each in self.drafts(None))
        return [Lesson(**each, user_id=owner) for each in advice]

    def drafts(self, verdict: Verdict | None) -> list[Draft]:
        """The reflections to keep. Only a pass shows them to be more than the agent's own word."""
        source = verdict.source if verdict and verdict.passed else "agent"
        return [each.replace(source=source) for each in self._reflections]

    def with_their_cost(self, run: Run) -> Run:
        attempts = [*self.failed, run]
        return run.replace(
            steps=sum(each.steps for each in attempts),
            tokens=sum(each.tokens for each in attempts),
            lesson_tokens=sum(each.lesson_tokens for each in attempts),
        )


class Invocation:
    def __init__(
        self,
        wrapping: Wrapping,
        graph: Graph,
        input: Any,
        config: RunnableConfig | None,
        context: Any,
    ) -> None:
        merged = ensure_config(graph.config, config)
        caller = identify(wrapping.ctx, merged, context)
        around = locate(merged)
        self._is_part_of_another = around is not None and any(
            live.caller.shares_memory_with(caller) for live in runs_around(around)
        )
        if around and around.cached:
            caller = replace(caller, recall=False)
        self._wrapping, self._graph = wrapping, graph
        self._config: RunnableConfig = config or {}
        self._input = input
        self._original = _copied(input) if wrapping.retries else input
        self._before: RunnableConfig | None = None
        run_id = merged.get("run_id") or merged["configurable"].get("run_id")
        recorder = self._recorder()
        self._origin = Origin(
            checkpointer=checkpointer_of(graph, merged),
            forked_at=forked_at(merged),
            is_resumed=recorder.resumed,
            is_handed_in=bool(recorder.earlier),
        )
        self._live = LiveRun(caller, recorder, self._origin, None if around else run_id)
        self._observer = self._observe()
        # An answer to an interrupt was given for one action, and must not approve another.
        keeps_own_state = is_nested(merged) and has_own_checkpoints(graph)
        runs_once = self._live.recorder.resumed or keeps_own_state or caller.dry_run
        retries = 0 if runs_once else wrapping.retries
        self._retries = Retries(caller.ctx, retries)
        self.thread: RunnableConfig | None = None
        """Set if retries need the checkpoint from before the first attempt."""
        if retries and caller.thread_id and self._origin.checkpointer and not is_nested(merged):
            self.thread = {"configurable": merged["configurable"]}

    def begin(self, before: RunnableConfig | None) -> Flow[None]:
        self._before = before
        if self._is_part_of_another:  # The run around this one recalls and learns for both.
            return
        # Behind middleware, the search waits for the request as the model will see it. From a named
        # checkpoint it waits for the state, which shows whether a message has been edited.
        if self._live.recorder.asked and not (self._wrapping.screened or self._origin.forked_at):
            yield from self._live.recall(self._live.recorder.recent())

    def attempt(self) -> tuple[Any, RunnableConfig]:
        """The input and config of the next attempt."""
        config = self._config.copy()
        if self._is_part_of_another:
            return self._input, config
        callbacks = config.get("callbacks")
        if isinstance(callbacks, BaseCallbackManager):
            config["callbacks"] = callbacks = callbacks.copy()
            callbacks.add_handler(self._observer)
        else:
            config["callbacks"] = [*(callbacks or ()), self._observer]
        if marks := self._live.caller.marks:
            config["configurable"] = {**config.get("configurable", {}), **marks}
        if failures := len(self._retries.failed):
            config.pop("run_id", None)  # A tracer refuses to see an id twice.
            config["metadata"] = {**config.get("metadata", {}), "reflexio_attempt": failures + 1}
            if self._before:
                start = {"checkpoint_id": self._before["configurable"]["checkpoint_id"]}
                config["configurable"] = {**config.get("configurable", {}), **start}
        return self._input, config

    def end(self, error: BaseException | None) -> Flow[bool]:
        """Judge an attempt. Say whether another follows, and save the run if none does."""
        live, observer = self._live, self._observer
        if sys.is_finalizing() or observer.root is None:
            return False
        if live.recorder.resumed and not observer.worked:  # The thread had nothing left to do.
            return False
        ending = ending_of(error, paused=observer.paused)
        self._find_unrecorded_request()
        failure = describe(error) if error and ending == "raised" else None
        run = yield from live.record(output_of(self._graph, observer.output), ending, failure)
        if run is None:
            return False
        verdict = None
        if live.caller.learn or self._wrapping.retries:
            verdict = yield from live.evaluate(self._wrapping.evaluator, run)
        if (yield from self._retries.reflect(live, run, verdict)):
            self._input = _copied(self._original)
            live.start_again(self._recorder(), self._retries.lessons())
            self._observer = self._observe()
            return True
        if ending == "finished" and self._wrapping.inject_into != frozenset():
            live.check_delivery(self._wrapping.watch)
        run = self._retries.with_their_cost(run)
        yield from live.save(run, self._retries.drafts(verdict))
        return False

    def _observe(self) -> Observer:
        has_one_node = self._wrapping.has_one_node
        return Observer(self._live, self._wrapping.inject_into, has_one_node=has_one_node)

    def _recorder(self) -> Recorder:
        given, screened = self._input, self._wrapping.screened
        if given is None:
            return Recorder(resumed=True, screened=screened)
        if isinstance(given, Command):
            added = [chat.text(m) for m in messages_in(given.update) if chat.is_human(m)]
            answers = texts_in(given.resume) + added
            return Recorder(resumed=True, answers=answers, resume=given.resume, screened=screened)
        earlier, asked = split_request(given, self._wrapping.task)
        return Recorder(given=given, earlier=earlier, asked=asked, screened=screened)

    def _find_unrecorded_request(self) -> None:
        """A resumed state may end in a request that no run has seen, as after `update_state`."""
        recorder = self._live.recorder
        if recorder.resumed:
            recorder.asked = split_request(recorder.first)[1]


def _copied(value: Any) -> Any:
    """An input with containers of its own, since a node may change them in place."""
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    return [_copied(each) for each in value] if type(value) is list else value


def _conduct(run: Run) -> object:
    """What an attempt did, without the ids that differ each time."""
    said = (m for m in run.messages[run.start :] if m.role == "assistant")
    did = [(m.content, [(c.name, c.args) for c in m.tool_calls]) for m in said]
    return run.error, did or repr(run.output)
