"""One call of a wrapped graph, from its first attempt to the saving of its last."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.pregel import Pregel
from langgraph.types import Command

from reflexio_langgraph.concurrency import Flow
from reflexio_langgraph.context import Context
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.caller import identify
from reflexio_langgraph.nodes.internals import checkpointer_of, ensure_config, is_nested, locate
from reflexio_langgraph.nodes.live import LiveRun
from reflexio_langgraph.nodes.lookup import runs_around
from reflexio_langgraph.nodes.observer import Observer, describe
from reflexio_langgraph.nodes.payloads import Task, messages_in, split_request, texts_in
from reflexio_langgraph.nodes.retry import Retries
from reflexio_langgraph.nodes.trail import Trail
from reflexio_langgraph.nodes.undelivered import Undelivered
from reflexio_langgraph.nodes.verdicts import Evaluator
from reflexio_langgraph.records.run import Ending

Graph: TypeAlias = Pregel[Any, Any, Any, Any]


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
    undelivered: Undelivered = field(default_factory=Undelivered)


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
        self._replays = bool(merged["configurable"].get("checkpoint_id"))
        run_id = merged.get("run_id") or merged["configurable"].get("run_id")
        self._live = LiveRun(caller, self._trail(), None if around else run_id)
        self._observer = self._observe()
        # An answer to an interrupt was given for one action, and must not approve another.
        keeps_own_state = is_nested(merged) and graph.checkpointer is True
        runs_once = self._live.trail.resumed or keeps_own_state or caller.dry_run
        retries = 0 if runs_once else wrapping.retries
        self._retries = Retries(caller.ctx, retries)
        self.thread: RunnableConfig | None = None
        """Set if retries need the checkpoint from before the first attempt."""
        if (
            retries
            and caller.thread_id
            and checkpointer_of(graph, merged)
            and not is_nested(merged)
        ):
            self.thread = {"configurable": merged["configurable"]}

    def begin(self, before: RunnableConfig | None) -> Flow[None]:
        self._before = before
        if self._is_part_of_another:  # The run around this one recalls and learns for both.
            return
        # Behind middleware, the search waits for the request as the model will see it.
        if self._live.trail.asked and not self._wrapping.screened:
            yield from self._live.recollection.search(self._live.trail.recent())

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
        if live.trail.resumed and not observer.worked:  # The thread had nothing left to do.
            return False
        ending = _ending(error, paused=observer.paused)
        self._find_unrecorded_request()
        failure = describe(error) if error and ending == "raised" else None
        run = yield from live.record(self._output(), ending, failure)
        if run is None:
            return False
        verdict = None
        if live.caller.learn or self._wrapping.retries:
            verdict = yield from live.evaluate(self._wrapping.evaluator, run)
        if (yield from self._retries.reflect(live.in_context(run), verdict)):
            self._input = _copied(self._original)
            live.start_again(self._trail(), self._retries.lessons())
            self._observer = self._observe()
            return True
        if ending == "finished" and self._wrapping.inject_into != frozenset():
            self._wrapping.undelivered.check(live)
        run = self._retries.with_their_cost(run)
        yield from live.save(run, self._retries.drafts(verdict), saw_replies=True)
        return False

    def _observe(self) -> Observer:
        has_one_node = self._wrapping.has_one_node
        return Observer(self._live, self._wrapping.inject_into, has_one_node=has_one_node)

    def _trail(self) -> Trail:
        given, screened = self._input, self._wrapping.screened
        if given is None:
            return Trail(resumed=True, screened=screened)
        if isinstance(given, Command):
            added = [chat.text(m) for m in messages_in(given.update) if chat.is_human(m)]
            answers = texts_in(given.resume) + added
            return Trail(resumed=True, answers=answers, resume=given.resume, screened=screened)
        earlier, asked = split_request(given, self._wrapping.task)
        return Trail(given=given, earlier=earlier, asked=asked, screened=screened)

    def _find_unrecorded_request(self) -> None:
        """A resumed state may end in a request that no run has seen, as after `update_state`."""
        trail = self._live.trail
        if trail.resumed and not self._replays:
            trail.asked = split_request(trail.first)[1]

    def _output(self) -> Any:
        """What `invoke` would return: a stream's last value also has the private keys."""
        output, keys = self._observer.output, self._graph.output_channels
        if isinstance(keys, str) or not isinstance(output, Mapping):
            return output
        return {key: value for key, value in output.items() if key in keys}


def _ending(error: BaseException | None, *, paused: bool) -> Ending:
    if error is None or isinstance(error, ParentCommand):
        return "paused" if paused else "finished"
    if isinstance(error, GraphBubbleUp):
        return "paused"
    return "raised" if isinstance(error, Exception) else "cancelled"


def _copied(value: Any) -> Any:
    """An input with containers of its own, since a node may change them in place."""
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    return [_copied(each) for each in value] if type(value) is list else value
