"""Read a user's turns with no LLM: keep those of their sentences that a classifier is sure of."""

from collections.abc import Iterator
from functools import cache, partial

from reflexio_langgraph.context import Context
from reflexio_langgraph.learning.reading.classifier import (
    Chances,
    Label,
    Place,
    classify,
    place_after,
)
from reflexio_langgraph.learning.reading.fields import example_requests
from reflexio_langgraph.learning.reading.passages import (
    LIKELY,
    SENTENCES,
    Rate,
    is_a_detail,
    is_private,
    passages,
)
from reflexio_langgraph.learning.reading.turns import (
    CANDIDATES,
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
from reflexio_langgraph.text.corrections import REJECTION, is_wish
from reflexio_langgraph.text.dates import last_day
from reflexio_langgraph.text.grounding import is_quoted
from reflexio_langgraph.text.own_words import is_acknowledgement, is_latin, prose
from reflexio_langgraph.text.sentences import (
    clause_splits,
    leans_back,
    sentence_spans,
    sentences,
)
from reflexio_langgraph.text.terms import terms
from reflexio_langgraph.text.tool_errors import without_output

WORDING_CHARS = 400


def read(ctx: Context, conversation: Conversation, so_far: Reading | None = None) -> Reading:
    reading = so_far or Reading()
    for turn, rate, is_play in _readable(ctx, conversation):
        if is_play:
            break
        withdrawn, said = _withdrawal(ctx, conversation, reading, turn, rate)
        update = conversation.update(ctx, reading, turn)
        drafts = _drafts(ctx, conversation, turn._replace(said=said), rate)
        taught = [update] if update else list(map(Taught, drafts))
        reading.items += [*(Withdrawn(each.id) for each in withdrawn), *taught]
        if rate(turn.said).corrects or any(each.draft.kind == "correction" for each in taught):
            reading.corrections.append(turn.place)
    return reading


def guesses(ctx: Context, conversation: Conversation) -> dict[int, Label]:
    """What each new turn is, by its place and where that is fairly plain, as a hint to an LLM."""
    found: dict[int, Label] = {}
    for turn, rate, is_play in _readable(ctx, conversation):
        reply, whole = conversation.reply_before(turn), rate(turn.said)
        if is_play:
            found[turn.place] = "play"
        elif texts := passages(turn.said, rate, reply, with_a_failure=turn.corrects):
            found[turn.place] = rate(texts[0]).lasting_label
        elif is_private(turn.said, rate):
            found[turn.place] = "private"
        elif whole.label == "forget":
            found[turn.place] = "forget"
        elif reply and not turn.corrects and is_a_detail(turn.said, rate, reply):
            found[turn.place] = "none"
    return found


def _readable(ctx: Context, conversation: Conversation) -> Iterator[tuple[Turn, Rate, bool]]:
    """Each new turn that may be English, a way to score its parts, and whether it is role-play."""
    is_play = False
    for typed in conversation.turns:
        turn = typed._replace(said=without_output(typed.said))
        if is_acknowledgement(turn.said) or not is_latin(prose(turn.said)):
            continue
        rate = cache(partial(_rate, ctx, place_after(conversation.reply_before(turn))))
        is_play = is_play or rate(turn.said).of["play"] >= LIKELY  # Its end cannot be told.
        if turn.place >= conversation.start:
            yield turn, rate, is_play


def _rate(ctx: Context, place: Place, text: str) -> Chances:
    return classify(text, place, ctx.embedder)


def _withdrawal(
    ctx: Context, conversation: Conversation, so_far: Reading, turn: Turn, rate: Rate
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
        return [each for each in known if any(is_quoted(q, last) for q in _quotes(each))]
    shared = [len(subject & terms(each.do)) for each in known]
    most = max(shared, default=0)
    best = [each for each, count in zip(known, shared, strict=True) if count == most]
    # Lessons that tie all go only if each has the whole subject: in doubt, they stay.
    return best if most == len(subject) or (2 * most >= len(subject) and len(best) == 1) else []


def _quotes(lesson: Lesson) -> list[str]:
    return [lesson.do, *(each.quote for each in lesson.evidence)]


def _drafts(ctx: Context, conversation: Conversation, turn: Turn, rate: Rate) -> Iterator[Draft]:
    said, reply = turn.said, conversation.reply_before(turn)
    for text in passages(said, rate, reply, with_a_failure=turn.corrects):
        request = conversation.request_behind(turn)
        label = rate(text).lasting_label
        # A wish voiced against the answer is a correction, which users can have in common.
        if label == "fact" and request and REJECTION.match(said) and is_wish(text):
            label = "rule"
        wordings = [request or clip(said.replace(text, "").strip(), WORDING_CHARS)]
        is_volunteered = label == "rule" and _is_volunteered(said, request)
        if is_volunteered and (examples := example_requests(ctx, text)):
            request, wordings = "", examples
        yield conversation.draft(
            turn,
            text,
            quote=text,
            is_fact=label != "rule",
            standing=label == "style" or attribute(text) == "name",
            when=request if label == "rule" else "",
            wordings=[] if label == "style" else wordings,
            until=last_day(text, conversation.today) if label == "temporary" else None,
        )


def _is_volunteered(said: str, request: str) -> bool:
    """Whether a rule opens the conversation or comes up in talk, and so answers no request."""
    is_talk = min(len(sentences(said)), len(sentences(request))) > 1
    return not request or (is_talk and not REJECTION.match(said))
