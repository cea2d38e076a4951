"""Read what a user says for lessons: with an LLM if there is one, else with a small classifier."""

from reflexio_langgraph.learning.reading.reader import read_comment, read_turns, reading_calls
from reflexio_langgraph.learning.reading.turns import Reading, Taught, Withdrawn

__all__ = [
    "Reading", "Taught", "Withdrawn", "read_comment", "read_turns", "reading_calls",
]  # fmt: skip
