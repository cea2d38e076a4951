"""Vectors in memory, and picking the best items from their scores.

Scoring a large matrix is bound by memory traffic. So each row is also kept in eight bits, a
quarter of the size, with its rounding error. That copy rules out the rows that provably cannot
be among the best, and the rest are scored in full. The result is exact.
"""

import numkong
import numpy as np
from numpy.typing import NDArray

from reflexio_langgraph.store.embedding import Vectors

Ids = NDArray[np.int64]
Ranking = list[tuple[int, float]]

SHORTLIST_FROM = 2_000  # Rows; set by benchmarks/store.py (`search_vector`).
_FLOAT_ERROR = 1e-4


class Matrix:
    """Rows of unit vectors, each owned by an item, with room to add more without copying."""

    def __init__(self, rows: int, dims: int) -> None:
        capacity = _capacity(rows)
        self._owners: Ids = np.empty(capacity, np.int64)
        self._vectors: Vectors = np.empty((capacity, dims), np.float32)
        self._codes = np.empty((capacity, dims), np.int8)
        self._steps: Vectors = np.empty(capacity, np.float32)
        self._worst_error = 0.0
        self.rows = 0

    @staticmethod
    def bytes_for(rows: int, dims: int) -> int:
        return _capacity(rows) * (5 * dims + 12)

    def add(self, owners: Ids, vectors: Vectors) -> bool:
        """Append the rows, or say that there is no room for them."""
        new = slice(self.rows, self.rows + len(owners))
        if new.stop > len(self._owners):
            return False
        self._owners[new], self._vectors[new] = owners, vectors
        self._codes[new], self._steps[new], error = _rounded(vectors)
        self._worst_error = max(self._worst_error, error)
        self.rows = new.stop
        return True

    def remove(self, items: list[int]) -> None:
        """Fill these items' rows with the last rows."""
        for row in self._rows_of(items)[::-1]:
            self.rows -= 1
            for column in self._owners, self._vectors, self._codes, self._steps:
                column[row] = column[self.rows]

    def nearest(self, query: Vectors, limit: int, among: list[int] | None = None) -> Ranking:
        rows: Ids | slice = slice(self.rows)
        if self.rows >= SHORTLIST_FROM:
            rows = self._shortlist(query, limit, among)
        elif among is not None:
            rows = self._rows_of(among)
        # Unlike BLAS, this gives equal rows equal scores wherever they are.
        return best(self._owners[rows], np.vecdot(self._vectors[rows], query), limit)

    def _shortlist(self, query: Vectors, limit: int, among: list[int] | None) -> Ids:
        code, step, error = _rounded(query[np.newaxis])
        rough = np.empty((1, self.rows), np.float32)
        numkong.cdist(code, self._codes[: self.rows], "dot", out=rough)
        scores = rough[0] * self._steps[: self.rows] * step
        rows = None if among is None else self._rows_of(among)
        owners = self._owners[: self.rows]
        if rows is not None:
            owners, scores = owners[rows], scores[rows]
        # By Cauchy-Schwarz, no rough score is further than this from the true one.
        slack = self._worst_error + error * (1 + self._worst_error) + _FLOAT_ERROR
        leaders = best(owners, scores, limit)
        kept = np.flatnonzero(scores >= (leaders[-1][1] if leaders else 0) - 2 * slack)
        return kept if rows is None else rows[kept]

    def _rows_of(self, items: list[int]) -> Ids:
        return np.flatnonzero(np.isin(self._owners[: self.rows], items))


def _capacity(rows: int) -> int:
    return rows + rows // 4 + 16


def _rounded(vectors: Vectors) -> tuple[NDArray[np.int8], Vectors, float]:
    """Each row as whole multiples of its own step, and the length of the largest error."""
    steps = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9) / 127
    codes = np.rint(vectors / steps)
    errors = vectors - codes * steps
    return codes.astype(np.int8), steps[:, 0], float(np.vecdot(errors, errors).max()) ** 0.5


def best(owners: Ids, scores: Vectors, limit: int) -> Ranking:
    """The top items, each with its best row's score. Ties go to the older item."""
    rows = limit
    while True:
        top: Ids | slice = slice(None)
        if rows < len(scores):
            top = np.flatnonzero(scores >= np.partition(scores, -rows)[-rows])
        order = np.lexsort((owners[top], -scores[top]))
        found: dict[int, float] = {}
        for owner, score in zip(
            owners[top][order].tolist(), scores[top][order].tolist(), strict=True
        ):
            found.setdefault(owner, score)
        if len(found) >= limit or rows >= len(scores):
            return list(found.items())[:limit]
        rows *= 4
