"""Writes the generated parts of the docs: `python -m tests.reference`."""

import inspect
import re
from pathlib import Path

import reflexio_langgraph as package
from reflexio_langgraph import Reflexio, Settings, errors
from reflexio_langgraph.governance import Review
from reflexio_langgraph.learning.recorded_settings import RECORDED
from reflexio_langgraph.stats import Stats

DOCS = Path(__file__).parents[1] / "docs"
RECORDS = ("Lesson", "Recall", "Run", "Verdict", "Draft", "Event", "Conflict")


def settings():
    rows = (
        f"| `{name}` | `{field.default!r}` | {field.description}"
        f"{' *Recorded.*' * (name in RECORDED)} |"
        for name, field in Settings.model_fields.items()
    )
    return "\n".join(["| Setting | Default | Meaning |", "| --- | --- | --- |", *rows])


def api():
    members = {n: m for n, m in vars(Reflexio).items() if not n.startswith("_")}
    twins = [name for name, member in members.items() if inspect.iscoroutinefunction(member)]
    records = [*(getattr(package, name) for name in RECORDS), Stats]
    return "\n\n".join(
        [
            "## Reflexio",
            "Its arguments are in [configuration](configuration.md). "
            f"The async twins are {', '.join(f'`{name}`' for name in twins)}.",
            table({name: member for name, member in members.items() if name not in twins}),
            "## memory.review",
            table({n: m for n, m in vars(Review).items() if not n.startswith("_")}),
            "## Inside a node",
            table({name: getattr(package, name) for name in ("with_lessons", "awith_lessons")}),
            "## Records",
            "Frozen pydantic models.",
            "\n".join(["| Record | Fields |", "| --- | --- |", *map(record, records)]),
            "## Errors",
            "```text\n" + errors.__doc__.partition("\n\n")[2] + "```",
        ]
    )


def table(members):
    rows = [
        f"| `{name}{signature(member)}` | {summary(member)} |"
        for name, member in members.items()
        if inspect.getdoc(member)
    ]
    return "\n".join(["| Call | Meaning |", "| --- | --- |", *rows])


def signature(member):
    if isinstance(member, property):
        return ""
    whole = inspect.signature(getattr(member, "__func__", member))
    own = [p for p in whole.parameters.values() if p.name not in ("self", "cls")]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in own]))
    return re.sub(r"<object object at \w+>", "...", text)


def summary(member):
    return " ".join(inspect.getdoc(member).partition("Args:")[0].split()).replace("|", r"\|")


def record(kind):
    derived = [name for name, member in vars(kind).items() if isinstance(member, property)]
    fields = ", ".join(f"`{name}`" for name in (*kind.model_fields, *derived))
    return f"| `{kind.__name__}` | {fields} |"


def pages():
    for name, part in (("configuration.md", settings), ("api.md", api)):
        before, _, rest = (DOCS / name).read_text("utf-8").partition(f"<!-- {part.__name__} -->\n")
        after = rest[rest.index("<!-- /") :]
        yield DOCS / name, f"{before}<!-- {part.__name__} -->\n{part()}\n{after}"


if __name__ == "__main__":
    for path, text in list(pages()):
        path.write_text(text, "utf-8")
