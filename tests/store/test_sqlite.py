"""What only a file can suffer, and the paths that only SQLite's search takes."""

import contextlib
import random
import resource
import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import PutOp

from reflexio_langgraph.errors import ConfigurationError, IncompatibleStoreError, StoreError
from reflexio_langgraph.store import SqliteVecStore, open_store
from reflexio_langgraph.store.sqlite.matrix import SHORTLIST_FROM, Matrix
from tests.store.embedders import index, keys

NS = ("n",)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?#% name.db"


@pytest.fixture
def database(path):
    return path


def fill(store, namespace, count):
    store.batch([PutOp(namespace, str(n), {"t": f"text {n}"}) for n in range(count)])


@pytest.mark.parametrize(("options", "level"), [({}, 2), ({"fsync": False}, 1)])
def test_a_commit_waits_for_the_disk_unless_told_not_to(path, options, level):
    with SqliteVecStore(path, **options) as store:
        found = store._backend.file.run(lambda db: db.execute("PRAGMA synchronous").fetchone())
    assert found == (level,)  # SQLite's FULL and NORMAL.


def test_sqlite_vec_is_used_wherever_python_can_load_it(store, loads_extensions):
    assert ("sqlite-vec" in store.describe()["vector_search"]) == loads_extensions
    fill(store, NS, 5)
    assert keys(store.search(NS, query="text 3", limit=1)) == ["3"]
    assert [item.score for item in store.search_vector(NS, [0] * 8)] == [0] * 5


@pytest.mark.parametrize("spread", [1, 0.01])
def test_the_eight_bit_shortlist_never_loses_a_true_neighbour(spread):
    random = np.random.default_rng(0)
    vectors = random.standard_normal(384) + spread * random.standard_normal(
        (SHORTLIST_FROM + 50, 384)
    )
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    queries, rows = vectors[:50], vectors[50:]
    matrix = Matrix(*rows.shape)
    matrix.add(np.arange(len(rows)), rows)
    for query in queries:
        exact = np.argsort(-np.vecdot(rows, query), kind="stable")[:10].tolist()
        assert [id_ for id_, _ in matrix.nearest(query, 10)] == exact


@pytest.mark.parametrize("budget", [0, 10_000])
def test_the_cache_stays_within_its_budget_and_search_stays_exact(path, budget):
    with SqliteVecStore(path, index=index(), cache_bytes=budget) as store:
        for user in "abcd":
            fill(store, (user,), 100)
        for prefix in [(user,) for user in "abcdab"] + [()]:
            assert keys(store.search(prefix, query="text 7", limit=1)) == ["7"]
            assert budget / 2 <= store.describe()["cached_bytes"] <= budget


def test_the_cache_follows_writes_without_loading_again(store, connect, monkeypatch):
    fill(store, NS, 100)
    store.search(NS, query="warm")
    monkeypatch.delattr(Matrix, "__init__")
    other = connect(index=index())
    other.put(NS, "3", {"t": "changed"})
    other.delete(NS, "4")
    assert keys(store.search(NS, query="changed", limit=1)) == ["3"]
    assert store.search(NS, query="text 4")[0].score < 0.99


@pytest.mark.parametrize("in_memory", [True, False])
def test_threads_see_their_own_writes(path, in_memory):
    with open_store(":memory:" if in_memory else path, index=index()) as store:

        def write_then_find(n):
            store.put(NS, str(n), {"t": f"text {n}"})
            return store.search(NS, query=f"text {n}", limit=1)[0].key

        with ThreadPoolExecutor(8) as threads:
            assert list(threads.map(write_then_find, range(200))) == list(map(str, range(200)))


def test_new_files_are_for_their_owner_only(store, path):
    store.put(NS, "k", {})
    assert [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()] == [0o600] * 3


def test_the_file_can_be_shared_with_a_checkpointer(store, path):
    def remember(state, *, store):
        store.put(NS, str(len(state["messages"])), {"t": "x"})

    builder = StateGraph(MessagesState).add_node(remember).add_edge(START, "remember")
    with SqliteSaver.from_conn_string(str(path)) as saver:
        graph = builder.compile(checkpointer=saver, store=store)
        for _ in range(3):
            graph.invoke({"messages": "hello"}, {"configurable": {"thread_id": "t"}})
            store.scrub()
    assert (keys(store.scan(NS)), store.check()) == (["1", "2", "3"], [])


@pytest.mark.parametrize("damage", ["not a database", "truncated", "newer"])
def test_a_refused_file_is_left_untouched(path, damage):
    with SqliteVecStore(path) as store:
        fill(store, NS, 200)
        store._backend.execute("UPDATE reflexio_meta SET format = format + ?", [damage == "newer"])
    whole = path.read_bytes()
    content = {"not a database": b"notes " * 100, "truncated": whole[:20_000]}.get(damage, whole)
    path.write_bytes(content)
    with pytest.raises(IncompatibleStoreError, match="left untouched"):
        SqliteVecStore(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (content, [path])


def test_the_check_reports_a_damaged_page(path):
    with SqliteVecStore(path) as store:
        fill(store, NS, 500)
    path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096)
    with SqliteVecStore(path) as store:
        assert store.check()


def test_what_is_not_a_path_is_refused_without_being_repeated(tmp_path):
    for wrong in "", None, "mysql://me:hunter2@127.0.0.1/db", "host=127.0.0.1 password=hunter2":
        with pytest.raises(ConfigurationError) as refusal:
            open_store(wrong)
        assert "hunter2" not in str(refusal.value)
    with pytest.raises(StoreError, match=str(tmp_path)):
        open_store(tmp_path)


def test_a_mistyped_folder_is_not_created(tmp_path):
    with pytest.raises(StoreError, match="folder does not exist"):
        open_store(tmp_path / "dtaa" / "memory.db")
    assert list(tmp_path.iterdir()) == []


def test_a_locked_file_refuses_writes_serves_reads_and_recovers(path):
    with SqliteVecStore(path, timeout=0.3) as store, ThreadPoolExecutor() as threads:
        store.put(NS, "k", {}, ttl=5)
        with contextlib.closing(sqlite3.connect(path)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            waiting = threads.submit(store.put, NS, "refused", {})
            assert store.get(NS, "k")
            with pytest.raises(StoreError, match="locked"):
                waiting.result()
        store.put(NS, "later", {})
        assert keys(store.scan(NS)) == ["k", "later"]


def test_a_file_that_cannot_grow_loses_nothing_and_recovers(store):
    acknowledged = 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, limits[1]))
    try:
        with pytest.raises(StoreError, match="disk is not full"):
            for acknowledged in range(1000):
                store.put(NS, str(acknowledged), {"t": "x", "padding": "x" * 50_000})
        assert store.count(NS) == acknowledged > 0
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    store.put(NS, "later", {"t": "x"})
    assert (store.count(NS), store.check()) == (acknowledged + 1, [])


def test_a_deleted_file_is_reported_once_and_started_again(store, path):
    fill(store, NS, 100)
    store.search(NS, query="warm")
    path.unlink()
    with pytest.raises(StoreError, match="deleted"):
        store.put(NS, "refused", {})
    store.put(NS, "later", {"t": "x"})
    assert keys(store.search(NS, query="x")) == ["later"]


def test_a_replaced_file_is_not_mixed_with_the_old_ones_log(store, connect, path):
    second = connect()
    fill(store, NS, 100)
    with SqliteVecStore(path.with_name("restored.db"), index=index()) as restored:
        restored.put(NS, "restored", {"t": "x"})
    path.with_name("restored.db").replace(path)
    for n, each in enumerate([store, second]):
        with pytest.raises(StoreError, match="replaced"):
            each.get(NS, "1")
        each.put(NS, str(n), {})
    assert (keys(store.scan(NS)), store.check()) == (["0", "1", "restored"], [])


def test_scrubbing_leaves_no_trace_of_what_was_deleted(store, connect, path):
    connect().count(())
    chosen = random.Random(0)
    for n in range(600):
        who = chosen.choice(["zebra", "stays"])
        store.put((f"{who}label",), f"{who}key{n % 200}", {"t": f"{who}word{n} " * (n % 90 + 1)})
    for item in store.scan(("zebralabel",), limit=1000):
        store.delete(item.namespace, item.key)
    store.scrub()
    content = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert b"staysword" in content
    assert b"zebra" not in content


def test_importing_the_library_loads_no_vector_code_and_no_learner():
    program = "import sys; from reflexio_langgraph import Reflexio; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "reflexio_langgraph.store" in loaded
    assert not {"numpy", "numkong", "sqlite_vec"} & {*loaded}
    assert not [name for name in loaded if name.endswith((".experience", ".keyless", ".llm"))]
