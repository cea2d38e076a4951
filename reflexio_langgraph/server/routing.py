"""What the routes share: dependencies, paging, and the conventions of the JSON API."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Any, Generic, TypeVar

from fastapi import APIRouter, Depends, Query, Request
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from reflexio_langgraph.limits import MAX_ID_CHARS
from reflexio_langgraph.memory import Reflexio

T = TypeVar("T")

PAGE_SIZE = 25


def _memory(request: Request) -> Any:
    return request.app.state.memory


Memory = Annotated[Reflexio, Depends(_memory)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARS, pattern=r"^[^\x00]*$")]
Offset = Annotated[int, Query(ge=0, le=1_000_000)]
Limit = Annotated[int, Query(ge=1, le=200)]


class Body(BaseModel):
    """A request's JSON. A misspelt field is refused, since ignoring it would lose its value."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class Refusal(BaseModel):
    detail: str


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_offset: int | None = Field(description="The next page's `offset`; null on the last.")


def page_of(items: Iterable[T], offset: int, limit: int = PAGE_SIZE) -> Page[T]:
    taken = list(islice(items, offset, offset + limit + 1))
    return Page(items=taken[:limit], next_offset=offset + limit if taken[limit:] else None)


def route_path(request: Request) -> str:
    """The path that the router will match: without the prefix at which the app is mounted."""
    path: str = request.scope["path"]
    root = request.scope.get("root_path", "")
    return path.removeprefix(root) if f"{path}/".startswith(f"{root}/") else path


def is_api(request: Request) -> bool:
    path = route_path(request)
    return path.startswith("/api/") or path == "/openapi.json"


def api_router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        # This tells the OpenAPI document about the token. It is the guard that checks it.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses={"4XX": {"model": Refusal, "description": "Refused; `detail` says why."}},
    )
