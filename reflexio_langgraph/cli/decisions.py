"""The commands that record a reviewer's decision, or undo it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reflexio_langgraph.cli import output, values, views
from reflexio_langgraph.cli.options import By, LessonId, Model, Options, Yes
from reflexio_langgraph.cli.output import brief, short
from reflexio_langgraph.cli.teach import SortOption

if TYPE_CHECKING:
    from reflexio_langgraph.governance import Review
    from reflexio_langgraph.records import Lesson

Reason = Annotated[str | None, typer.Option(help="Why, for the record.")]
Version = Annotated[
    int | None, typer.Option(help="The version that you saw. If it has changed, nothing is done.")
]
NewWhen = Annotated[str | None, typer.Option("--when", help="A new wording of the situation.")]
NewDo = Annotated[str | None, typer.Option("--do", help="A new wording of the advice.")]
Overridable = Annotated[
    bool | None,
    typer.Option("--overridable/--binding", help="A default: a user's own lesson outranks it."),
]
AgentVersions = Annotated[
    list[str] | None,
    typer.Option("--agent-version", help="Only for this agent version. Repeat for more."),
]


def approve(
    options: Options,
    lessons: Annotated[
        list[str],
        typer.Argument(metavar="ID...", help="A candidate's id or its start, or ID@VERSION."),
    ],
    by: By,
    version: Version = None,
    reason: Reason = None,
    when: NewWhen = None,
    do: NewDo = None,
    overridable: Overridable = None,
    agent_versions: AgentVersions = None,
    model: Model = None,
) -> None:
    """Make candidates playbooks: all of them, or none. One alone can be edited as well."""
    from reflexio_langgraph.cli.opening import full_id

    changes: dict[str, Any] = {"when": when, "do": do, "overridable": overridable}
    changes["agent_versions"] = agent_versions or None
    named = [each.partition("@") for each in lessons]
    if any(at and not seen.isdecimal() for _, at, seen in named):
        raise typer.BadParameter("After @ comes the version that you saw, as in 3f2a91c0@2.")
    if lessons[1:] and any(each is not None for each in (version, *changes.values())):
        raise typer.BadParameter("Several are approved as they stand. `edit` each one first.")
    with options.open(model=model) as memory:
        ids = [full_id(memory, prefix) for prefix, _, _ in named]
        versions = {id: int(each[2]) for id, each in zip(ids, named, strict=True) if each[2]}
        if lessons[1:]:
            approved = memory.review.approve_all(ids, by=by, versions=versions, reason=reason)
        else:
            seen = versions.get(ids[0], version)
            approved = [
                memory.review.approve(ids[0], by=by, version=seen, reason=reason, **changes)
            ]
    if options.json and lessons[1:]:
        output.emit(approved)
        return
    for each in approved:
        report(options, "Approved the retirement" if each.retires else "Approved", each)


def reject(
    options: Options, lesson: LessonId, by: By, version: Version = None, reason: Reason = None
) -> None:
    """Turn a candidate down. It returns only with substantially new support."""
    with _deciding(options, lesson) as (decide, lesson_id):
        report(options, "Rejected", decide.reject(lesson_id, by=by, version=version, reason=reason))


def retire(
    options: Options, lesson: LessonId, by: By, version: Version = None, reason: Reason = None
) -> None:
    """Stop giving a lesson or a playbook. `restore` undoes it."""
    with _deciding(options, lesson) as (decide, lesson_id):
        report(options, "Retired", decide.retire(lesson_id, by=by, version=version, reason=reason))


def restore(
    options: Options,
    lesson: LessonId,
    by: By,
    version: Version = None,
    reason: Reason = None,
    model: Model = None,
) -> None:
    """Serve a retired lesson again, or make a rejected one a candidate again."""
    with _deciding(options, lesson, model) as (decide, lesson_id):
        restored = decide.restore(lesson_id, by=by, version=version, reason=reason)
    report(options, "Restored", restored)


def edit(
    options: Options,
    lesson: LessonId,
    by: By,
    when: NewWhen = None,
    do: NewDo = None,
    sort: SortOption = None,
    project: Annotated[str | None, typer.Option(help="Only in this project; '' for all.")] = None,
    overridable: Overridable = None,
    agent_versions: AgentVersions = None,
    version: Version = None,
    reason: Reason = None,
    model: Model = None,
) -> None:
    """Save a new version of a lesson, a candidate or a playbook. --agent-version '' means all."""
    changes: dict[str, Any] = {"when": when, "do": do, "overridable": overridable}
    changes["sort"] = sort
    if agent_versions:
        changes["agent_versions"] = list(filter(None, agent_versions))
    if project is not None:
        changes["project"] = project or None
    with _deciding(options, lesson, model) as (decide, lesson_id):
        edited = decide.edit(lesson_id, by=by, version=version, reason=reason, **changes)
        dossier = decide.dossier(lesson_id)
    report(options, "Edited", edited)
    if not options.json:
        views.effects(dossier)


def answer(
    options: Options,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or its start.")],
    by: By,
    text: Annotated[
        str | None, typer.Argument(metavar="[ANSWER]", help="What the agent should have said.")
    ] = None,
    reply: Annotated[
        int | None, typer.Option(help="The number of the reply, which `show RUN` gives.")
    ] = None,
    replaces: Annotated[
        str | None, typer.Option(metavar="ID", help="Another person's answer, which you have read.")
    ] = None,
    remove: Annotated[str | None, typer.Option(metavar="ID", help="An answer to remove.")] = None,
    model: Model = None,
) -> None:
    """Give, correct or remove an expert's answer. All that an earlier one did is undone."""
    from reflexio_langgraph.cli.opening import full_id

    if (text is None) == (remove is None):
        raise typer.BadParameter("Give either an ANSWER or --remove.")
    with options.open(model=model, worker="inline") as memory:
        run_id = full_id(memory, run, "run")
        given = [each.remark.id for each in memory.review.run(run_id).answers]
        named = remove or replaces
        answer_id = next((id for id in given if named and id.startswith(named)), named)
        if text is None:
            memory.review.remove_answer(run_id, str(answer_id), by=by)
        else:
            memory.review.answer(run_id, text, by=by, reply=reply, replaces=answer_id)
        found = memory.review.run(run_id)
    if options.json:
        output.emit(found.answers)
    else:
        output.say("Saved." if text else "Removed, with all that it taught.")
        views.answers(found)


def delete(
    options: Options,
    lesson: LessonId,
    by: By,
    version: Version = None,
    reason: Reason = None,
    yes: Yes = False,
) -> None:
    """Erase a lesson's text for good."""
    with _deciding(options, lesson) as (decide, lesson_id):
        values.confirm(f"Delete “{brief(decide.get(lesson_id).do)}” for good?", yes)
        decide.delete(lesson_id, by=by, version=version, reason=reason)
    options.report({"deleted": lesson_id}, f"Deleted {short(lesson_id)}.")


def rollback(
    options: Options,
    by: By,
    lesson: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="One lesson; by default every playbook.")
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(help="A version, a date, a time or an age. Default: undo the last decision."),
    ] = None,
    version: Version = None,
    reason: Reason = None,
    model: Model = None,
) -> None:
    """Return one lesson, or the agent's playbooks, to an earlier point."""
    from reflexio_langgraph.cli.opening import full_id

    point = None if to is None else int(to) if to.isdecimal() else values.moment(to)
    if lesson is None and not isinstance(point, datetime):
        raise typer.BadParameter("Name a lesson, or give --to a time for all playbooks.")
    with options.open(model=model) as memory:
        lesson_id = None if lesson is None else full_id(memory, lesson)
        changed = memory.review.rollback(lesson_id, by=by, to=point, version=version, reason=reason)
    if options.json:
        output.emit(changed)
    else:
        output.say(f"Rolled back {output.count(len(changed), 'lesson')}.")
        views.lessons(changed, owners=True)


def export_skill(
    options: Options,
    skill: LessonId,
    folder: Annotated[
        Path, typer.Argument(metavar="[FOLDER]", help="Where the skill's folder goes.")
    ] = Path(),
) -> None:
    """Write an approved skill as a SKILL.md folder."""
    from reflexio_langgraph import governance

    with _deciding(options, skill) as (decide, lesson_id):
        path = governance.export_skill(decide.get(lesson_id), folder)
    options.report({"path": path}, f"Wrote {path}.")


@contextmanager
def _deciding(
    options: Options, prefix: str, model: str | None = None
) -> Iterator[tuple["Review", str]]:
    from reflexio_langgraph.cli.opening import full_id

    with options.open(model=model) as memory:
        yield memory.review, full_id(memory, prefix)


def report(options: Options, verb: str, lesson: "Lesson") -> None:
    state = f"{lesson.state}, version {lesson.version}"
    options.report(lesson, f"{verb} {short(lesson.id)} ({state}): {brief(lesson.do)}")
    for flag in lesson.flags if lesson.state in ("active", "candidate") else ():
        output.warn(flag)
    if lesson.conflicts:
        output.warn("It disagrees with another lesson: see `conflicts`.")
