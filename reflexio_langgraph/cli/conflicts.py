"""The commands that show and settle lessons that disagree."""

from typing import Annotated

import typer

from reflexio_langgraph.cli import output, values, views
from reflexio_langgraph.cli.decisions import Reason
from reflexio_langgraph.cli.options import By, Model, Options
from reflexio_langgraph.cli.output import short


def conflicts(options: Options) -> None:
    """List the lessons that disagree, side by side."""
    with options.open() as memory:
        found = [
            (conflict, [memory.review.get(each) for each in conflict.lesson_ids])
            for conflict in memory.review.conflicts()
        ]
    if options.json:
        output.emit([each.model_dump(mode="json") | {"lessons": pair} for each, pair in found])
        return
    for conflict, pair in found:
        output.heading(f"{short(conflict.id)}  {conflict.reason}")
        views.lessons(pair, owners=True)
    if found:
        output.note("\nSettle one with `resolve ID --keep LESSON`, --narrow, or --when and --do.")
    else:
        output.say("No open conflicts.")


def resolve(
    options: Options,
    conflict: Annotated[str, typer.Argument(metavar="ID", help="A conflict's id, or its start.")],
    by: By,
    keep: Annotated[str | None, typer.Option(metavar="LESSON", help="Keep only this one.")] = None,
    narrow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LESSON=WHEN", help="Keep both, with a narrower situation. Repeat for each."
        ),
    ] = None,
    both: Annotated[bool, typer.Option("--both", help="Keep both, as they are.")] = False,
    when: Annotated[str | None, typer.Option(help="Replace both: the situation.")] = None,
    do: Annotated[str | None, typer.Option(help="Replace both: the advice.")] = None,
    reason: Reason = None,
    model: Model = None,
) -> None:
    """Settle a conflict: keep one, narrow both, or rewrite."""
    from reflexio_langgraph.cli.opening import full_id

    narrower = values.pairs("--narrow", narrow)
    with options.open(model=model) as memory:
        conflict_id = full_id(memory, conflict, "conflict")
        kept = memory.review.resolve(
            conflict_id,
            by=by,
            keep=keep and full_id(memory, keep),
            narrow={full_id(memory, each): text for each, text in narrower.items()}
            if narrower or both
            else None,
            when=when,
            do=do,
            reason=reason,
        )
    holding = "Both now hold." if len(kept) > 1 else f"Only {views.mention(kept[0])} now holds."
    if keep and len(kept) > 1:
        holding = "The other still goes to the agent's other versions."
    options.report({"resolved": conflict_id}, f"Resolved {short(conflict_id)}. {holding}")
