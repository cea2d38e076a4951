"""Turn a document into candidates, and a changed document into candidates for what changed.

A note for each document holds the digest of each passage, with the lessons that were made of it.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import InputError
from reflexio_langgraph.governance.applying import apply_edits
from reflexio_langgraph.governance.decisions import dismiss
from reflexio_langgraph.governance.neighbours import current
from reflexio_langgraph.governance.playbook_files.passages import (
    LeftOut,
    Passage,
    name_of,
    read_text,
    split,
)
from reflexio_langgraph.governance.review_input import Decision, as_typed
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.prompts import json_line, render
from reflexio_langgraph.prompts.transcript import room_for_input, tokens_in
from reflexio_langgraph.records import Lesson, new_id
from reflexio_langgraph.records.edits import Add, Edit, Replace, Withdraw
from reflexio_langgraph.retrieval import playbook_fit
from reflexio_langgraph.text.grounding import unsaid

_NO_HEADING = "Any request"
_BATCH_TOKENS = 3_000  # Of passages to convert in one call. The reply is about twice as long.
_ALIKE = 0.5  # The share of words by which a new rule is offered as a revision of a removed one.
_RETIRING = "retiring"


@dataclass(frozen=True, slots=True)
class Proposal:
    """What `propose_file` made of a document."""

    candidates: list[Lesson]
    """All of the document's candidates that await a decision, in its order."""
    new: int
    """How many of them this call made."""
    left_out: list[LeftOut]
    """The `line`, `text` and `reason` of each part that is in no candidate."""
    warning: str | None
    """Set if the rules would pass the playbooks' token budget once these are approved."""


class _Rule(BaseModel):
    when: str
    do: str


class _Converted(BaseModel):
    passage: int
    rules: list[_Rule]
    left_out: str


class DocumentRules(BaseModel):
    passages: list[_Converted]


class _Draft(NamedTuple):
    passage: Passage
    lesson: Lesson


def propose_file(
    ctx: Context, path: Path, project: str | None, encoding: str | None, decision: Decision
) -> Proposal:
    passages, left_out = split(read_text(path, encoding))
    passages = list(_usable(ctx, passages, left_out))
    if not passages:
        why = "".join(f" Line {each.line}: {each.reason}" for each in left_out[:1])
        raise InputError(f"{path} has no paragraph or list item to propose.{why}")
    note = f"document/{_digest(name_of(path), project or '')}"
    known = ctx.ledger.note(note) or {}
    changed = [each for each in passages if _key(each) not in known]
    earlier = ctx.ledger.transact(lambda tx: _removed(tx, known, passages))
    drafts = list(_drafts(ctx, passages, changed, earlier, project, left_out))
    read = passages
    if not ctx.models.has("generation"):  # One that is too long is left for a run with a model.
        read = [e for e in passages if _key(e) in known or any(e is d.passage for d in drafts)]

    def change(tx: Transaction) -> tuple[list[Lesson], int]:
        tx.lock_scope(None)
        before = tx.note(note) or {}
        made, new = _reconcile(ctx, tx, before, read, drafts, path.name, decision)
        tx.save_note(note, made)
        lessons = current(tx, (id for ids in made.values() for id in ids))
        return [each for each in lessons if each.status == "candidate"], new

    waiting, new = ctx.ledger.transact(change)
    replaced = [each.revises for each in waiting if each.revises]
    fit = playbook_fit(ctx, [each for each in waiting if not each.retires], replaced)
    return Proposal(waiting, new, sorted(left_out), None if fit.fits else str(fit))


def _usable(
    ctx: Context, passages: Sequence[Passage], left_out: list[LeftOut]
) -> Iterator[Passage]:
    lines: dict[str, int] = {}
    for passage in passages:
        whole = f"{passage.headings}\n{passage.text}"
        if ctx.clean(whole) != whole:
            reason = "it holds what looks like a credential, or what the application redacts"
            left_out.append(LeftOut(passage.line, ctx.clean(passage.text), reason))
        elif (first := lines.setdefault(_key(passage), passage.line)) != passage.line:
            left_out.append(LeftOut(passage.line, passage.text, f"it repeats line {first}"))
        else:
            yield passage


def _drafts(
    ctx: Context,
    passages: Sequence[Passage],
    changed: Sequence[Passage],
    earlier: Sequence[Lesson],
    project: str | None,
    left_out: list[LeftOut],
) -> Iterator[_Draft]:
    """The model's rules for each passage. One that no model converted faithfully is one rule."""
    converted = _convert(ctx, passages, changed, earlier) if ctx.models.has("generation") else {}
    batch = new_id()
    for passage in changed:
        rules = [_Rule(when=passage.situation or _NO_HEADING, do=passage.text)]
        if reply := converted.get(passage.line):
            rules = reply.rules
            if reply.left_out or not rules:
                text = reply.left_out if rules else passage.text
                left_out.append(LeftOut(passage.line, text, "the model found no rule in it"))
        for rule in rules:
            try:
                when, do = as_typed(ctx, "when", rule.when), as_typed(ctx, "do", rule.do)
            except InputError as error:
                left_out.append(LeftOut(passage.line, passage.text, str(error)))
            else:
                lesson = Lesson(when=when, do=do, source="operator", sort="rule", project=project)
                yield _Draft(passage, lesson.replace(reworded=reply is not None, batch=batch))


def _convert(
    ctx: Context, passages: Sequence[Passage], changed: Sequence[Passage], earlier: Sequence[Lesson]
) -> dict[int, _Converted]:
    system = render("document", ctx.settings)
    room = room_for_input(ctx.settings, system)
    converted: dict[int, _Converted] = {}
    for batch in _batches(changed, min(_BATCH_TOKENS, ctx.settings.model_window // 10)):
        lines = [each.line for each in batch]
        for shown in (passages, batch):  # The whole document, if it fits.
            document = [{"number": e.line, "headings": e.situation, "text": e.text} for e in shown]
            rules = [{"when": each.when, "do": each.do} for each in earlier]
            prompt = json_line({"document": document, "convert": lines, "earlier_rules": rules})
            if tokens_in(prompt) <= room:
                break
        objection = partial(_objection, prompt)
        reply = ctx.ask(
            "generation",
            prompt,
            DocumentRules,
            system=system,
            max_tokens=min(4 * _BATCH_TOKENS, ctx.settings.model_window // 4),
            check=objection,
        )
        for each in reply.passages:
            if each.passage in lines and converted.setdefault(each.passage, each) is not each:
                converted[each.passage].rules += each.rules
        for each in reply.passages:
            if each.passage in lines and objection(DocumentRules(passages=[each])):
                converted.pop(each.passage, None)
    return converted


def _objection(prompt: str, reply: DocumentRules) -> str | None:
    rules = " ".join(rule.do for each in reply.passages for rule in each.rules)
    invented = unsaid(rules, prompt)
    return f"The document does not say {', '.join(invented)}." if invented else None


def _batches(passages: Sequence[Passage], tokens: int) -> Iterator[list[Passage]]:
    batch: list[Passage] = []
    for passage in passages:
        if batch and sum(tokens_in(each.text) for each in (*batch, passage)) > tokens:
            yield batch
            batch = []
        batch.append(passage)
    yield from filter(None, [batch])


def _removed(
    tx: Transaction, known: dict[str, list[str]], passages: Sequence[Passage]
) -> list[Lesson]:
    """The candidates and playbooks that came only from passages which the document has lost."""
    kept = {id for passage in passages for id in known.get(_key(passage), ())}
    ids = (id for key, ids in known.items() for id in ids if id not in kept and key != _RETIRING)
    lessons = current(tx, ids)
    lessons += current(tx, (e.revises for e in lessons if e.status != "active" and e.revises))
    return [each for each in lessons if each.status in ("active", "candidate")]


def _reconcile(
    ctx: Context,
    tx: Transaction,
    known: dict[str, list[str]],
    passages: Sequence[Passage],
    drafts: Sequence[_Draft],
    name: str,
    decision: Decision,
) -> tuple[dict[str, list[str]], int]:
    """Propose what differs. Return the document's new note, and the number of new candidates."""
    made = {_key(each): list(known.get(_key(each), ())) for each in passages}
    waiting = ctx.ledger.inactive(None).lessons({"status": "candidate"})
    held = {_says(e): e.id for e in (*waiting, *ctx.ledger.active(None).lessons()) if not e.retires}
    drafts = [each for each in drafts if _key(each.passage) not in known]
    new = []
    for draft in drafts:
        if _says(draft.lesson) not in held:
            new.append(draft)
        made[_key(draft.passage)].append(held.setdefault(_says(draft.lesson), draft.lesson.id))
    kept = {id for ids in made.values() for id in ids}
    kept |= {e.revises for e in current(tx, kept) if e.status == "candidate" and e.revises}
    removed = [each for each in _removed(tx, known, passages) if each.id not in kept]
    retiring = [e for e in current(tx, known.get(_RETIRING, ())) if e.status == "candidate"]
    outdated = [each for each in removed if each.status == "candidate"]
    for lesson in (*outdated, *(each for each in retiring if each.revises in kept)):
        dismiss(ctx, tx, lesson, "withdrawn", Decision(decision.by, f"{name} has changed"))
    playbooks = [each for each in removed if each.status == "active"]
    revised = _revisions([each.lesson for each in new], playbooks)
    edits: list[Edit] = []
    for passage, lesson in new:
        reason = "; ".join(filter(None, (f"{name}, line {passage.line}", decision.reason)))
        old = revised.get(lesson.id)
        edits.append(
            Replace(ids=(old,), lesson=lesson, reason=reason)
            if old
            else Add(lesson=lesson, reason=reason)
        )
    gone = [each.id for each in playbooks if each.id not in revised.values()]
    edits += (Withdraw(id=id, evidence=(), reason=f"{name} no longer says it") for id in gone)
    results = [each for each in apply_edits(ctx, tx, edits, by=decision.by) if each]
    made[_RETIRING] = [each.id for each in (*retiring, *results) if each.retires]
    return made, len(results)


def _revisions(new: Sequence[Lesson], old: Sequence[Lesson]) -> dict[str, str]:
    """The id of the removed playbook that each new rule is most like, if it is much like one."""
    likeness = (
        (SequenceMatcher(None, a.do.split(), b.do.split(), autojunk=False).ratio(), a.id, b.id)
        for a in new
        for b in old
    )
    pairs: dict[str, str] = {}
    for ratio, one, other in sorted(likeness, key=lambda each: -each[0]):
        if ratio >= _ALIKE and one not in pairs and other not in pairs.values():
            pairs[one] = other
    return pairs


def _says(lesson: Lesson) -> str:
    return _digest(lesson.when, lesson.do, lesson.project or "")


def _key(passage: Passage) -> str:
    return _digest(passage.headings, passage.text)


def _digest(*texts: str) -> str:
    """The same however the lines are wrapped."""
    return hashlib.sha256(json_line([each.split() for each in texts]).encode()).hexdigest()[:24]
