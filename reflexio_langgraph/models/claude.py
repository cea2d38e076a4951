"""Claude, through Anthropic's SDK."""

import anthropic

from reflexio_langgraph.models.providers import Endpoint
from reflexio_langgraph.models.structured import Question, Reply, cached_by_claude


class ClaudeBackend:
    """Sends no temperature, forced tool or prefill: newer models reject each of them."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._model = endpoint.model
        self._headers = dict.fromkeys(endpoint.foreign_headers("anthropic"), anthropic.omit)
        self._client = anthropic.Anthropic(
            api_key=endpoint.key or "none",  # Given none, the SDK would look for one by itself.
            base_url=endpoint.url,
            max_retries=0,  # The job backs off instead, where it can be seen.
            http_client=anthropic.DefaultHttpxClient(follow_redirects=False),
        )

    def send(self, question: Question) -> Reply:
        schema = anthropic.transform_schema(question.schema)
        turns = question.turns()
        if question.examples:
            turns[-2]["content"] = cached_by_claude(turns[-2]["content"])
        message = self._client.messages.create(
            model=self._model,
            system=cached_by_claude(question.system) if question.system else anthropic.omit,
            messages=turns,
            max_tokens=question.max_tokens,
            output_config={"format": {"type": "json_schema", "schema": schema}},
            timeout=question.timeout,
            extra_headers=self._headers,
        )
        usage = message.usage
        cached = (usage.cache_creation_input_tokens or 0) + (usage.cache_read_input_tokens or 0)
        return Reply(
            text="".join(block.text for block in message.content if block.type == "text"),
            ending=message.stop_reason or "no stop reason",
            tokens=usage.input_tokens + cached + usage.output_tokens,
            thought=any(block.type.endswith("thinking") for block in message.content),
        )

    def close(self) -> None:
        self._client.close()
