"""Which of a trace's scores is a verdict, and whose."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from reflexio_langgraph.errors import InputError
from reflexio_langgraph.importers.fields import read_label
from reflexio_langgraph.importers.found import Conversation
from reflexio_langgraph.text.names import snake

_USERS = re.compile(r"(?:^|_)(?:user|thumbs?|vote|liked?)(?:_|$)|^feedback$")
_CHECKS = re.compile(r"(?:answer_|is_|task_)?(?:correct(?:ness)?|accuracy|pass(?:ed)?|success)")
_OTHER_SCALES = re.compile(r"star|rating|nps|csat|sentiment|frustrat")


class Score(NamedTuple):
    name: str
    value: Any
    comment: str | None = None
    by_model: bool = False


def with_scores(conversation: Conversation, scores: Iterable[Score]) -> Conversation:
    """The user's score, with their comment, or else a check's. The others are named as unused."""
    scores = list(scores)
    usable = [each for each in scores if not each.by_model and _passed(each) is not None]
    users = [each for each in usable if _USERS.search(snake(each.name))]
    checks = [each for each in usable if _CHECKS.fullmatch(snake(each.name))]
    chosen = next(reversed(users or checks), None)
    unused = [f"the score {each.name}" for each in scores if each is not chosen]
    if chosen and users:
        comment = chosen.comment or None
        conversation = replace(conversation, passed=_passed(chosen), source="user", comment=comment)
    elif chosen:
        conversation = replace(conversation, passed=_passed(chosen))
        unused += [f"the comment on {chosen.name}"] * bool(chosen.comment)
    return conversation.without(*unused)


def _passed(score: Score) -> bool | None:
    try:
        return None if _OTHER_SCALES.search(score.name.lower()) else read_label(score.value)
    except InputError:
        return None
