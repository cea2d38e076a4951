"""Example requests for a rule that came with none, from the field of work that it is about.

"End variable names with `_v`" does not resemble "write a date parser", so by its own text it would
never be recalled. An LLM reader writes such examples itself.
"""

from functools import cache
from importlib.resources import files

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison import Similarity
from reflexio_langgraph.text.own_words import prose

OF_THE_FIELD, AS_NEAR = 0.2, 0.03  # benchmarks/learning, on its development split.


def example_requests(ctx: Context, rule: str) -> list[str]:
    """Those of the nearest field or two, or none if the rule is of no field that we know."""
    # A quoted name misleads: "import the 'calendar' module" is not about meetings.
    similar, said = Similarity(ctx), prose(rule).replace('"', "")
    scores = sorted(((similar(said, topic), each) for topic, *each in _fields()), reverse=True)
    bar = max(OF_THE_FIELD, scores[0][0] - AS_NEAR)
    return [example for score, each in scores[:2] if score >= bar for example in each]


@cache
def _fields() -> list[list[str]]:
    """What each field's rules are about, then its usual requests. They are model-written."""
    text = files(__package__).joinpath("fields.txt").read_text(encoding="utf-8")
    return [line.split(" | ") for line in text.splitlines()]
