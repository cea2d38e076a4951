"""From a conversation to the lessons that fit it."""

from reflexio_langgraph.retrieval.block import (
    attach,
    estimate_tokens,
    render,
    strip_lessons,
    withdrawal_note,
)
from reflexio_langgraph.retrieval.calibration import calibrate
from reflexio_langgraph.retrieval.query import make_query
from reflexio_langgraph.retrieval.search import would_fit
from reflexio_langgraph.retrieval.steps import decline, recall, retrieve, with_tool_lessons
from reflexio_langgraph.retrieval.withholding import narrow

__all__ = [
    "attach", "calibrate", "decline", "estimate_tokens", "make_query",
    "narrow", "recall", "render", "retrieve", "strip_lessons", "with_tool_lessons",
    "withdrawal_note", "would_fit",
]  # fmt: skip
