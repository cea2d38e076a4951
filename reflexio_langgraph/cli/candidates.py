"""The commands that list, propose and try out candidates."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from reflexio_langgraph.cli import output, values, views
from reflexio_langgraph.cli.decisions import NewDo, NewWhen, Reason, Version, report
from reflexio_langgraph.cli.options import By, LessonId, Limit, Model, Options, Project
from reflexio_langgraph.cli.output import brief, short
from reflexio_langgraph.cli.playbooks import propose_file
from reflexio_langgraph.cli.teach import Examples, SortOption

if TYPE_CHECKING:
    from reflexio_langgraph.records import Sort


def review(options: Options) -> None:
    """List what waits for a person: candidates, and lessons that are flagged."""
    with options.open() as memory:
        candidates = memory.review.candidates()
        flagged = [each for each in memory.review.flagged() if each.status != "candidate"]
        disputed = memory.review.conflicts()
        effects, _ = memory.review.browse.effects(candidates)
        retired = {each.lesson.id: each.retires for each in effects}
    if options.json:
        output.emit({"candidates": candidates, "flagged": flagged, "conflicts": disputed})
        return
    for lesson in (*candidates, *flagged):
        what = "flagged" if lesson in flagged else f"candidate {lesson.kind}"
        what = "candidate to retire a playbook" if lesson.retires else what
        users = len({each.user_id for each in lesson.evidence if each.user_id})
        users = users if lesson.kind == "skill" else len(lesson.supporters)
        support = f"{output.count(users, 'user')} for, {len(lesson.dissent)} against"
        output.heading(f"{short(lesson.id)}  {what}, version {lesson.version}")
        output.fields(
            {
                "When": lesson.when,
                "Do": lesson.do,
                "Given": None if lesson.retires else views.terms(lesson),
                "From": lesson.author,
                "Support": support if lesson.shared and not lesson.author else None,
                "Retires": [*map(views.mention, retired.get(lesson.id, ()))],
                "Flags": lesson.flags,
            }
        )
    if candidates or flagged:
        output.note("\n`show ID` has the evidence; then `approve ID` or `reject ID`.")
    else:
        output.say("No candidates, and nothing is flagged.")
    if disputed:
        output.say(f"{output.count(len(disputed), 'open conflict')}: see `conflicts`.")


def themes(options: Options, limit: Limit = 10) -> None:
    """List different users' lessons about similar situations, largest group first."""
    with options.open() as memory:
        found = values.at_most(memory.review.themes(), limit)
    if options.json:
        output.emit(found)
        return
    for theme in found:
        output.heading(f"{output.count(theme.users, 'user')}: {brief(theme.when)}")
        views.lessons(theme.lessons, owners=True)
    if found:
        output.note("\nMerge those that agree with `propose --supporter ID --supporter ID …`.")
    else:
        output.say("No two users have lessons about similar situations.")


def propose(
    options: Options,
    by: By,
    when: Annotated[str | None, typer.Argument(metavar="[WHEN]", help="The situation.")] = None,
    do: Annotated[str | None, typer.Argument(metavar="[DO]", help="What to do in it.")] = None,
    file: Annotated[
        Path | None, typer.Option(help="A document of rules, in Markdown or plain text.")
    ] = None,
    project: Project = None,
    sort: SortOption = None,
    encoding: Annotated[str | None, typer.Option(help="The file's, if not recognised.")] = None,
    model: Model = None,
    examples: Examples = None,
    reason: Reason = None,
    supporters: Annotated[
        list[str] | None,
        typer.Option(
            "--supporter", metavar="ID", help="A user's lesson that agrees. Repeat for more."
        ),
    ] = None,
) -> None:
    """Propose a playbook, or a document's rules. Nobody gets them until they are approved."""
    from reflexio_langgraph.cli.opening import full_id

    if file and not (when or examples or supporters or sort):
        propose_file(options, file, model, by=by, project=project, reason=reason, encoding=encoding)
        return
    if file or when is None or do is None:
        raise typer.BadParameter("Give either WHEN and DO, or --file alone.")
    with options.open(create=True, model=model) as memory:
        ids = [full_id(memory, each) for each in supporters or ()]
        lesson = memory.review.propose(
            when,
            do,
            by=by,
            examples=examples or (),
            reason=reason,
            supporters=ids,
            project=project,
            sort=cast("Sort | None", sort),
        )
        dossier = memory.review.dossier(lesson.id)
    report(options, "Proposed", lesson)
    if len(lesson.supporters) < len(set(ids)):
        output.note(
            f"Each user counts once, so it has {output.count(len(lesson.supporters), 'supporter')}."
        )
    if not options.json:
        views.effects(dossier)


def replay(
    options: Options,
    lesson: LessonId,
    graph: Annotated[str, typer.Option(metavar="MODULE:NAME", help="Your compiled graph.")],
    limit: Annotated[int, typer.Option(min=1, help="The most requests. Each runs twice.")] = 20,
    when: NewWhen = None,
    do: NewDo = None,
    version: Version = None,
    model: Model = None,
) -> None:
    """Run past requests with and without a lesson. This really calls the graph's tools."""
    from reflexio_langgraph.cli.opening import full_id, load_object

    with options.open(model=model) as memory, ExitStack() as shown:
        bars: list[Callable[[int], None]] = []

        def progress(done: int, total: int) -> None:
            bars[:] = bars or [shown.enter_context(output.bar("Replaying", total))]
            bars[0](min(done, 1))

        result = memory.review.replay(
            full_id(memory, lesson),
            load_object(graph),
            limit=limit,
            when=when,
            do=do,
            version=version,
            progress=progress,
        )
    output.emit(result) if options.json else views.replay(result)
