"""Keeps kernel rows that are costly to compute, for variables that move again."""

from __future__ import annotations

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.runtime.team import Team

from .grams import FeatureGram, Gram, aligned_matrix, store
from .stored import Combining, Completing, Gathering


class CachedGram(Gram):
    """`source` among the sorted `rows`, keeping up to `capacity` whole float32 kernel rows.

    A row is kept when its variable first moves, since every other row must then learn of the
    move sooner or later. Once the cache is full, further rows are computed afresh each time.
    """

    allows_float32 = True

    def __init__(self, source: FeatureGram, rows: Array, capacity: int) -> None:
        self.source, self.rows = source, rows
        self.value_cost = source.value_cost
        capacity = min(capacity, 2**33 // len(rows))  # `Combining` counts panels in 32 bits
        self.matrix = aligned_matrix(min(capacity, len(rows)), len(rows), np.float32)
        self.n_kept, self.n_bytes = 0, self.matrix.nbytes
        self.slots = np.full(len(rows), -1, np.intp)
        self.columns = np.empty(source.rows.n_rows, np.intp)
        self.columns[rows] = np.arange(len(rows))

    @property
    def uncached(self) -> Gram:
        return self.source

    def block(self, rows: Array, out: Array, team: Team) -> int:
        columns = self.columns[rows]
        slots = self.slots[columns]
        kept, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        if out.dtype == np.float64 or len(missing) > 2 * len(kept):
            return self.source.block(rows, out, team)
        team.run(Gathering(self.matrix, slots[kept], columns, out, kept))
        square = np.empty((len(missing), len(missing)), np.float32)
        computed = self.source.block(rows[missing], square, team)
        team.run(Completing(out, kept, missing, square))
        return computed

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        if precise:
            return self.source.sums(rows, coef, columns, precise, team)
        own = self.columns[rows]
        new = own[self.slots[own] < 0][: len(self.matrix) - self.n_kept]
        self.slots[new] = places = np.arange(self.n_kept, self.n_kept + len(new))
        self.n_kept += len(new)
        features = self.source.rows
        store(features, self.rows[new], features, self.rows, self.matrix, team, places)

        slots = self.slots[own]
        kept, missing = slots >= 0, slots < 0
        out = np.zeros((2, len(self.rows)))
        weighted = self.source.rounding(False).with_error_weights(rows, coef)
        team.run(Combining(self.matrix, slots[kept], weighted[:, kept], out))
        out = out.take(self.columns[columns], axis=1)
        self.source.add_sums(rows[missing], weighted[:, missing], columns, False, out, team)
        computed = len(new) * len(self.rows) + int(missing.sum()) * len(columns)
        return self.source.rounding(False).bound(out, weighted, columns), computed
