"""Proposing an ordered procedure from lessons that belong together, and exporting one."""

import re
from collections.abc import Sequence
from pathlib import Path

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import InputError
from reflexio_langgraph.governance.neighbours import (
    LEARNING,
    Similarity,
    compare,
    current,
    ids_of,
    nearest,
)
from reflexio_langgraph.governance.support import counts, recount
from reflexio_langgraph.governance.wording import NEEDS_EDIT, gather_wordings, lend
from reflexio_langgraph.ledger import Transaction
from reflexio_langgraph.limits import MAX_LESSON_CHARS, clip, visible
from reflexio_langgraph.records import Lesson, TextSource
from reflexio_langgraph.text.personal import mask_personal
from reflexio_langgraph.text.terms import terms

_ENOUGH = 3
"""Lessons with one cause, or successes of one tool path, that make a skill."""
_MAX_STEPS = 8
_PEERS = 24
_ONE_CAUSE = 0.75
# The limits of the Agent Skills format.
_NAME_CHARS, _DESCRIPTION_CHARS = 64, 1024


def propose_skill(ctx: Context, tx: Transaction, lesson: Lesson) -> bool:
    """Propose the skill that a verified lesson completes, and say whether it is part of one."""
    if ctx.models.has("coach"):  # It writes them, from whole runs.
        return False
    if not lesson.cause and len(lesson.tools) < 2:
        return False
    peers = [each for each in nearest(ctx, ctx.ledger.everyones(), lesson, _PEERS) if counts(each)]
    parts = _with_one_path(lesson, peers)
    is_path = bool(parts)
    parts = current(tx, ids_of(parts or _with_one_cause(ctx, lesson, peers)))
    if not parts:
        return False
    tx.lock_scope(None)
    earlier = _earlier(ctx, tx, lesson, parts)
    if not all(_may_follow(skill, parts, is_path=is_path) for skill in earlier):
        return any(lesson.id in skill.supporters for skill in earlier)
    pending = next((each for each in earlier if each.status in ("candidate", "withdrawn")), None)
    approved = next((each.id for each in earlier if each.status == "active"), None)
    skill = (pending or Lesson(kind="skill", when="", do="", source="check")).replace(
        status="candidate", revises=approved, supporters=ids_of(parts)
    )
    skill = _write(recount(ctx, tx, skill), parts, lesson.tools if is_path else ())
    reason = "a tool path keeps succeeding" if is_path else f"{len(parts)} lessons have one cause"
    run_ids = [each.run_id for each in skill.evidence if each.run_id]
    tx.save_lesson(skill, "nominated", by=LEARNING, reason=reason, run_ids=run_ids)
    for near in (each for part in parts for each in nearest(ctx, ctx.ledger.inactive(None), part)):
        is_step = (
            near.kind != "skill" and near.supporters and {*near.supporters} <= {*ids_of(parts)}
        )
        if is_step and (step := tx.lesson(near.id)) and step.status == "candidate":
            step = step.replace(
                status="superseded", superseded_by=skill.id, weighed=step.supporters
            )
            tx.save_lesson(step, "superseded", by=LEARNING, reason=f"it is part of {skill.id}")
    return lesson.id in ids_of(parts)


def export_skill(lesson: Lesson, folder: str | Path) -> Path:
    """Write an approved skill or playbook to `folder/<name>/SKILL.md`, and return that file."""
    if not lesson.shared or lesson.status != "active":
        raise InputError(f"Lesson {lesson.id} is not an approved playbook. Approve it first.")
    title = " ".join(visible(lesson.when).split())
    suffix = lesson.id[:6] if re.fullmatch("[a-z0-9]+", lesson.id[:6]) else "skill"
    slug = "-".join(re.findall("[a-z0-9]+", title.lower()))[: _NAME_CHARS - len(suffix) - 1]
    name = f"{slug.strip('-')}-{suffix}".lstrip("-")
    description = _yaml_string(clip(f"Use when: {title}", _DESCRIPTION_CHARS))
    front = f"---\nname: {_yaml_string(name)}\ndescription: {description}\n---"
    sections = [front, f"# {title}", lesson.do]
    for heading, text in (("Why", lesson.cause), ("Expected outcome", lesson.expected)):
        if text:
            sections.append(f"## {heading}\n\n{text}")
    path = Path(folder, name, "SKILL.md")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n\n".join(sections) + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    return path


def _yaml_string(text: str) -> str:
    """Quoted, and with no `---`: some readers end the front matter at the first, wherever it is."""
    escaped = (
        char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08X}" for char in text
    )
    return '"' + "".join(escaped).replace("---", r"-\x2D-").replace("---", r"-\x2D-") + '"'


def _with_one_path(lesson: Lesson, peers: Sequence[Lesson]) -> list[Lesson]:
    if lesson.kind != "strategy" or len(lesson.tools) < 2:
        return []
    parts = [lesson, *(e for e in peers if e.kind == "strategy" and e.tools == lesson.tools)]
    successes = {each.run_id or each.at for part in parts for each in part.evidence}
    confirmed = max(part.outcomes.confirmed for part in parts)
    return parts[:_MAX_STEPS] if max(len(successes), confirmed) >= _ENOUGH else []


def _with_one_cause(ctx: Context, lesson: Lesson, peers: Sequence[Lesson]) -> list[Lesson]:
    """One lesson for each different step, in the order in which they were learned."""
    similar, steps = Similarity(ctx), list[Lesson]()
    kin = [e for e in (lesson, *peers) if not e.conflicts and _share_a_cause(similar, lesson, e)]
    # Of two that disagree, the one whose situation is more like the others' is the step.
    for each in sorted(kin, key=lambda one: -sum(similar(one.when, e.when) for e in kin)):
        if not compare(ctx, each, (step.replace(when=each.when) for step in steps)):
            steps.append(each)
    in_order = sorted(steps[:_MAX_STEPS], key=lambda each: each.created_at)
    return in_order if len(steps) >= _ENOUGH else []


def _share_a_cause(similar: Similarity, one: Lesson, other: Lesson) -> bool:
    if not one.cause or not other.cause:
        return False
    shares_words = terms(one.cause) & terms(other.cause)
    return bool(shares_words) and similar(one.cause, other.cause) >= _ONE_CAUSE


def _earlier(ctx: Context, tx: Transaction, lesson: Lesson, parts: list[Lesson]) -> list[Lesson]:
    """The skills already made from these lessons, or for this path."""
    found = [
        skill
        for shelf in (ctx.ledger.active(None), ctx.ledger.inactive(None))
        for skill in nearest(ctx, shelf, lesson, where={"kind": "skill"})
        if {*skill.supporters} & {*ids_of(parts)} or (skill.tools and skill.tools == lesson.tools)
    ]
    return [skill for skill in current(tx, ids_of(found)) if skill.status != "superseded"]


def _may_follow(skill: Lesson, parts: list[Lesson], *, is_path: bool) -> bool:
    """Whether these steps differ enough from an earlier skill to propose a new one."""
    if skill.status == "withdrawn":
        return True
    if is_path:
        return False
    if skill.status in ("rejected", "retired"):
        return len({*ids_of(parts)} - {*skill.weighed}) >= _ENOUGH
    is_edited = skill.status == "candidate" and NEEDS_EDIT not in skill.flags
    return not is_edited and bool({*ids_of(parts)} - {*skill.supporters})


def _write(skill: Lesson, parts: list[Lesson], tools: tuple[str, ...]) -> Lesson:
    first = min(parts, key=lambda each: each.created_at)
    room = MAX_LESSON_CHARS // _MAX_STEPS - len("1. \n")
    steps = [f"Call `{tool}`." for tool in tools] or [
        clip(" ".join(mask_personal(part.do, part.user_id).split()), room) for part in parts
    ]
    do = clip("\n".join(f"{n}. {step}" for n, step in enumerate(steps, start=1)), MAX_LESSON_CHARS)
    when = mask_personal(first.when, first.user_id)
    cause = mask_personal(first.cause, first.user_id) if first.cause and not tools else None
    loans: list[TextSource] = [lend(first, text) for text in (when, cause) if text]
    if not tools:
        loans += [lend(part, do) for part in parts]
    written = skill.replace(
        when=when,
        do=do,
        cause=cause,
        tools=tools,
        flags=(NEEDS_EDIT,),
        loans=tuple(dict.fromkeys((*skill.loans, *loans))),
    )
    return gather_wordings(written, parts)
