"""Optional second passes over the relevant lessons: a reranker, and the `should_run` model."""

import json
from collections.abc import Sequence

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ModelError
from reflexio_langgraph.limits import clip
from reflexio_langgraph.prompts import render
from reflexio_langgraph.records import Record
from reflexio_langgraph.records.recall import Explanation
from reflexio_langgraph.retrieval.query import MODEL_SHARE
from reflexio_langgraph.retrieval.relevance import lesson_text

RERANKER_WEIGHT = 0.1  # benchmarks/recall_quality.py
_SHOWN_CHARS = 300


class _Applicable(Record):
    numbers: list[int]


def rerank(ctx: Context, query: str, matches: list[Explanation]) -> list[Explanation]:
    """A reranker that cannot load raises: the application asked for it."""
    if ctx.reranker is None or len(matches) < 2:
        return matches
    texts = [lesson_text(match.lesson) for match in matches]
    scores = ctx.reranker.score(query, texts)
    return [
        match.replace(reranker=RERANKER_WEIGHT * score)
        for match, score in zip(matches, scores, strict=True)
    ]


def vetoed(ctx: Context, query: str, matches: Sequence[Explanation]) -> set[str]:
    """The ids of the lessons that the `should_run` model finds beside the point."""
    if not matches or not ctx.models.has("should_run"):
        return set()
    lessons = {number: match.lesson for number, match in enumerate(matches, 1)}
    listed = [
        {"number": n, "when": clip(each.when, _SHOWN_CHARS), "do": clip(each.do, _SHOWN_CHARS)}
        for n, each in lessons.items()
    ]
    prompt = render(
        "should_run",
        request=json.dumps(query, ensure_ascii=False),
        lessons=json.dumps(listed, ensure_ascii=False),
    )
    timeout = ctx.settings.recall_deadline * MODEL_SHARE
    try:
        reply = ctx.ask("should_run", prompt, _Applicable, max_tokens=100, timeout=timeout)
    except ModelError as error:
        ctx.fault("should_run", error)
        return set()
    return {lesson.id for number, lesson in lessons.items() if number not in reply.numbers}
