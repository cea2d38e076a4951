"""PgVectorStore beside LangGraph's PostgresStore: python -m benchmarks.store_postgres

It works in schemas of its own on the server named by REFLEXIO_TEST_POSTGRES, and drops them.
"""

import argparse
import contextlib
import os
import uuid

import psycopg
from langgraph.store.postgres import PostgresStore
from psycopg.conninfo import make_conninfo

from benchmarks.store import DOCS, keyword_search, single_puts
from benchmarks.store_workload import Corpus, heading, median_ms, report, small_commits
from reflexio_langgraph.store.postgres import PgVectorStore


@contextlib.contextmanager
def loaded(url, corpus, namespace_of):
    schema = f"benchmark_{uuid.uuid4().hex}"
    own = make_conninfo(url, options=f"-csearch_path={schema},public")
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE EXTENSION IF NOT EXISTS vector; CREATE SCHEMA {schema}")
        try:
            with (
                PgVectorStore(own, index=corpus.index) as ours,
                PostgresStore.from_conn_string(own, index=corpus.index) as theirs,
            ):
                theirs.setup()
                rates = [corpus.load(store, namespace_of) for store in (ours, theirs)]
                report(f"Bulk put, {corpus.size:,} items", "a second", *rates)
                for table in "store", "store_vectors", "reflexio_items", "reflexio_vectors":
                    admin.execute(f"VACUUM ANALYZE {schema}.{table}")
                yield ours, theirs
        finally:
            admin.execute(f"DROP SCHEMA {schema} CASCADE")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    size = parser.parse_args().items
    url = os.environ.get("REFLEXIO_TEST_POSTGRES") or parser.error("set REFLEXIO_TEST_POSTGRES")
    heading("`PostgresStore`")

    corpus = Corpus(size)
    with loaded(url, corpus, lambda n: ("users", f"u{n // 10}")) as stores:
        for case, prefix, rows, options in (
            (f"Search {size:,} items", ("users",), range(size), {}),
            ("2% passing a filter", ("users",), range(7, size, 50), {"filter": {"group": "g7"}}),
            ("Search one user with 10 items", ("users", "u77"), range(770, 780), {}),
        ):
            report(case, "ms", *(corpus.search(s, prefix, rows, **options) for s in stores))
        gets = [median_ms(lambda n, s=s: s.get(("users", "u7"), "77"), 300) for s in stores]
        report("Get", "ms", *gets)
        report("Single put", "ms", *(single_puts(corpus, store) for store in stores))
        report("Keyword search, 21 words", "ms", keyword_search(corpus, stores[0], ("users",)))
        user = ("users", "u77")
        report("Keyword search for one user", "ms", keyword_search(corpus, stores[0], user))
        report("Commit of six small unindexed items", "ms", small_commits(stores[0]))

    corpus = Corpus(size // 4, topics=0)
    with loaded(url, corpus, lambda n: DOCS) as stores:
        figures = [corpus.search(store, DOCS, range(corpus.size)) for store in stores]
        report(f"Search {corpus.size:,} uniformly random vectors", "ms", *figures)


if __name__ == "__main__":
    main()
