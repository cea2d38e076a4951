"""Gathering the scattered lines of each conversation, without holding the file in memory."""

import json
import sqlite3
from collections.abc import Iterator
from functools import partial
from typing import Any

_dump = partial(json.dumps, default=str)


class Spool:
    """Groups of records in a private database, which SQLite unlinks as soon as it is made."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE records (key TEXT, rank TEXT, line INTEGER, record TEXT)")

    def add(self, key: Any, line: int, record: Any, *, rank: Any = None) -> None:
        """Groups come back by their least `rank`, and then in the order of the file."""
        row = _dump(key), rank and _dump(rank), line, _dump(record)
        self._db.execute("INSERT INTO records VALUES (?, ?, ?, ?)", row)

    def groups(self) -> Iterator[tuple[int, Iterator[Any]]]:
        """Each group's first line, and its records in the order in which they were added."""
        self._db.execute("CREATE INDEX by_key ON records (key)")
        keys = "SELECT key, min(line) FROM records GROUP BY key ORDER BY min(rank), min(rowid)"
        for key, line in self._db.execute(keys):
            rows = self._db.execute(
                "SELECT record FROM records WHERE key = ? ORDER BY rowid", [key]
            )
            yield line, (json.loads(record) for (record,) in rows)

    def close(self) -> None:
        self._db.close()
