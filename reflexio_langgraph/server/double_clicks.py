"""A double click sends a form twice. The second gets the first one's answer, and does nothing."""

import asyncio
import time
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = 3.0


class _Click(NamedTuple):
    sent: int
    answer: asyncio.Future[tuple[str, float] | None]
    """Where it led and when, if it succeeded."""


class OneClick:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._last: dict[str, _Click] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        state = scope.get("state", {})
        if "form" not in state:
            return await self._app(scope, receive, send)
        session, sent = state["session"].csrf, hash((scope["path"], state["body"]))
        if (last := self._last.get(session)) and last.sent == sent:
            answer = (
                last.answer.result() if last.answer.done() else await asyncio.shield(last.answer)
            )
            if answer and time.monotonic() - answer[1] < _SECONDS:
                return await RedirectResponse(answer[0], 303)(scope, receive, send)
        click = self._last[session] = _Click(sent, asyncio.get_running_loop().create_future())

        async def note(message: Message) -> None:
            if message.get("status") == 303:
                click.answer.set_result((Headers(scope=message)["location"], time.monotonic()))
            await send(message)

        try:
            return await self._app(scope, receive, note)
        finally:
            if not click.answer.done():
                click.answer.set_result(None)
