"""The half of `memory.review` that decides nothing: listings, dossiers, history and replay."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.browsing import Browser
from reflexio_langgraph.governance.decisions import get_lesson, rewritten
from reflexio_langgraph.governance.dossier import (
    Dossier,
    RunDossier,
    compile_dossier,
    compile_run_dossier,
    get_run,
)
from reflexio_langgraph.governance.patience import while_progressing
from reflexio_langgraph.governance.replay import MakePlayer, Prepare, Progress, replay
from reflexio_langgraph.governance.replay_results import Replay
from reflexio_langgraph.governance.review_input import (
    checked_fields,
    moment,
)
from reflexio_langgraph.governance.themes import Theme, find_themes
from reflexio_langgraph.limits import check_count, check_id
from reflexio_langgraph.records import Conflict, Event, Lesson, Run

_CALLS_A_REQUEST = 5  # A replay waits this many model timeouts for one request.


class Inspection:
    def __init__(self, ctx: Context, player: MakePlayer) -> None:
        self._ctx, self._player = ctx, player
        self.browse = Browser(ctx)
        """Listings and searches for the command line and the review page."""

    def candidates(self) -> list[Lesson]:
        """What awaits a decision, best supported first."""
        pending = self._ctx.ledger.inactive(None).lessons({"status": "candidate"})
        return sorted(pending, key=lambda each: (-len(each.supporters), each.created_at))

    def flagged(self) -> list[Lesson]:
        """The playbooks and users' lessons in service that a person should look at again."""
        shelves = self._ctx.ledger.active(None), self._ctx.ledger.everyones()
        return [each for shelf in shelves for each in shelf.lessons({"flags": {"$ne": []}})]

    def themes(self) -> list[Theme]:
        """Different users' lessons about similar situations, largest group first.

        To merge those that agree, `propose` a rule with them as its `supporters`.
        """
        return find_themes(self._ctx)

    def get(self, id: str) -> Lesson:
        """Any lesson of this agent, with its evidence."""
        return self._ctx.ledger.transact(lambda tx: get_lesson(tx, id))

    def dossier(self, id: str) -> Dossier:
        """A lesson's support and dissent, what approval does, its runs, and its last replay."""
        return compile_dossier(self._ctx, self.get(id))

    def run(self, run_id: str) -> RunDossier:
        """A run with its lessons as they read then, what it taught, and what is still queued."""
        return compile_run_dossier(self._ctx, get_run(self._ctx.ledger, run_id))

    def conflicts(self) -> list[Conflict]:
        """The open conflicts, oldest first."""
        return sorted(self._ctx.ledger.conflicts(), key=lambda conflict: conflict.at)

    def history(
        self, id: str | None = None, *, since: datetime | None = None, until: datetime | None = None
    ) -> list[Event]:
        """One lesson's events, or every lesson's, oldest first.

        Args:
            since: Only the events from this time on.
            until: Only those up to this time.
        """
        since, until = since and moment("since", since), until and moment("until", until)
        if id is None:
            return list(self._ctx.ledger.changes(since, until))
        events = self._ctx.ledger.events(check_id("id", id))
        if not events:
            self.get(id)
        return [each for each in events if (since or each.at) <= each.at <= (until or each.at)]

    def replay(
        self,
        id: str,
        graph: Any,
        *,
        evaluator: Callable[[Run], Any] | None = None,
        limit: int = 20,
        when: str | None = None,
        do: str | None = None,
        version: int | None = None,
        prepare: Prepare | None = None,
        progress: Progress | None = None,
    ) -> Replay:
        """Run recent requests with and without a lesson. This really calls the graph's tools.

        It gives up with `ModelError` if one request takes five times `model_timeout`.

        Args:
            graph: A compiled graph, with or without memory.
            evaluator: Judges each new run, as for `wrap`. By default the graph's own does, or
                else the `evaluation` model compares the two answers.
            limit: The most requests. Each runs twice.
            when: A wording of the situation to try. The lesson is not changed.
            do: Likewise, of the advice.
            prepare: Given a past run, returns `input`, `config` or `context` for `graph.invoke`.
            progress: Told how many requests are done, and of how many.
        """
        check_count("limit", limit)
        ctx, texts = self._ctx, checked_fields(self._ctx, when, do)
        lesson = ctx.ledger.transact(lambda tx: get_lesson(tx, id, version))

        def work(report: Progress) -> Replay:
            with self._player(ctx, graph, evaluator, prepare) as play:
                return replay(ctx, lesson, rewritten(lesson, texts), play, limit, report)

        return while_progressing(work, progress, _CALLS_A_REQUEST * ctx.settings.model_timeout)
