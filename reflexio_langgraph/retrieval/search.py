"""Find the lessons near a query, by vector and by keyword, and decide which are relevant."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from reflexio_langgraph.context import Context
from reflexio_langgraph.ledger import search_texts
from reflexio_langgraph.records import Lesson
from reflexio_langgraph.records.recall import Explanation
from reflexio_langgraph.retrieval import relevance
from reflexio_langgraph.retrieval.calibration import rescaler
from reflexio_langgraph.retrieval.holdings import Holding
from reflexio_langgraph.retrieval.query import MAX_READINGS
from reflexio_langgraph.retrieval.rules import rules_among
from reflexio_langgraph.retrieval.scope import Scope
from reflexio_langgraph.text.names import identifiers, mentions
from reflexio_langgraph.text.terms import terms

Owner = tuple[str, str | None]
"""An agent, and a user or everyone."""

_WIDENING = 8
_RARE = 3  # An identifier in more lessons than this says little about any of them.
_KEYWORD_HITS = 8
_RULES_CONSIDERED = 32  # More than the default budget holds.
_PEERS = 6


class Found(NamedTuple):
    matches: list[Explanation]
    floor: float
    """The relevance that a case needs."""
    gates: dict[Owner, float]
    """The relevance that one of an owner's rules needs, for all of them to be given."""

    def fits(self, match: Explanation) -> bool:
        return match.relevance >= (self.gates[owner_of(match)] if match.rule else self.floor)


def owner_of(match: Explanation) -> Owner:
    return match.agent, match.lesson.user_id


def search(scope: Scope, query: str) -> Found:
    """The rules, and the cases near any line of the query, each as its best line scores it."""
    readings = [line for line in query.splitlines() if line.strip()][:MAX_READINGS]
    embed = scope.ctx.embedder.embed_query
    results = [_search(scope, reading, embed(reading)) for reading in readings]
    found = max(results, key=_clearance)
    matches = sorted((m for each in results for m in each.matches), key=lambda m: m.relevance)
    best = {match.lesson.id: match for match in matches}
    # A lesson that only its identifier finds is no more similar than the last of the nearest.
    bound = min((match.similarity for match in matches), default=0.0)
    for holding, lesson in _named(scope, query):
        match = best.get(lesson.id) or _match(holding, lesson, bound)
        bonus = relevance.identifier_bonus(match.relevance, found.floor)
        best[lesson.id] = match.replace(keywords=match.keywords + bonus)
    for holding in scope.holdings:  # Among many cases, a rule may be far from the nearest.
        for lesson in islice(holding.rules.values(), _RULES_CONSIDERED):
            if lesson.id not in best:
                best[lesson.id] = _match(holding, lesson, min(bound, 0))
    return found._replace(matches=list(best.values()))


def would_fit(ctx: Context, lesson: Lesson, requests: Sequence[str]) -> list[tuple[int, float]]:
    """The index and relevance of the requests for which, as a playbook, it would be relevant."""
    import numpy as np

    if lesson.standing or not requests:
        return [(index, 1.0) for index in range(len(requests))]
    scope = Scope(ctx, None)
    playbooks = scope.holdings[0]
    centre = np.mean(ctx.embedder.embed_documents(search_texts(lesson)), axis=0)
    vectors = np.array(ctx.embedder.embed_documents(list(requests)))
    cosines = vectors @ centre / np.linalg.norm(vectors, axis=1) / np.linalg.norm(centre)
    peers = [hit.lesson for hit in playbooks.shelf.nearest(centre, _PEERS)]
    is_rule = lesson in rules_among([lesson, *(each for each in peers if each.id != lesson.id)])
    alone = [Explanation(lesson=lesson, agent=ctx.ledger.agent)]
    bar = _gate(ctx, len({lesson.id, *playbooks.rules}))
    if not is_rule:
        bar = _floor(ctx, scope.cases + 1, alone)

    def opens_the_gate(request: str, vector: list[float]) -> bool:
        found = _search(scope, request, vector)
        return any(found.fits(each) for each in found.matches if each.agent == playbooks.agent)

    fits, rescale = [], rescaler(ctx)
    for index, (request, cosine) in enumerate(zip(requests, cosines.tolist(), strict=True)):
        fit = rescale(cosine) + relevance.word_bonus(terms(request), lesson)
        if any(mentions(relevance.lesson_text(lesson), each) for each in identifiers(request)):
            fit += relevance.identifier_bonus(fit, bar)
        if fit >= bar or (is_rule and opens_the_gate(request, vectors[index].tolist())):
            fits.append((index, fit))
    return fits


def _search(scope: Scope, reading: str, vector: list[float]) -> Found:
    ctx, asked = scope.ctx, terms(reading)
    matches = [
        _match(holding, lesson, similarity, relevance.word_bonus(asked, lesson))
        for holding in scope.holdings
        if holding.size
        for lesson, similarity in _nearest(scope, holding, vector)
    ]
    gates = {(h.agent, h.user_id): _gate(ctx, len(h.rules)) for h in scope.holdings if h.rules}
    if gates and not scope.cases:
        return Found(matches, min(gates.values()), gates)
    return Found(matches, _floor(ctx, scope.cases, [m for m in matches if not m.rule]), gates)


def _match(holding: Holding, lesson: Lesson, similarity: float, keywords: float = 0) -> Explanation:
    return Explanation(
        lesson=lesson,
        agent=holding.agent,
        rule=lesson.id in holding.rules,
        similarity=similarity,
        keywords=keywords,
    )


def _nearest(scope: Scope, holding: Holding, vector: list[float]) -> list[tuple[Lesson, float]]:
    """Looks further while lessons that may not be served crowd out ones that might be relevant."""
    rescale, wanted = rescaler(scope.ctx), scope.ctx.settings.max_lessons
    least = _floor(scope.ctx, scope.cases, []) - relevance.WORD_WEIGHT
    limit = max(relevance.BACKGROUND_RANK, 2 * wanted) + len(holding.standing)
    limit += min(len(holding.rules), _RULES_CONSIDERED)
    while True:
        hits = holding.shelf.nearest(vector, limit)
        near = [(lesson, rescale(score)) for lesson, score in hits if not lesson.standing]
        if (
            len(hits) < limit
            or rescale(hits[-1].score) < least
            or sum(not scope.objection(lesson, holding.agent) for lesson, _ in near) >= wanted
        ):
            return near
        limit *= _WIDENING


def _named(scope: Scope, query: str) -> Iterator[tuple[Holding, Lesson]]:
    """The lessons that share a rare identifier with the query."""
    for identifier in identifiers(query):
        holders = [
            (holding, lesson)
            for holding in scope.holdings
            if holding.size
            for lesson, _ in holding.shelf.matching(identifier, _KEYWORD_HITS)
            if not lesson.standing and mentions(relevance.lesson_text(lesson), identifier)
        ]
        if len(holders) <= _RARE:
            yield from holders


def _gate(ctx: Context, rules: int) -> float:
    fixed = ctx.settings.relevance_floor
    return relevance.gate(rules) if fixed is None else fixed


def _floor(ctx: Context, size: int, nearest: Sequence[Explanation]) -> float:
    fixed = ctx.settings.relevance_floor
    return relevance.floor(size, nearest) if fixed is None else fixed


def _clearance(found: Found) -> float:
    return max((match.relevance for match in found.matches), default=0.0) - found.floor
