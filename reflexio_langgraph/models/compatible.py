"""Chat and embeddings from any server that speaks OpenAI's protocol, through OpenAI's SDK."""

from functools import partial
from typing import Any, get_args

import openai
from openai.types.chat import ChatCompletion

from reflexio_langgraph.models.providers import Endpoint, Form
from reflexio_langgraph.models.structured import Forms, Question, Reply, without

EMBEDDING_BATCH = 10  # Small enough for the providers that cap a request.


class CompatibleBackend:
    """Servers differ in small ways, so this learns each one's habits from its first replies."""

    def __init__(self, endpoint: Endpoint) -> None:
        forms = get_args(Form)
        self._forms: Forms[Form] = Forms(forms[forms.index(endpoint.provider.form) :])
        self._model = endpoint.model
        self._limit_name = "max_tokens"
        # Local servers sample freely unless told not to, and a small model then misreads.
        self._is_greedy = endpoint.self_hosted
        self._headers = dict.fromkeys(endpoint.foreign_headers("openai"), openai.omit)
        self._client = openai.OpenAI(
            api_key=endpoint.key or "none",  # Given none, the SDK would send OPENAI_API_KEY.
            base_url=endpoint.url,
            max_retries=0,  # The job backs off instead, where it can be seen.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def send(self, question: Question) -> Reply:
        limit_name, is_greedy = self._limit_name, self._is_greedy
        try:
            reply = self._forms.send(partial(self._complete, question))
        except openai.APITimeoutError:
            self._is_greedy = False  # The same question would get the same endless answer.
            raise
        except openai.BadRequestError as error:
            # OpenAI's newer models take only that name for the limit, and no temperature.
            if "max_completion_tokens" in str(error) and limit_name == "max_tokens":
                self._limit_name = "max_completion_tokens"
            elif "temperature" in str(error) and is_greedy:
                self._is_greedy = False
            else:
                raise
            return self.send(question)
        if reply.thought:  # At temperature 0, a model that thinks may go round in circles.
            self._is_greedy = False
        return reply

    def embed(self, texts: list[str], timeout: float) -> list[list[float]]:
        vectors = []
        for at in range(0, len(texts), EMBEDDING_BATCH):
            response = self._client.embeddings.create(
                model=self._model,
                input=texts[at : at + EMBEDDING_BATCH],
                encoding_format="float",
                timeout=timeout,
                extra_headers=self._headers,
            )
            vectors += [row.embedding for row in sorted(response.data, key=lambda r: r.index or 0)]
        return vectors

    def close(self) -> None:
        self._client.close()

    def _complete(self, question: Question, form: Form) -> Reply:
        request: dict[str, Any] = {
            "messages": question.messages(),
            "response_format": _response_format(question, form),
            "temperature": 0 if self._is_greedy else openai.omit,
            self._limit_name: question.max_tokens,
        }
        completion = self._client.chat.completions.create(
            model=self._model, timeout=question.timeout, extra_headers=self._headers, **request
        )
        tokens = (completion.usage and completion.usage.total_tokens) or 0
        if not completion.choices:
            return Reply("", "no choices", tokens)
        choice = completion.choices[0]
        ending = "refusal" if choice.message.refusal else choice.finish_reason
        return Reply(choice.message.content or "", ending, tokens, _shows_thinking(completion))


def _response_format(question: Question, form: Form) -> dict[str, Any] | openai.Omit:
    strict = openai.pydantic_function_tool(question.schema)["function"]["parameters"]
    # Strict modes refuse these keywords, or unroll them into a huge grammar. We check them here.
    schema = without(strict, {"default", "minLength", "maxLength"})
    match form:
        case "json_schema":
            named = {"name": "answer", "strict": True, "schema": schema}
            return {"type": "json_schema", "json_schema": named}
        case "json_object_with_schema":
            return {"type": "json_object", "schema": schema}
        case "json_object":
            return {"type": "json_object"}
        case "prompt":
            return openai.omit


def _shows_thinking(completion: ChatCompletion) -> bool:
    message = completion.choices[0].message
    details = completion.usage and completion.usage.completion_tokens_details
    return bool(
        (details and details.reasoning_tokens)
        or getattr(message, "reasoning", None)
        or getattr(message, "reasoning_content", None)
        or (message.content or "").startswith("<think>")
    )
