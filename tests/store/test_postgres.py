"""What only a server can suffer, and the paths that only PostgreSQL's search takes."""

import shutil
import socket
import subprocess
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from langgraph.store.base import PutOp

from reflexio_langgraph.errors import ReflexioError, StoreError
from reflexio_langgraph.store.postgres import PgVectorStore, backend
from tests.store.embedders import index, keys

NS = ("n",)
SCRIPT = Path(__file__).parents[2] / ".ci" / "postgres"


@pytest.fixture
def database(postgres_database):
    return postgres_database


@pytest.fixture
def own_server(postgres_server):
    """Runs a command of .ci/postgres on a server that no other test uses."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, to install a server that can be restarted")
    with tempfile.TemporaryDirectory() as folder:

        def command(name):
            return subprocess.check_output([SCRIPT, name, folder], text=True).strip()

        try:
            yield command
        finally:
            subprocess.run([SCRIPT, "crash", folder], capture_output=True)


def test_a_restart_gives_a_clear_error_loses_nothing_and_needs_no_reopening(own_server):
    with PgVectorStore(own_server("start"), index=index()) as store:
        store.put(NS, "before", {"t": "before"})
        own_server("crash")
        with pytest.raises(StoreError, match="when the server is back"):
            store.put(NS, "refused", {})
        own_server("start")
        store.put(NS, "after", {"t": "after"})
        assert keys(store.search(NS, query="before")) == ["before", "after"]
        own_server("stop")
        own_server("start")
        assert store.check() == []


def test_a_large_scope_uses_hnsw_and_nothing_is_lost_to_it(store, seeded, monkeypatch):
    monkeypatch.setattr(backend, "EXACT_UP_TO", 50)
    store.batch([PutOp(("big",), str(n), {"t": str(n), "n": n}) for n in range(500)])
    store.batch([PutOp(("small",), str(n), {"t": f"far {n}"}) for n in range(3)])
    store.batch([PutOp(("small",), f"plain {n}", {}, index=False) for n in range(60)])
    assert len(store.search(("small",), query="7")) == 3
    assert len(store.search(("big",), query="7", filter={"n": {"$gte": 495}})) == 5
    assert len(store.search(("big",), query="7", limit=450)) == 450

    plans, read = [], store._backend.read

    def explaining(sql, parameters=()):
        plans.extend(line for (line,) in read(f"EXPLAIN {sql}", parameters))
        return read(sql, parameters)

    monkeypatch.setattr(store._backend, "read", explaining)
    monkeypatch.delattr(backend.PostgresBackend, "_exact")
    exact = sorted(range(100, 500), key=lambda n: -seeded.vector(str(n)) @ seeded.vector("7"))
    found = store.search(("big",), query="7", filter={"n": {"$gte": 100}})
    assert keys(found) == list(map(str, exact[:10]))
    assert "reflexio_vectors_hnsw" in " ".join(plans)


def test_writers_that_wait_for_a_lock_do_not_hold_up_reads(database):
    with (
        PgVectorStore(database, timeout=0.5, pool_size=1) as store,
        ThreadPoolExecutor() as threads,
    ):
        store.put(NS, "k", {}, ttl=5)
        with psycopg.connect(database) as holder:
            holder.execute("SELECT FROM reflexio_items FOR UPDATE")
            waiting = threads.submit(store.put, NS, "k", {"refused": True})
            assert store.get(NS, "k").value == {}
            with pytest.raises(StoreError, match="lock"):
                waiting.result()
        store.put(NS, "k", {"later": True})


def test_the_password_is_not_in_a_description(database):
    options = {"password": "hunter2", **psycopg.conninfo.conninfo_to_dict(database)}
    with PgVectorStore(psycopg.conninfo.make_conninfo(**options)) as store:
        assert store.describe()["location"].startswith(f"postgresql://{options['user']}@")
        assert "hunter2" not in f"{store!r}{store.describe()}"


@pytest.mark.parametrize(
    "password", ["hunter2", "hunter2%zz", "a@hunter2", "hunter2/x", "a hunter2"]
)
def test_the_password_is_not_in_an_error(password, caplog):
    with socket.socket() as closed, pytest.raises(ReflexioError) as failure:
        closed.bind(("127.0.0.1", 0))
        PgVectorStore(f"postgresql://me:{password}@127.0.0.1:{closed.getsockname()[1]}/db")
    assert "hunter2" not in "".join(traceback.format_exception(failure.value)) + caplog.text
