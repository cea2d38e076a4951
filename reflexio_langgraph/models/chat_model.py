"""Any LangChain chat model, with as much structure as it supports."""

import json
from functools import partial
from inspect import signature
from typing import Any, Literal

from langchain_core.messages import AIMessage
from langchain_core.messages.utils import count_tokens_approximately

from reflexio_langgraph.models.structured import Forms, Question, Reply, cached_by_claude

Form = Literal["json_schema", "tool", "prompt"]

# Each integration has its own name for why the model stopped.
_ENDINGS = ("stop_reason", "finish_reason", "stopReason", "done_reason")


class ChatModelBackend:
    """Reads the raw message, since LangChain's parsers silently complete truncated JSON."""

    def __init__(self, model: Any) -> None:
        self._model = model
        forms: list[Form] = ["tool", "prompt"] if hasattr(model, "bind_tools") else ["prompt"]
        if _takes_a_schema(model):
            forms.insert(0, "json_schema")
        self._forms = Forms(forms)

    def send(self, question: Question) -> Reply:
        return self._forms.send(partial(self._invoke, question))

    def close(self) -> None:
        """The model belongs to the application, which may still be using it."""

    def _invoke(self, question: Question, form: Form) -> Reply:
        messages = question.messages()
        if getattr(self._model, "_llm_type", None) == "anthropic-chat":
            messages[-2]["content"] = cached_by_claude(messages[-2]["content"])
        try:
            message = self._constrained(question, form).invoke(messages)
        except Exception as error:
            # OpenAI's SDK raises on a cut-off reply, whose tokens were spent all the same.
            if spent := getattr(getattr(error, "completion", None), "usage", None):
                return Reply("", "length", spent.total_tokens)
            raise
        if form == "json_schema":
            message = message["raw"]
        if isinstance(message, str):
            message = AIMessage(message)
        usage = message.usage_metadata
        return Reply(
            text=json.dumps(message.tool_calls[0]["args"]) if message.tool_calls else message.text,
            ending=_ending(message),
            tokens=usage["total_tokens"]
            if usage
            else count_tokens_approximately([*messages, message]),
        )

    def _constrained(self, question: Question, form: Form) -> Any:
        schema = question.schema.model_json_schema()
        try:
            if form == "json_schema":
                return self._model.with_structured_output(schema, method=form, include_raw=True)
            if form == "tool":
                return self._model.bind_tools([schema], tool_choice=schema["title"])
        except (TypeError, ValueError) as error:  # How integrations turn down an option.
            raise NotImplementedError(form) from error
        return self._model


def _takes_a_schema(model: Any) -> bool:
    """Whether to ask for JSON by a schema: as its profile says, else as its integration prefers.

    Local servers enforce a schema, and ignore a forced tool call.
    """
    if "structured_output" in (profile := getattr(model, "profile", None) or {}):
        return bool(profile["structured_output"])
    method = getattr(model, "with_structured_output", None)
    option = method and signature(method).parameters.get("method")
    return bool(option and option.default == "json_schema")


def _ending(message: AIMessage) -> str | None:
    metadata = message.response_metadata
    blocks = [block.get("type") for block in message.content if isinstance(block, dict)]
    if message.additional_kwargs.get("refusal") or "refusal" in blocks:
        return "refusal"
    if metadata.get("status") == "incomplete":
        return "incomplete"
    return next((str(metadata[name]) for name in _ENDINGS if metadata.get(name)), None)
