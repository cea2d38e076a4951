"""The one change that `wrap` makes outside its graph: a hook in `BaseChatModel`.

LangChain has no supported way to alter an arbitrary model call. The hook is installed once, and
outside a wrapped run, or on any fault of ours, it hands the call on untouched.
"""

import threading
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

from reflexio_langgraph.concurrency import Flow, adrive, drive
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.current_run import attach_lessons, observers, runs_around
from reflexio_langgraph.nodes.internals import is_middleware, locate, report_moved
from reflexio_langgraph.nodes.run import ModelCall, Purpose
from reflexio_langgraph.text.names import is_explanation, is_upkeep

_PROMPTS = (str, list, tuple, BaseMessage, PromptValue)

_installing = threading.Lock()
_installed = False
# `invoke` calls `generate`, which then has nothing left to do.
_handled: ContextVar[bool] = ContextVar("reflexio_handled", default=False)


def install() -> None:
    global _installed
    with _installing:
        if _installed:
            return
        for name, hooked in {
            "invoke": _sync,
            "stream": _sync,
            "_chat_model_stream_v3": _sync,
            "generate": _generate,
            "ainvoke": _async,
            "astream": _async_stream,
            "_achat_model_stream_v3": _async,
            "agenerate": _agenerate,
        }.items():
            if method := getattr(BaseChatModel, name, None):
                setattr(BaseChatModel, name, wraps(method)(hooked(method)))
        _installed = True


def _prepared(prompt: Any, config: RunnableConfig | None, options: Mapping[str, Any]) -> Flow[Any]:
    try:
        place = locate(config)
        observer = next(observers(place), None) if place and not place.cached else None
        if place is None or observer is None or observer.live not in runs_around(place):
            return prompt
        path, chosen = observer.path_to(place), observer.inject_into
        if not isinstance(prompt, _PROMPTS) or (chosen is not None and chosen.isdisjoint(path)):
            return prompt
        metadata = (config or {}).get("metadata") or {}
        purpose = _purpose_of(path, metadata, options)
        # What is named gets lessons, as does a graph's only node, but never their middleware.
        if (chosen or observer.has_one_node) and not metadata.get("lc_source"):
            purpose = "work"
    except ConfigurationError:
        raise
    except Exception as error:  # noqa: BLE001 - every graph in the process comes through here
        report_moved(error)
        return prompt
    if purpose == "upkeep":
        return prompt
    call = ModelCall(path, chat.tool_names(options.get("tools")), purpose)
    return (yield from attach_lessons(observer.live, prompt, call))


def _all_prepared(prompts: Any, options: Mapping[str, Any]) -> Flow[Any]:
    if _handled.get() or not isinstance(prompts, list):
        return prompts
    config: RunnableConfig = {"metadata": options.get("metadata") or {}}
    prepared = []
    for prompt in prompts:
        prepared.append((yield from _prepared(prompt, config, options)))
    return prepared


@contextmanager
def _handling() -> Iterator[None]:
    token = _handled.set(True)
    try:
        yield
    finally:
        _handled.reset(token)


def _sync(method: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(self: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        prompt = drive(_prepared(input, config, kwargs))
        with _handling():
            return method(self, prompt, config, **kwargs)

    return hooked


def _async(method: Callable[..., Any]) -> Callable[..., Any]:
    async def hooked(
        self: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        prompt = await adrive(_prepared(input, config, kwargs))
        with _handling():
            return await method(self, prompt, config, **kwargs)

    return hooked


def _async_stream(method: Callable[..., Any]) -> Callable[..., Any]:
    async def hooked(
        self: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        prompt = await adrive(_prepared(input, config, kwargs))
        async with aclosing(method(self, prompt, config, **kwargs)) as chunks:
            async for chunk in chunks:
                yield chunk

    return hooked


def _generate(method: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(self: Any, messages: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self, drive(_all_prepared(messages, kwargs)), *args, **kwargs)

    return hooked


def _agenerate(method: Callable[..., Any]) -> Callable[..., Any]:
    async def hooked(self: Any, messages: Any, *args: Any, **kwargs: Any) -> Any:
        return await method(self, await adrive(_all_prepared(messages, kwargs)), *args, **kwargs)

    return hooked


def _purpose_of(
    path: Iterable[str], metadata: Mapping[str, Any], options: Mapping[str, Any]
) -> Purpose:
    """Tell work from routing and upkeep: by the call's place, LangChain's mark, and its schema."""
    names = list(path)
    if metadata.get("lc_source") or any(map(is_middleware, names)):
        return "upkeep"
    if any(map(is_upkeep, names)):
        return "upkeep"
    return "choice" if _is_closed(_forced_schema(options)) else "work"


def _forced_schema(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The JSON schema that `with_structured_output` holds the reply to, if there is one."""
    schema = chat.field(options.get("ls_structured_output_format"), "schema")
    schema = schema or options.get("response_format")
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return schema.model_json_schema()
    for key in ("function", "json_schema", "parameters", "input_schema", "schema"):
        schema = chat.field(schema, key) or schema
    return schema if isinstance(schema, Mapping) else {}


def _is_closed(schema: Mapping[str, Any]) -> bool:
    """Whether a reply is only labels, flags and scores, perhaps with the reason for them."""
    fields = {k: v for k, v in schema.get("properties", {}).items() if not is_explanation(k)}
    definitions = schema.get("$defs", {})

    def is_label(name: str, field: Mapping[str, Any]) -> bool:
        field = definitions.get(field.get("$ref", "").rpartition("/")[2], field)
        return "enum" in field or field.get("type") == "boolean" or "score" in name

    return bool(fields) and all(is_label(*each) for each in fields.items())
