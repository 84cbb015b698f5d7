"""Keeps the float32 rows of a kernel that is costly to compute: all, or those that are used."""

from __future__ import annotations

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.runtime.team import Team

from .blocks import Block, StoredBlock
from .grams import FeatureGram, Gram, LineSource, empty_block, strip_sums
from .matrices import aligned_matrix, store
from .stored import STRIP_COLUMNS, Combining, Completing, Gathering, StoredAccumulating
from .stored_grams import places_of

MOST_KEPT_VALUES = 2**33  # `Combining` counts panels in 32 bits.


class KeptRows(Gram):
    """`source` among the sorted `rows`, with some of its rows in the float32 `matrix`.

    A row's values lie in the line `slots[row]`, unless that is -1, and in the column `places[row]`
    of the other lines. The rest, and all float64 values, are computed each time.
    """

    allows_float32 = True

    def __init__(self, source: FeatureGram, rows: Array, matrix: Array) -> None:
        self._source, self.rows, self.matrix = source, rows, matrix
        self.has_likely_bounds, self.is_linear = source.has_likely_bounds, source.is_linear
        self.n_bytes = matrix.nbytes
        self.places = places_of(rows, source.rows.n_rows)
        self.slots = np.full(source.rows.n_rows, -1, np.intp)

    @property
    def source(self) -> FeatureGram:
        return self._source

    def block(self, rows: Array, out: Array, team: Team) -> int:
        slots = self.slots[rows]
        kept, missing = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        if out.dtype == np.float64 or len(missing) > 2 * len(kept):
            return self.source.block(rows, out, team)
        team.run(Gathering(self.matrix, slots[kept], self.places[rows], out, kept))
        if not len(missing):
            return 0
        square = np.empty((len(missing), len(missing)), np.float32)
        computed = self.source.block(rows[missing], square, team)
        team.run(Completing(out, kept, missing, square))
        return computed

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        if precise:
            return self.source.sums(rows, coef, columns, precise, team)
        rounding, slots = self.source.rounding(False), self.slots[rows]
        weighted, kept, missing = rounding.with_error_weights(rows, coef), slots >= 0, slots < 0
        strips, in_strips = self._strips(columns)
        out = strip_sums(len(strips) * STRIP_COLUMNS)
        team.run(Combining(self.matrix, slots[kept], weighted[:, kept], strips, out))
        out = out.take(in_strips, axis=1)
        if n_missing := int(np.count_nonzero(missing)):
            self.source.add_sums(rows[missing], weighted[:, missing], columns, False, out, team)
        return rounding.bound(out, weighted, columns), n_missing * len(columns)

    def likely_sums(
        self, rows: Array, coef: Array, columns: Array, team: Team
    ) -> tuple[Array, int]:
        rounding, slots = self.source.rounding(False), self.slots[rows]
        weights, kept, missing = rounding.likely_weights(rows, coef), slots >= 0, slots < 0
        strips, in_strips = self._strips(columns)
        out = strip_sums(len(strips) * STRIP_COLUMNS)
        terms = coef[kept], weights[kept]
        team.run(StoredAccumulating(self.matrix, slots[kept], *terms, strips, out))
        out = out.take(in_strips, axis=1)
        terms = coef[missing], weights[missing]
        out += self.source.accumulated(rows[missing], *terms, columns, team)
        return rounding.likely_bound(out, weights, columns), int(missing.sum()) * len(columns)

    def _strips(self, columns: Array) -> tuple[Array, Array]:
        """The strips of the matrix that hold these rows' columns, and where each of those columns
        is once the strips lie side by side."""
        places = self.places[columns]
        own_strips = places // STRIP_COLUMNS
        is_used = np.bincount(own_strips) > 0
        n_skipped = np.cumsum(~is_used)
        return is_used.nonzero()[0], places - (STRIP_COLUMNS * n_skipped)[own_strips]


class Float32Gram(KeptRows):
    """All the rows are there from the start."""

    is_stored = True

    def __init__(self, source: FeatureGram, rows: Array, matrix: Array) -> None:
        super().__init__(source, rows, matrix)
        self.slots = self.places

    def line_source(self) -> LineSource:
        def new_block(size: int) -> Block:
            return StoredBlock(self.matrix, *empty_block(size, False))

        rounding = self.source.rounding(False)
        terms = rounding.likely_noise, rounding.own_factors
        return LineSource(new_block, self.places, *terms, False, rounding)


class CachedGram(KeptRows):
    """Keeps up to `capacity` rows.

    A row is kept when its variable first moves, since every other row must then learn of the
    move sooner or later. Once the cache is full, further rows are computed afresh each time.
    """

    def __init__(self, source: FeatureGram, rows: Array, capacity: int) -> None:
        capacity = min(capacity, len(rows), MOST_KEPT_VALUES // len(rows))
        super().__init__(source, rows, aligned_matrix(capacity, len(rows), np.float32))
        self.value_cost, self.n_kept = source.value_cost, 0

    @property
    def uncached(self) -> Gram:
        return self.source

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        admitted = 0 if precise else self._admit(rows, team)
        sums, computed = super().sums(rows, coef, columns, precise, team)
        return sums, computed + admitted * len(self.rows)

    def _admit(self, rows: Array, team: Team) -> int:
        """Keep as many of these rows as there is room for. Returns how many are new."""
        new = rows[self.slots[rows] < 0][: len(self.matrix) - self.n_kept]
        self.slots[new] = slots = np.arange(self.n_kept, self.n_kept + len(new))
        self.n_kept += len(new)
        features = self.source.rows
        store(features, new, features, self.rows, self.matrix, team, slots)
        return len(new)
