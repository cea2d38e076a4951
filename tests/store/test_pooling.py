"""PostgreSQL behind a pooler, at its connection limit, and by other spellings of its URL."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from reflexio_langgraph.errors import StoreError
from reflexio_langgraph.store import open_store
from reflexio_langgraph.testing import HashEmbeddings


@pytest.fixture
def pooled(postgres_server):
    """The URL of an empty database, through PgBouncer in transaction mode."""
    if not (url := os.environ.get("REFLEXIO_TEST_POOLER")):
        pytest.skip("needs PgBouncer: see .ci/pgbouncer")
    name = f"test_{uuid.uuid4().hex}"
    postgres_server[1].execute(f"CREATE DATABASE {name}")
    yield f"{url.rpartition('/')[0]}/{name}"
    postgres_server[1].execute(f"DROP DATABASE {name} WITH (FORCE)")


def busy(store):
    def work(number):
        store.put(("n",), str(number), {"text": f"word {number}"})
        return store.search(("n",), query=f"word {number}", limit=1)[0].key

    with ThreadPoolExecutor(10) as threads:
        assert list(threads.map(work, range(40))) == [str(number) for number in range(40)]


def test_postgres_behind_a_pooler_works_and_leaves_no_setting_behind(pooled):
    import psycopg

    with open_store(pooled, index={"embed": HashEmbeddings(2000)}) as store:
        busy(store)
        store.scrub()
        assert store.check() == []
    with psycopg.connect(pooled) as one, psycopg.connect(pooled) as other:
        assert [each.execute("SHOW enable_seqscan").fetchone() for each in (one, other)] == [
            ("on",)
        ] * 2


def test_postgres_at_its_connection_limit_is_waited_for(postgres_server):
    url, admin = postgres_server
    name = f"test_{uuid.uuid4().hex}"
    admin.execute(f"CREATE ROLE {name} LOGIN CONNECTION LIMIT 2")
    admin.execute(f"CREATE SCHEMA {name} AUTHORIZATION {name}")
    limited = f"postgresql://{name}@{url.partition('@')[2]}"
    with open_store(limited, index={"embed": HashEmbeddings(2000)}) as store:
        busy(store)
    admin.execute(f"DROP SCHEMA {name} CASCADE; DROP ROLE {name}")


def test_a_missing_postgres_schema_is_named(postgres_server):
    with pytest.raises(StoreError, match="no usable schema on its search path, nowhere"):
        open_store(f"{postgres_server[0]}?options=-csearch_path%3Dnowhere")


def test_sqlalchemys_postgres_url_is_accepted(postgres_database):
    with open_store(postgres_database.replace("postgresql", "postgresql+psycopg", 1)) as store:
        assert store.describe()["backend"] == "postgresql"
