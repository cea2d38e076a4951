"""Example requests for a rule that came with none, from the field of work that it is about.

"End variable names with `_v`" does not resemble "write a date parser", so by its own text it would
never be recalled. An LLM reader writes such examples itself.
"""

from functools import cache
from importlib.resources import files

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison import Similarity

OF_THE_FIELD = 0.2  # benchmarks/learning, on its development split.


def example_requests(ctx: Context, rule: str) -> list[str]:
    """Those of the nearest field, or none if the rule is of no field that we know."""
    similar = Similarity(ctx)
    score, examples = max((similar(rule, subjects), each) for subjects, *each in _fields())
    return examples if score >= OF_THE_FIELD else []


@cache
def _fields() -> list[list[str]]:
    """What each field's rules are about, then its usual requests. They are model-written."""
    text = files(__package__).joinpath("fields.txt").read_text(encoding="utf-8")
    return [line.split(" | ") for line in text.splitlines()]
