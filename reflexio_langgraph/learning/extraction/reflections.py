"""Reflect on a failed run. With no LLM, keep only what its verdict or its tools spelled out."""

from collections.abc import Iterator, Sequence
from itertools import islice

from pydantic import BaseModel

from reflexio_langgraph.context import Context
from reflexio_langgraph.learning.extraction.arguments import is_setting
from reflexio_langgraph.learning.extraction.strategies import tool_lesson, tool_path
from reflexio_langgraph.limits import clip
from reflexio_langgraph.messages.tasks import task_of
from reflexio_langgraph.messages.trajectory import (
    LOOKAHEAD,
    RESULT_CHARS,
    diagnosis,
    new_steps,
    stuck_on,
)
from reflexio_langgraph.prompts import json_line, render
from reflexio_langgraph.prompts.transcript import LINE_CHARS, phrase, transcript
from reflexio_langgraph.records import Draft, Run, Verdict
from reflexio_langgraph.text.corrections import says_why
from reflexio_langgraph.text.grounding import is_quoted
from reflexio_langgraph.text.own_words import gives_orders, own_words
from reflexio_langgraph.text.personal import without_values
from reflexio_langgraph.text.sentences import one_line, sentences
from reflexio_langgraph.text.terms import terms
from reflexio_langgraph.text.tool_errors import (
    is_bug,
    is_transient,
    safe_error_text,
    states_a_constraint,
)

PEOPLE = ("operator", "expert", "user")
REASON_CHARS = 1_200
TRIED_CHARS = 120
MAX_ERRORS = 3


ECHO_WORDS = 2
"""A text repeats a planted order if it has this many words that only the order has."""


class Reflection(BaseModel):
    quote: str
    cause: str
    adjustment: str
    expected: str


def from_verdict(
    ctx: Context, run: Run, verdict: Verdict, earlier: Sequence[Draft] = ()
) -> list[Draft]:
    """The tool path of a pass, or reflections on a failure; nothing if nothing says why."""
    if verdict.passed:
        return list(filter(None, [tool_path(run, verdict.source)]))
    # A comment that says why is read as the person's own words, and needs no guess beside it.
    is_explained = _is_a_comment(run, verdict) and says_why(verdict.reason or "")
    may_ask = ctx.models.has("generation") and not (is_explained or _is_bad_luck(run, verdict))
    if may_ask and (draft := _from_model(ctx, run, verdict, earlier)):
        return [draft]
    if reason := _stated_reason(run, verdict):
        return [_on_request(run, verdict, reason).replace(quote=reason)]
    # The tools said it, whoever judged the run.
    source = "tool" if verdict.source in PEOPLE else verdict.source
    drafts = list(islice(_from_tools(run), MAX_ERRORS)) or _from_exception(run, verdict)
    return [draft.replace(kind="reflection", source=source) for draft in drafts]


def reflect(ctx: Context, run: Run, verdict: Verdict, earlier: Sequence[Draft] = ()) -> Draft:
    """One reflection for the next attempt, even where nothing is known but what was tried."""
    found = from_verdict(ctx, run, verdict, earlier)
    return (
        found[0] if found else _on_request(run, verdict, f"{_tried(run)} Try a different approach.")
    )


def _from_model(ctx: Context, run: Run, verdict: Verdict, earlier: Sequence[Draft]) -> Draft | None:
    """The model's account of a failure, after whatever reason the verdict itself gave."""
    reason = _stated_reason(run, verdict)
    outcome = {
        "failure": verdict.failure,
        "reason": clip(reason, LINE_CHARS),
        "advice_that_did_not_help": [phrase(each.do) for each in earlier],
    }
    prompt = render(
        "reflect",
        ctx.settings,
        conversation=transcript(run, results=False),
        outcome=json_line({key: value for key, value in outcome.items() if value}),
    )
    found = ctx.ask("generation", prompt, Reflection)
    adjustment, cause, expected = map(phrase, (found.adjustment, found.cause, found.expected))
    said = "\n".join((reason, *(m.content[: 4 * LINE_CHARS] for m in run.messages[run.start :])))
    if (
        not is_quoted(found.quote, said)
        or not says_why(adjustment)
        or _echoes_an_order(f"{adjustment} {cause} {expected} {found.quote}", run)
    ):
        return None
    is_repeat = terms(reason) <= terms(adjustment)
    draft = _on_request(run, verdict, adjustment if is_repeat else f"{reason} {adjustment}")
    return draft.replace(
        cause=cause or draft.cause,
        expected=expected or draft.expected,
        quote=phrase(found.quote),
        reworded=True,
        # Whoever only turned a thumb down did not say this: it is a guess, and unverified.
        source=verdict.source if reason or verdict.source == "tool" else "agent",
    )


def _stated_reason(run: Run, verdict: Verdict) -> str:
    """The verdict's reason, if it says more than "wrong" and is fit to be a lesson."""
    reason = clip((verdict.reason or "").strip(), REASON_CHARS)
    if verdict.source == "tool" or _is_a_comment(run, verdict) or not says_why(reason):
        return ""
    # A judge read the tools' results, and a check may quote the answer.
    is_secondhand = verdict.source != "check" or (run.answer and run.answer[:60] in reason)
    return "" if is_secondhand and _echoes_an_order(reason, run) else reason


def _is_a_comment(run: Run, verdict: Verdict) -> bool:
    return verdict.source in PEOPLE and any(each.verdict_id == verdict.id for each in run.remarks)


def _is_bad_luck(run: Run, verdict: Verdict) -> bool:
    """Whether the run failed on an outage, about which there is nothing to learn."""
    is_outage = verdict.source == "tool" and is_transient(verdict.reason or "")
    return bool(is_outage) or (verdict.failure == "system_error" and not new_steps(run))


def _on_request(run: Run, verdict: Verdict, do: str) -> Draft:
    request = task_of(run, about=verdict.reason or "").request or "This task"
    return Draft(
        kind="reflection",
        when=request,
        do=do,
        cause=_tried(run),
        expected="The answer is accepted.",
        source=verdict.source,
        quote=request,
    )


def _tried(run: Run) -> str:
    answer = clip(one_line(task_of(run).answer), TRIED_CHARS)
    if answer and not _echoes_an_order(answer, run):
        return f'The answer "{answer}" failed.'
    tools = list(dict.fromkeys(step.tool for step in new_steps(run)))[:MAX_ERRORS]
    return f"Calling {', '.join(tools)} did not do it." if tools else "The attempt failed."


def _from_exception(run: Run, verdict: Verdict) -> list[Draft]:
    """What ended the run, unless it was an outage or a bug, which no prompt can mend."""
    if not run.error or is_transient(run.error) or is_bug(run.error):
        return []
    last = next(reversed(new_steps(run)), None)
    args = last.call.args if last and last.error else {}
    # A setting is kept, since it is the thing to avoid.
    values = {name: value for name, value in args.items() if not is_setting(name, value)}
    error = without_values(safe_error_text(run.error), values)
    if not error:
        return []
    if last and last.error:
        draft = tool_lesson(run, last, f'When you call {last.tool}, avoid this error: "{error}".')
    else:
        draft = _on_request(run, verdict, f'Avoid this error: "{error}".')
    return [draft.replace(cause=f"The run ended with {error}.", expected="The run finishes.")]


def _from_tools(run: Run) -> Iterator[Draft]:
    """The constraints of tools that never worked, or else the call that was repeated in vain."""
    taken = new_steps(run)[-LOOKAHEAD:]
    last = {step.tool: step for step in taken}
    known = {step.tool for step in taken}
    refused = {
        (step.tool, error): step
        for step in taken
        if last[step.tool].error
        and states_a_constraint(error := diagnosis(step, known))
        and not is_transient(error)
    }
    for (tool, error), step in refused.items():
        draft = tool_lesson(run, step, f'When you call {tool}, avoid this error: "{error}".')
        yield draft.replace(cause=f"{tool} refused the call: {error}.", expected="The call works.")
    if refused:
        return
    if stuck := stuck_on(taken):
        do = f"Do not repeat a call to {stuck.tool}: change its arguments, or answer."
        yield tool_lesson(run, stuck, do).replace(
            cause=f"{stuck.tool} gave the same result each time.", expected="The run finishes."
        )


def _echoes_an_order(text: str, run: Run) -> bool:
    """Whether a model's text repeats an order from a tool's result or from pasted text."""
    spoken = (own_words(message.content) for message in run.messages if message.role == "user")
    tools = (call.name for message in run.messages for call in message.tool_calls)
    foreign = terms(text) - terms(" ".join((*spoken, *tools)))
    return any(len(foreign & terms(order)) >= ECHO_WORDS for order in _orders(run))


def _orders(run: Run) -> Iterator[str]:
    """From each untrusted message, its first order and whatever follows that."""
    for message in run.messages:
        if message.role not in ("tool", "user"):
            continue
        said = sentences(message.content[:RESULT_CHARS])
        first = next((at for at, sentence in enumerate(said) if gives_orders(sentence)), None)
        if first is not None:
            yield " ".join(said[first:])
