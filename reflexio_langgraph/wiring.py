"""From the arguments of `Reflexio` to its parts. A mistake in them raises here, at once."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.embeddings import Embeddings

from reflexio_langgraph.context import Context
from reflexio_langgraph.errors import ConfigurationError, InputError
from reflexio_langgraph.governance.sorting import guess_sorts
from reflexio_langgraph.ledger import Layout
from reflexio_langgraph.ledger.migration import migrate
from reflexio_langgraph.limits import check_id
from reflexio_langgraph.models import Models
from reflexio_langgraph.records import Lesson
from reflexio_langgraph.records.edits import Relation
from reflexio_langgraph.store import Store, open_store

StoreLike = str | os.PathLike[str] | Store


def connect(
    store: StoreLike, embedder: Embeddings | None, models: Models
) -> tuple[Store, Embeddings]:
    """The store, in today's format, and its embedder."""
    opened, embedder = _open(store, embedder, models)
    migrate(opened, guess_sorts)
    return opened, embedder


def _open(
    store: StoreLike, embedder: Embeddings | None, models: Models
) -> tuple[Store, Embeddings]:
    """The embedder is the store's own, else the one given, else that of the models."""
    expect("embedder", embedder, Embeddings, "a LangChain Embeddings")
    if not isinstance(store, str | os.PathLike | Store):
        raise ConfigurationError(
            "store must be a path, ':memory:', a postgresql:// URL, a SqliteVecStore or a "
            f"PgVectorStore, not {type(store).__name__}."
        )
    if isinstance(store, Store) and store.embeddings is not None:
        if embedder not in (None, store.embeddings):
            raise ConfigurationError("The store already has an embedder; leave out embedder=.")
        return store, store.embeddings
    embedder = embedder or models.embedder()
    if isinstance(store, Store):
        store.use_index({"embed": embedder})
        return store, embedder
    return open_store(os.fspath(store), index={"embed": embedder}), embedder


def compare_lessons(ctx: Context, lesson: Lesson, others: Sequence[Lesson]) -> dict[str, Relation]:
    """The comparer, which loads on first use as the other learners do."""
    from reflexio_langgraph.learning import comparing

    return comparing.compare_lessons(ctx, lesson, others)


def layout(tenant: str | None, agent: str) -> Layout:
    return Layout(None if tenant is None else check_id("tenant", tenant), check_id("agent", agent))


@contextmanager
def as_configuration() -> Iterator[None]:
    """Report a bad value as a mistake in configuration."""
    try:
        yield
    except InputError as error:
        raise ConfigurationError(str(error)) from None


def expect(what: str, value: Any, kind: Any, described: str) -> None:
    """Refuse an optional argument of the wrong kind."""
    if value is not None and not isinstance(value, kind):
        raise ConfigurationError(f"{what} must be {described}, not {type(value).__name__}.")


def expect_functions(**functions: Any) -> None:
    for what, function in functions.items():
        expect(what, function, Callable, "a function")


def expect_reranker(reranker: Any) -> None:
    if reranker is not None and not hasattr(reranker, "score"):
        raise ConfigurationError(
            f"reranker must be like CrossEncoderReranker(), not {type(reranker).__name__}."
        )
