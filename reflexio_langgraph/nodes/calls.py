"""Telling a model call that does the user's work from one that grades, routes or summarises."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from reflexio_langgraph.nodes import chat

Purpose = Literal["work", "choice", "upkeep"]
"""A choice picks from fixed options. Upkeep grades, guards, or condenses the conversation."""

_UPKEEP = re.compile(
    r"(?<![a-z])(?:grade|grader|grading|guard|guardrails?|moderat(?:e|ion|or)|judge|summarization"
    r"|(?:summari[sz]e|compress|compact)[_ -]?(?:conversation|history|messages|context))(?![a-z])"
)
_EXPLANATION = re.compile("reason|explan|rationale|justif|thought|think", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ModelCall:
    path: tuple[str, ...]
    """The nodes, tools and sub-agents around it, outermost first."""
    tools: frozenset[str] = frozenset()
    purpose: Purpose = "work"


def purpose_of(
    path: Iterable[str], metadata: Mapping[str, Any], options: Mapping[str, Any]
) -> Purpose:
    """From where a call is made, LangChain's mark on its middleware's calls, and its schema."""
    names = list(path)
    if metadata.get("lc_source") or any(map(is_middleware, names)):
        return "upkeep"
    if any(_UPKEEP.search(name.lower()) for name in names):
        return "upkeep"
    return "choice" if _is_closed(_forced_schema(options)) else "work"


def is_middleware(node: str) -> bool:
    return node.endswith((".before_agent", ".before_model", ".after_model", ".after_agent"))


def tool_names(tools: Any) -> frozenset[str]:
    """The names of bound tools, in any provider's form."""
    specs = (_spec(each) for each in tools) if isinstance(tools, list | tuple) else ()
    return frozenset(name for spec in specs if isinstance(name := chat.field(spec, "name"), str))


def _spec(tool: Any) -> Any:
    return chat.field(tool, "function") or chat.field(tool, "toolSpec") or tool


def _forced_schema(options: Mapping[str, Any]) -> Mapping[str, Any]:
    """The JSON schema that `with_structured_output` holds the reply to, if there is one."""
    schema = chat.field(options.get("ls_structured_output_format"), "schema")
    schema = schema or options.get("response_format")
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return schema.model_json_schema()
    for key in ("function", "json_schema", "parameters", "input_schema", "schema"):
        schema = chat.field(schema, key) or schema
    return schema if isinstance(schema, Mapping) else {}


def _is_closed(schema: Mapping[str, Any]) -> bool:
    """Whether a reply is only labels, flags and scores, perhaps with the reason for them."""
    fields = {k: v for k, v in schema.get("properties", {}).items() if not _EXPLANATION.search(k)}
    definitions = schema.get("$defs", {})

    def is_label(name: str, field: Mapping[str, Any]) -> bool:
        field = definitions.get(field.get("$ref", "").rpartition("/")[2], field)
        return "enum" in field or field.get("type") == "boolean" or "score" in name

    return bool(fields) and all(is_label(*each) for each in fields.items())
