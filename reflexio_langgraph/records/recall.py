"""The result of looking for lessons."""

from pydantic import Field

from reflexio_langgraph.records.base import Record, new_id
from reflexio_langgraph.records.lesson import Lesson
from reflexio_langgraph.records.outcomes import Given


class Explanation(Record):
    """Why one lesson was given or left out, with the parts of its score."""

    lesson: Lesson
    agent: str
    """The lesson's own agent."""
    given: bool = False
    reason: str = ""
    rule: bool = False
    """It is given with its owner's other rules, if any of their lessons fits. A case must fit."""
    similarity: float = 0.0
    """The embeddings' similarity. This and the fields below each add to `score`."""
    keywords: float = 0.0
    """Words and identifiers shared with the request."""
    reranker: float = 0.0
    agreement: float = 0.0
    """Other lessons near the request that give the same advice."""
    utility: float = 0.0
    source: float = 0.0
    recency: float = 0.0

    @property
    def relevance(self) -> float:
        """How well it fits the request."""
        return self.similarity + self.keywords

    @property
    def score(self) -> float:
        """What orders the lessons."""
        merit = self.utility + self.source + self.recency
        return self.relevance + self.reranker + self.agreement + merit


class Recall(Record):
    """The lessons for one request, and why."""

    lessons: list[Lesson] = Field(default_factory=list)
    """Best first, then the standing preferences; empty if the gate declined."""
    text: str = ""
    """What the model sees."""
    reason: str
    query: str = ""
    """What was searched for, one reading of the request a line."""
    floor: float | None = None
    """The relevance that a case needed or, with no cases, the best rule; `None` if no search."""
    explanations: tuple[Explanation, ...] = Field(default=(), repr=False)
    """Every lesson that was considered, the given ones first."""
    id: str = Field(default_factory=new_id)
    user_id: str | None = None
    given: tuple[Given, ...] = ()
    """What to credit with the run's outcome: the lessons, and any that were withheld."""
    held_out: bool = False

    @property
    def has_cases(self) -> bool:
        """Whether it gives a correction that is the answer to a like request, and not a rule."""
        given = (each for each in self.explanations if each.given and not each.rule)
        return any(
            e.lesson.kind in ("correction", "expert") and not e.lesson.standing for e in given
        )
