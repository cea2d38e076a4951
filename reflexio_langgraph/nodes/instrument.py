"""The one change that `wrap` makes outside its graph: a hook in `BaseChatModel`.

LangChain has no supported way to alter an arbitrary model call. The hook is installed once, and
outside a wrapped run it hands every call on untouched.
"""

import threading
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from functools import wraps
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langchain_core.runnables import RunnableConfig

from reflexio_langgraph.concurrency import Flow, adrive, drive
from reflexio_langgraph.nodes.internals import locate
from reflexio_langgraph.nodes.lookup import attach_lessons, observers, runs_around
from reflexio_langgraph.nodes.observer import is_middleware

_PROMPTS = (str, list, tuple, BaseMessage, PromptValue)

_installing = threading.Lock()
_installed = False


def install() -> None:
    global _installed
    with _installing:
        if _installed:
            return
        for name, hooked in {
            "invoke": _sync,
            "stream": _sync,
            "_chat_model_stream_v3": _sync,
            "ainvoke": _async,
            "astream": _async_stream,
            "_achat_model_stream_v3": _async,
        }.items():
            if method := getattr(BaseChatModel, name, None):
                setattr(BaseChatModel, name, wraps(method)(hooked(method)))
        _installed = True


def _prepared(prompt: Any, config: RunnableConfig | None) -> Flow[Any]:
    place = locate(config)
    observer = next(observers(place), None) if place and not place.cached else None
    if place is None or observer is None or observer.live not in runs_around(place):
        return prompt
    if (chosen := observer.inject_into) is None:
        # A middleware's own model, such as a summariser, writes what it is shown into the state.
        wanted = not any(map(is_middleware, place.nodes))
    else:
        wanted = any(node in chosen for node in place.nodes)
    if not wanted or not isinstance(prompt, _PROMPTS):
        return prompt
    return (yield from attach_lessons(observer.live, prompt, insist=chosen is not None))


def _sync(method: Callable[..., Any]) -> Callable[..., Any]:
    def hooked(self: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return method(self, drive(_prepared(input, config)), config, **kwargs)

    return hooked


def _async(method: Callable[..., Any]) -> Callable[..., Any]:
    async def hooked(
        self: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        return await method(self, await adrive(_prepared(input, config)), config, **kwargs)

    return hooked


def _async_stream(method: Callable[..., Any]) -> Callable[..., Any]:
    async def hooked(
        self: Any, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        prompt = await adrive(_prepared(input, config))
        async with aclosing(method(self, prompt, config, **kwargs)) as chunks:
            async for chunk in chunks:
                yield chunk

    return hooked
