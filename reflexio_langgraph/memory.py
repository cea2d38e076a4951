"""`Reflexio`: wires the parts together and delegates to them."""

import asyncio
import copy
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from functools import wraps
from itertools import islice
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, get_args
from uuid import UUID

from langchain_core.embeddings import Embeddings

from reflexio_langgraph import governance, nodes, retrieval, wiring
from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError, NotFoundError, StoreError
from reflexio_langgraph.governance import own_lessons
from reflexio_langgraph.learning import intake, recorded_settings
from reflexio_langgraph.learning.worker import Mode, Worker
from reflexio_langgraph.ledger import Counters, Ledger
from reflexio_langgraph.limits import (
    check_choice,
    check_id,
    check_lesson_text,
    check_names,
    check_project,
    several,
)
from reflexio_langgraph.messages import MessageLike, read_request
from reflexio_langgraph.models import Models, ModelSpec, Reranker
from reflexio_langgraph.nodes import Evaluator, Nodes, Task
from reflexio_langgraph.records import Draft, Event, Kind, Lesson, Recall, Run, Sort, Source, Status
from reflexio_langgraph.settings import Settings
from reflexio_langgraph.stats import Stats, gather_stats
from reflexio_langgraph.store import Store

if TYPE_CHECKING:
    from langchain.agents.middleware import AgentMiddleware
    from langchain_core.tools import BaseTool
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel

    from reflexio_langgraph.experience import Cost, Examples, Improvement, Study

P = ParamSpec("P")
T = TypeVar("T")
Graph = TypeVar("Graph", bound="Pregel[Any, Any, Any, Any]")
Builder = TypeVar("Builder", bound="StateGraph[Any, Any, Any, Any]")

_SAME: Any = object()


def _twin(
    call: Callable[Concatenate["Reflexio", P], T],
) -> Callable[Concatenate["Reflexio", P], Coroutine[Any, Any, T]]:
    """The same call for a coroutine: it runs in a thread, off the event loop."""

    @wraps(call)
    async def twin(self: "Reflexio", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.to_thread(call, self, *args, **kwargs)

    return twin


def _scope(
    ctx: Context,
    user_id: str | None,
    agent_version: str | None,
    project: str | None,
    kind: Kind | None,
    tags: Iterable[str],
) -> retrieval.Scope:
    user_id = ctx.default_user if user_id is None else check_id("user_id", user_id)
    kind = kind and check_choice("kind", kind, get_args(Kind))
    names = check_names("tags", tags)
    return retrieval.Scope(ctx, user_id, agent_version, check_project(project), kind, names)


def _applying_in(project: str | None, lessons: list[Lesson]) -> list[Lesson]:
    if check_project(project) is None:
        return lessons
    return [each for each in lessons if each.project in (None, project)]


class Reflexio:
    """The memory of one agent. Safe to share between threads, event loops and forks.

    Args:
        store: A path, `":memory:"`, a `postgresql://` URL, or one of our stores.
        agent: Whose memory this is.
        tenant: Nothing, playbooks included, crosses a tenant.
        read_from: Other agents whose lessons (the same user's) and playbooks are recalled too.
        model: `None` never calls an LLM. `"auto"` takes the first provider key found. Also
            `"provider:name"`, a chat model, or a mapping by role.
        embedder: Any LangChain `Embeddings`; by default `MiniLMEmbeddings()`.
        reranker: For example `CrossEncoderReranker()`.
        worker: Where learning happens: on a `"thread"`, `"inline"` before a call returns
            (serverless), or `"off"` (in another process).
        default_user: For single-user agents only: every caller without an id becomes this user.
        redact: The application's own masking, applied to text before it is stored.
        should_run: Given a request, says whether to look for lessons at all.
        extractor: Given a run, returns `Draft`s to learn beside the built-in ones.
        on_event: Called in the background with each `Event` that this process commits.
        settings: Every tunable.
    """

    def __init__(
        self,
        store: wiring.StoreLike,
        *,
        agent: str = "default",
        tenant: str | None = None,
        read_from: Iterable[str] = (),
        model: ModelSpec = None,
        embedder: Embeddings | None = None,
        reranker: Reranker | None = None,
        worker: Mode = "thread",
        default_user: str | None = None,
        redact: Callable[[str], str] | None = None,
        should_run: Callable[[str], bool] | None = None,
        extractor: Callable[[Run], Iterable[Draft]] | None = None,
        on_event: Callable[[Event], object] | None = None,
        settings: Settings | None = None,
    ) -> None:
        with wiring.as_configuration():
            layout = wiring.layout(tenant, agent)
            read_from = check_names("read_from", read_from)
            check_choice("worker", worker, get_args(Mode))
            if default_user is not None:
                check_id("default_user", default_user)
        wiring.expect("settings", settings, Settings, "a Settings")
        wiring.expect_reranker(reranker)
        wiring.expect_functions(
            redact=redact, should_run=should_run, extractor=extractor, on_event=on_event
        )
        models = Models(model, timeout=(settings or Settings()).model_timeout)
        opened, embedder = wiring.connect(store, embedder, models)
        ledger = Ledger(opened, layout, layout, lambda tx: self._worker.committed(tx))
        self._owns_store = opened is not store
        self._is_view = False
        self._parts = Context(
            ledger=ledger,
            settings=settings or Settings(),
            models=models,
            embedder=embedder,
            counters=Counters(opened),
            wake=lambda: self._worker.wake(),
            comparer=wiring.compare_lessons,
            reranker=reranker,
            read_from=read_from,
            default_user=default_user,
            redact=redact,
            should_run=should_run,
            extractor=extractor,
            on_event=on_event,
        )
        recorded_settings.save(self._parts)
        self._parts = self._parts.recorded()
        if model is not None:
            recorded_settings.save_models(self._parts)
        self._worker = Worker(self._parts, worker)

    @classmethod
    def from_conn_string(cls, conn_string: str, **options: Any) -> Self:
        """`Reflexio(conn_string, ...)`, spelt as a checkpointer is, for `with` or `async with`."""
        return cls(conn_string, **options)

    @property
    def agent(self) -> str:
        return self._parts.ledger.agent

    @property
    def tenant(self) -> str | None:
        return self._parts.ledger.tenant

    @property
    def settings(self) -> Settings:
        return self._parts.settings

    @property
    def store(self) -> Store:
        return self._parts.ledger.store

    def scoped(self, *, agent: str = _SAME, tenant: str | None = _SAME) -> Self:
        """A view of another `agent` or `tenant`, on the same store and worker.

        A new agent name is a twin with no memory: it does not inherit `read_from`.
        """
        with wiring.as_configuration():
            layout = wiring.layout(
                self.tenant if tenant is _SAME else tenant, self.agent if agent is _SAME else agent
            )
        ctx = self._context.of(layout.tenant, layout.agent)
        view = copy.copy(self)
        view._is_view = True
        view._parts = ctx if layout.agent == self.agent else replace(ctx, read_from=())
        return view

    # Adding memory to a graph

    def wrap(
        self,
        graph: Graph,
        *,
        evaluator: Evaluator | None = None,
        retries: int = 0,
        inject_into: Iterable[str] | None = None,
        task: Task | None = None,
    ) -> Graph:
        """The same compiled graph, now learning.

        Args:
            evaluator: Judges each run: `(run) -> bool | float | Verdict | None`, sync or async.
            retries: How often to reflect and try again after a failed verdict. Tools run again.
            inject_into: The nodes whose model gets lessons; `()` means none.
            task: Where the request is in the graph's input, if the default guess is wrong.

        Example:
            agent = memory.wrap(graph)
            agent.invoke(request, {"configurable": {"thread_id": "monday", "user_id": "ada"}})
        """
        return nodes.wrap(
            self._context,
            graph,
            evaluator=evaluator,
            retries=retries,
            inject_into=inject_into,
            task=task,
        )

    @property
    def nodes(self) -> Nodes:
        """The steps as ordinary nodes, for a hand-made `StateGraph`."""
        return Nodes(self._context)

    def add_nodes(self, builder: Builder, *, evaluator: Evaluator | None = None) -> Builder:
        """Splice all the steps around a `builder`: a `StateGraph` that is not yet compiled."""
        return nodes.add_nodes(self._context, builder, evaluator=evaluator)

    def middleware(self, *, evaluator: Evaluator | None = None) -> "AgentMiddleware[Any, Any]":
        """Memory for `create_agent`, on its supported hooks."""
        ctx = self._context
        try:
            from reflexio_langgraph.nodes.middleware import ReflexioMiddleware
        except ImportError as error:
            raise ConfigurationError(
                "middleware() needs langchain: pip install 'reflexio-langgraph[middleware]'."
            ) from error
        return ReflexioMiddleware(ctx, evaluator)

    def tools(self, *, manage: bool = False) -> "list[BaseTool]":
        """Tools with which an agent searches its lessons and proposes one.

        With `manage`, also tools that list the calling user's lessons and forget one.
        """
        from reflexio_langgraph.nodes.tools import make_tools  # LangChain's tools are slow to load.

        return make_tools(self._context, manage=manage)

    # Recalling and learning, directly

    def recall(
        self,
        text: str | Iterable[MessageLike],
        *,
        user_id: str | None,
        thread_id: str | None = None,
        project: str | None = None,
        agent_version: str | None = None,
        kind: Kind | None = None,
        tags: Iterable[str] = (),
    ) -> Recall:
        """The lessons for a request. With no user, only playbooks.

        Example:
            print(memory.recall("Book a flight", user_id="ada").text)
        """
        scope = _scope(self._context, user_id, agent_version, project, kind, tags)
        return retrieval.recall(scope, read_request(text), thread_id=thread_id)

    def explain(
        self,
        text: str | Iterable[MessageLike],
        *,
        user_id: str | None,
        thread_id: str | None = None,
        project: str | None = None,
        agent_version: str | None = None,
        kind: Kind | None = None,
        tags: Iterable[str] = (),
    ) -> Recall:
        """`recall` for a reviewer, with the settings that the agent itself last ran with.

        It also explains the nearest lessons that are retired, superseded or waiting for approval,
        so do not show its result to a user.

        Example:
            for each in memory.explain("Book a flight", user_id="ada").explanations:
                print(each.why, each.lesson.do)
        """
        ctx = recorded_settings.as_agent(self._context)
        scope = _scope(ctx, user_id, agent_version, project, kind, tags)
        lacking = recorded_settings.refiners_lacking(ctx)
        return retrieval.explain(scope, read_request(text), thread_id=thread_id, lacking=lacking)

    def publish(
        self,
        messages: Iterable[MessageLike],
        *,
        user_id: str,
        thread_id: str | None = None,
        project: str | None = None,
        passed: bool | None = None,
        expert: str | None = None,
        recall: Recall | None = None,
        agent_version: str | None = None,
        tags: Iterable[str] = (),
        at: datetime | None = None,
    ) -> str:
        """Learn from a conversation held elsewhere, and return its run id.

        Publishing it again adds nothing, and with a `thread_id` only new turns are learned from.

        Args:
            passed: Its outcome, which counts as a `check`.
            expert: What an expert would have given as the last answer.
            recall: What the agent was given, so that those lessons share in the outcome.
            at: When it took place, if not now.

        Example:
            memory.publish([("user", "Always book refundable fares.")], user_id="ada")
        """
        published = intake.publish(
            self._context,
            messages,
            user_id=user_id,
            thread_id=thread_id,
            project=project,
            passed=passed,
            expert=expert,
            recall=recall,
            agent_version=agent_version,
            tags=tags,
            at=at,
        )
        self._worker.wake()
        return published.run_id

    def teach(
        self,
        when: str,
        do: str,
        *,
        user_id: str,
        project: str | None = None,
        sort: Sort | None = None,
        examples: Iterable[str] = (),
        source: Source = "operator",
        kind: Kind = "correction",
        tags: Iterable[str] = (),
        standing: bool = False,
        expires_at: datetime | None = None,
    ) -> Lesson:
        """Write a user's lesson directly. It is consolidated and recallable on return.

        Args:
            sort: A `"rule"` goes with every request, a `"case"` only with like ones. By default a
                fact or a correction is a rule, unless it is one of a set of like cases.
            examples: More wordings of the situation.
            source: Who says so, which decides what can overturn it.
            standing: Give it with every request, as for a language or a unit.
            expires_at: When it stops applying.

        Example:
            memory.teach("Booking a flight", "Choose an aisle seat.", user_id="ada")
        """
        wordings = several("examples", examples)
        lesson = Lesson(
            when=check_lesson_text("situation", when),
            do=check_lesson_text("advice", do),
            user_id=check_id("user_id", user_id),
            project=check_project(project),
            sort=sort and check_choice("sort", sort, get_args(Sort)),
            wordings=tuple(check_lesson_text("example", each) for each in wordings),
            source=check_choice("source", source, get_args(Source)),
            kind=check_choice("kind", kind, get_args(Kind)),
            tags=check_names("tags", tags),
            standing=standing,
            expires_at=expires_at and expires_at.astimezone(),
        )
        lesson = intake.teach(self._context, lesson)
        self._worker.wake()
        return lesson

    def feedback(
        self,
        run_id: str | UUID | None = None,
        *,
        message_id: str | None = None,
        passed: bool | None = None,
        comment: str | None = None,
        expert: str | None = None,
        source: Source = "user",
        by: str | None = None,
    ) -> str:
        """Judge a run afterwards, and return its id.

        Args:
            message_id: The id of an AI message that it wrote, in place of `run_id`.
            passed: The verdict.
            comment: What was wrong or right, which is read for lessons.
            expert: What an expert would have answered.
            source: Who judges. A stronger source's verdict stands.

        Example:
            memory.feedback(message_id=reply.id, passed=False, comment="Quote prices in euros.")
        """
        judged = intake.add_feedback(
            self._context,
            None if run_id is None else str(run_id),
            message_id=message_id,
            passed=passed,
            comment=comment,
            expert=expert,
            source=check_choice("source", source, get_args(Source)),
            by=by,
        )
        self._worker.wake()
        return judged

    # Getting better at the job

    def study(self, *, max_calls: int = 5) -> "Study":
        """Have the `coach` model read the new failures beside passes, and propose playbook edits.

        Args:
            max_calls: The most batches of runs to read, each as large as `model_window` allows.

        Example:
            for candidate in memory.study().candidates:
                print(candidate.when, candidate.do)
        """
        from reflexio_langgraph import experience

        return experience.study(self._context, max_calls)

    def improve(
        self,
        graph: Any,
        examples: "Examples",
        *,
        evaluator: Callable[..., Any],
        rounds: int = 3,
        max_calls: int | None = None,
        max_tokens: int | None = None,
        concurrency: int = 4,
        prepare: Callable[[Any], Mapping[str, Any]] | None = None,
        confirm: "Callable[[Cost], bool] | None" = None,
        resume: bool = True,
        progress: bool = True,
    ) -> "Improvement":
        """Learn from examples, and leave as candidates the edits that are measured to help.

        This really calls the graph's tools. It touches no user's thread or lessons.

        Args:
            graph: A compiled graph, with or without memory.
            examples: Objects or dicts with `inputs` and optional `outputs`, as LangSmith's, or
                the path of a JSON Lines or CSV file.
            evaluator: `(run, example)` or `(inputs, outputs, reference_outputs)`, sync or async.
            rounds: The most sets of edits to try.
            max_calls: No round starts that is expected to take the model calls past this.
            max_tokens: Likewise, for their tokens.
            concurrency: How many examples run at once.
            prepare: Given an example, returns `input`, `config` or `context` for `graph.invoke`.
            confirm: Given the cost that one example's run predicts, says whether to go on.
            resume: Go on from an interrupted call with the same examples. Turn it off if the
                graph or the evaluator has changed since.
            progress: Show the estimate and each round on standard error.

        Example:
            found = memory.improve(graph, "examples.jsonl", evaluator=check)
            if found.helped:
                memory.review.approve_all(found.candidate_ids, by="rita")
        """
        from reflexio_langgraph import experience

        plan = experience.Plan(
            evaluator,
            rounds,
            max_calls,
            max_tokens,
            concurrency,
            prepare,
            confirm,
            resume,
            progress,
        )
        with nodes.player(self._context, graph) as play:
            return experience.improve(self._context, play, examples, plan)

    async def aimprove(self, graph: Any, examples: "Examples", **options: Any) -> "Improvement":
        """`improve`, with the same `examples` and `options`, on the caller's event loop."""
        from reflexio_langgraph import experience

        ctx, plan = self._context, experience.Plan(**options)
        with nodes.player(ctx, graph, loop=asyncio.get_running_loop()) as play:
            return await asyncio.to_thread(experience.improve, ctx, play, examples, plan)

    # Reading

    def lessons(
        self,
        *,
        user_id: str,
        project: str | None = None,
        status: Status | None = "active",
        kind: Kind | None = None,
        tags: Iterable[str] = (),
    ) -> list[Lesson]:
        """A user's lessons, newest first. `status=None` lists every state."""
        found = self._context.ledger.lessons(
            check_id("user_id", user_id),
            status=status and check_choice("status", status, get_args(Status)),
            kind=kind and check_choice("kind", kind, get_args(Kind)),
            tags=check_names("tags", tags),
        )
        return _applying_in(project, found)

    def playbooks(self, *, project: str | None = None) -> list[Lesson]:
        """What every user gets, newest first, without evidence: `review.dossier` has that."""
        return [each.bare() for each in _applying_in(project, self._context.ledger.lessons(None))]

    def profile(self, user_id: str) -> list[Lesson]:
        """The facts and preferences that hold for a user now."""
        return self.lessons(user_id=user_id, kind="fact")

    def runs(self, *, user_id: str | None = None, limit: int = 50) -> list[Run]:
        """The latest runs, up to `limit`, of one user or of all."""
        return list(islice(self._context.ledger.runs(user_id), limit))

    def run(self, run_id: str | UUID) -> Run:
        """One run, with what it was given, its verdicts and what it taught."""
        if run := self._context.ledger.run(check_id("run_id", str(run_id))):
            return run
        raise NotFoundError(f"No run of agent {self.agent!r} has the id {str(run_id)!r}.")

    def stats(self) -> Stats:
        """Sizes, outcomes by day, the queue, tokens spent and faults counted."""
        return gather_stats(self._context)

    # Governing

    @property
    def review(self) -> governance.Review:
        """What a person decides: candidates, conflicts, edits, history and rollback."""
        return governance.Review(recorded_settings.as_agent(self._context), nodes.player)

    def edit_lesson(
        self,
        lesson_id: str,
        *,
        user_id: str,
        when: str | None = None,
        do: str | None = None,
        version: int | None = None,
    ) -> Lesson:
        """Reword a lesson on its user's behalf. It stays theirs, so they can correct it again.

        Any other user's lesson raises `NotFoundError`. One that is not `is_users_to_change`, such
        as an operator's, raises `InputError`.

        Example:
            memory.edit_lesson(lesson.id, user_id="ada", do="Choose a window seat.")
        """
        lesson = own_lessons.own_lesson(self._context.ledger, lesson_id, user_id)
        return own_lessons.edit_own(self.review, lesson, when, do, version)

    def delete_lesson(self, lesson_id: str, *, user_id: str, version: int | None = None) -> None:
        """Delete a lesson on its user's behalf, with the checks of `edit_lesson`. It is for good.

        Example:
            memory.delete_lesson(lesson.id, user_id="ada")
        """
        lesson = own_lessons.own_lesson(self._context.ledger, lesson_id, user_id)
        own_lessons.delete_own(self.review, lesson, version)

    def forget(self, user_id: str) -> int:
        """Erase a user from every agent of the tenant. Returns how many records went."""
        return governance.forget(self._context, check_id("user_id", user_id))

    def export(self, user_id: str | None = None) -> Iterator[dict[str, Any]]:
        """One user's data, or all of this agent's, as rows for JSON Lines."""
        return governance.export(self._context, user_id)

    def restore(self, rows: Iterable[dict[str, Any]]) -> governance.Restored:
        """Add the `rows` of an `export` to this agent, and say what was skipped."""
        return governance.restore(self._context, rows)

    # Running

    def flush(self, timeout: float | None = None) -> bool:
        """Wait up to `timeout` seconds for queued learning.

        It returns `False` if some remains or a save was lost. `stats()` says which.
        """
        return self._worker.flush(timeout)

    def retry(self) -> int:
        """Try this agent's failed jobs again now, and return how many there were."""
        return self._worker.retry(self._parts.ledger.layout)

    def close(self) -> None:
        """Stop, after up to 15 s of learning from this process's runs. The rest stays queued.

        Closing a view does nothing, and a store that the caller opened stays open.
        """
        if self._is_view or self._worker.stopped:
            return
        self._worker.stop()
        self._parts.models.close()
        if self._owns_store:
            self.store.close()

    arecall = _twin(recall)
    apublish = _twin(publish)
    ateach = _twin(teach)
    afeedback = _twin(feedback)
    astudy = _twin(study)
    alessons = _twin(lessons)
    aedit_lesson = _twin(edit_lesson)
    adelete_lesson = _twin(delete_lesson)
    aplaybooks = _twin(playbooks)
    aprofile = _twin(profile)
    astats = _twin(stats)
    aforget = _twin(forget)
    aflush = _twin(flush)
    aclose = _twin(close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    @property
    def _context(self) -> Context:
        if self._worker.stopped:
            raise StoreError("This Reflexio is closed. Open a new one.")
        return self._parts
