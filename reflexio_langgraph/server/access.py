"""Tokens and sessions: whether a caller is a reviewer, an agent, or nobody."""

import re
import secrets
import time
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from reflexio_langgraph.admin import Admin, Note
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.limits import check_id
from reflexio_langgraph.server.signing import digest, same, seal, unseal

Role = Literal["reviewer", "agent"]

_SESSION_SECONDS = 12 * 60 * 60
_ENDED = "ended-sessions"
_TOKEN = re.compile(r"[!-~]{16,}")


class Session(BaseModel):
    """A signed-in browser. Its cookie is sealed with the token, and does not contain it."""

    name: str
    csrf: str = Field(default_factory=secrets.token_urlsafe)
    expires: float = Field(default_factory=lambda: time.time() + _SESSION_SECONDS)


@dataclass(frozen=True, slots=True)
class Access:
    token: str = field(repr=False)
    agent_token: str | None = field(repr=False)
    reviewer: str
    """The name of whoever follows a link that holds the token."""
    admin: Admin = field(repr=False)
    """Holds the sessions that have been ended, so that every replica refuses their cookies."""

    def __post_init__(self) -> None:
        tokens = {"review": self.token}
        if self.agent_token is not None:
            tokens["agent"] = self.agent_token
        for name, token in tokens.items():
            if not isinstance(token, str) or not _TOKEN.fullmatch(token):
                raise ConfigurationError(
                    f"The {name} token must be at least 16 ASCII characters with no spaces. "
                    "Make one with `openssl rand -hex 24`."
                )
        if self.token == self.agent_token:
            raise ConfigurationError("The two tokens are the same, so an agent could approve.")
        check_id("The reviewer's name", self.reviewer)

    def role(self, request: Request) -> Role | None:
        """What the request's bearer token allows."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if same(token, self.token):
            return "reviewer"
        return "agent" if self.agent_token and same(token, self.agent_token) else None

    def session(self, request: Request) -> Session | None:
        session = unseal(self.token, request.cookies.get(self._cookie, ""), Session)
        if session is None or session.expires <= time.time():
            return None
        return None if session.csrf in self.admin.note(_ENDED) else session

    def sign_in(self, request: Request, token: str, name: str | None, back: str) -> Response | None:
        """Trade the review token for a cookie, and leave for an address without it."""
        if not same(token.strip(), self.token):
            return None
        if name is not None and not name.strip():
            raise HTTPException(401, "Give your name: it goes into the history of your decisions.")
        session = Session(name=check_id("Your name", (name or self.reviewer).strip()))
        response = RedirectResponse(back if re.fullmatch(r"/\w[\w/-]*", back) else "/", 303)
        response.set_cookie(
            self._cookie,
            seal(self.token, session),
            httponly=True,
            samesite="lax",
            secure=request.url.scheme == "https",
        )
        return response

    def sign_out(self, session: Session) -> Response:
        def end(before: Note) -> Note:
            ended = {**before, session.csrf: session.expires}
            return {key: until for key, until in ended.items() if until > time.time()}

        self.admin.update_note(_ENDED, end)
        response = RedirectResponse("/", 303)
        response.delete_cookie(self._cookie)
        return response

    @property
    def _cookie(self) -> str:
        # Cookies ignore ports, so two servers on one machine need two names.
        return f"reflexio-{digest(self.token, 'cookie name')[:8]}"
