"""Asking an LLM which of a few lessons agree with one, in one call."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, Field, create_model

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison.advice import (
    can_both_hold,
    fills_one_blank,
    is_incompatible,
)
from reflexio_langgraph.governance.comparison.comparer import (
    Comparer,
    are_contrasted,
    can_merge,
)
from reflexio_langgraph.limits import clip
from reflexio_langgraph.prompts import json_line, render
from reflexio_langgraph.records import Lesson
from reflexio_langgraph.text.claims import claims
from reflexio_langgraph.text.corrections import is_ban

Opinion = Literal["same", "opposite", "different"]

_PROMPT_CHARS = 400
_REMEMBERED = 256

# The similarity of advice that an opinion needs, set on SmolLM3 in benchmarks/consolidation.py.
_ONE_USER, _ACROSS_USERS = 0.4, 0.35
_GIST_CLAIMS = 2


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
    """The model's opinion of each other lesson, by id, without those that are not credible."""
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
    comparer = Comparer(ctx)
    judged = ((others[each.n - 1], each) for each in reply.others if 1 <= each.n <= len(others))
    return {
        other.id: each.advice
        for other, each in judged
        if _is_credible(comparer, each.advice, (lesson, other), (reply.gist, each.gist))
    }


def _is_credible(
    comparer: Comparer, opinion: Opinion, lessons: tuple[Lesson, Lesson], gists: tuple[str, str]
) -> bool:
    """Check an opinion against the lessons' words, and against the model's own gists of them."""
    one, other = lessons
    if opinion == "different":
        return True
    is_own, likeness = one.user_id == other.user_id, comparer.similar(one.do, other.do)
    if max(likeness, comparer.similar(*gists)) < (_ONE_USER if is_own else _ACROSS_USERS):
        return False
    if opinion == "opposite":
        return not can_both_hold(one.do, other.do) and not are_contrasted(one, other)
    if not can_merge(one, other) or is_incompatible(one.do, other.do):
        return False
    if is_own:  # A merge keeps only one of the texts, and a long one says more than its gist.
        is_short = all(len(claims(each.do).each) <= _GIST_CLAIMS for each in lessons)
        return is_short and likeness >= _ONE_USER and not fills_one_blank(one.do, other.do)
    return is_ban(gists[0]) == is_ban(gists[1])


def quoted(lesson: Lesson, **more: int) -> str:
    """A lesson for a prompt, as JSON that its text cannot break out of."""
    parts = {"when": clip(lesson.when, _PROMPT_CHARS), "do": clip(lesson.do, _PROMPT_CHARS)}
    return json_line(more | parts)
