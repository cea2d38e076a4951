"""Lessons from what happened, as opposed to what a user said: tools, verdicts and experts."""

from reflexio_langgraph.learning.extraction.edits import repeated_edits
from reflexio_langgraph.learning.extraction.experts import from_ideal_answers, from_rewrite
from reflexio_langgraph.learning.extraction.recoveries import recoveries
from reflexio_langgraph.learning.extraction.reflections import from_verdict, reflect

__all__ = [
    "from_ideal_answers", "from_rewrite", "from_verdict", "recoveries", "reflect", "repeated_edits",
]  # fmt: skip
