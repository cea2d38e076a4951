"""How many model calls learning from an import would take, found without making any."""

from reflexio_langgraph.importers.found import Conversation
from reflexio_langgraph.learning.extraction.experts import MODEL_CALLS
from reflexio_langgraph.learning.reading import reading_calls
from reflexio_langgraph.records import Run
from reflexio_langgraph.settings import Settings


def model_calls(conversation: Conversation) -> float:
    """To read its turns, to compare experts' answers, to reflect on a failure, or to judge it."""
    messages = conversation.messages
    experts = min(sum(bool(message.expert) for message in messages), MODEL_CALLS)
    outcome = Settings().judge_rate if conversation.passed is None else not conversation.passed
    return reading_calls(Run(messages=messages)) + experts + outcome
