"""Asking an LLM which of a few lessons agree with one, in one call."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison.advice import can_both_hold, is_incompatible
from reflexio_langgraph.governance.comparison.comparer import Similarity, can_merge
from reflexio_langgraph.limits import clip
from reflexio_langgraph.prompts import json_line, render
from reflexio_langgraph.records import Lesson

Opinion = Literal["same", "opposite", "different"]

_PROMPT_CHARS = 400
_REMEMBERED = 256
# A small model may say "same" though its own two gists differ (benchmarks/consolidation.py).
_SAME_GIST = 0.45


class _Compared(BaseModel):
    n: int
    gist: str
    advice: Opinion


class _Comparisons(BaseModel):
    gist: str
    others: list[_Compared]


class JudgeReplies(dict[str, _Comparisons]):
    """The judge's replies by prompt, so that a restarted transaction does not pay twice."""


@cache
def _comparisons(count: int) -> type[_Comparisons]:
    """The reply's schema, fixed at `count` entries so that a small model skips none."""
    size: dict[str, Any] = {"minItems": count, "maxItems": count}
    others = list[_Compared], Field(json_schema_extra=size)
    return create_model("Comparisons", __base__=_Comparisons, others=others)


def ask_judge(ctx: Context, lesson: Lesson, others: Sequence[Lesson]) -> dict[str, Opinion]:
    """The model's opinion of each other lesson, by id, where the words do not rule it out.

    It cannot make two numbers or names one, nor find a conflict where `can_both_hold`.
    """
    if not others:
        return {}
    lines = [quoted(lesson), *(quoted(each, n=n) for n, each in enumerate(others, 1))]
    prompt = "\n".join(lines)
    replies = ctx.singleton(JudgeReplies)
    reply = replies.get(prompt) or ctx.ask(
        "generation", prompt, _comparisons(len(others)), system=render("compare_lessons")
    )
    if len(replies) >= _REMEMBERED:
        replies.clear()
    replies[prompt] = reply
    opinions, similar = {}, Similarity(ctx)
    for each in reply.others:
        if 1 <= each.n <= len(others):
            other = others[each.n - 1]
            is_careless = each.advice == "same" and similar(reply.gist, each.gist) < _SAME_GIST
            if not is_careless and _is_possible(each.advice, lesson, other):
                opinions[other.id] = each.advice
    return opinions


def _is_possible(opinion: Opinion, one: Lesson, other: Lesson) -> bool:
    if opinion == "same":
        return can_merge(one, other) and not is_incompatible(one.do, other.do)
    return opinion == "different" or not can_both_hold(one.do, other.do)


def quoted(lesson: Lesson, **more: int) -> str:
    """A lesson for a prompt, as JSON that its text cannot break out of."""
    parts = {"when": clip(lesson.when, _PROMPT_CHARS), "do": clip(lesson.do, _PROMPT_CHARS)}
    return json_line(more | parts)
