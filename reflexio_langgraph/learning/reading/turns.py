"""The readers' input, a user's own turns, and their output, a `Reading`."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, Self

from reflexio_langgraph.context import Context
from reflexio_langgraph.governance import Decided, related
from reflexio_langgraph.governance.comparison import updates_an_amount
from reflexio_langgraph.messages.tasks import task_at
from reflexio_langgraph.records import Draft, Evidence, Lesson, Remark, Run, Source, new_id
from reflexio_langgraph.text.attributes import announces_a_change
from reflexio_langgraph.text.claims import amounts, with_number
from reflexio_langgraph.text.dates import with_dates
from reflexio_langgraph.text.names import is_software
from reflexio_langgraph.text.own_words import own_words

EVERY_REQUEST = "Any request"
"""The situation of a standing lesson."""
CANDIDATES = 16
"""How many lessons are compared with an order to forget or change one."""
# We do not know the user's time zone, so a day is over once it is over everywhere.
_END_OF_DAY = timedelta(hours=36)


class Turn(NamedTuple):
    """Something that the run's user typed: a message, or a comment on the run."""

    place: int
    """Its index in `run.messages`. A comment comes after the last."""
    said: str
    """Their own words, less whatever they pasted."""
    corrects: bool = False
    """It came with a failing verdict, or with stopping the agent."""


@dataclass(frozen=True, slots=True)
class Taught:
    draft: Draft
    decided: Decided | None = None
    id: str = field(default_factory=new_id)
    """The id that it will have if it is new, so that a later turn can take it back."""

    @property
    def lesson(self) -> Lesson:
        """How it looks to later turns, before it is saved."""
        evidence = Evidence(source=self.draft.source, quote=self.draft.quote)
        fields = self.draft.model_dump(exclude={"quote", "turn"})
        return Lesson(id=self.id, evidence=(evidence,), **fields)


class Withdrawn(NamedTuple):
    """A lesson that the user has told us to forget."""

    id: str


@dataclass
class Reading:
    items: list[Taught | Withdrawn] = field(default_factory=list)
    """In the order in which they were said."""
    corrections: list[int] = field(default_factory=list)
    """The places of the turns that said that the answer before them was wrong."""

    def gone(self) -> set[str | None]:
        """The ids of the lessons that it has withdrawn or replaced."""
        return {
            item.id if isinstance(item, Withdrawn) else item.decided and item.decided.replaces
            for item in self.items
        }

    def taught(self) -> list[Taught]:
        gone = self.gone()
        return [item for item in self.items if isinstance(item, Taught) and item.id not in gone]


@dataclass(frozen=True, slots=True)
class Conversation:
    """A run as its user took part in it, without the turns of other people and of software."""

    run: Run
    turns: Sequence[Turn]
    start: int
    """Turns before this place are only context."""
    at: datetime
    source: Source = "user"

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(run, _own_turns(run), run.start, run.at)

    @classmethod
    def with_comment(cls, run: Run, remark: Remark, *, corrects: bool) -> Self:
        comment = Turn(len(run.messages), own_words(remark.comment or ""), corrects)
        return cls(run, [*_own_turns(run), comment], comment.place, remark.at, remark.source)

    @property
    def new(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.place >= self.start]

    @property
    def today(self) -> date:
        return self.at.date()

    def before(self, turn: Turn, count: int) -> Sequence[Turn]:
        end = bisect_left(self.turns, turn.place, key=lambda each: each.place)
        return self.turns[max(0, end - count) : end]

    def reply_before(self, turn: Turn) -> str | None:
        """What the agent last said; None if the turn opens the conversation."""
        earlier = (self.run.messages[at] for at in reversed(range(turn.place)))
        return next((each.content for each in earlier if each.role == "assistant"), None)

    def request_behind(self, turn: Turn) -> str:
        """The request that the turn follows up, if any."""
        if self.reply_before(turn) is None and turn.place < len(self.run.messages):
            return ""
        return task_at(self.run, turn.place, about=turn.said).request

    def draft(
        self,
        turn: Turn,
        do: str,
        *,
        quote: str,
        is_fact: bool,
        standing: bool,
        when: str,
        wordings: Iterable[str],
        until: date | None,
    ) -> Draft:
        dated = with_dates(do, self.today) if until else do
        return Draft(
            # A reviewer's "I prefer …" is no fact about the user.
            kind="fact" if is_fact and self.source == "user" else "correction",
            when=EVERY_REQUEST if standing else when or dated,
            do=dated,
            wordings=tuple(filter(None, wordings)),
            source=self.source,
            reworded=do != quote,
            standing=standing,
            expires_at=until and datetime.combine(until, time(), self.at.tzinfo) + _END_OF_DAY,
            quote=quote,
            turn=turn.place if turn.place < len(self.run.messages) else None,
        )

    def known(
        self, ctx: Context, so_far: Reading, texts: Iterable[str], limit: int
    ) -> list[Lesson]:
        """What the user may change: lessons just taught, and stored ones nearest the texts."""
        nearest = [related(ctx, str(self.run.user_id), text, limit) for text in texts if text]
        ranks = sorted((pair for each in nearest for pair in enumerate(each)), key=lambda p: p[0])
        gone = so_far.gone()
        stored = {
            each.id: each for _, each in ranks if each.id not in gone and each.is_users_to_change
        }
        fresh = [item.lesson for item in so_far.taught()[-limit:]]
        return [*list(stored.values())[:limit], *fresh]

    def update(self, ctx: Context, so_far: Reading, turn: Turn) -> Taught | None:
        """For "the limit is 50 now", the lesson whose figure the agent just used, with the new."""
        quote, reply = turn.said, self.reply_before(turn)
        if not reply or not announces_a_change(quote) or not amounts(quote):
            return None
        known = self.known(ctx, so_far, [self.request_behind(turn), reply], CANDIDATES)
        meant = [each for each in known if updates_an_amount(quote, each.do, reply)]
        if len(meant) != 1:
            return None
        [old], [(before, _)], [(after, _)] = meant, amounts(meant[0].do), amounts(quote)
        do, when = (with_number(text, before, after) for text in (old.do, old.when))
        kept = old.model_dump(include={"kind", "wordings", "standing", "expires_at"})
        place = turn.place if turn.place < len(self.run.messages) else None
        draft = Draft(
            when=when, do=do, source=self.source, reworded=True, quote=quote, turn=place, **kept
        )
        return Taught(draft, Decided(replaces=old.id)) if do != old.do else None


def _own_turns(run: Run) -> list[Turn]:
    spoken = [(at, message) for at, message in enumerate(run.messages) if message.role == "user"]
    names = {message.name or None for _, message in spoken}
    own = {name for name in names if name is None or name.casefold() == str(run.user_id).casefold()}
    if not own:  # An application may name its user otherwise than by their id.
        people = {name for name in names if not is_software(name or "")}
        own = people if len(people) == 1 else own
    return [
        Turn(at, said, message.corrects)
        for at, message in spoken
        if (message.name or None) in own and (said := own_words(message.content))
    ]
