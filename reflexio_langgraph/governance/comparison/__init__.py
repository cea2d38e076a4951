"""Whether two lessons are the same, in conflict or distinct."""

from reflexio_langgraph.governance.comparison.advice import (
    Stance,
    is_incompatible,
    stance,
    updates_an_amount,
)
from reflexio_langgraph.governance.comparison.comparer import (
    Comparer,
    Relation,
    Similarity,
    can_merge,
)
from reflexio_langgraph.governance.comparison.judge import Opinion, ask_judge, quoted

__all__ = [
    "Comparer", "Opinion", "Relation", "Similarity", "Stance", "ask_judge", "can_merge",
    "is_incompatible", "quoted", "stance", "updates_an_amount",
]  # fmt: skip
