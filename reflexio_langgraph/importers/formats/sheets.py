"""Review sheets: a row for each question, with the agent's answer and an expert's."""

from collections.abc import Mapping, Sequence
from itertools import chain

from reflexio_langgraph.errors import ConfigurationError, InputError
from reflexio_langgraph.importers.fields import LABEL, USER, is_blank
from reflexio_langgraph.importers.formats.chats import conversation, unread
from reflexio_langgraph.importers.found import Conversation
from reflexio_langgraph.importers.traces import answered, as_inputs, as_outputs, asked
from reflexio_langgraph.importers.turns import read_turns, turns_in
from reflexio_langgraph.messages import text_of
from reflexio_langgraph.records import Message
from reflexio_langgraph.text.names import Fields, first, snake


def _phrases(owners: str, things: str) -> list[str]:
    return [f"{owner}_{thing}" for owner in owners.split() for thing in things.split()]


HEADERS: dict[str, Sequence[str]] = {
    "question": (
        "question",
        *_phrases("user customer", "question message query request input prompt"),
        *("request", "prompt", "query", "input"),
        *_phrases("input inputs", "question input query"),
    ),
    "answer": (
        *_phrases("agent assistant ai bot model actual", "answer response reply output"),
        *("answer", "response", "reply", "output", "completion", "agent", "assistant"),
    ),
    "expert": (
        *_phrases("expert ideal expected correct corrected reference", "answer response reply"),
        *("expert", "expert_content", "expected_output", "expected", "ideal", "ground_truth"),
        *("truth", "reference", "reference_output", "gold_answer"),
        *_phrases("output outputs", "answer output"),  # A LangSmith data set's are its references.
    ),
    "user": (*USER, "user_name", "customer", "email", "e_mail"),
    "verdict": (*LABEL, "pass_fail", "pass", "correct", "is_correct", "outcome"),
}
"""The headers that each column is known by, the surest first."""


def check_columns(columns: Mapping[str, str]) -> None:
    if unknown := columns.keys() - HEADERS.keys():
        raise ConfigurationError(
            f"A sheet has no column called {min(unknown)!r}. Choose from: {', '.join(HEADERS)}."
        )


def read_review(place: str, fields: Fields) -> Conversation | None:
    """A JSON object with a sheet's columns, if it has them."""
    cells = {column: first(fields, *names) for column, names in HEADERS.items()}
    is_blank_question = cells["question"] is None and not fields.keys().isdisjoint(
        HEADERS["question"]
    )
    is_asked = isinstance(cells["question"], str) or is_blank_question
    if not (is_asked and (cells["answer"] or cells["expert"])):
        return None
    found = review(place, {column: text_of(cell) for column, cell in cells.items()})
    return found.without(*unread(fields, *chain(*HEADERS.values())))


def review(place: str, cells: Mapping[str, str]) -> Conversation:
    question, answer = cells.get("question", ""), cells.get("answer", "")
    filled = {column: cell for column, cell in cells.items() if not is_blank(cell)}
    if not question:
        raise InputError("The row has no question.")
    if not answer and "expert" not in filled:
        raise InputError("The row has no answer, from the agent or from an expert.")
    # Tracing tools export a request and its answer as the JSON that they recorded.
    request = read_turns(asked({"inputs": as_inputs(question)}))
    reply = read_turns(answered({"outputs": as_outputs(answer)})) if turns_in(answer) else ()
    if any(message.role == "user" for message in reply):
        request = ()
    elif not request:
        request = (Message(role="user", content=question),)
    *before, last = request + (reply or (Message(role="assistant", content=answer),))
    last = last.model_copy(update={"expert": filled.get("expert")})
    return conversation(place, [*before, last], filled, "review sheet")


def positions_of(header: Sequence[str], columns: Mapping[str, str]) -> dict[str, int]:
    """Where each column is. A header that the caller has mapped means nothing else."""
    names = [snake(cell).removeprefix("the_") for cell in header]
    mapped = {column: snake(cell).removeprefix("the_") for column, cell in columns.items()}
    positions = {}
    for column, known in HEADERS.items():
        free = (name for name in known if name not in mapped.values())
        wanted = [mapped[column]] if column in mapped else free
        if name := next((name for name in wanted if name in names), None):
            if names.count(name) > 1:
                raise InputError(f"Two columns are called {name!r}. Rename one.")
            positions[column] = names.index(name)
    return positions
