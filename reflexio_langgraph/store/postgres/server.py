"""A PostgreSQL server: connecting and migrating, and turning its faults into our errors."""

import contextlib
import random
import re
import selectors
import struct
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import psycopg
from psycopg import errors
from psycopg.adapt import Dumper
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Format, TransactionStatus
from psycopg.types import TypeInfo

from reflexio_langgraph.errors import ConfigurationError, InputError, ReflexioError, StoreError
from reflexio_langgraph.store.backend import migrations_after
from reflexio_langgraph.store.pool import Pool

Connection = psycopg.Connection[tuple[Any, ...]]

_PGVECTOR = (0, 8)  # The first with iterative index scans.
_MIGRATION_LOCK = 0x7265666C6578696F  # "reflexio"
# A server that vanishes is noticed in seconds, unless the URL says otherwise.
_CONNECTION_DEFAULTS = {
    "application_name": "reflexio-langgraph",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
# Each query is written for one index. Left to its statistics, which lag behind a growing table
# and know nothing of a prefix, the planner sometimes reads the whole table instead.
_SETTINGS = {
    "default_transaction_isolation": "read committed",
    "enable_seqscan": "off",
    "enable_sort": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "max_parallel_workers_per_gather": "0",
    "plan_cache_mode": "force_generic_plan",
    "hnsw.iterative_scan": "relaxed_order",
    "hnsw.ef_search": "100",  # Set by benchmarks/store_postgres.py (recall).
}
_READ_COMMITTED = "ISOLATION LEVEL READ COMMITTED"
_AT_THE_LIMIT = re.compile("too many|connection slots|no more connections|max client", re.I)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.01, 0.25
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Server:
    def __init__(self, url: str, *, create: bool, timeout: float, pool_size: int) -> None:
        self._options = _options(url)
        self.location = "postgresql://" + "".join(
            form.format(self._options[part])
            for part, form in (("user", "{}@"), ("host", "{}"), ("port", ":{}"), ("dbname", "/{}"))
            if part in self._options
        )
        self._create = create
        self._local_settings = ""
        self._timeout = timeout
        # Apart, so that writers waiting for a lock cannot use up the readers' connections.
        self._readers = Pool(self._connect, size=pool_size, timeout=timeout)
        self._writers = Pool(self._connect, size=pool_size, timeout=timeout)

    @contextlib.contextmanager
    def connection(self, *, writing: bool = False, begin: str | None = "") -> Iterator[Connection]:
        """A connection with our settings.

        Args:
            begin: The mode of a transaction to run in. With "", there is one only behind a pooler.
                With `None` there is never one.
        """
        pool = self._writers if writing else self._readers
        try:
            connection = self._take(pool)
            try:
                local = self._local_settings
                has_transaction = begin is not None and bool(begin or local)
                if has_transaction:
                    connection.execute(f"BEGIN {begin or _READ_COMMITTED}; {local}", prepare=False)
                try:
                    yield connection
                except BaseException:
                    with contextlib.suppress(psycopg.Error):
                        connection.rollback()
                    raise
                connection.commit()
            finally:
                if connection.pgconn.transaction_status != TransactionStatus.IDLE:
                    pool.reset()
                pool.give(connection)
        except psycopg.Error as error:
            fault = self._fault(error, writing)
        else:
            return
        raise fault  # Outside the handler: psycopg's error holds the connection's password.

    def close(self) -> None:
        self._readers.close()
        self._writers.close()

    def _take(self, pool: Pool[Connection]) -> Connection:
        """At the server's limit, wait for a connection of our own to come free."""
        deadline, pause = time.monotonic() + self._timeout, _FIRST_PAUSE
        while True:
            try:
                connection = pool.take()
            except psycopg.OperationalError as error:
                if not _AT_THE_LIMIT.search(str(error)) or time.monotonic() >= deadline:
                    raise
                if not pool.connections():  # The other pool may hold all that we are allowed.
                    (self._readers if pool is self._writers else self._writers).reset()
                time.sleep(random.uniform(0, pause := min(2 * pause, _LONGEST_PAUSE)))
                continue
            if not _hung_up(connection):
                return connection
            pool.reset()
            pool.give(connection)

    def _fault(self, error: psycopg.Error, writing: bool) -> ReflexioError:
        cause = " ".join((error.diag.message_primary or str(error)).split())
        if isinstance(error, errors.ProgramLimitExceeded):
            return InputError(f"PostgreSQL cannot hold that item: {cause}. Nothing was written.")
        advice = "Try again when the server is back"
        if isinstance(error, errors.LockNotAvailable):
            advice = "End the transaction that holds the lock, and try again"
        elif isinstance(error, errors.DiskFull):
            advice = "Free some space on the server's disk, and try again"
        elif not isinstance(error, psycopg.OperationalError):
            advice = "Check the server, and this user's rights"
        elif writing and error.pgconn is None:
            advice = f"This write may or may not have been applied. {advice}"
        return StoreError(
            f"{self.location} cannot be used: {cause}. Earlier writes are safe. {advice}."
        )

    def _connect(self) -> Connection:
        connection = psycopg.connect(autocommit=True, **{**_CONNECTION_DEFAULTS, **self._options})
        try:
            # A pooler answers for many server processes, and so under a number of its own.
            [(process, schema, path)] = connection.execute(
                "SELECT pg_backend_pid(), current_schema(), current_setting('search_path')"
            )
            if schema is None:
                raise StoreError(
                    f"{self.location} has no usable schema on its search path, {path}. Create the "
                    "schema and grant this user its use, or name the one that holds the store."
                )
            is_pooled = process != connection.info.backend_pid
            if is_pooled:
                connection.prepare_threshold = None
            settings = {**_SETTINGS, "lock_timeout": str(max(1, round(self._timeout * 1000)))}
            with connection.transaction():
                connection.execute(f"SET TRANSACTION {_READ_COMMITTED}")
                connection.execute(_setting("LOCAL", {"lock_timeout": settings["lock_timeout"]}))
                path = self._migrate(connection)
                _adapt_vectors(connection)
            if is_pooled:  # There, a session's settings would reach other clients, and not us.
                self._local_settings = _setting("LOCAL", settings, path)
            else:
                connection.execute(_setting("SESSION", settings, path))
        except BaseException:
            connection.close()
            raise
        return connection

    def _migrate(self, connection: Connection) -> str:
        """Bring the tables up to date, and return the search path that finds them and pgvector."""
        if not self._due(connection):
            return self._find_pgvector(connection)
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
        path = self._find_pgvector(connection)
        for version, script in self._due(connection):
            connection.execute(script)
            connection.execute("UPDATE reflexio_meta SET format = %s", (version,))
        return path

    def _due(self, connection: Connection) -> list[tuple[int, str]]:
        version = 0
        if connection.execute(
            "SELECT FROM pg_tables WHERE schemaname = current_schema() "
            "AND tablename = 'reflexio_meta'"
        ).rowcount:
            [(version,)] = connection.execute("SELECT format FROM reflexio_meta")
        elif not self._create:
            raise StoreError(f"{self.location} holds no store. Check the URL.")
        return migrations_after(version, __package__, self.location)

    def _find_pgvector(self, connection: Connection) -> str:
        """Put the extension's schema on the search path, installing it if need be."""
        find = (
            "SELECT extversion, set_config('search_path', current_setting('search_path') || ', ' "
            "|| extnamespace::regnamespace::text, true) FROM pg_extension WHERE extname = 'vector'"
        )
        if not (found := connection.execute(find).fetchall()):
            with (
                contextlib.suppress(
                    errors.InsufficientPrivilege, errors.FeatureNotSupported, errors.UndefinedFile
                ),
                connection.transaction(),
            ):
                connection.execute("CREATE EXTENSION vector")
                found = connection.execute(find).fetchall()
        if not found or tuple(map(int, re.findall(r"\d+", found[0][0]))) < _PGVECTOR:
            raise StoreError(
                f"{self.location} needs pgvector 0.8 or later. Install it on the server, then "
                "have an administrator run CREATE EXTENSION vector (or ALTER EXTENSION vector "
                "UPDATE) in this database."
            )
        return str(found[0][1])


def _setting(scope: str, settings: dict[str, str], path: str | None = None) -> str:
    statements = [f"SET {scope} {name} = '{value}'" for name, value in settings.items()]
    return "; ".join([*statements, *([f"SET {scope} search_path = {path}"] if path else [])])


def _options(url: str) -> dict[str, Any]:
    # libpq quotes what it cannot parse, and reads part of a password with a bare @ or / as the
    # host or the database, where errors would show it.
    with contextlib.suppress(psycopg.Error, UnicodeError):
        options = conninfo_to_dict(re.sub(r"^(\w+)\+\w+://", r"\1://", url))
        if not any("@" in str(options.get(part, "")) for part in ("host", "port", "dbname")):
            return options
    raise ConfigurationError(
        "That is not a valid PostgreSQL URL. Write postgresql://user:password@host:port/database, "
        "and percent-encode any @, /, % or space in the password."
    )


def _hung_up(connection: Connection) -> bool:
    """An idle connection has nothing to say, unless the server has ended it."""
    with _Selector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))


def _adapt_vectors(connection: Connection) -> None:
    """Send NumPy vectors in pgvector's binary form."""
    info = TypeInfo.fetch(connection, "vector")
    assert info
    info.register(connection)
    vector_oid = info.oid

    class VectorDumper(Dumper):
        format = Format.BINARY
        oid = vector_oid

        def dump(self, vector: Any) -> bytes:
            return struct.pack(">HH", len(vector), 0) + bytes(vector.astype(">f4"))

    connection.adapters.register_dumper(np.ndarray, VectorDumper)
