"""Writes docs/cli.md from the commands' own help: `python -m tests.cli.reference`."""

from collections import Counter
from pathlib import Path

import typer

from reflexio_langgraph.cli.app import COMMANDS, app

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"

OPENING = """\
# Command line

<!-- Generated from --help by `python -m tests.cli.reference`. -->

`reflexio-langgraph COMMAND`, or `python -m reflexio_langgraph COMMAND`. [Importing](importing.md)
describes what `publish` reads.

- The start of an id is enough, as long as only one record has it.
- With `--json`, standard output holds only JSON. Progress and warnings go to standard error.
- A command that only reads never creates a database, and starts no worker.
- A decision takes effect at once. The recounts that follow from it are jobs, for the next worker.
- A database made with another embedder can be listed, exported and erased without it. Searching,
  learning, approving and showing a lesson's reach need `--embedder`.

| Exit code | Meaning |
| --- | --- |
| 0 | Done. |
| 1 | It failed; the message says why. |
| 2 | A mistake in the arguments. |
| 3 | Partly done: input was left out, jobs still wait, or `doctor` found a problem. |
| 4 | No such file or id. |
| 5 | The lesson has changed since the `--version` that was given. |
| 130 | Interrupted. |

## Shared options

Every command takes these, after its name.
"""


def render():
    commands = typer.main.get_command(app).commands
    shared = [_row(each) for each in commands["stats"].params if _is_shared(each)]
    own = {
        name: [each for each in commands[name].params if not _is_shared(each)]
        for names in COMMANDS.values()
        for name in names
    }
    uses = Counter(_row(each) for parameters in own.values() for each in parameters)
    recurring = [row for row, count in uses.items() if count >= 4 and row[0].startswith("`--")]
    parts = [OPENING, _table(shared), "Several commands take these.\n", _table(recurring)]
    for panel, names in COMMANDS.items():
        parts.append(f"## {panel}\n")
        for name in names:
            arguments = [_name(each) for each in own[name] if each.param_type_name == "argument"]
            parts += [f"### `{' '.join([name, *arguments])}`\n", f"{commands[name].help}\n"]
            parts += [_list(map(_row, own[name]), recurring)] if own[name] else []
    return "\n".join(parts)


def _is_shared(parameter):
    return parameter.rich_help_panel == "Shared options"


def _name(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{names} {parameter.metavar}" if parameter.metavar else names


def _row(parameter):
    shown = parameter.show_default
    default = shown if isinstance(shown, str) else parameter.default
    notes = [
        parameter.help,
        parameter.required and parameter.param_type_name == "option" and "Required.",
        default and not isinstance(default, bool) and f"Default: {default}.",
        parameter.envvar and f"Also `{parameter.envvar}`.",
    ]
    return f"`{_name(parameter)}`", " ".join(filter(None, notes))


def _table(rows):
    lines = (f"| {name} | {meaning} |\n" for name, meaning in rows)
    return "| Option | Meaning |\n| --- | --- |\n" + "".join(lines)


def _list(rows, recurring):
    rows = list(rows)
    lines = [f"- {name}: {meaning}\n" for name, meaning in rows if (name, meaning) not in recurring]
    if names := [row[0] for row in rows if row in recurring]:
        lines.append(f"- {', '.join(names)}: [as above](#shared-options).\n")
    return "".join(lines)


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
