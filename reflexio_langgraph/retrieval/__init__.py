"""From a conversation to the lessons that fit it, and the measure of whether they help."""

from reflexio_langgraph.retrieval.benefit import lift, memory_lift, utility
from reflexio_langgraph.retrieval.block import (
    attach,
    estimate_tokens,
    render,
    strip_lessons,
    withdrawal_note,
)
from reflexio_langgraph.retrieval.calibration import calibrate
from reflexio_langgraph.retrieval.delivery import narrow
from reflexio_langgraph.retrieval.query import make_query
from reflexio_langgraph.retrieval.search import would_fit
from reflexio_langgraph.retrieval.steps import decline, recall, retrieve, with_tool_lessons

__all__ = [
    "attach", "calibrate", "decline", "estimate_tokens", "lift", "make_query", "memory_lift",
    "narrow", "recall", "render", "retrieve", "strip_lessons", "utility", "with_tool_lessons",
    "withdrawal_note", "would_fit",
]  # fmt: skip
