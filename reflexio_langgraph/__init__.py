"""Make any LangGraph agent learn from its corrections and outcomes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reflexio_langgraph.errors import ReflexioError
    from reflexio_langgraph.memory import Reflexio
    from reflexio_langgraph.models import CrossEncoderReranker, MiniLMEmbeddings
    from reflexio_langgraph.nodes import awith_lessons, with_lessons
    from reflexio_langgraph.records import Conflict, Draft, Event, Lesson, Recall, Run, Verdict
    from reflexio_langgraph.settings import Settings
    from reflexio_langgraph.store import SqliteVecStore
    from reflexio_langgraph.store.postgres import PgVectorStore

__all__ = [
    "Conflict",
    "CrossEncoderReranker",
    "Draft",
    "Event",
    "Lesson",
    "MiniLMEmbeddings",
    "PgVectorStore",
    "Recall",
    "Reflexio",
    "ReflexioError",
    "Run",
    "Settings",
    "SqliteVecStore",
    "Verdict",
    "awith_lessons",
    "with_lessons",
]

# Loaded on first use, so that `reflexio-langgraph --help` does not wait for LangGraph.
_HOMES = {
    "errors": ("ReflexioError",),
    "memory": ("Reflexio",),
    "models": ("CrossEncoderReranker", "MiniLMEmbeddings"),
    "nodes": ("awith_lessons", "with_lessons"),
    "records": ("Conflict", "Draft", "Event", "Lesson", "Recall", "Run", "Verdict"),
    "settings": ("Settings",),
    "store": ("PgVectorStore", "SqliteVecStore"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
