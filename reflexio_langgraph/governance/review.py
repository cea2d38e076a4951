"""`memory.review`: the API for approving, editing, resolving and rolling back."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.governance import (
    decisions,
    expert_answers,
    resolutions,
)
from reflexio_langgraph.governance.consolidation import MAX_WORDINGS
from reflexio_langgraph.governance.decisions import get_lesson, rewritten
from reflexio_langgraph.governance.dossier import (
    get_run,
)
from reflexio_langgraph.governance.erasure import (
    delete_lesson,
    has_orphans,
    release_orphans,
    unquote,
    unquote_erased,
)
from reflexio_langgraph.governance.inspection import Inspection
from reflexio_langgraph.governance.replay_results import drop_replay, prune_replays
from reflexio_langgraph.governance.retention import in_batches
from reflexio_langgraph.governance.review_input import (
    UNCHANGED,
    Decision,
    as_typed,
    checked_fields,
    listed,
    moment,
    playbook_kind,
    signed,
)
from reflexio_langgraph.governance.rollback import roll_back_lesson, roll_back_playbooks
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.limits import check_id, check_project
from reflexio_langgraph.records import Kind, Lesson, Remark, Sort, Status

if TYPE_CHECKING:
    from reflexio_langgraph.governance.playbook_files import documents, sync

T = TypeVar("T")


class Review(Inspection):
    """Every decision records who made it (`by`) and why (`reason`).

    Pass the `version` that the reviewer saw: if its text or terms have changed since, the decision
    is refused with `StaleVersionError`. An unknown id raises `NotFoundError`. Text is stored as it
    was typed: if it would be masked or redacted, the decision is refused with `InputError`.
    """

    def propose(
        self,
        when: str,
        do: str,
        *,
        by: str,
        examples: Iterable[str] = (),
        reason: str | None = None,
        kind: Kind = "correction",
        tags: Iterable[str] = (),
        standing: bool = False,
        revises: str | None = None,
        supporters: Iterable[str] = (),
        project: str | None = None,
        sort: Sort | None = None,
    ) -> Lesson:
        """Write a candidate. Once approved, it replaces the playbook that it `revises`.

        Args:
            examples: More wordings of the situation, by which a case is found.
            standing: It holds whatever the situation, so the model is not shown its `when`.
            supporters: The ids of users' lessons that say the same, as from a theme.
            project: The only project that gets it. By default, the one that its supporters share.
            sort: A "rule" goes with every request, and a "case" only with those like its own.
        """
        ctx, decision = self._ctx, signed(self._ctx, by, reason)
        wordings = [as_typed(self._ctx, "example", each) for each in listed("examples", examples)]
        candidate = Lesson(
            **checked_fields(ctx, when or "", do or "", sort=sort, project=project),
            kind=playbook_kind(kind),
            wordings=tuple(dict.fromkeys(wordings))[:MAX_WORDINGS],
            tags=tuple(check_id("A tag", tag) for tag in listed("tags", tags)),
            standing=standing,
            source="operator",
            status="candidate",
            revises=revises,
        )
        ids = listed("supporters", supporters)
        return self._decide(lambda tx: decisions.propose(self._ctx, tx, candidate, ids, decision))

    def propose_file(
        self,
        path: str | Path,
        *,
        by: str,
        project: str | None = None,
        reason: str | None = None,
        encoding: str | None = None,
    ) -> "documents.Proposal":
        """Turn Markdown or plain text into candidates. Run again, it proposes only what changed.

        Args:
            project: The only project in which its rules apply.
            encoding: For a file that is neither Unicode nor Windows-1252.

        Example:
            proposal = memory.review.propose_file("AGENTS.md", by="rita")
            memory.review.approve_all([each.id for each in proposal.candidates], by="rita")
        """
        from reflexio_langgraph.governance.playbook_files import documents

        project = check_project(project)
        decision = signed(self._ctx, by, reason)
        return documents.propose_file(self._ctx, Path(path), project, encoding, decision)

    def pull(self, path: str | Path) -> list[Lesson]:
        """Write the playbooks to a Markdown file that `push` reads, and return them."""
        from reflexio_langgraph.governance.playbook_files import sync

        return sync.pull(self._ctx, Path(path))

    def push(
        self,
        path: str | Path,
        *,
        by: str,
        prune: bool = False,
        dry_run: bool = False,
        reason: str | None = None,
    ) -> "sync.Pushed":
        """Make the playbooks match a file that `pull` wrote, all at once or not at all.

        Args:
            prune: Retire the playbooks that the file lacks. Otherwise they are only listed.
            dry_run: Only find the difference.

        Example:
            staging.review.pull("playbooks.md")
            print(production.review.push("playbooks.md", by="rita").diff)
        """
        from reflexio_langgraph.governance.playbook_files import sync

        ctx, file, decision = self._ctx, Path(path), signed(self._ctx, by, reason)
        return self._decide(
            lambda tx: sync.push(ctx, tx, file, decision, prune=prune, dry_run=dry_run)
        )

    def approve(
        self,
        id: str,
        *,
        by: str,
        version: int | None = None,
        reason: str | None = None,
        when: str | None = None,
        do: str | None = None,
        overridable: bool | None = None,
        agent_versions: Iterable[str] | None = None,
    ) -> Lesson:
        """Make a candidate a playbook, or confirm a flagged playbook, as it stands.

        The other arguments change it first, as `edit` does. If it would then disagree with a lesson
        that its dossier does not show, it is refused. If the playbooks no longer fit their budget,
        its `flags` say so.

        Args:
            overridable: Make it a default, which a user's own lesson outranks.
            agent_versions: The only versions of the agent that get it; `()` for all.
        """
        ctx, decision = self._ctx, signed(self._ctx, by, reason)
        changes = checked_fields(
            ctx, when, do, overridable=overridable, agent_versions=agent_versions
        )

        def change(tx: Transaction) -> Lesson:
            shown = decisions.get_approvable(tx, id, version)
            return decisions.approve_changed(ctx, tx, shown, changes, decision)

        return self._afresh(self._decide(change))

    def approve_all(
        self,
        ids: Iterable[str],
        *,
        by: str,
        versions: Mapping[str, int] | None = None,
        reason: str | None = None,
    ) -> list[Lesson]:
        """Approve several candidates as they stand: all of them, or none if one is refused.

        Args:
            versions: The version that the reviewer saw of each, by id.
        """
        ctx, decision = self._ctx, signed(self._ctx, by, reason)
        shown = {id: (versions or {}).get(id) for id in listed("ids", ids)}
        approved = self._decide(lambda tx: decisions.approve_all(ctx, tx, shown, decision))
        return list(map(self._afresh, approved))

    def reject(
        self, id: str, *, by: str, version: int | None = None, reason: str | None = None
    ) -> Lesson:
        """Turn a candidate down. It returns only with a whole new quorum."""
        return self._turn_down(id, version, "rejected", signed(self._ctx, by, reason))

    def retire(
        self, id: str, *, by: str, version: int | None = None, reason: str | None = None
    ) -> Lesson:
        """Stop serving a playbook or a user's lesson, and keep its history."""
        return self._turn_down(id, version, "retired", signed(self._ctx, by, reason))

    def restore(
        self, id: str, *, by: str, version: int | None = None, reason: str | None = None
    ) -> Lesson:
        """Serve a retired lesson again, or make a rejected one a candidate again."""
        ctx, decision = self._ctx, signed(self._ctx, by, reason)
        return self._decide(
            lambda tx: decisions.restore(ctx, tx, get_lesson(tx, id, version), decision)
        )

    def edit(
        self,
        id: str,
        *,
        by: str,
        when: str | None = None,
        do: str | None = None,
        sort: Sort | None = None,
        project: str | None = UNCHANGED,
        overridable: bool | None = None,
        agent_versions: Iterable[str] | None = None,
        version: int | None = None,
        reason: str | None = None,
    ) -> Lesson:
        """Save a new version of any lesson or candidate. What is not given stays as it is.

        Args:
            when: A new situation. It drops the other wordings, and ends `standing`.
            sort: A "rule" goes with every request, and a "case" only with those like its own.
            project: The only project in which it applies; `None` for all.
            overridable: Make a shared lesson a default, which a user's own lesson outranks.
            agent_versions: The only versions of the agent that get a shared lesson; `()` for all.

        Example:
            draft = memory.review.edit(candidate.id, by="rita", project=None, overridable=True)
            print(memory.review.dossier(draft.id).outranks)
            memory.review.approve(draft.id, by="rita", version=draft.version)
        """
        ctx, decision = self._ctx, signed(self._ctx, by, reason)
        changes = checked_fields(
            ctx,
            when,
            do,
            sort=sort,
            project=project,
            overridable=overridable,
            agent_versions=agent_versions,
        )
        if not changes:
            raise InputError("An edit needs a new when, do, sort, project or terms.")

        def change(tx: Transaction) -> Lesson:
            return decisions.edit(
                ctx, tx, rewritten(get_lesson(tx, id, version), changes), decision
            )

        return self._afresh(self._decide(change))

    def delete(
        self, id: str, *, by: str, version: int | None = None, reason: str | None = None
    ) -> None:
        """Remove any lesson, and its text from its history. This cannot be rolled back."""
        decision = signed(self._ctx, by, reason)

        def change(tx: Transaction) -> Lesson:
            lesson = get_lesson(tx, id, version)
            delete_lesson(self._ctx, tx, lesson, decision.by, decision.reason)
            return lesson

        unquote(self._ctx, self._decide(change))
        prune_replays(self._ctx.ledger)

    def answer(
        self,
        run_id: str,
        expert: str,
        *,
        by: str,
        reply: int | None = None,
        replaces: str | None = None,
    ) -> None:
        """Give an expert's answer to one reply. It undoes all that an earlier answer to it did.

        Args:
            expert: What the agent should have said.
            reply: The reply's index in the run's `messages`. By default it is the one that was
                answered before, or else the one that shares the most words with the answer.
            replaces: The id of the answer that you saw there, from `run(...).answers`. Without
                it, another person's answer is not replaced, and `StaleVersionError` is raised.
        """
        text, by = as_typed(self._ctx, "answer", expert), check_id("by", by)
        ctx, answer = self._ctx, Remark(source="expert", expert=text, by=by, turn=reply)
        self._decide(
            lambda tx: expert_answers.give_answer(ctx, tx, get_run(tx, run_id), answer, replaces)
        )

    def remove_answer(self, run_id: str, answer_id: str, *, by: str) -> None:
        """Remove an expert's answer, and undo all that it did."""
        ctx, by = self._ctx, check_id("by", by)
        self._decide(
            lambda tx: expert_answers.remove_answer(ctx, tx, get_run(tx, run_id), answer_id, by)
        )

    def resolve(
        self,
        conflict_id: str,
        *,
        by: str,
        keep: str | None = None,
        narrow: Mapping[str, str] | None = None,
        when: str | None = None,
        do: str | None = None,
        reason: str | None = None,
        versions: Mapping[str, int] | None = None,
    ) -> list[Lesson]:
        """Close a conflict, and return the lessons that stay in service.

        Either `keep` one lesson, by id; or keep both and `narrow` their situations (id to its new
        `when`; `{}` if both hold as they are); or replace both, with `do` and `when`.

        Args:
            versions: The version that the reviewer saw of each of the two lessons, by id.
        """
        ctx, decision, texts = (
            self._ctx,
            signed(self._ctx, by, reason),
            checked_fields(self._ctx, when, do),
        )
        if (narrow is not None) == (keep is not None or bool(texts)):
            raise InputError("Resolve a conflict with one of keep, narrow, or a new when and do.")
        situations = {id: as_typed(self._ctx, "when", text) for id, text in (narrow or {}).items()}

        def change(tx: Transaction) -> list[Lesson]:
            conflict = resolutions.open_conflict_of(tx, conflict_id, versions or {})
            if narrow is not None:
                return resolutions.keep_both(ctx, tx, conflict, situations, decision)
            if keep is not None:
                return resolutions.keep_one(ctx, tx, conflict, keep, texts, decision)
            return resolutions.replace_both(ctx, tx, conflict, texts, decision)

        return [self._afresh(lesson) for lesson in self._decide(change)]

    def rollback(
        self,
        id: str | None = None,
        *,
        by: str,
        to: int | datetime | None = None,
        version: int | None = None,
        reason: str | None = None,
    ) -> list[Lesson]:
        """Return a lesson `to` a version or a time, and give the lessons that changed.

        With no `to`, the last change to its text or status is undone. With no `id`, all of the
        agent's playbooks return to the time `to`.
        """
        ctx, decision = self._ctx, signed(self._ctx, by, reason)
        point = to if to is None or type(to) is int else moment("to", to)

        def change(tx: Transaction) -> list[Lesson]:
            if id is not None:
                return roll_back_lesson(ctx, tx, get_lesson(tx, id, version), point, decision)
            if isinstance(point, datetime):
                return roll_back_playbooks(ctx, tx, point, decision)
            raise InputError("Rolling back all playbooks needs a time, as to=datetime(...).")

        return [self._afresh(lesson) for lesson in self._decide(change)]

    def _turn_down(
        self, id: str, version: int | None, status: Status, decision: Decision
    ) -> Lesson:
        def change(tx: Transaction) -> Lesson:
            return decisions.turn_down(self._ctx, tx, get_lesson(tx, id, version), status, decision)

        return self._afresh(self._decide(change))

    def _decide(self, change: Callable[[Transaction], T]) -> T:
        """Commit a decision, then remove erased users' text that is no longer served."""
        ledger = self._ctx.ledger
        if warning := self.browse.lacks_model():
            self._ctx.warn_once(warning)
        result, saved = ledger.transact(lambda tx: (change(tx), tx.saved))
        orphaned = list(filter(has_orphans, saved.values()))
        in_batches(ledger, orphaned, partial(release_orphans, self._ctx))
        for shared in orphaned:
            unquote_erased(self._ctx, shared)
        in_batches(ledger, (each.id for each in orphaned), drop_replay)
        self._ctx.wake()
        return result

    def _afresh(self, lesson: Lesson) -> Lesson:
        """A decided lesson as it reads once erased words have left it."""
        return (has_orphans(lesson) and self._ctx.ledger.lesson(lesson.id)) or lesson
