"""Recall the lessons for a request: decline early, search, rank, and fill the block."""

from collections.abc import Collection, Sequence

from reflexio_langgraph.context import Context
from reflexio_langgraph.records import Kind, Message, Recall, now
from reflexio_langgraph.records.recall import Explanation
from reflexio_langgraph.retrieval.block import strip_lessons
from reflexio_langgraph.retrieval.query import make_query
from reflexio_langgraph.retrieval.ranking import rank
from reflexio_langgraph.retrieval.relevance import is_beside_the_point
from reflexio_langgraph.retrieval.reranking import rerank, vetoed
from reflexio_langgraph.retrieval.scope import Scope
from reflexio_langgraph.retrieval.search import Found, owner_of, search
from reflexio_langgraph.retrieval.selection import Selection
from reflexio_langgraph.retrieval.withholding import apply_trials
from reflexio_langgraph.text.about_memory import asks_about_memory, opts_out
from reflexio_langgraph.text.own_words import is_acknowledgement

_OPTED_OUT = "The user asked for no personalisation."
_ACKNOWLEDGED = "The message asks for nothing."
_EMPTY = "There are no lessons in scope."
_REFUSED = "The application's should_run declined."

_FITS = "it fits the request"
_IN_ITS_WORLD = "a rule, given because another lesson fits the request"
_ASKED_FOR = "the user asked what is remembered"


def recall(
    ctx: Context,
    messages: Sequence[Message],
    *,
    user_id: str | None,
    thread_id: str | None = None,
    agent_version: str | None = None,
    kind: Kind | None = None,
    tags: Collection[str] = (),
) -> Recall:
    """The lessons for a conversation's last user message."""
    last = next((each.content for each in reversed(messages) if each.role == "user"), "")
    request = strip_lessons(last)
    scope = Scope(ctx, _unless_opted_out(user_id, request), agent_version, kind, tags)
    if reason := _decline(scope, request):
        return Recall(reason=reason, user_id=user_id)
    return _retrieve(scope, make_query(ctx, messages), user_id, thread_id)


def decline(ctx: Context, request: str, *, user_id: str | None) -> str | None:
    """Why nothing can come of a search, if that is plain without embedding anything."""
    return _decline(Scope(ctx, _unless_opted_out(user_id, request)), request)


def retrieve(
    ctx: Context,
    query: str,
    *,
    user_id: str | None,
    thread_id: str | None = None,
    agent_version: str | None = None,
) -> Recall:
    """The lessons for a query that `make_query` made, or that the agent wrote."""
    scope = Scope(ctx, _unless_opted_out(user_id, query.partition("\n")[0]), agent_version)
    return _retrieve(scope, query, user_id, thread_id)


def with_tool_lessons(
    ctx: Context,
    found: Recall,
    request: str,
    tools: Collection[str],
    *,
    user_id: str | None,
    thread_id: str | None = None,
    agent_version: str | None = None,
) -> Recall:
    """A request's recall, with the lessons about the tools that are bound to one model call.

    They take their share of the budget after the lessons that fit, and before the other rules.
    """
    scope = Scope(ctx, _unless_opted_out(user_id, request), agent_version)
    about = {
        lesson.id: Explanation(
            lesson=lesson,
            agent=holding.agent,
            rule=lesson.id in holding.rules,
            reason=f"the call can use {tool}",
        )
        for holding in scope.holdings
        for tool in tools
        for lesson in holding.by_tool.get(tool.casefold(), ())
    }
    chosen = {each.lesson_id for each in found.given}
    if about.keys() <= chosen or (not found.query and _is_refused(ctx, request)):
        return found
    selection, kept = Selection(scope), []
    for match in found.explanations:
        if match.lesson.id in chosen:
            kept.append(match)
        else:
            selection.leave_out(match, match.reason)
    selection.add_standing([each for each in kept if each.lesson.standing])
    first = [each for each in kept if not each.lesson.standing and each.reason != _IN_ITS_WORLD]
    last = [each for each in kept if each.reason == _IN_ITS_WORLD]
    selection.add([*first, *rank(selection.servable(about.values()), now()), *last])
    return _delivered(ctx, found, selection, thread_id)


def _unless_opted_out(user_id: str | None, request: str) -> str | None:
    """A user can switch off their own lessons, never the playbooks."""
    return None if opts_out(request) else user_id


def _decline(scope: Scope, request: str) -> str | None:
    """Standing preferences go with every message, so that "thanks" keeps its language."""
    if not any(holding.standing for holding in scope.holdings):
        if not scope.size:
            return _OPTED_OUT if opts_out(request) else _EMPTY
        if is_acknowledgement(request):
            return _ACKNOWLEDGED
    return _REFUSED if _is_refused(scope.ctx, request) else None


def _is_refused(ctx: Context, request: str) -> bool:
    return ctx.should_run is not None and not ctx.should_run(request)


def _retrieve(scope: Scope, query: str, user_id: str | None, thread_id: str | None) -> Recall:
    ctx, at, floor = scope.ctx, now(), None
    selection = Selection(scope)
    standing = [
        Explanation(lesson=lesson, agent=holding.agent)
        for holding in scope.holdings
        for lesson in holding.standing
    ]
    selection.add_standing(rank(selection.servable(standing), at))
    if scope.size and not is_acknowledgement(query):
        found = search(scope, query)
        relevant, floor = rerank(ctx, query, _relevant(found, query, selection)), found.floor
        refused = vetoed(ctx, query, relevant)
        for match in relevant:
            if match.lesson.id in refused:
                selection.leave_out(match, "the should_run model found it beside the point")
        selection.add(rank([m for m in relevant if m.lesson.id not in refused], at), floor)
    recalled = Recall(reason="", query=query, floor=floor, user_id=user_id)
    return _delivered(ctx, recalled, selection, thread_id)


def _relevant(found: Found, query: str, selection: Selection) -> list[Explanation]:
    """The lessons that fit, and the other rules of their owners. Each has its reason."""
    matches = selection.servable(found.matches)
    owners = {owner_of(match) for match in matches if found.fits(match)}
    wants_all = asks_about_memory(query)
    best = max((match.relevance for match in matches), default=0)
    relevant = []
    for match in matches:
        if found.fits(match):
            relevant.append(match.replace(reason=_FITS))
        elif match.rule and owner_of(match) in owners and not is_beside_the_point(match, best):
            relevant.append(match.replace(reason=_IN_ITS_WORLD))
        elif match.rule and wants_all and not match.lesson.shared:
            relevant.append(match.replace(reason=_ASKED_FOR))
        else:
            selection.leave_out(match, "not relevant enough")
    return relevant


def _delivered(ctx: Context, found: Recall, selection: Selection, thread_id: str | None) -> Recall:
    thread = ctx.ledger.agent, found.user_id, thread_id or found.id
    return apply_trials(found, selection.explain(), thread, ctx.settings)
