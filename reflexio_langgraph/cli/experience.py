"""`study`, `improve` and `evaluate`: getting better from judged runs and from examples."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from reflexio_langgraph.cli import output
from reflexio_langgraph.cli.options import Code, Model, Options, Yes

if TYPE_CHECKING:
    from reflexio_langgraph.experience import Cost, Fault, Gain
    from reflexio_langgraph.records import Lesson

File = Annotated[Path, typer.Argument(metavar="EXAMPLES", help="A JSON Lines or CSV file.")]
Graph = Annotated[str, typer.Option(metavar="MODULE:NAME", help="Your compiled graph.")]
Evaluator = Annotated[
    str, typer.Option(metavar="MODULE:NAME", help="Your function of a run and its example.")
]
Concurrency = Annotated[int, typer.Option(min=1, help="How many examples run at once.")]


def study(
    options: Options,
    model: Model = None,
    max_calls: Annotated[int, typer.Option(min=1, help="The most batches of runs to read.")] = 5,
) -> None:
    """Have a model read the new failures beside passes, and propose edits to the playbooks."""
    with options.open(model=model) as memory, output.bar("Studying"):
        found = memory.study(max_calls=max_calls)
    options.report(found, str(found))
    if not options.json:
        _show(found.candidates, found.faults)


def improve(
    options: Options,
    examples: File,
    graph: Graph,
    evaluator: Evaluator,
    model: Model = None,
    rounds: Annotated[int, typer.Option(min=1, help="The most sets of edits to try.")] = 3,
    max_calls: Annotated[int | None, typer.Option(min=1, help="A limit on model calls.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="A limit on their tokens.")] = None,
    concurrency: Concurrency = 4,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Run one example, give the cost, and stop.")
    ] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Do not resume an interrupted call.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Learn from examples, and propose what is measured to help. This really calls tools."""
    from reflexio_langgraph.cli.opening import load_object

    def confirm(_: "Cost") -> bool:
        return not estimate and (yes or not sys.stdin.isatty() or typer.confirm("Go on?", err=True))

    # The graph's module may open this database too, and its choices must come first.
    agent, judge = load_object(graph), load_object(evaluator, call=False)
    with options.open(create=True, model=model) as memory:
        found = memory.improve(
            agent,
            examples,
            evaluator=judge,
            rounds=rounds,
            max_calls=max_calls,
            max_tokens=max_tokens,
            concurrency=concurrency,
            confirm=confirm,
            resume=not restart,
        )
        candidates = [memory.review.get(id) for id in found.candidate_ids]
    if options.json:
        output.emit(found)
    elif not estimate:
        _show(candidates, found.faults)
        output.say(str(found))
        output.note(f"It took {found.spent}.")
        if found.helped:
            ids = " ".join(map(output.short, found.candidate_ids))
            output.say(f"To approve them together: reflexio-langgraph approve {ids}")


def evaluate(
    options: Options,
    examples: File,
    graph: Graph,
    evaluator: Evaluator,
    concurrency: Concurrency = 4,
    tolerance: Annotated[
        float, typer.Option(min=0, help="Points that may be lost, for an agent that varies.")
    ] = 0,
) -> None:
    """Run examples without and with the playbooks. Exits with 1 if they make things worse."""
    from reflexio_langgraph.admin import Admin
    from reflexio_langgraph.cli.opening import load_object

    with options.open() as memory:
        gain = Admin(memory).evaluate(
            load_object(graph),
            examples,
            evaluator=load_object(evaluator, call=False),
            concurrency=concurrency,
        )
    options.report(gain, f"With the playbooks, the agent went from {gain}.")
    if gain.broken and not options.json:
        _show_broken(gain)
    if gain.estimate < -tolerance / 100:
        output.error("The playbooks make the agent worse.")
        raise typer.Exit(Code.FAILED)


def _show(candidates: Iterable["Lesson"], faults: Iterable["Fault"]) -> None:
    for each in candidates:
        action = "Retire" if each.retires else "Revise" if each.revises else "Add"
        output.heading(f"{action}: {output.short(each.id)}")
        output.fields({"When": each.when, "Do": each.do, "Why": each.cause})
    for fault in faults:
        output.warn(f"For a developer, in the {fault.where}: {fault.what}")


def _show_broken(gain: "Gain") -> None:
    rows = (
        (output.brief(e.request), output.brief((e.after.verdict and e.after.verdict.reason) or ""))
        for e in gain.broken
    )
    output.table(("Broken", "Why"), rows)
