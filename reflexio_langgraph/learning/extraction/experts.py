"""Learn from an expert's answer, where it differs from the agent's in substance."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance.comparison import Similarity, is_incompatible
from reflexio_langgraph.limits import MAX_LESSON_CHARS, clip
from reflexio_langgraph.messages.tasks import Task, task_at
from reflexio_langgraph.prompts import json_line, render
from reflexio_langgraph.prompts.transcript import LINE_CHARS, phrase
from reflexio_langgraph.records import Draft, Remark, Run
from reflexio_langgraph.text.claims import claims
from reflexio_langgraph.text.grounding import is_quoted
from reflexio_langgraph.text.lexicon import COURTESY
from reflexio_langgraph.text.own_words import gives_orders
from reflexio_langgraph.text.sentences import sentences
from reflexio_langgraph.text.terms import terms, words

MODEL_CALLS = 8
"""For the ideal answers in one run. The others are compared locally."""
MAX_SENTENCES = 20
WHOLE_CHARS = 400  # An answer this short is kept whole: half of a query would mislead.
KEPT_CHARS = 1_200
# A sentence this close to the agent's, with the same names and numbers, only rewords it. Set on
# the pairs in tests/learning/extraction/test_experts.py.
REWORDING = 0.55
NEW_POINT_WORDS = 3

_LOGIC = re.compile(r"[<>!]=|\s[<>=]\s")  # In code, one comparison is substance.


class Difference(BaseModel):
    quote: str
    kind: Literal["substance", "style"]
    situation: str


def from_ideal_answers(ctx: Context, run: Run) -> Iterator[Draft]:
    """What the experts' answers inside a conversation teach."""
    turns = [at for at in range(run.start, len(run.messages)) if run.messages[at].expert]
    for count, turn in enumerate(turns):
        message = run.messages[turn]
        task = task_at(run, turn)._replace(answer=message.content)
        if draft := _lesson(ctx, task, message.expert or "", ask=count < MODEL_CALLS):
            yield draft.replace(turn=turn)


def from_rewrite(ctx: Context, run: Run, remark: Remark) -> Iterator[Draft]:
    """What a later ideal answer teaches, or the user's own edit of the answer."""
    better = remark.expert or remark.edit or ""
    if better and (draft := _lesson(ctx, task_at(run, about=better), better, ask=True)):
        yield draft if remark.expert else draft.replace(kind="correction", source="user")


def _lesson(ctx: Context, task: Task, ideal: str, *, ask: bool) -> Draft | None:
    ideal, answer = clip(ideal.strip(), MAX_LESSON_CHARS), clip(task.answer, MAX_LESSON_CHARS)
    if words(ideal) == words(answer):
        return None
    similar = Similarity(ctx)
    said = sentences(ideal)[:MAX_SENTENCES]
    new = [each for each in said if _is_new(each, task.request, answer, similar)]
    situation = ""
    if ask and ctx.models.has("generation"):
        found = _difference(ctx, task, ideal)
        if found.kind == "style":
            return None
        if is_quoted(found.quote, ideal):
            new, situation = new or [found.quote], phrase(found.situation)
    if not new:
        return None
    kept = ideal if len(ideal) <= WHOLE_CHARS else clip(" ".join(new), KEPT_CHARS)
    draft = Draft(kind="expert", when=task.request or kept, do=kept, source="expert", quote=new[0])
    if terms(situation) & terms(task.request) and not gives_orders(situation):
        return draft.replace(when=situation, wordings=(draft.when,))
    return draft


def _difference(ctx: Context, task: Task, ideal: str) -> Difference:
    turns = {"user": task.request, "assistant": clip(task.answer, LINE_CHARS), "expert": ideal}
    exchange = "\n".join(json_line({role: text}) for role, text in turns.items() if text)
    return ctx.ask("generation", render("expert", ctx.settings, exchange=exchange), Difference)


def _is_new(sentence: str, request: str, reply: str, similar: Similarity) -> bool:
    about = terms(sentence) - COURTESY
    if not about:
        return False
    theirs = sentences(reply)[:MAX_SENTENCES]
    if not theirs or claims(sentence).values - claims(f"{request}\n{reply}").terms:
        return True
    nearest = max(theirs, key=lambda each: similar(sentence, each))
    if is_incompatible(sentence, nearest):
        return True
    if _LOGIC.findall(sentence) != _LOGIC.findall(nearest):
        return True
    added = about - terms(reply)
    dropped = terms(nearest) - COURTESY - about
    # A rewording trades words for others; a further point only adds them.
    if len(added - terms(request)) - len(dropped) >= NEW_POINT_WORDS:
        return True
    return bool(added) and similar(sentence, nearest) < REWORDING
