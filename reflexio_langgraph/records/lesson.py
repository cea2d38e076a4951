"""Lessons, the evidence behind them, and the record of how they changed."""

from datetime import datetime
from functools import cache
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from reflexio_langgraph.records.base import Record, Source, is_opinion, new_id, now, strength
from reflexio_langgraph.records.outcomes import Outcomes

Kind = Literal["fact", "correction", "reflection", "strategy", "expert", "skill"]
Sort = Literal["rule", "case"]
Status = Literal[
    "active", "candidate", "rejected", "retired", "superseded", "withdrawn", "quarantined"
]
TERMS = (
    "project", "sort", "kind", "standing", "overridable", "agent_versions", "expires_at", "tags",
    "tools", "cause", "expected", "coexists",
)  # fmt: skip
STATED = ("when", "do", *TERMS)
"""All that a file says of a playbook, beside its id and its examples."""


class Advice(Record):
    """What a lesson says, before and after it is stored."""

    kind: Kind = "correction"
    """How it was learned."""
    when: str
    """The situation."""
    do: str
    """The adjustment."""
    cause: str | None = None
    """Why the run went wrong."""
    expected: str | None = None
    """What following it should achieve."""
    wordings: tuple[str, ...] = ()
    """More wordings of the situation. They help to find the lesson; no model is shown them."""
    source: Source = "user"
    """Who or what says so."""
    reworded: bool = False
    """A model or our code put `do` into words, so it is no quotation of its source."""
    sort: Sort | None = None
    """A rule or a fact holds until it is changed; a case is the answer to one sort of request.

    If its author does not say, it is decided when the lesson is stored.
    """
    project: str | None = None
    """The only project in which it applies, such as a repository; `None` for everywhere."""
    standing: bool = False
    """Applies to every request, as a language or a unit does."""
    topic: str | None = None
    """What a fact is about. A user's newer fact on a topic replaces the older one."""
    tools: tuple[str, ...] = ()
    """The tool path of a strategy, in order."""
    tags: tuple[str, ...] = ()
    """Your own labels, to filter by."""
    expires_at: datetime | None = None
    """When it stops applying."""


class Draft(Advice):
    """A lesson as an extractor proposes it. It is dropped if its quote is not in the run."""

    model_config = ConfigDict(extra="forbid")

    quote: str
    """The words in the run that support it."""
    turn: int | None = None
    """The index in `run.messages` of the message that holds the quote."""


class Evidence(Record):
    """One occasion on which a lesson was learned."""

    source: Source
    quote: str
    at: datetime = Field(default_factory=now)
    user_id: str | None = None
    run_id: str | None = None
    turn: int | None = None
    verdict_id: str | None = None
    """The verdict that it rests on. It falls when that verdict is overturned."""
    by: str | None = None
    """Who signed the feedback that it came from. Erasing them removes it."""


class TextSource(Record):
    """Words that a shared lesson took from a user's lesson, kept so that erasure can find them."""

    text: str
    lesson_id: str | None = None
    user_id: str | None = None
    """Nobody, once the lender is erased and only an approval keeps the words."""


class Lesson(Advice):
    """Anything learned: a user's lesson, or, with no `user_id`, a candidate or a playbook."""

    id: str = Field(default_factory=new_id)
    user_id: str | None = None
    """Its owner; `None` for a candidate or a playbook."""
    status: Status = "active"
    """Only an `active` lesson is given."""
    version: int = 0
    """Rises with every event. Outcome counts change without it."""
    created_at: datetime = Field(default_factory=now)
    """When it was first stored."""
    updated_at: datetime = Field(default_factory=now)
    """The time of its last event."""
    evidence: tuple[Evidence, ...] = ()
    """Each occasion on which it was learned."""
    outcomes: Outcomes = Field(default_factory=Outcomes)
    """How the runs that it fitted went."""
    flags: tuple[str, ...] = ()
    """Why a person should look at it."""
    conflicts: tuple[str, ...] = ()
    """The ids of the lessons with which it has an open conflict."""
    coexists: tuple[str, ...] = ()
    """The lessons that a person has decided it can stand beside."""
    outranked_by: tuple[str, ...] = ()
    """Lessons that hide this one wherever they are active and apply."""
    parts: tuple[str, ...] = ()
    """The lessons that this one replaces in a prompt: a skill's steps, a playbook's supporters,
    or the default playbook that a user's lesson overrides."""
    agent_versions: tuple[str, ...] = ()
    """The only agent versions that get this playbook; empty for all."""
    overridable: bool = False
    """A default: a user's own lesson outranks this playbook."""
    superseded_by: str | None = None
    """The lesson that replaced it."""
    revises: str | None = None
    """The playbook that this candidate replaces once it is approved."""
    merges: tuple[str, ...] = ()
    """More playbooks that it replaces, beside the one that it `revises`."""
    retires: bool = False
    """This candidate only asks that the playbook which it `revises` be retired."""
    author: str | None = None
    """Who wrote this candidate, such as the coach, if it does not rest on a quorum of users."""
    batch: str | None = None
    """Names the rules that one reading of a document made, which are taken to hold together."""
    supporters: tuple[str, ...] = ()
    """The ids of the users' lessons behind a shared one. `evidence` holds the best of each."""
    dissent: tuple[str, ...] = ()
    """The ids of users' lessons that advise the opposite."""
    opposes: tuple[str, ...] = ()
    """The ids of all the users' lessons and playbooks that a shared one was found to contradict."""
    weighed: tuple[str, ...] = ()
    """The supporters that a person had before them when they last decided on it."""
    loans: tuple[TextSource, ...] = ()
    """The words that it took from users' lessons, so that erasure can find them."""
    sort_guessed: bool = False
    """Nobody stated its `sort`, so it becomes a case if like ones follow."""

    @property
    def is_rule(self) -> bool:
        """Whether it is given whatever the request, while the budget lasts."""
        return self.standing or self.sort == "rule"

    @property
    def shared(self) -> bool:
        """Whether it is a candidate or a playbook."""
        return self.user_id is None

    @property
    def state(self) -> str:
        """Its `status`, or "expired" from the moment that its time is over."""
        return "expired" if self.status == "active" and has_expired(self) else self.status

    @property
    def verified(self) -> bool:
        """Whether more than a model's opinion stands behind it."""
        return self.shared or not is_opinion(self.source) or self.outcomes.confirmed > 0

    @property
    def is_users_to_change(self) -> bool:
        """Whether its user has the last word on it."""
        return not self.shared and (
            self.kind == "fact" or strength(self.source) <= strength("user")
        )

    def bare(self) -> Self:
        """The lesson without anything that a user said or that says who they are."""
        return self.replace(**_hidden())


# What `bare` keeps. A field that is not listed is hidden, so that a new one cannot leak.
_SHOWN = {
    "id", "kind", "when", "do", "cause", "expected", "source", "reworded", "standing", "topic",
    "tools", "tags", "expires_at", "user_id", "status", "version", "created_at", "updated_at",
    "outcomes", "flags", "conflicts", "coexists", "outranked_by", "agent_versions", "overridable",
    "superseded_by", "revises", "sort", "sort_guessed", "project", "merges", "retires",
}  # fmt: skip


@cache
def _hidden() -> dict[str, Any]:
    return Lesson(when="", do="").model_dump(exclude=_SHOWN)


def has_expired(advice: Advice) -> bool:
    return advice.expires_at is not None and advice.expires_at <= now()


def is_in_service(lesson: Lesson) -> bool:
    """Whether it is active and its time is not over. The sweep changes the status only later."""
    return lesson.status == "active" and not has_expired(lesson)


class Conflict(Record):
    """Two lessons that disagree, where neither outranks the other."""

    id: str = Field(default_factory=new_id)
    lesson_ids: tuple[str, str]
    """The two lessons."""
    user_id: str | None = None
    reason: str
    """How they disagree."""
    at: datetime = Field(default_factory=now)


class Event(Record):
    """One change to a lesson, written in the same transaction."""

    lesson_id: str
    version: int
    """The lesson's version after it."""
    action: str
    """What happened, such as `approved`."""
    by: str
    """The person, or the part of the library, that did it."""
    at: datetime = Field(default_factory=now)
    reason: str | None = None
    """Why."""
    run_ids: tuple[str, ...] = ()
    """The runs that it rests on."""
    lesson: Lesson | None = None
    """The bare lesson after the change; nothing once it is deleted."""
    agent: str | None = None
    """The lesson's agent, which `on_event` is told."""
    tenant: str | None = None
    """Its tenant, likewise."""
    conflict: Conflict | None = None
    """For `on_event`, the conflict that has just opened. One of its lessons' events has it."""
