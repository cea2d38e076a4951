"""Read a user's turns with no LLM: keep those of their sentences that a classifier is sure of."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from reflexio_langgraph.context import Context
from reflexio_langgraph.learning.reading.classifier import LASTING, Chances, Place, classify
from reflexio_langgraph.learning.reading.turns import (
    Conversation,
    Reading,
    Taught,
    Turn,
    Withdrawn,
)
from reflexio_langgraph.limits import clip
from reflexio_langgraph.records import Draft, Lesson
from reflexio_langgraph.text.about_memory import subject_of
from reflexio_langgraph.text.attributes import attribute
from reflexio_langgraph.text.corrections import (
    REJECTION,
    is_about_self,
    is_ban,
    is_wish,
    says_for_good,
    says_once,
    states_a_rule,
)
from reflexio_langgraph.text.dates import last_day
from reflexio_langgraph.text.grounding import is_quoted
from reflexio_langgraph.text.own_words import is_acknowledgement, is_latin, prose
from reflexio_langgraph.text.requests import asks_for_something, is_question, request_likeness
from reflexio_langgraph.text.sentences import (
    clause_splits,
    leans_back,
    sentence_spans,
    sentences,
    statements,
)
from reflexio_langgraph.text.terms import terms
from reflexio_langgraph.text.tool_errors import without_output

Classify = Callable[[str], Chances]

CERTAIN = 0.95
SURE = 0.85
LIKELY = 0.5
PLAUSIBLE = 0.35
"""Enough for a sentence, once its whole turn has passed the trained threshold."""
POSSIBLE = 0.1
"""Enough where something besides the classifier speaks for a text."""
SENTENCES = 24
FEW_SENTENCES = 3
LESSON_CHARS = 1_200
TOGETHER_CHARS = 150
WORDING_CHARS = 400
CANDIDATES = 16


def read(ctx: Context, conversation: Conversation) -> Reading:
    reading = Reading()
    for typed in conversation.turns:
        turn = typed._replace(said=without_output(typed.said))
        if is_acknowledgement(turn.said) or not is_latin(prose(turn.said)):
            continue
        rate = cache(partial(_rate, ctx, _place(conversation.reply_before(turn))))
        whole = rate(turn.said)
        if whole.of["play"] >= LIKELY:
            break  # There is no telling where the play ends.
        if turn.place < conversation.start:
            continue
        withdrawn, said = _withdrawal(ctx, conversation, reading, turn, rate)
        drafts = list(_drafts(conversation, turn, said, rate))
        reading.items += [*(Withdrawn(each.id) for each in withdrawn), *map(Taught, drafts)]
        if whole.corrects or any(draft.kind == "correction" for draft in drafts):
            reading.corrections.append(turn.place)
    return reading


def _rate(ctx: Context, place: Place, text: str) -> Chances:
    return classify(text, place, ctx.embedder)


def _place(reply: str | None) -> Place:
    return "opening" if reply is None else "answer" if "?" in reply[-200:] else "reply"


def _withdrawal(
    ctx: Context, conversation: Conversation, so_far: Reading, turn: Turn, rate: Classify
) -> tuple[list[Lesson], str]:
    """The lessons that the turn says to forget, and the rest of the turn."""
    if rate(turn.said).of["forget"] < LIKELY / 5:
        return [], turn.said
    for start, end in sentence_spans(turn.said)[:SENTENCES]:
        for order, rest in clause_splits(turn.said[start:end]):
            if rate(order).forgets:
                rest = "" if leans_back(rest) else rest
                others = f"{turn.said[:start]}{rest}{turn.said[end:]}".strip()
                return _meant_by(ctx, conversation, so_far, turn, order), others
    return [], turn.said


def _meant_by(
    ctx: Context, conversation: Conversation, so_far: Reading, turn: Turn, order: str
) -> list[Lesson]:
    """What has most of the order's subject or, for "forget that", what the last turn taught."""
    subject = subject_of(order)
    last = "".join(each.said for each in conversation.before(turn, 1))
    known = conversation.known(ctx, so_far, [order if subject else last], CANDIDATES)
    if not subject:
        return [each for each in known if any(is_quoted(quote, last) for quote in _quotes(each))]
    shared = [len(subject & terms(each.do)) for each in known]
    most = max(shared, default=0)
    best = [each for each, count in zip(known, shared, strict=True) if count == most]
    # Lessons that tie all go only if each has the whole subject: in doubt, they stay.
    return best if most == len(subject) or (2 * most >= len(subject) and len(best) == 1) else []


def _quotes(lesson: Lesson) -> list[str]:
    return [lesson.do, *(each.quote for each in lesson.evidence)]


def _drafts(conversation: Conversation, turn: Turn, said: str, rate: Classify) -> Iterator[Draft]:
    whole, own, place = rate(said), prose(said), _place(conversation.reply_before(turn))
    if turn.corrects or _has_a_lessons_form(own):  # Words that come with a failure are not idle.
        bar = POSSIBLE
    elif says_for_good(own):
        bar = PLAUSIBLE
    elif place == "answer":  # An answer to the agent's question is nearly always a task's detail.
        bar = SURE
    else:  # A turn that both complains and teaches has its score split between the two.
        bar = LIKELY if whole.corrects else whole.bars["teaches"]
    if not said or _lasting(said, rate) < bar:
        return
    texts = [
        text
        for text in _lessons_in(said, rate)
        if len(text) <= LESSON_CHARS
        and (says_for_good(text) or not (is_question(text) or says_once(text)))
        and not (place == "opening" and _is_part_of_the_task(text, said, rate))
    ]
    # A long turn can pass by chance, so some part of it must be convincing on its own.
    if all(_lasting(text, rate) < min(bar, LIKELY) for text in texts):
        return
    request = conversation.request_behind(turn)
    for text in texts:
        label = max(LASTING, key=rate(text).of.__getitem__)
        # A wish voiced against the answer is a correction, which users can have in common.
        if label == "fact" and request and REJECTION.match(said) and is_wish(text):
            label = "rule"
        until = last_day(text, conversation.today) if label == "temporary" else None
        rest = clip(said.replace(text, "").strip(), WORDING_CHARS)
        yield conversation.draft(
            turn,
            text,
            quote=text,
            is_fact=label != "rule",
            standing=label == "style" or attribute(text) == "name",
            when=request if label == "rule" else "",
            wordings=[] if label == "style" else [request or rest],
            until=until,
        )


def _is_part_of_the_task(text: str, said: str, rate: Classify) -> bool:
    """Whether text from an opening turn is a detail of the task: it is not about its speaker."""
    sentence = next((each for each in sentences(said) if text in each), text)
    if is_about_self(sentence) or says_for_good(sentence):
        return False
    return rate(sentence).label != "style" and rate(sentence).lasting < CERTAIN


def _lasting(text: str, rate: Classify) -> float:
    """A "No, that's wrong." must not drown the rule that follows it."""
    rules = filter(states_a_rule, sentences(text)[1:2] if REJECTION.match(text) else ())
    return max(rate(each).lasting for each in (text, *rules))


def _has_a_lessons_form(text: str) -> bool:
    return states_a_rule(text) or attribute(text) in ("name", "home")


def _lessons_in(said: str, rate: Classify) -> list[str]:
    """Cut a turn that teaches into lessons that each stand alone, and drop what is beside them."""
    spans: list[tuple[int, int]] = []
    lead = None  # The start of a "No." or a complaint, which belongs to the lesson that follows.
    is_open = False
    found = sentence_spans(said)[:SENTENCES]
    # Among many sentences one looks like a lesson by chance, so each must then pass on its own.
    is_short = len(found) <= FEW_SENTENCES
    plain_bar = PLAUSIBLE if is_short else rate(said).bars["teaches"]
    for start, end in found:
        sentence, chances = said[start:end], rate(said[start:end])
        if chances.label == "private":
            return []
        if chances.of["paste"] + chances.of["play"] >= max(PLAUSIBLE, chances.lasting):
            said = said[:start]
            break
        bar = POSSIBLE if _has_a_lessons_form(prose(sentence)) else plain_bar
        is_lesson = chances.lasting >= bar
        is_aside = not is_lesson and (sentence.endswith("?") or chances.label == "none")
        leans = not is_aside and (leans_back(sentence) or not terms(sentence))
        may_remedy = (
            is_short and not is_lesson and terms(sentence) and not request_likeness(sentence)
        )
        last = said[slice(*spans[-1])] if is_open else ""
        # What follows a ban, and asks for nothing new, says why or what to do instead.
        if last and (leans or last.endswith(":") or (may_remedy and is_ban(last))):
            spans[-1] = (spans[-1][0], end)
        elif is_lesson:
            spans.append((start if lead is None else lead, end))
            lead, is_open = None, True
        else:
            is_lead = not spans and (not is_aside or len(sentence.split()) <= 2)
            lead, is_open = (start if lead is None else lead) if is_lead else None, False
    if not spans:  # Its sentences teach only together.
        return [said] if 0 < len(said) <= TOGETHER_CHARS and rate(said).lasting >= POSSIBLE else []
    return [part for start, end in spans for part in _parts(said[start:end], rate)]


def _parts(text: str, rate: Classify) -> list[str]:
    for head, rest in clause_splits(text):
        is_request = is_question(rest) or (
            asks_for_something(rest) and rate(rest).lasting < POSSIBLE
        )
        if is_request and len(terms(head)) > 1 and rate(head).lasting >= LIKELY:
            text = head
            break
    parts = statements(text)
    stand_alone = all(rate(part).lasting >= POSSIBLE and not leans_back(part) for part in parts)
    return parts if stand_alone else [text]
