"""The schema of the LLM reader's reply: one entry for each turn."""

from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema

ITEMS = 8  # For one turn. A small model that repeats itself then still ends within its limit.
EXAMPLES = 3

# Not every provider has `const`.
_AS_ENUM = WithJsonSchema({"type": "string", "enum": ["asks_to_forget"]})


class Found(BaseModel):
    quote: str
    lesson: str
    kind: Literal["rule", "fact", "standing"]
    when: str
    examples: list[str] = Field(default=[], json_schema_extra={"maxItems": EXAMPLES})
    until: str | None = None
    repeats: str | None = None
    replaces: str | None = None


class Withdrawal(BaseModel):
    quote: str
    id: str


# An entry has one of these three shapes, by what its turn is. Given one shape for all, a small
# model says that a turn teaches and then lists no lesson. It also goes by a label's name more than
# by its definition: with "correction" for a rule, it takes every edit to code for one.
# Nothing reads `says`. A small model that has just copied the user's words goes on to quote them,
# and not the agent or a saved lesson.
class Teaching(BaseModel):
    # Asked for, though a reply without it is still read.
    model_config = ConfigDict(json_schema_extra={"required": ["turn", "is", "lessons"]})

    turn: int
    says: str = ""
    is_: Literal["general_rule", "personal_fact"] = Field(alias="is")
    lessons: list[Found] = Field(default=[], json_schema_extra={"minItems": 1, "maxItems": ITEMS})
    withdraw: list[Withdrawal] = Field(default=[], json_schema_extra={"maxItems": ITEMS})


class Forgetting(BaseModel):
    turn: int
    says: str = ""
    is_: Annotated[Literal["asks_to_forget"], _AS_ENUM] = Field(alias="is")
    lessons: SkipJsonSchema[list[Found]] = []
    withdraw: list[Withdrawal] = Field(default=[], json_schema_extra={"maxItems": ITEMS})


class NoLesson(BaseModel):
    turn: int
    says: str = ""
    is_: Literal["this_task", "complaint", "borrowed_words", "private"] = Field(alias="is")


Entry = Teaching | Forgetting | NoLesson


class Entries(BaseModel):
    turns: list[Entry]


@cache
def entries_for(count: int) -> type[Entries]:
    """The reply's schema, fixed at `count` entries so that a small model skips no turn."""
    size: dict[str, Any] = {"minItems": count, "maxItems": count}
    return create_model(
        "Entries", __base__=Entries, turns=(list[Entry], Field(json_schema_extra=size))
    )
