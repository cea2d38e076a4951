"""The calls that an agent in any language makes: recall, publish and feedback."""

from typing import Any

from fastapi import HTTPException, Request
from pydantic import BaseModel, ConfigDict, Field, StrictBool

from reflexio_langgraph.admin import Admin
from reflexio_langgraph.limits import MAX_MESSAGES
from reflexio_langgraph.messages import read_messages
from reflexio_langgraph.records import Kind, Source
from reflexio_langgraph.server.routing import Body, Id, Memory, api_router
from reflexio_langgraph.server.signing import read_receipt, write_receipt

router = api_router("/api", "agent")


class Question(Body):
    text: str
    """The user's request."""
    user_id: Id
    thread_id: Id | None = None
    """With one, a hold-out treats all of a thread's requests alike."""
    agent_version: Id | None = None
    kind: Kind | None = None
    tags: tuple[Id, ...] = ()


class ServedLesson(BaseModel):
    """A lesson without its evidence."""

    model_config = ConfigDict(from_attributes=True)

    id: str
    kind: Kind
    source: Source
    when: str
    do: str
    shared: bool
    verified: bool


class Recalled(BaseModel):
    text: str = Field(description="What to add to the user's message; empty if nothing fits.")
    lessons: list[ServedLesson]
    reason: str
    receipt: str = Field(description="Publish it with the conversation, to credit these lessons.")


class Conversation(Body):
    messages: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_MESSAGES)
    """In OpenAI's or Anthropic's format."""
    user_id: Id
    thread_id: Id | None = None
    """With one, send the whole thread each time: only its new turns are learned from."""
    passed: StrictBool | None = None
    """The verdict of your own check."""
    expert: str | None = None
    """What an expert would have answered. Needs the review token."""
    receipt: str | None = None
    """From the recall whose text the model was given."""
    agent_version: Id | None = None
    tags: tuple[Id, ...] = ()


class Feedback(Body):
    run_id: Id | None = None
    message_id: Id | None = None
    """The id of an assistant's message, in place of `run_id`."""
    passed: StrictBool | None = None
    comment: str | None = None
    expert: str | None = None
    """What an expert would have answered. Needs the review token."""
    source: Source = "user"
    """`operator` and `expert` need the review token."""
    by: Id | None = None


class Saved(BaseModel):
    run_id: str


@router.post("/recall")
def recall(memory: Memory, question: Question) -> Recalled:
    """The lessons for one request: that user's own, and the playbooks."""
    found = memory.recall(**dict(question))
    return Recalled(
        text=found.text,
        lessons=[ServedLesson.model_validate(lesson) for lesson in found.lessons],
        reason=found.reason,
        receipt=write_receipt(Admin(memory), found),
    )


@router.post("/publish")
def publish(request: Request, memory: Memory, conversation: Conversation) -> Saved:
    """Save a conversation to learn from. Sending the same one again changes nothing."""
    fields = dict(conversation)
    messages, receipt = read_messages(fields.pop("messages")), fields.pop("receipt")
    if conversation.expert is not None or any(message.expert for message in messages):
        _require_reviewer(request, "give an expert's answer")
    if receipt is not None:
        fields["recall"] = read_receipt(Admin(memory), receipt, conversation.user_id)
    return Saved(run_id=memory.publish(messages, **fields))


@router.post("/feedback")
def feedback(request: Request, memory: Memory, feedback: Feedback) -> Saved:
    """Add a verdict, a comment or an expert's answer to a run."""
    if feedback.expert is not None:
        _require_reviewer(request, "give an expert's answer")
    if feedback.source in ("operator", "expert"):
        _require_reviewer(request, f"speak as an {feedback.source}")
    return Saved(run_id=memory.feedback(**dict(feedback)))


def _require_reviewer(request: Request, deed: str) -> None:
    if request.state.role != "reviewer":
        raise HTTPException(403, f"An agent's token cannot {deed}. Use the review token.")
