"""Finding, from inside a node, the run that it is part of."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload
from weakref import WeakKeyDictionary

from langchain_core.runnables import Runnable, RunnableConfig

from reflexio_langgraph.concurrency import Flow, adrive, drive
from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.nodes import chat
from reflexio_langgraph.nodes.caller import identify, named_user
from reflexio_langgraph.nodes.calls import ModelCall
from reflexio_langgraph.nodes.internals import (
    Place,
    PregelLoop,
    ensure_config,
    is_resuming,
    locate,
    read_state,
    report_moved,
)
from reflexio_langgraph.nodes.live import LiveRun
from reflexio_langgraph.nodes.observer import Observer
from reflexio_langgraph.nodes.payloads import messages_in, split_request
from reflexio_langgraph.nodes.trail import Trail

if TYPE_CHECKING:
    from langchain_core.prompt_values import PromptValue

M = TypeVar("M")

# Runs that nodes or middleware began. Kept out of the graph's state, they end with its invocation.
_begun: WeakKeyDictionary[PregelLoop, list[LiveRun]] = WeakKeyDictionary()


class MemoryNode(Runnable[Any, Any]):
    """Marks a graph as having memory, which a resumed run can no longer tell from its entry."""

    ctx: Context


@overload
def with_lessons(messages: str) -> str: ...  # type: ignore[overload-overlap]
@overload
def with_lessons(messages: Sequence[M]) -> list[M]: ...
@overload
def with_lessons(messages: "PromptValue") -> list[Any]: ...
def with_lessons(messages: Any) -> Any:
    """A copy of the messages with this run's lessons attached, to hand to a model.

    They may be LangChain messages, a provider's dicts, `(role, text)` pairs or one string, and
    come back in the same form. Outside a run that has memory, nothing is attached.
    """
    return drive(_with_lessons(messages))


async def awith_lessons(messages: Any) -> Any:
    """`with_lessons` for async nodes, which never waits for the database on the event loop."""
    return await adrive(_with_lessons(messages))


def attach_lessons(live: LiveRun, prompt: Any, call: ModelCall) -> Flow[Any]:
    """`LiveRun.deliver` for any form of a model's input."""
    if isinstance(prompt, str) or (chat.is_message(prompt) and not isinstance(prompt, Sequence)):
        return (yield from live.deliver([prompt], call))[0]
    messages = prompt.to_messages() if hasattr(prompt, "to_messages") else list(prompt)
    return (yield from live.deliver(messages, call))


def observers(place: Place) -> Iterator[Observer]:
    """The observers of the wrapped graphs around a place, innermost first."""
    for loop in place.loops:
        for handler in loop.manager.handlers if loop.manager else ():
            if isinstance(handler, Observer) and handler.root == loop.manager.run_id:  # type: ignore[union-attr]
                yield handler


def is_wrapped(live: LiveRun, place: Place) -> bool:
    """Whether a wrapper will save the run, so that nothing inside it should."""
    return any(observer.live is live for observer in observers(place))


def owns(live: LiveRun, place: Place) -> bool:
    """Whether this graph began the run. A graph inside a larger run leaves the saving to it."""
    return live in _begun.get(place.loops[0], ())


def end(live: LiveRun, place: Place) -> None:
    """Let go of a saved run, so that a graph that loops back to its entry begins another."""
    _begun[place.loops[0]].remove(live)


def runs_around(place: Place) -> Iterator[LiveRun]:
    """The runs that a place is part of, innermost first, unless it names some other user."""
    user_id = named_user(place.config)
    wrapped = {observer.root: observer.live for observer in observers(place)}
    for loop in place.loops:
        own = wrapped.get(loop.manager.run_id) if loop.manager else None
        for live in filter(None, (*_begun.get(loop, ()), own)):
            if user_id in (None, live.caller.user_id):
                yield live


def join_or_begin(
    ctx: Context,
    place: Place,
    state: Any,
    loop: PregelLoop | None = None,
    *,
    screened: bool = False,
) -> LiveRun:
    """This memory's run at a place, begun now if nothing around it has begun one."""
    caller = identify(ctx, place.config)
    for live in runs_around(place):
        if live.caller.shares_memory_with(caller):
            return live
    loop = loop or place.loops[0]
    live = LiveRun(caller, _trail(state, loop, screened), loop.config.get("run_id"))
    begun = _begun.setdefault(loop, [])
    begun.append(live)
    return next(each for each in begun if each.caller.shares_memory_with(caller))


def _with_lessons(messages: Any) -> Flow[Any]:
    place = locate()
    live = _current_run(place) if place and not place.cached else None
    if place is None or live is None:
        return list(messages) if isinstance(messages, list | tuple) else messages
    attached = yield from attach_lessons(live, messages, ModelCall(place.path))
    if not is_wrapped(live, place):
        yield from live.keep_sent()
    return attached


def _current_run(place: Place) -> LiveRun | None:
    if live := next(runs_around(place), None):
        return live
    for loop in place.loops:
        if ctx := _memory_of(loop):
            return join_or_begin(ctx, place, read_state(loop), loop)
    return None


def _memory_of(loop: PregelLoop) -> Context | None:
    steps = (node.bound for node in loop.nodes.values())
    return next((step.ctx for step in steps if isinstance(step, MemoryNode)), None)


def _trail(state: Any, loop: PregelLoop, screened: bool) -> Trail:
    """The trail of a run that is noticed only now: at its entry, at a model call, or at its end."""
    messages = messages_in(state)
    earlier, asked = split_request(state)
    trail = Trail(given=state, earlier=earlier, asked=asked, screened=screened)
    trail.note_state(state)
    if messages and chat.is_human(messages[-1]):
        return trail
    # The state also holds the text of earlier runs, so the input knows the request better.
    trail.asked = split_request(loop.input)[1] or asked
    trail.resume = getattr(loop.input, "resume", None)
    trail.resumed = is_resuming(loop) or trail.resume is not None
    last = max((i for i, message in enumerate(messages) if chat.is_human(message)), default=None)
    if last is not None and (
        trail.resumed or messages_in(loop.input)[-1:] == trail.asked[-1:] != []
    ):
        trail.earlier, trail.first = messages[:last], messages[: last + 1]
        trail.asked = [messages[last]]
    return trail


def place_of(config: RunnableConfig | None, what: str) -> Place | None:
    """`None` if LangGraph has changed under us, in which case the graph goes on without memory."""
    place = locate(config)
    if place is None:
        if "langgraph_node" not in ensure_config(config).get("metadata", {}):
            raise ConfigurationError(f"{what} works only inside a running LangGraph graph.")
        report_moved(LookupError("a node's task cannot be found"))
    return place
