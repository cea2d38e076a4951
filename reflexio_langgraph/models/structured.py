"""What every kind of chat model has in common: a question with a schema, and a checked reply."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle
from typing import Any, Generic, Protocol, TypeVar

from langchain_core.utils.json_schema import dereference_refs
from pydantic import BaseModel, ValidationError

from reflexio_langgraph.errors import ModelError

Answer = TypeVar("Answer", bound=BaseModel)
FormT = TypeVar("FormT")

# Each provider has its own names for why a model stopped.
_FINISHED = {
    *("", "stop", "end_turn", "stop_sequence", "tool_calls", "tool_use", "function_call"),
    *("complete", "completed", "eos", "eos_token"),
}
_OUT_OF_TOKENS = {"length", "max_tokens"}
_ABOUT_THE_FORM = re.compile(
    r"(response|text).?format|output.?config|structured.?output|schema|json.?(object|mode)|tool",
    re.IGNORECASE,
)
_OBJECT_START = re.compile(r'\{\s*["}]')
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}]', re.DOTALL)


@dataclass(frozen=True)
class Question:
    prompt: str
    schema: type[BaseModel]
    system: str | None
    max_tokens: int
    timeout: float
    examples: Sequence[tuple[str, str]] = ()
    """Prompts and their replies, which are sent as earlier turns."""

    def messages(self) -> list[dict[str, Any]]:
        """The conversation. Its examples, or else the schema, show the reply's shape.

        Only the last message varies from call to call, so that providers cache the rest.
        """
        shape = "Reply with one JSON object and nothing else."
        if not self.examples:
            schema = json.dumps(_brief(self.schema), separators=(",", ":"), ensure_ascii=False)
            shape += f" It must fit this schema: {schema}"
        system = f"{self.system}\n\n{shape}" if self.system else shape
        return [{"role": "system", "content": system}, *self.turns()]

    def turns(self) -> list[Any]:
        texts = [*chain.from_iterable(self.examples), self.prompt]
        roles = cycle(("user", "assistant"))
        return [{"role": next(roles), "content": text} for text in texts]


@dataclass(frozen=True)
class Reply:
    """What came back, not yet trusted. `ending` is the provider's reason for stopping."""

    text: str
    ending: str | None
    tokens: int
    thought: bool = False

    @property
    def cut_off_thinking(self) -> bool:
        """Whether thinking used up the output limit. Hidden thinking leaves an empty reply."""
        return self.ending in _OUT_OF_TOKENS and (self.thought or not self.text.strip())


class Backend(Protocol):
    """One way to reach a chat model. It may raise whatever its library raises."""

    def send(self, question: Question) -> Reply: ...

    def close(self) -> None: ...


class Forms(Generic[FormT]):
    """Ways to ask for JSON, strictest first. Remembers the first one that a model accepts."""

    def __init__(self, forms: Sequence[FormT]) -> None:
        self._forms = forms

    def send(self, attempt: Callable[[FormT], Reply]) -> Reply:
        forms = self._forms
        while True:
            try:
                reply = attempt(forms[0])
            except Exception as error:
                if len(forms) == 1 or not _refuses_the_form(error):
                    raise
                forms = forms[1:]
            else:
                self._forms = forms
                return reply


def _refuses_the_form(error: Exception) -> bool:
    if isinstance(error, NotImplementedError):
        return True
    # llama.cpp's server says it with a 500. Bedrock's and Google's errors have no such field.
    status = getattr(error, "status_code", None)
    return status in (None, 400, 422, 500, 501) and bool(_ABOUT_THE_FORM.search(str(error)))


def cached_by_claude(text: str) -> list[Any]:
    """The end of a prompt's fixed part, marked for caching. Other providers cache unasked."""
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


def _brief(schema: type[BaseModel]) -> Any:
    """A JSON schema in few tokens: only what a model needs in order to answer."""
    unneeded = {"title", "default", "additionalProperties", "minLength", "minItems", "maxItems"}
    return _tightened(without(dereference_refs(schema.model_json_schema()), unneeded))


def _tightened(schema: Any) -> Any:
    match schema:
        case list():
            return [_tightened(item) for item in schema]
        case {"$defs": dict(), **rest}:
            return _tightened(rest)
        case {"enum": list() as values, "type": str(), **rest}:
            return {"enum": values, **rest}
        case {"anyOf": [{"type": str(kind), **one}, {"type": "null"}], **rest} if "enum" not in one:
            return _tightened({"type": [kind, "null"], **one, **rest})
        case dict():
            return {key: _tightened(value) for key, value in schema.items()}
    return schema


def without(schema: Any, keywords: Collection[str]) -> Any:
    """A JSON schema without these keywords. A property of the same name, a dict, stays."""
    if isinstance(schema, list):
        return [without(item, keywords) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: without(value, keywords)
        for key, value in schema.items()
        if key not in keywords or isinstance(value, dict)
    }


def read_answer(reply: Reply, schema: type[Answer]) -> Answer:
    """The one whole, valid answer in a finished reply, whatever prose or fence is around it.

    Nothing is ever repaired, and of two answers that differ, neither is taken.
    """
    if (reply.ending or "").lower() not in _FINISHED:
        raise ModelError(f"it was cut off or refused ({reply.ending})")
    objects = list(_outermost_objects(_after_thinking(reply.text)))
    answers: list[Answer] = []
    fault = ModelError("it holds no whole JSON object")
    for text in objects:
        try:
            answer = _validated(text, schema)
        except ModelError as error:
            fault = error
            continue
        if answer not in answers and (answer.model_fields_set or len(objects) == 1):
            answers.append(answer)
    if len(answers) > 1:
        raise ModelError("it holds several answers that differ")
    if not answers:
        raise fault
    return answers[0]


def _after_thinking(text: str) -> str:
    text = text.strip()
    if text.startswith("<think>") or ("</think>" in text and not text.startswith(("{", "`"))):
        return text.partition("</think>")[2]  # Some chat templates write the opening tag.
    return text


def _outermost_objects(text: str) -> Iterator[str]:
    """Each stretch from a `{` that opens a JSON object to its `}`, or else to the text's end."""
    end = 0
    while start := _OBJECT_START.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACE.finditer(text, start.start()):
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if not depth:
                end = token.end()
                break
        yield text[start.start() : end]


def _validated(text: str, schema: type[Answer]) -> Answer:
    try:
        data = json.loads(text, strict=False)  # A grammar may let a raw newline into a string.
        answer = schema.model_validate_json(json.dumps(data, allow_nan=False))
    except ValidationError as error:
        # Of a union's errors, those of the shapes that were not meant are about their label.
        first = min(error.errors(), key=lambda each: each["type"] == "literal_error")
        place = ".".join(map(str, first["loc"])) or "the reply"
        raise ModelError(f"it does not fit {schema.__name__} ({place}: {first['msg']})") from None
    except (ValueError, RecursionError):
        raise ModelError("it holds no whole JSON object") from None
    if data and not answer.model_fields_set:  # Else {"error": ...} would pass as "nothing found".
        raise ModelError(f"it has none of the fields of {schema.__name__}")
    return answer
