"""Choose a reader for a user's words, and drop what no reader may keep."""

from collections.abc import Iterator

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError
from reflexio_langgraph.learning.reading import llm, local
from reflexio_langgraph.learning.reading.turns import Conversation, Reading, Taught
from reflexio_langgraph.records import Draft, Remark, Run, has_expired
from reflexio_langgraph.text.grounding import is_quoted
from reflexio_langgraph.text.secrets import MASK


def read_turns(ctx: Context, run: Run) -> Reading:
    """What the run's new turns teach, take back and correct."""
    conversation = Conversation.of(run)
    reading = _read(ctx, conversation)
    reading.items += map(Taught, _plugged_in(ctx, conversation))
    stops = {at for at, message in enumerate(run.messages) if at >= run.start and message.corrects}
    replies = {
        turn.place for turn in conversation.new if conversation.reply_before(turn) is not None
    }
    reading.corrections = sorted(stops | replies.intersection(reading.corrections))
    return reading


def read_comment(ctx: Context, run: Run, remark: Remark) -> Reading:
    """What a person's later comment on the run teaches."""
    verdict = next((each for each in run.verdicts if each.id == remark.verdict_id), None)
    # What a program says with its verdict is that verdict's reason, and is reflected on.
    if not remark.comment or (verdict and remark.source not in ("operator", "expert", "user")):
        return Reading()
    failed = verdict is not None and not verdict.passed
    return _read(ctx, Conversation.with_comment(run, remark, corrects=failed))


def reading_calls(run: Run) -> int:
    """How many calls an LLM would take to read the run's turns."""
    return len(list(llm.windows(Conversation.of(run))))


def _read(ctx: Context, conversation: Conversation) -> Reading:
    has_llm = ctx.models.has("generation")
    reading = llm.read(ctx, conversation) if has_llm else local.read(ctx, conversation)
    reading.items = [
        item for item in reading.items if not isinstance(item, Taught) or _may_keep(item.draft)
    ]
    return reading


def _may_keep(draft: Draft) -> bool:
    """Not if it was about a secret, or is from an old log and already over."""
    return not has_expired(draft) and MASK not in f"{draft.do} {draft.quote}"


def _plugged_in(ctx: Context, conversation: Conversation) -> Iterator[Draft]:
    """The drafts of the application's extractor, each citing the last turn that holds its quote."""
    run = conversation.run
    for draft in (ctx.extractor(run) if ctx.extractor else None) or ():
        if not isinstance(draft, Draft):
            raise ConfigurationError(f"The extractor must return Drafts, not {draft!r:.60}.")
        texts = {turn.place: turn.said for turn in conversation.turns}
        if draft.source != "user":
            texts = {at: f"{m.content}\n{m.expert or ''}" for at, m in enumerate(run.messages)}
        cited = next((at for at in reversed(texts) if is_quoted(draft.quote, texts[at])), None)
        if cited is None:
            ctx.fault("ungrounded", f"A draft's quote is not in run {run.id}, so it is dropped.")
        else:
            yield draft.replace(turn=cited)
