"""Keeps the float32 rows of a kernel that is costly to compute: all, or those that are used."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.blocks import Block, StoredBlock
from widemargin.engine.gram.grams import FeatureGram, Gram, LineSource, strip_sums
from widemargin.engine.gram.matrices import STRIP_COLUMNS, aligned_matrix, store
from widemargin.engine.rows.products import Postings, StoringLines
from widemargin.engine.runtime.costs import LISTING_GAIN
from widemargin.engine.runtime.team import Team

from .pages import Touching
from .reading import Completing
from .stored_grams import places_of
from .sums import Combining, Weighing

MOST_KEPT_VALUES = 2**33  # `Combining` counts panels in 32 bits.
# A row is idle once so many sums have not read it. With fewer, rows that take turns in the working
# set would keep ousting each other.
_IDLE_SUMS = 6


class KeptRows(Gram):
    """`source` among the sorted `rows`, with some of its rows in the float32 `matrix`.

    A row's values lie in the line `slots[row]`, unless that is -1, and in the column `places[row]`
    of the other lines. The rest, and all float64 values, are computed each time.
    """

    allows_float32 = keeps_rows = True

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
        square = np.empty((len(missing), len(missing)), np.float32)
        computed = self.source.block(rows[missing], square, team)
        columns = self.places[rows]
        team.run(Completing(self.matrix, slots[kept], columns, out, kept, missing, square))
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
        # By symmetry, a column's sum is the product of its own row with the coefficients.
        rounding, slots = self.source.rounding(False), self.slots[columns]
        weights, kept, missing = rounding.likely_weights(rows, coef), slots >= 0, slots < 0
        out = np.empty((2, len(columns)))
        job = Weighing(self.matrix, slots[kept], self.places[rows], coef, weights)
        team.run(job)
        out[:, kept] = job.sums
        if n_missing := int(np.count_nonzero(missing)):
            out[:, missing] = self.source.accumulated(rows, coef, weights, columns[missing], team)
        return rounding.likely_bound(out, weights, columns), n_missing * len(rows)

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

    def stores(self, precise: bool) -> bool:
        return not precise

    def stored_block(self, rows: Array, precise: bool) -> Block:
        return StoredBlock(self.matrix, self.places[rows], False)

    def line_source(self) -> LineSource:
        def new_block(size: int) -> Block:
            return self.stored_block(np.zeros(size, np.intp), False)

        rounding = self.source.rounding(False)
        terms = rounding.likely_noise, rounding.own_factors
        return LineSource(new_block, self.places, *terms, False, rounding)


class CachedGram(KeptRows):
    """Keeps up to `capacity` rows.

    A row is kept when its variable moves, since every other row must then learn of the move sooner
    or later. In a full cache it takes the place of the row that has been idle longest. If none is
    idle, it is computed afresh each time.
    """

    def __init__(self, source: FeatureGram, rows: Array, capacity: int) -> None:
        capacity = min(capacity, len(rows), MOST_KEPT_VALUES // len(rows))
        super().__init__(source, rows, aligned_matrix(capacity, len(rows), np.float32))
        self.value_cost = source.value_cost
        self._n_sums = 0
        # For each slot, its row or -1, and the number of the last sum that read it.
        self._holders = np.full(capacity, -1, np.intp)
        self._last_read = np.full(capacity, -_IDLE_SUMS)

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
        self._n_sums += 1
        slots = self.slots[rows]
        self._last_read[slots[slots >= 0]] = self._n_sums
        idle = np.flatnonzero(self._last_read <= self._n_sums - _IDLE_SUMS)
        new = np.unique(rows[slots < 0])[: len(idle)]
        taken = idle[np.argsort(self._last_read[idle], kind="stable")[: len(new)]]
        evicted = self._holders[taken]
        if len(unused := taken[evicted < 0]):
            team.run(Touching(self.matrix[unused[0] : unused[-1] + 1]))
        self.slots[evicted[evicted >= 0]] = -1
        self.slots[new], self._holders[taken], self._last_read[taken] = taken, new, self._n_sums
        features, cost = self.source.rows, self.source.listed_value_cost
        if self._postings is None:
            store(features, new, features, self.rows, self.matrix, team, taken)
        else:
            team.run(StoringLines(features, new, self._postings, self.matrix, taken, cost))
        return len(new)

    @cached_property
    def _postings(self) -> Postings | None:
        """For rows that share few features, as texts do, most terms of a panel are zero."""
        source = self.source
        if source.listed_value_cost * LISTING_GAIN > source.value_cost:
            return None
        return Postings(source.rows, self.rows, False)
