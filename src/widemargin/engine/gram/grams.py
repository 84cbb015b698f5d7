"""Where the solver's kernel values come from."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.rows.products import product_cost
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .blocks import Block, LazyBlock, block_bytes
from .matrices import STRIP_COLUMNS, packing_order, slabs, store_square
from .packs import FAR_SIZE, Pack, Terms, value_cost
from .rounding import Rounding
from .tiles import Accumulating, Summing

# The `outputs` of `Terms`: the coefficients join sum 0, and the weights of their errors join sum 1.
_SUM_AND_MAGNITUDE = np.array([[0, 1]], np.intp)


class LineSource(NamedTuple):
    """How compiled code gets kernel lines without the GIL."""

    new_block: Callable[[int], Block]
    """Makes a block with room for so many rows."""
    order: Array | None
    """The block's number for each row of the `Gram`, if they differ. It indexes the next two."""
    noise: Array
    factors: Array
    """sum_i coef[i] K[i, j] is off by at most factors[j] * sum_i |coef[i]| noise[i]."""
    computes: bool
    """Whether the lines are computed, and not read."""
    rounding: Rounding | None = None
    """Given if the lines are float32. Its likely bound then takes the place of the one above."""


class Gram(ABC):
    """The kernel matrix of some rows, which need never exist whole."""

    allows_float32 = False
    has_likely_bounds = False
    """Whether float64 values cost enough for `likely_sums` to be worth their audit."""
    cheap_lines = False
    """Whether it pays to compute single lines of a block, as `lazy_block` does."""
    value_cost = costs.STORED_VALUE_COST
    """Roughly the cycles that one value takes."""
    is_stored = False
    keeps_rows = False
    """Whether float32 sums read whole rows that it has kept."""
    is_linear = False
    """Whether sums go through a weight vector, and need no kernel values."""
    uneven = False
    usual_square = math.nan
    """These two are as in `LinearGram`."""
    computed = 0
    """The values that were computed to make it."""
    n_bytes = 0
    """The memory in which it keeps the values that it has computed."""

    @abstractmethod
    def block(self, rows: Array, out: Array, team: Team) -> int:
        """Write K[rows][:, rows] into the corner of `out`. Returns the values computed."""

    @abstractmethod
    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        """An array of two rows, coef @ K[rows][:, columns] and a bound on its error, and the number
        of values computed. `columns` are rows of the `Gram` too."""

    def likely_sums(
        self, rows: Array, coef: Array, columns: Array, team: Team
    ) -> tuple[Array, int]:
        """As `sums` of float32 values, with the likely bound of rounding.pyx, which is not to be
        trusted without an audit. It needs `has_likely_bounds`."""
        raise NotImplementedError

    @property
    def source(self) -> Gram:
        """The `Gram` that computes these values, if they are only kept here."""
        return self

    @property
    def uncached(self) -> Gram:
        """The same values, for work that should leave no rows in a cache."""
        return self

    def lazy_block(self, rows: Array, precise: bool, memory: Array) -> Block:
        """A block that computes only the lines that are used. It needs `cheap_lines`."""
        raise NotImplementedError

    def stores(self, precise: bool) -> bool:
        """Whether it holds all the values for a block of this precision."""
        return False

    def stored_places(self, rows: Array) -> Array:
        """Numbers in the order in which these rows' values are stored."""
        return rows

    def stored_block(self, rows: Array, precise: bool) -> Block:
        """A block that reads lines as they are used. It needs `stores`."""
        raise NotImplementedError

    def line_source(self) -> LineSource | None:
        """None if single lines are costly, or need Python."""
        return None

    def bytes_to_store(self, n_rows: int) -> float:
        """The most memory that storing the values of so many rows in float64 takes."""
        return 8.0 * n_rows**2


def strip_sums(n_columns: int) -> Array:
    """Two rows of zeros, padded to whole strips, and so to whole panels."""
    return np.zeros((2, -(-n_columns // STRIP_COLUMNS) * STRIP_COLUMNS))


class FeatureGram(Gram):
    """A built-in kernel, computed afresh each time."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.value_cost = value_cost(rows, False)
        self.has_far_rows = rows.redoes_far_rows and rows.largest_size > FAR_SIZE[False]
        is_short = rows.mean_length <= 64 and rows.n_features <= 512
        self.cheap_lines = is_short and not self.has_far_rows
        self._roundings: dict[bool, Rounding] = {}

    @cached_property
    def allows_float32(self) -> bool:  # type: ignore[override]
        return self.rounding(False).suits_float32()

    @cached_property
    def has_likely_bounds(self) -> bool:  # type: ignore[override]
        # A far row's value with another row is not rounded alike in both orders.
        is_costly = self.value_cost > costs.WORTH_CACHING_COST
        return is_costly and not self.has_far_rows and self.rounding(False).suits_float32()

    @cached_property
    def listed_value_cost(self) -> float:
        """As `value_cost`, for a whole float32 row that is computed from `Postings`."""
        if not self.rows.sparse or self.has_far_rows:
            return math.inf
        return product_cost(self.rows, False) / self.rows.n_rows

    def rounding(self, precise: bool) -> Rounding:
        if precise not in self._roundings:
            self._roundings[precise] = Rounding(self.rows, precise)
        return self._roundings[precise]

    def lazy_block(self, rows: Array, precise: bool, memory: Array) -> Block:
        return LazyBlock(self.rows, rows, precise, memory)

    def line_source(self) -> LineSource | None:
        def new_block(size: int) -> Block:
            memory = np.empty(block_bytes(size, True), np.uint8)
            return LazyBlock(self.rows, np.zeros(size, np.intp), True, memory)

        return LineSource(new_block, None, *self.error_terms(), True) if self.cheap_lines else None

    def error_terms(self) -> tuple[Array, Array]:
        """The `noise` and `factors` of a `LineSource`."""
        rounding = self.rounding(True)
        return rounding.noise, rounding.own_factors

    def block(self, rows: Array, out: Array, team: Team) -> int:
        return store_square(self.rows, rows, out, team)

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        rounding = self.rounding(precise)
        out, weighted = np.zeros((2, len(columns))), rounding.with_error_weights(rows, coef)
        self.add_sums(rows, weighted, columns, precise, out, team)
        return rounding.bound(out, weighted, columns), len(rows) * len(columns)

    def add_sums(
        self, rows: Array, weighted: Array, columns: Array, precise: bool, out: Array, team: Team
    ) -> None:
        """Add to `out` the sums of `weighted`, which comes from `Rounding.with_error_weights`."""
        order = packing_order(self.rows, rows, len(columns))
        rows, weighted = rows[order], weighted[:, order]
        # A relative bound weighs each error by its kernel value, which takes a sum of its own.
        n_sums = 2 if self.rounding(precise).relative else 1
        for part in slabs(self.rows, len(rows)):
            pack = Pack(self.rows, rows[part], precise, team)
            whole = np.array([0, pack.n_rows], np.intp)
            terms = Terms(weighted[:n_sums, part], whole, _SUM_AND_MAGNITUDE, precise)
            team.run(Summing(pack, terms, self.rows, columns, out))

    def likely_sums(
        self, rows: Array, coef: Array, columns: Array, team: Team
    ) -> tuple[Array, int]:
        rounding = self.rounding(False)
        weights = rounding.likely_weights(rows, coef)
        out = self.accumulated(rows, coef, weights, columns, team)
        return rounding.likely_bound(out, weights, columns), len(rows) * len(columns)

    def accumulated(
        self, rows: Array, coef: Array, weights: Array, columns: Array, team: Team
    ) -> Array:
        """Two rows, coef @ k and weights @ k^2, of the float32 values k = K[rows][:, columns]."""
        out = strip_sums(len(columns))
        for part in slabs(self.rows, len(rows)):
            pack = Pack(self.rows, rows[part], False, team)
            team.run(Accumulating(pack, coef[part], weights[part], self.rows, columns, out))
        return out[:, : len(columns)].copy()
