"""Every command's name and its place in `--help`."""

from collections.abc import Callable
from typing import Annotated

import typer

from reflexio_langgraph.cli import (
    browse,
    candidates,
    conflicts,
    decisions,
    demo,
    experience,
    health,
    init,
    maintenance,
    playbooks,
    publish,
    queue,
    serve,
    teach,
    transfer,
)
from reflexio_langgraph.cli.options import command

COMMANDS: dict[str, dict[str, Callable[..., None]]] = {
    "Start": {
        "demo": demo.demo,
        "init": init.init,
    },
    "Learn": {
        "publish": publish.publish,
        "teach": teach.teach,
        "feedback": teach.feedback,
        "study": experience.study,
        "improve": experience.improve,
        "evaluate": experience.evaluate,
    },
    "Look": {
        "search": browse.search,
        "lessons": browse.lessons,
        "playbooks": browse.playbooks,
        "profile": browse.profile,
        "runs": browse.runs,
        "show": browse.show,
        "history": browse.history,
        "stats": health.stats,
    },
    "Decide": {
        "review": candidates.review,
        "themes": candidates.themes,
        "propose": candidates.propose,
        "replay": candidates.replay,
        "approve": decisions.approve,
        "reject": decisions.reject,
        "edit": decisions.edit,
        "retire": decisions.retire,
        "restore": decisions.restore,
        "delete": decisions.delete,
        "answer": decisions.answer,
        "conflicts": conflicts.conflicts,
        "resolve": conflicts.resolve,
        "rollback": decisions.rollback,
    },
    "Run": {
        "serve": serve.serve,
        "mcp": serve.mcp,
        "worker": queue.worker,
        "jobs": queue.jobs,
        "retry": queue.retry,
        "doctor": health.doctor,
        "models": health.models,
        "calibrate": health.calibrate,
    },
    "Move and erase data": {
        "pull": playbooks.pull,
        "push": playbooks.push,
        "export": transfer.export,
        "import": transfer.restore,
        "export-skill": decisions.export_skill,
        "forget": transfer.forget,
        "backup": maintenance.backup,
        "copy": maintenance.copy,
        "reembed": maintenance.reembed,
        "import-store": maintenance.import_store,
    },
}

app = typer.Typer(
    help="Make a LangGraph agent learn from its corrections and outcomes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for panel, commands in COMMANDS.items():
    for name, function in commands.items():
        app.command(name, rich_help_panel=panel)(command(function))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("reflexio-langgraph"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass
