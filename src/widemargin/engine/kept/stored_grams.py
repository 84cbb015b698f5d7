"""Kernel values that are taken to be exact: those of a float64 matrix, and those of a user."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.blocks import Block, StoredBlock
from widemargin.engine.gram.grams import FeatureGram, Gram, LineSource
from widemargin.engine.gram.rounding import ROUNDOFF
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .reading import Gathering
from .sums import Adding

_CALLED_VALUES = 2**21  # A user's function is asked for about so many values at a time.
# A block is cut into at least so many tiles a side, but their sides stay within these limits.
# Smaller tiles waste fewer values beyond the diagonal, and take more calls.
_LEAST_TILES, _TILE_SIDES = 4, (128, 768)
_SUM_ROUNDING = 64 * ROUNDOFF[True]  # of the sizes of a float64 sum's terms


def places_of(rows: Array, n_rows: int) -> Array:
    """For each of `n_rows`, its place among `rows`, or 0 if it has none."""
    places = np.zeros(n_rows, np.intp)
    places[rows] = np.arange(len(rows))
    return places


class StoredGram(Gram):
    """Values in `matrix`, where row i of the problem is its row and column `order[i]`."""

    is_stored = True

    def __init__(self, matrix: Array, order: Array, largest: Array | None = None) -> None:
        """`largest` is the size of the largest value in each of the matrix's rows, if known."""
        self.matrix, self.order, self._largest = matrix, order, largest

    def stores(self, precise: bool) -> bool:
        return precise

    def stored_places(self, rows: Array) -> Array:
        return self.order[rows]

    def stored_block(self, rows: Array, precise: bool) -> Block:
        return StoredBlock(self.matrix, self.order[rows], True)

    def line_source(self) -> LineSource:
        def new_block(size: int) -> Block:
            return self.stored_block(np.zeros(size, np.intp), True)

        return LineSource(new_block, self.order, *self.error_terms, False)

    def bytes_to_store(self, n_rows: int) -> float:
        return 0.0

    @cached_property
    def error_terms(self) -> tuple[Array, Array]:
        """The `noise` and `factors` of a `LineSource`. Only the sums round, not the values."""
        if (largest := self._largest) is None:
            largest = np.maximum(self.matrix.max(axis=1), -self.matrix.min(axis=1))
        return _SUM_ROUNDING * largest, np.ones(len(largest))

    def block(self, rows: Array, out: Array, team: Team) -> int:
        stored = self.order[rows]
        team.run(Gathering(self.matrix, stored, stored, out, np.arange(len(rows))))
        return 0

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        return _stored_sums(self.matrix, self.order[rows], coef, self.order[columns], team), 0


class SharedGram(StoredGram):
    """A built-in kernel's values among the sorted `rows`, computed once for many problems."""

    def __init__(self, source: FeatureGram, rows: Array, matrix: Array) -> None:
        super().__init__(matrix, places_of(rows, source.rows.n_rows))
        self._source, self._rows, self.is_linear = source, rows, source.is_linear

    @property
    def source(self) -> FeatureGram:
        return self._source

    @cached_property
    def error_terms(self) -> tuple[Array, Array]:
        noise, factors = self.source.error_terms()
        return noise[self._rows], factors[self._rows]

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        rounding = self.source.rounding(True)
        out, weighted = np.zeros((2, len(columns))), rounding.with_error_weights(rows, coef)
        team.run(Adding(self.matrix, self.order[rows], weighted, self.order[columns], out))
        return rounding.bound(out, weighted, columns), 0


class SubsetGram(StoredGram):
    """A view of `whole`, in which row i is its row `places[i]`."""

    def __init__(self, whole: StoredGram, places: Array) -> None:
        super().__init__(whole.matrix, whole.order[places])
        self.whole, self.places = whole, places

    # Only the whole knows how its values were rounded.
    @cached_property
    def error_terms(self) -> tuple[Array, Array]:
        return self.whole.error_terms

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        return self.whole.sums(self.places[rows], coef, self.places[columns], precise, team)


class CalledGram(Gram):
    """Values from `function(rows, columns)`, which gives a C-ordered float64 block."""

    value_cost = costs.CALLED_VALUE_COST

    def __init__(self, function: Callable[[Array, Array], Array]) -> None:
        self.function = function

    def block(self, rows: Array, out: Array, team: Team) -> int:
        """The function is asked for the tiles of one triangle."""
        count, computed = len(rows), 0
        side = min(max(math.ceil(count / _LEAST_TILES), _TILE_SIDES[0]), _TILE_SIDES[1])
        parts = [slice(start, min(start + side, count)) for start in range(0, count, side)]
        for first, second in combinations_with_replacement(parts, 2):
            values = self.function(rows[first], rows[second])
            out[second, first], out[first, second] = values.T, values
            computed += values.size
        return computed

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        out = np.zeros((2, len(columns)))
        step = max(1, _CALLED_VALUES // len(columns))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            values = self.function(rows[part], columns)
            everything = np.arange(len(values)), np.arange(len(columns))
            out += _stored_sums(values, everything[0], coef[part], everything[1], team)
        return out, len(rows) * len(columns)


def _stored_sums(matrix: Array, rows: Array, coef: Array, columns: Array, team: Team) -> Array:
    out = np.zeros((2, len(columns)))
    weighted = np.array([coef, np.abs(coef) * _SUM_ROUNDING])
    team.run(Adding(matrix, rows, weighted, columns, out))
    return out
