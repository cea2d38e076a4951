"""Reading messages in any provider's form, so that only what a person typed is a user's."""

from reflexio_langgraph.messages.blocks import text_of
from reflexio_langgraph.messages.reading import MessageLike, as_openai, read_messages, read_request

__all__ = ["MessageLike", "as_openai", "read_messages", "read_request", "text_of"]
