"""Run examples through a graph, several at a time, and count what that costs."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.experience.examples import verdict_of
from reflexio_langgraph.experience.proposal import Proposal
from reflexio_langgraph.experience.results import Cost
from reflexio_langgraph.governance.replay import Player, recall_with
from reflexio_langgraph.ledger.studies import CHECKPOINT
from reflexio_langgraph.messages import read_messages
from reflexio_langgraph.prompts import json_line
from reflexio_langgraph.records import Message, Recall, Remark, Run, Setup, Verdict
from reflexio_langgraph.text.tool_errors import is_transient


@dataclass
class Checkpoint:
    """The results of one piece of work so far, so that it can resume. With no key, none is kept."""

    ctx: Context
    key: str | None = None

    def recall(self, step: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        name = f"{CHECKPOINT}{self.key}/{step}"
        return (self.key and self.ctx.ledger.note(name)) or self._keep(name, work())

    def _keep(self, name: str, result: dict[str, Any]) -> dict[str, Any]:
        if self.key and not result.get("is_passing_fault"):
            self.ctx.ledger.transact(lambda tx: tx.save_note(name, result))
        return result


@dataclass
class Runner:
    ctx: Context
    play: Player
    evaluate: Callable[[Run, Any], Any]
    prepare: Callable[[Any], Mapping[str, Any]] | None
    concurrency: int
    progress: bool
    checkpoint: Checkpoint
    spent: Cost = field(default_factory=Cost)
    _runs: dict[str, Run] = field(default_factory=dict)

    def run(self, title: str, examples: Sequence[Any], proposal: Proposal | None) -> list[Run]:
        """A judged run of each example with these playbooks, or with `None` with no playbook."""
        keys = [digest(proposal and _texts(proposal), *content(each)) for each in examples]
        new = {k: each for k, each in zip(keys, examples, strict=True) if k not in self._runs}
        threads = ThreadPoolExecutor(self.concurrency)
        try:
            started = [
                threads.submit(copy_context().run, self._resume, key, example, proposal)
                for key, example in new.items()
            ]
            with self._bar(title, len(new)) as advance:
                for key, future in zip(new, started, strict=True):
                    self._runs[key] = run = future.result()
                    calls = sum(each.role == "assistant" for each in run.messages[run.start :])
                    self.spent += Cost(runs=1, calls=max(calls, 1), tokens=run.tokens)
                    advance()
        finally:
            threads.shutdown(cancel_futures=True)
        runs = [self._runs[key] for key in keys]
        if len(runs) > 1:
            _check(runs, proposal)
        return runs

    def say(self, text: str) -> None:
        if self.progress:
            from rich.console import Console

            Console(stderr=True).print(text, markup=False, highlight=False, soft_wrap=True)

    @contextmanager
    def _bar(self, title: str, total: int) -> Iterator[Callable[[], None]]:
        from rich.console import Console
        from rich.progress import Progress

        screen = Console(stderr=True)
        if total and not screen.is_terminal:
            self.say(f"{title}: running {total}")
        is_shown = self.progress and screen.is_terminal
        with Progress(console=screen, transient=True, disable=not is_shown) as bars:
            yield partial(bars.advance, bars.add_task(title, total=total))

    def _resume(self, key: str, example: Any, proposal: Proposal | None) -> Run:
        def attempt() -> dict[str, Any]:
            run = self._attempt(example, proposal)
            if run.verdict is None and run.error:  # An outage, which may be over.
                run = self._attempt(example, proposal)
            return {
                "run": run.model_dump(mode="json"),
                "setup": run.setup and run.setup.model_dump(mode="json"),
                "is_passing_fault": run.error is not None,
            }

        kept = self.checkpoint.recall(key, attempt)
        setup = kept["setup"] and Setup.model_validate(kept["setup"])
        return Run.model_validate(kept["run"]).replace(setup=setup)

    def _attempt(self, example: Any, proposal: Proposal | None) -> Run:
        def judge(run: Run) -> Any:
            result = self.evaluate(run, example)
            return _awaited_verdict(result) if inspect.isawaitable(result) else verdict_of(result)

        asked = Run(messages=tuple(_conversation(example.inputs)))
        recall = Recall(reason="The playbooks are left out for comparison.")
        if proposal is not None:
            recall = recall_with(self.ctx, asked, proposal.added, proposal.replaced)
        arguments = self.prepare(example) if self.prepare else {}
        run = self.play(asked, recall, inputs=example.inputs, arguments=arguments, evaluator=judge)
        if run.error:  # An outage says nothing about the playbooks.
            failed = Verdict(score=0, failure="system_error", reason=run.error)
            run = run.replace(verdicts=() if is_transient(run.error) else (failed,))
        outputs = getattr(example, "outputs", None)
        expected = outputs and Remark(source="expert", expert=self.ctx.clean(json_line(outputs)))
        return run.replace(remarks=(expected,) if expected else ())


def content(example: Any) -> tuple[Any, Any]:
    return example.inputs, getattr(example, "outputs", None)


def digest(*values: object) -> str:
    return hashlib.sha256(json_line(values).encode(errors="replace")).hexdigest()[:24]


def _texts(proposal: Proposal) -> list[object]:
    return ["playbooks", *((each.when, each.do) for each in proposal.entries)]


async def _awaited_verdict(result: Any) -> Verdict | None:
    return verdict_of(await result)


def _conversation(inputs: Any) -> list[Message]:
    if not isinstance(inputs, Mapping):
        return (
            [Message(role="user", content=inputs)]
            if isinstance(inputs, str)
            else read_messages(inputs)
        )
    if "messages" in inputs:
        return _conversation(inputs["messages"])
    values = [each if isinstance(each, str) else json_line(each) for each in inputs.values()]
    named = (f"{name}: {text}" for name, text in zip(inputs, values, strict=True))
    return _conversation(values[0] if len(values) == 1 else "\n".join(named))


def _check(runs: Sequence[Run], proposal: Proposal | None) -> None:
    """Refuse results that would measure nothing."""
    errors = [run.error for run in runs if run.error]
    has_edits = bool(proposal and proposal.candidates)  # Those may really break every run.
    if len(errors) == len(runs) and not has_edits:
        raise ConfigurationError(
            f"The graph raised on every example, first {errors[0].rstrip('.')}. If it needs more "
            "than an example's inputs, pass prepare=."
        )
    if 2 * sum(run.verdict is None for run in runs) > len(runs):
        cause = f"the graph raised {errors[0]}" if errors else "it paused, or got None"
        raise ConfigurationError(f"Most of the examples have no verdict: {cause}.")
    is_owed = proposal and any(not (e.project or e.agent_versions) for e in proposal.entries)
    if is_owed and not errors and not any(run.given for run in runs):
        raise ConfigurationError(
            "The playbooks reached no model. Call with_lessons(messages) in the node that calls it."
        )
