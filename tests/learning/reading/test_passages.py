"""How sure the classifier must be, by what a turn follows. Its scores here are made up."""

import pytest

from reflexio_langgraph.learning.reading.classifier import LABELS, Chances
from reflexio_langgraph.learning.reading.passages import passages

SAID = "leave out cancelled orders"


def rated(rule):
    chances = dict.fromkeys(LABELS, 0.0) | {"rule": rule, "change": 1 - rule}
    return lambda text: Chances(chances, {"teaches": 0.6, "forgets": 0.5, "corrects": 0.5})


@pytest.mark.parametrize(
    ("reply", "too_little", "enough"),
    [
        ("There were 4,120.", 0.2, 0.4),
        ("I added a `where` clause.", 0.4, 0.7),
        ("Please tell me what to count.", 0.4, 0.7),
        ("Which orders shall I count?", 0.7, 0.9),
    ],
)
def test_the_bar_is_lowest_for_a_plain_reaction(reply, too_little, enough):
    assert passages(SAID, rated(too_little), reply, with_a_failure=False) == []
    assert passages(SAID, rated(enough), reply, with_a_failure=False) == [SAID]
