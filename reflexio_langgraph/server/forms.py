"""The review page's POST routes. Each acts in the signed-in name, on the version shown."""

from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Depends, Form, Request
from starlette.responses import RedirectResponse

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.records import Lesson
from reflexio_langgraph.server.routing import Id, Memory

router = APIRouter(include_in_schema=False)

_REPLAYED = 10  # Requests. The reviewer waits for them.

Text = Annotated[str, Form()]
Version = Annotated[int, Form()]
Tick = Annotated[bool, Form()]


def _signed(request: Request, reason: Text = "") -> dict[str, Any]:
    return {"by": request.state.session.name, "reason": _typed(reason) or None}


Signed = Annotated[dict[str, Any], Depends(_signed)]


def _decided(signed: Signed, version: Version) -> dict[str, Any]:
    return signed | {"version": version}


Decided = Annotated[dict[str, Any], Depends(_decided)]


def _onward(following: Text = "", q: Text = "") -> Callable[[str], RedirectResponse]:
    """The way back to the queue: at the item after this one, with the filter kept."""
    return lambda done: _back(
        f"/queue/{quote(following, '')}" if following else "/", done, "current", q=q
    )


Onward = Annotated[Callable[[str], RedirectResponse], Depends(_onward)]


@router.post("/candidates")
def propose(
    memory: Memory,
    signed: Signed,
    when: Text = "",
    do: Text = "",
    supporters: Annotated[tuple[Id, ...], Form()] = (),
) -> RedirectResponse:
    candidate = memory.review.propose(_typed(when), _typed(do), supporters=supporters, **signed)
    return _back(f"/queue/{candidate.id}", "proposed", "current")


@router.post("/lessons/{lesson_id}/approve")
def approve(
    memory: Memory,
    lesson_id: Id,
    decided: Decided,
    onward: Onward,
    when: Text = "",
    do: Text = "",
    overridable: Tick = False,
    agent_versions: Text = "",
) -> RedirectResponse:
    playbook = memory.review.approve(
        lesson_id,
        overridable=overridable,
        agent_versions=tuple(filter(None, map(str.strip, agent_versions.split(",")))),
        **_rewording(memory.review.get(lesson_id), when, do),
        **decided,
    )
    if playbook.conflicts:
        return onward("approved-disputed")
    return onward("approved-for-some" if playbook.agent_versions else "approved")


@router.post("/lessons/{lesson_id}/replay")
def replay(
    request: Request, memory: Memory, lesson_id: Id, when: Text = "", do: Text = "", q: Text = ""
) -> RedirectResponse:
    if (graph := request.app.state.graph) is None:
        raise InputError("This server has no graph to try it on. Start it with --graph.")
    tried = _rewording(memory.review.get(lesson_id), when, do)
    memory.review.replay(lesson_id, graph, limit=_REPLAYED, **tried)
    return _back(f"/queue/{lesson_id}", "replayed", "current", q=q)


@router.post("/lessons/{lesson_id}/confirm")
def confirm(memory: Memory, lesson_id: Id, decided: Decided) -> RedirectResponse:
    memory.review.approve(lesson_id, **decided)
    return _back(f"/lessons/{lesson_id}", "confirmed")


@router.post("/lessons/{lesson_id}/reject")
def reject(memory: Memory, lesson_id: Id, decided: Decided, onward: Onward) -> RedirectResponse:
    memory.review.reject(lesson_id, **decided)
    return onward("rejected")


@router.post("/lessons/{lesson_id}/restore")
def restore(memory: Memory, lesson_id: Id, decided: Decided) -> RedirectResponse:
    if memory.review.restore(lesson_id, **decided).status == "candidate":
        return _back(f"/queue/{lesson_id}", "reopened", "current")
    return _back(f"/lessons/{lesson_id}", "restored")


@router.post("/lessons/{lesson_id}/edit")
def edit(
    memory: Memory, lesson_id: Id, decided: Decided, when: Text = "", do: Text = ""
) -> RedirectResponse:
    if not (texts := _rewording(memory.review.get(lesson_id), when, do)):
        return _back(f"/lessons/{lesson_id}", "unchanged")
    memory.review.edit(lesson_id, **texts, **decided)
    return _back(f"/lessons/{lesson_id}", "edited")


@router.post("/lessons/{lesson_id}/retire")
def retire(memory: Memory, lesson_id: Id, decided: Decided) -> RedirectResponse:
    memory.review.retire(lesson_id, **decided)
    return _back(f"/lessons/{lesson_id}", "retired")


@router.post("/lessons/{lesson_id}/rollback")
def rollback(memory: Memory, lesson_id: Id, decided: Decided, to: Version) -> RedirectResponse:
    changed = memory.review.rollback(lesson_id, to=to, **decided)
    return _back(f"/lessons/{lesson_id}", "rolled-back" if changed else "unchanged")


@router.post("/lessons/{lesson_id}/delete")
def delete(memory: Memory, lesson_id: Id, decided: Decided, sure: Tick = False) -> RedirectResponse:
    if not sure:
        raise InputError("A deletion cannot be undone. Tick the box beside it to confirm.")
    memory.review.delete(lesson_id, **decided)
    return _back("/lessons", "deleted")


@router.post("/conflicts/{conflict_id}/{way}")
def resolve(
    memory: Memory,
    conflict_id: Id,
    way: Literal["keep", "narrow", "rewrite"],
    signed: Signed,
    ids: Annotated[tuple[Id, Id], Form()],
    versions: Annotated[tuple[int, int], Form()],
    keep: Text = "",
    first: Text = "",
    second: Text = "",
    when: Text = "",
    do: Text = "",
    following: Text = "",
    offset: Text = "",
) -> RedirectResponse:
    before = [memory.review.get(each).when for each in ids]
    ways: dict[str, dict[str, Any]] = {
        "keep": {"keep": keep},
        "narrow": {"narrow": dict(zip(ids, map(_typed, (first, second)), strict=True))},
        "rewrite": {"when": _typed(when), "do": _typed(do)},
    }
    seen = dict(zip(ids, versions, strict=True))
    memory.review.resolve(conflict_id, versions=seen, **ways[way], **signed)
    is_as_before = way == "narrow" and before == [_typed(first), _typed(second)]
    return _back("/conflicts", "both-hold" if is_as_before else way, following, offset=offset)


@router.post("/runs/{run_id}/verdict")
def judge(
    memory: Memory, run_id: Id, signed: Signed, passed: Tick, comment: Text = ""
) -> RedirectResponse:
    memory.feedback(
        run_id, passed=passed, comment=_typed(comment) or None, source="operator", by=signed["by"]
    )
    return _back(f"/runs/{run_id}", "judged")


@router.post("/runs/{run_id}/expert")
def answer(memory: Memory, run_id: Id, signed: Signed, expert: Text = "") -> RedirectResponse:
    if not _typed(expert):
        raise InputError("The expert's answer is empty.")
    memory.review.answer(run_id, _typed(expert), by=signed["by"])
    return _back(f"/runs/{run_id}", "answered", "expert")


def _typed(text: str) -> str:
    """A browser sends every line break as CR LF."""
    return text.replace("\r\n", "\n").strip()


def _rewording(lesson: Lesson, when: str, do: str) -> dict[str, Any]:
    """The parts that the reviewer changed. A form sends back the others too."""
    parts = {"when": _typed(when), "do": _typed(do)}
    return {name: text for name, text in parts.items() if text != _typed(getattr(lesson, name))}


def _back(path: str, done: str, place: str = "", **kept: str) -> RedirectResponse:
    query = urlencode({name: value for name, value in {"done": done, **kept}.items() if value})
    return RedirectResponse(f"{path}?{query}{place and f'#{quote(place)}'}", 303)
