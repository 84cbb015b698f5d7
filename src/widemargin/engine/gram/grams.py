"""Where the solver's kernel values come from."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .blocks import Block, LazyBlock, StoredBlock, block_bytes
from .packs import FAR_SIZE, Pack, Terms, value_cost
from .rounding import ROUNDOFF, Rounding
from .stored import Adding, Gathering
from .tiles import Storing, Summing

_PACK_ENTRIES = 2**19  # About so many entries of a pack stay in cache.
_CALLED_VALUES = 2**21  # A sum asks a user's function for about so many values at a time.
_SUM_ROUNDING = 64 * ROUNDOFF[True]  # of the sizes of a float64 sum's terms
# The `outputs` of `Terms`: the coefficients join sum 0, and the weights of their errors join sum 1.
_SUM_AND_MAGNITUDE = np.array([[0, 1]], np.intp)


class LineSource(NamedTuple):
    """How compiled code gets float64 kernel lines without the GIL."""

    new_block: Callable[[int], Block]
    """Makes a block with room for so many rows."""
    order: Array | None
    """The block's number for each row of the `Gram`, if they differ. It indexes the next two."""
    noise: Array
    factors: Array
    """sum_i coef[i] K[i, j] is off by at most factors[j] * sum_i |coef[i]| noise[i]."""
    computes: bool
    """Whether the lines are computed, and not read."""


class Gram(ABC):
    """The kernel matrix of some rows, which need never exist whole."""

    allows_float32 = False
    cheap_lines = False
    """Whether it pays to compute single lines of a block, as `lazy_block` does."""
    value_cost = costs.STORED_VALUE_COST
    """Roughly the cycles that one value takes."""
    is_built_in = False
    is_stored = False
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

    @property
    def uncached(self) -> Gram:
        """The same values, for work that should leave no rows in a cache."""
        return self

    def lazy_block(self, rows: Array, precise: bool, memory: Array) -> Block:
        """A block that computes only the lines that are used. It needs `cheap_lines`."""
        raise NotImplementedError

    def line_source(self) -> LineSource | None:
        """None if single lines are costly, or need Python."""
        return None

    def bytes_to_store(self, n_rows: int) -> float:
        """The most memory that `stored` takes."""
        return 8.0 * n_rows**2

    def stored(self, rows: Array, team: Team) -> StoredGram:
        """The values among these sorted rows, which any number of threads may then read."""
        matrix, order = np.empty((len(rows), len(rows))), np.zeros(rows[-1] + 1, np.intp)
        order[rows] = np.arange(len(rows))
        gram = StoredGram(matrix, order)
        gram.computed, gram.n_bytes = self.block(rows, matrix, team), matrix.nbytes
        return gram


def _empty_block(size: int) -> tuple[Array, Array]:
    """Rows and memory for a float64 block that will be given other rows."""
    return np.zeros(size, np.intp), np.empty(block_bytes(size, True), np.uint8)


def slabs(rows: Rows, count: int) -> list[slice]:
    """Runs of rows whose packs are small enough to stay in cache."""
    fitting = int(_PACK_ENTRIES / (rows.mean_length + 1))
    # Every pack has the other rows transposed again, so long rows get more than their share.
    most = max(48, min(8 * fitting, 768), min(fitting, 8192))
    if count <= most:
        return [slice(0, most)] if count else []
    # The runs are of like size, and a multiple of the six rows that `dense_product` takes at once.
    size = math.ceil(count / math.ceil(count / most) / 6) * 6
    return [slice(start, start + size) for start in range(0, count, size)]


def store(
    rows: Rows,
    index: Array,
    others: Rows,
    columns: Array,
    out: Array,
    team: Team,
    places: Array | None = None,
) -> None:
    """out[i, j], or out[places[i], j], = k(row index[i], other row columns[j])."""
    places = np.arange(len(index)) if places is None else places
    for part in slabs(rows, len(index)):
        pack = Pack(rows, index[part], out.dtype == np.float64, team)
        team.run(Storing(pack, places[part], others, columns, out))


def aligned_matrix(n_rows: int, n_columns: int, dtype: type) -> Array:
    """Uninitialised, with each row starting on a cache line and padded to whole panels."""
    item = np.dtype(dtype).itemsize
    # The stride is an odd multiple of 512 bytes, which spreads a column over the cache.
    stride = (-(-n_columns * item // 512) | 1) * 512
    memory = np.empty(n_rows * stride + 64, np.uint8)
    return np.ndarray((n_rows, n_columns), dtype, memory, -memory.ctypes.data % 64, (stride, item))


class FeatureGram(Gram):
    """A built-in kernel, computed afresh each time."""

    is_built_in = True

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.value_cost = value_cost(rows, False)
        far = rows.redoes_far_rows and rows.largest_size > FAR_SIZE[False]
        self.cheap_lines = rows.mean_length <= 64 and rows.n_features <= 512 and not far
        self._roundings: dict[bool, Rounding] = {}

    @cached_property
    def allows_float32(self) -> bool:  # type: ignore[override]
        return self.rounding(False).suits_float32()

    @cached_property
    def _term_counts(self) -> Array:
        return self.rows.lengths

    def rounding(self, precise: bool) -> Rounding:
        if precise not in self._roundings:
            self._roundings[precise] = Rounding(self.rows, precise)
        return self._roundings[precise]

    def lazy_block(self, rows: Array, precise: bool, memory: Array) -> Block:
        return LazyBlock(self.rows, rows, precise, memory)

    def line_source(self) -> LineSource | None:
        def new_block(size: int) -> Block:
            rows, memory = _empty_block(size)
            return LazyBlock(self.rows, rows, True, memory)

        return LineSource(new_block, None, *self.error_terms(), True) if self.cheap_lines else None

    def error_terms(self) -> tuple[Array, Array]:
        """The `noise` and `factors` of a `LineSource`."""
        rounding = self.rounding(True)
        return rounding.noise, rounding.own_factors

    def stored(self, rows: Array, team: Team) -> StoredGram:
        whole = len(rows) == self.rows.n_rows
        return SharedGram(self, team) if whole else super().stored(rows, team)

    def block(self, rows: Array, out: Array, team: Team) -> int:
        precise = out.dtype == np.float64
        if value_cost(self.rows, precise) < costs.WORTH_TRANSPOSING_COST:
            store(self.rows, rows, self.rows, rows, out, team)
            return len(rows) ** 2
        # Costly values are computed for one triangle, and mirrored.
        places = np.arange(len(rows))
        for part in slabs(self.rows, len(rows)):
            pack = Pack(self.rows, rows[part], precise, team)
            team.run(Storing(pack, places[part], self.rows, rows[: part.stop], out, part.start))
        return len(rows) ** 2 // 2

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
        if self.rows.sparse and len(columns) > 1000:
            # Among rows of one length, the CPU foresees where each ends. With fewer columns, the
            # sort would cost more than that saves.
            order = self._term_counts[rows].argsort(kind="stable")
            rows, weighted = rows[order], weighted[:, order]
        # A relative bound weighs each error by its kernel value, which takes a sum of its own.
        n_sums = 2 if self.rounding(precise).relative else 1
        for part in slabs(self.rows, len(rows)):
            pack = Pack(self.rows, rows[part], precise, team)
            whole = np.array([0, pack.n_rows], np.intp)
            terms = Terms(weighted[:n_sums, part], whole, _SUM_AND_MAGNITUDE, precise)
            team.run(Summing(pack, terms, self.rows, columns, out))


class StoredGram(Gram):
    """Values in `matrix`, where row i of the problem is its row and column `order[i]`."""

    is_stored = True

    def __init__(self, matrix: Array, order: Array) -> None:
        self.matrix, self.order = matrix, order

    def line_source(self) -> LineSource | None:
        def new_block(size: int) -> Block:
            return StoredBlock(self.matrix, *_empty_block(size))

        if self.matrix.dtype != np.float64:
            return None
        return LineSource(new_block, self.order, *self.error_terms, False)

    def bytes_to_store(self, n_rows: int) -> float:
        return 0.0 if self.matrix.dtype == np.float64 else super().bytes_to_store(n_rows)

    def stored(self, rows: Array, team: Team) -> StoredGram:
        return self if self.matrix.dtype == np.float64 else super().stored(rows, team)

    @cached_property
    def error_terms(self) -> tuple[Array, Array]:
        """The `noise` and `factors` of a `LineSource`. Only the sums round, not the values."""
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
    """The whole of a built-in kernel's matrix, computed once for many problems."""

    def __init__(self, source: FeatureGram, team: Team) -> None:
        count = source.rows.n_rows
        super().__init__(aligned_matrix(count, count, np.float64), np.arange(count))
        self.source, self.n_bytes = source, 8 * count**2
        self.computed = source.block(self.order, self.matrix, team)

    @cached_property
    def error_terms(self) -> tuple[Array, Array]:
        return self.source.error_terms()

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        rounding = self.source.rounding(True)
        out, weighted = np.zeros((2, len(columns))), rounding.with_error_weights(rows, coef)
        team.run(Adding(self.matrix, rows, weighted, columns, out))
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

    def bytes_to_store(self, n_rows: int) -> float:
        # The function returns its values in an array of its own, which is then copied.
        return 2 * super().bytes_to_store(n_rows)

    def block(self, rows: Array, out: Array, team: Team) -> int:
        out[: len(rows), : len(rows)] = self.function(rows, rows)
        return len(rows) ** 2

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
