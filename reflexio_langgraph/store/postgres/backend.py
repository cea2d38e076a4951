"""The store's operations in PostgreSQL's SQL."""

import contextlib
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import orjson

from reflexio_langgraph.store.backend import (
    Address,
    Backend,
    Commit,
    Entry,
    Model,
    OtherModel,
    Read,
    Scope,
    stale,
)
from reflexio_langgraph.store.embedding import Vectors
from reflexio_langgraph.store.filters import Bound, Contains
from reflexio_langgraph.store.items import COLUMNS, SCORE, Row
from reflexio_langgraph.store.postgres.server import Connection, Server

# Set by benchmarks/store_postgres.py.
EXACT_UP_TO = 2_000  # Items in a scope that is compared in full.
FAR = 0.3  # HNSW finds its way by similarity, and misses neighbours that are no nearer than this.

_TABLES = "'{reflexio_items, reflexio_vectors, reflexio_keywords, reflexio_revisions}'::regclass[]"
_SCORED = "SELECT item, -(vector <#> ?) AS score FROM reflexio_vectors"
_HNSW_DIMS = 4_000  # The most that pgvector indexes.
_LOCK_BUCKETS = 2_048  # Keeps the largest commit within the server's default lock table.


class PostgresBackend(Backend):
    def __init__(self, url: str, *, create: bool, timeout: float, pool_size: int) -> None:
        self._server = Server(url, create=create, timeout=timeout, pool_size=pool_size)
        self.location = self._server.location

    def read(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._server.connection() as connection:
            return _rows(connection, sql, parameters)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[Read]:
        with self._server.connection(
            begin="ISOLATION LEVEL REPEATABLE READ READ ONLY"
        ) as connection:
            yield partial(_rows, connection)

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> None:
        with self._server.connection(writing=True) as connection:
            connection.execute(sql.replace("?", "%s"), parameters)

    def apply(self, commit: Commit) -> None:
        locks = dict.fromkeys(map(_bucket, commit.expect), False)
        locks.update((_bucket(write.address), True) for write in commit.writes)
        expected = [
            {"position": position, "namespace": namespace, "key": key, "version": version}
            for position, ((namespace, key), version) in enumerate(commit.expect.items())
        ]
        vectors: list[Vectors] = []
        writes = []
        for write in commit.writes:
            entry, first = write.entry or Entry(), len(vectors) + 1
            vectors.extend(entry.vectors)
            writes.append(
                write._asdict()
                | {"entry": None, "keep_entry": write.entry is None, "pending": int(entry.pending)}
                | {"digest": entry.digest, "words": entry.words}
                | {"first_vector": first, "last_vector": len(vectors)}
            )
        parameters = (
            _json([{"bucket": bucket, "writing": locks[bucket]} for bucket in sorted(locks)]),
            _json(expected),
            _json(writes),
            vectors or None,
            commit.alive_at,
            *(commit.model or (None, None)),
        )
        with self._server.connection(writing=True) as connection:
            [(refusal,)] = connection.execute(
                "SELECT reflexio_commit(%s, %s, %s, %b, %s, %s, %s)", parameters
            )
        if refusal == -1:
            raise OtherModel
        if refusal is not None:
            raise stale(list(commit.expect)[refusal])

    def refresh(self, ids: Sequence[int], now: int) -> None:
        self.read(  # On a reader's connection: it skips an item that is being written anyway.
            "UPDATE reflexio_items SET expires_at = ? + ttl WHERE id IN (SELECT id "
            "FROM reflexio_items WHERE id = ANY (?) FOR UPDATE SKIP LOCKED) RETURNING id",
            (now, list(ids)),
        )

    def condition(self, necessary: Contains | Bound) -> tuple[str, tuple[Any, ...]]:
        if isinstance(necessary, Contains):
            return "strpos(value, ?) > 0", (necessary.text,)
        parsed = r"replace(value, '\u0000', '\u0001')::jsonb"  # jsonb refuses NUL.
        return (
            f"{parsed} #> ?::text[] {necessary.comparison} ?::jsonb",
            (list(necessary.path), repr(necessary.number)),
        )

    def fetch(self, scope: Scope, ids: Sequence[int]) -> list[Row]:
        return self.read(
            f"SELECT found.* FROM unnest(?::bigint[]) AS wanted (item), {_item(scope, 'wanted')}",
            (list(ids), *scope.parameters),
        )

    def lookup(self, columns: str, addresses: Sequence[Address]) -> list[Row]:
        return self.read(
            'SELECT found.* FROM json_to_recordset(?) AS wanted (n bytea, k text COLLATE "C"), '
            f"LATERAL (SELECT namespace, key, {columns} FROM reflexio_items "
            "WHERE namespace = n AND key = k OFFSET 0) AS found",
            (_json([{"n": namespace, "k": key} for namespace, key in addresses]),),
        )

    def nearest(self, scope: Scope, query: Vectors, limit: int) -> list[Row]:
        """Exact, except that a large scope takes HNSW's answer when it is full and near."""
        if len(query) > _HNSW_DIMS:
            return self._exact(scope, query, limit)
        few = max(EXACT_UP_TO, limit)
        if scope.conditions:  # Filtering is most of the work, so keep the few that pass.
            sql = f"SELECT ARRAY (SELECT id FROM reflexio_items WHERE {scope.sql} LIMIT ?)"
            [(ids,)] = self.read(sql, (*scope.parameters, few + 1))
            size = len(ids)
        else:
            sql = f"SELECT count(*) FROM (SELECT FROM reflexio_vectors WHERE {scope.sql} LIMIT ?) s"
            ids, [(size,)] = None, self.read(sql, (*scope.parameters, few + 1))
        if size <= few:
            return self._exact(scope, query, limit, ids) if size else []
        rows = self._approximate(scope, query, limit)
        if len(rows) == limit and rows[-1][SCORE] > FAR:
            return rows
        return self._exact(scope, query, limit)

    def _exact(
        self, scope: Scope, query: Vectors, limit: int, ids: list[int] | None = None
    ) -> list[Row]:
        where, parameters = scope.sql, scope.parameters
        if ids:
            where, parameters = "item = ANY (?::bigint[])", (ids,)
        elif scope.conditions:
            where = f"item = ANY (ARRAY (SELECT id FROM reflexio_items WHERE {scope.sql}))"
        scored = f"{_SCORED} WHERE {where} OFFSET 0"
        return self._best(scope, scored, (query, *parameters), limit)

    def _approximate(self, scope: Scope, query: Vectors, limit: int) -> list[Row]:
        # `|| ''` keeps the planner from the index on namespace.
        where = "namespace || '' >= ? AND namespace || '' < ?"
        if scope.conditions:
            where += f" AND (SELECT true FROM reflexio_items WHERE id = item{scope.conditions})"
        half = f"halfvec({len(query)})"
        scored = f"{_SCORED} WHERE {where} ORDER BY vector::{half} <#> ?::{half} LIMIT ?"
        # Spare rows, for items with several vectors and for the index's rounding.
        return self._best(scope, scored, (query, *scope.parameters, query, 4 * limit), limit)

    def _best(self, scope: Scope, scored: str, parameters: Sequence[Any], limit: int) -> list[Row]:
        return self.read(
            f"SELECT found.*, score FROM (SELECT item, max(score) AS score FROM ({scored}) AS s "
            f"GROUP BY item ORDER BY 2 DESC, 1 LIMIT ?) AS best, {_item(scope, 'best')} "
            "ORDER BY score DESC, item",
            (*parameters, limit, *scope.parameters),
        )

    def holders(
        self, mark: str, words: Sequence[str], among: Sequence[str], limit: int
    ) -> list[list[int]]:
        # Words hold no quotation marks, so quoting them keeps them from being syntax.
        also = " & ({})".format(" | ".join(f"'{word}'" for word in among)) if among else ""
        rows = self.read(
            "SELECT ARRAY (SELECT rowid FROM reflexio_keywords WHERE words @@ query LIMIT ?) "
            "FROM unnest(?::text[]::tsquery[]) AS query",
            (limit, [f"'{mark}' & '{word}'{also}" for word in words]),
        )
        return [ids for (ids,) in rows]

    def entries(self, read: Read, after: int, last: int) -> tuple[list[Row], list[Row]]:
        words = read(
            "SELECT rowid, array_to_string(tsvector_to_array(words), ' ') FROM reflexio_keywords "
            "WHERE rowid > ? AND rowid <= ?",
            (after, last),
        )
        vectors = read(
            "SELECT item, vector_send(vector) FROM reflexio_vectors WHERE item > ? AND item <= ?",
            (after, last),
        )
        return words, [
            (id_, np.frombuffer(sent, ">f4", offset=4).astype(np.float32)) for id_, sent in vectors
        ]

    def adopt(self, model: Model, *, replace: bool = False) -> None:
        with self._server.connection(writing=True) as connection, connection.transaction():
            connection.execute("LOCK reflexio_vectors IN EXCLUSIVE MODE")
            if replace:
                connection.execute(
                    "TRUNCATE reflexio_vectors; DROP INDEX IF EXISTS reflexio_vectors_hnsw;"
                    "UPDATE reflexio_items SET pending = 1 WHERE digest IS NOT NULL;"
                    "UPDATE reflexio_meta SET embedder = NULL, reembedding = 1"
                )
            adopted = connection.execute(
                "UPDATE reflexio_meta SET embedder = %s, dims = %s WHERE embedder IS NULL", model
            )
            if adopted.rowcount and model.dims <= _HNSW_DIMS:
                connection.execute(
                    "CREATE INDEX reflexio_vectors_hnsw ON reflexio_vectors "
                    f"USING hnsw ((vector::halfvec({model.dims})) halfvec_ip_ops)"
                )

    def scrub(self) -> None:
        # A slot that a commit moves meanwhile no longer has the revision seen, and stays.
        self.execute(
            "DELETE FROM reflexio_revisions WHERE (namespace, slot, revision) IN (SELECT * "
            "FROM reflexio_revisions AS r WHERE NOT EXISTS (SELECT FROM reflexio_items AS i "
            "WHERE i.namespace = r.namespace) FOR UPDATE SKIP LOCKED)"
        )
        with self._server.connection(writing=True, begin=None) as connection:
            tables = "reflexio_items, reflexio_keywords, reflexio_revisions"
            connection.execute(f"VACUUM (SKIP_LOCKED) {tables}")

    def describe(self) -> dict[str, Any]:
        [(server, pgvector, schema, size)] = self.read(
            "SELECT current_setting('server_version'), extversion, current_schema(), "
            "(SELECT sum(pg_total_relation_size(name))::bigint "
            f"FROM unnest({_TABLES}) AS name) FROM pg_extension WHERE extname = 'vector'"
        )
        return {
            "backend": "postgresql",
            "backend_version": server,
            "schema": schema,
            "vector_search": f"pgvector {pgvector}",
            "bytes": size,
        }

    def check(self) -> list[str]:
        rows = self.read(
            "SELECT indexrelid::regclass::text FROM pg_index WHERE NOT indisvalid AND "
            f"indrelid = ANY ({_TABLES})"
        )
        return [f"The index {name} is invalid: REINDEX it." for (name,) in rows]

    def close(self) -> None:
        self._server.close()


def _rows(connection: Connection, sql: str, parameters: Sequence[Any]) -> list[Row]:
    return connection.execute(sql.replace("?", "%s"), parameters, binary=True).fetchall()


def _item(scope: Scope, source: str) -> str:
    """SQL that joins each `item` of `source` to its row, by id, if it is in the scope."""
    return (
        f"LATERAL (SELECT {COLUMNS} FROM (SELECT * FROM reflexio_items WHERE id = {source}.item "
        f"OFFSET 0) AS by_id WHERE {scope.sql}) AS found"
    )


def _bucket(address: Address) -> int:
    return zlib.crc32(address[0] + address[1].encode()) % _LOCK_BUCKETS


def _json(records: object) -> str:
    return orjson.dumps(records, default=lambda raw: rf"\x{raw.hex()}").decode()
