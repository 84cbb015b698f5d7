"""The linear kernel, which needs no kernel rows."""

from __future__ import annotations

import copy
import math

import numpy as np

from widemargin.core.arrays import Array, Csr
from widemargin.engine.gram.grams import FeatureGram
from widemargin.engine.gram.rounding import ROUNDOFF
from widemargin.engine.rows.rows import Rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime.team import Team

from .primal_rows import column_sizes

# The rows from which the columns' sizes are judged. They need be right only to a factor of ten.
_SAMPLE_ROWS = 128
# A kernel value adds up the squares of the columns' sizes. Where those sizes differ by more than
# this, the small columns are all but lost in it, and only the primal method can see them.
_UNEVEN = 1000.0
# Judged strictly, rows are uneven if one column adds this many times a usual row's squared length.
_MILDLY_UNEVEN = 4.0
# A smaller column, such as the rounding that PCA leaves, has no say in a model at any usual C.
_NEGLIGIBLE_SIZE = 1e-6
# A score's error bound allows this many roundings for the weights, beyond those of its own product.
_WEIGHT_ROUNDINGS = 64
# A run of rows has this many, and so many more for the root of their count. Shorter runs lose fewer
# digits, but each takes a call and a pass over the weights.
_LEAST_RUN, _RUN_PER_ROOT = 256, 4


class LinearGram(FeatureGram):
    """The linear kernel. Sums go through the weight vector, at a cost linear in the rows.

    The rows are `uneven` if a column, such as a raw timestamp, or an entry, such as a fill value,
    is far larger than the rest. `usual_square` is then the squared length that a row would have
    if those were of the usual size. Otherwise it is the mean squared length.
    """

    allows_float32 = False
    is_linear = True
    is_mild = False
    """Whether the rows are uneven only when `strictly_judged`, so that no digits are at stake."""

    def __init__(self, rows: Rows, lift: Array) -> None:
        super().__init__(rows)
        self.lift = lift
        self.lengths = np.sqrt(2 * (rows.sizes - np.abs(rows.offsets)))
        self._usual_entries, self._heaviest_column = _usual_and_heaviest(rows)
        self.uneven, self.usual_square = self._judge(rows.sizes)
        # Small problems are solved together only if most of them have no large entries.
        self.cheap_lines &= not (
            self.uneven and self._judge(np.median(rows.sizes, keepdims=True))[0]
        )

    def _judge(self, sizes: Array) -> tuple[bool, float]:
        """`uneven` and `usual_square`, of rows with these `Rows.sizes`."""
        if 2 * sizes.max(initial=0) > _UNEVEN**2 * self._usual_entries > 0:
            return True, self._usual_entries
        return False, 2 * float(sizes.sum()) / max(len(sizes), 1)

    def among(self, rows: Array) -> LinearGram:
        """The same kernel, for a problem of these rows. They may lack the large entries."""
        twin = copy.copy(self)
        twin.uneven, twin.usual_square = self._judge(self.rows.sizes[rows])
        return twin

    def strictly_judged(self) -> LinearGram:
        """The same kernel, but `uneven` even if a column only outweighs the rest of a usual row, as
        a raw age does among one-hot columns."""
        if self.uneven or self._heaviest_column <= _MILDLY_UNEVEN * self._usual_entries:
            return self
        twin = copy.copy(self)
        twin.uneven, twin.is_mild, twin.usual_square = True, True, self._usual_entries
        return twin

    def narrowed(self, rows: Array, team: Team) -> tuple[LinearGram, Array]:
        """The kernel of these sparse rows alone, and the columns that they use."""
        entries = self.rows.entries()[rows]
        columns = np.union1d(entries.indices, self.lift.nonzero()[0])
        indices = np.searchsorted(columns, entries.indices).astype(np.int32)
        table = Table(Csr(entries.data, indices, entries.indptr, (len(rows), len(columns))))
        order, lift, zeros = np.arange(len(rows)), self.lift[columns], np.zeros(len(columns))
        constant = float(np.square(lift).sum()) / 2
        few = Rows(table, table, order, zeros, zeros + 1, self.rows.spec, 1, lift, constant, team)
        return LinearGram(few, lift), columns

    def sums(
        self, rows: Array, coef: Array, columns: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        out, offsets = np.empty((2, len(columns))), self.rows.offsets
        scores, errors = out
        weights = self._combine(rows, coef, np.array([0, len(rows)]), team)
        scores[:] = self.rows.project(columns, weights, team)[0]
        scores += (coef * offsets[rows]).sum() + coef.sum() * offsets[columns]
        # The terms of k(a, b) total at most |a| |b| + |offset_a| + |offset_b|.
        sizes, lengths = np.abs(coef), self.lengths
        errors[:] = (sizes * lengths[rows]).sum() * lengths[columns]
        errors += (sizes * np.abs(offsets[rows])).sum() + sizes.sum() * np.abs(offsets[columns])
        errors *= (_WEIGHT_ROUNDINGS + math.sqrt(self.rows.mean_length)) * ROUNDOFF[True]
        return out, 0

    def weights(self, rows: Array, coef: Array, starts: Array, team: Team) -> Array:
        """The weights of some machines, a row for each. Their terms begin at `starts`."""
        weights = self._combine(rows, coef, starts, team)
        weights += np.add.reduceat(coef, starts[:-1])[:, None] * self.lift
        return weights

    def scores(self, weights: Array, team: Team) -> Array:
        """Every row's product with `weights`."""
        centred = self.rows.project(np.arange(self.rows.n_rows), weights[None], team)[0]
        scores: Array = centred + (weights * self.lift).sum()
        return scores

    def nearness(self, rows: Array) -> Array:
        """1 for most rows. For a far longer one, the factor that would bring it among them."""
        lengths = self.lengths[rows]
        reach = _UNEVEN * max(float(np.median(lengths)), math.sqrt(self.usual_square))
        nearness: Array = reach / np.maximum(lengths, reach)
        return nearness

    def _combine(self, rows: Array, coef: Array, starts: Array, team: Team) -> Array:
        """For each machine, the sum of its centred rows times their coefficients.

        A class's rows come together, and one running sum over them would grow far beyond the
        result and lose its digits, so they are summed in runs.
        """
        counts = np.diff(starts)
        size = _LEAST_RUN + _RUN_PER_ROOT * math.isqrt(counts.max())
        # A run of sparse rows has at least as many entries as there are weights.
        size += int(self.rows.n_features / (self.rows.mean_length + 1))
        if counts.max() <= size:
            return self.rows.combine(rows, coef, starts, team)
        cuts = [np.arange(starts[k], starts[k + 1], size) for k in np.flatnonzero(counts > size)]
        edges = np.union1d(starts, np.concatenate(cuts))
        runs = self.rows.combine(rows, coef, edges, team)
        return np.add.reduceat(runs, edges.searchsorted(starts[:-1]))


def _usual_and_heaviest(rows: Rows) -> tuple[float, float]:
    """The squared length of a row whose every entry has the size of the smaller columns', and the
    most that one column adds to a row's.

    A column's size is the geometric mean of its entries in a sample, which a few huge ones hardly
    move. The lower quartile of those sizes stands even if most columns are raw amounts.
    """
    sample = np.arange(0, rows.n_rows, rows.n_rows // _SAMPLE_ROWS + 1)
    counts, exponents = column_sizes(rows, sample)
    varying = counts.nonzero()[0]
    if not len(varying):
        return 0.0, 0.0
    squares = 4.0 ** (exponents[varying] / counts[varying])
    sizable = squares[squares > _NEGLIGIBLE_SIZE**2]
    ranked = np.sort(sizable if len(sizable) else squares)
    usual = ranked[(len(ranked) - 1) // 4] * counts.sum()
    return float(usual / len(sample)), float((squares * counts[varying]).max() / len(sample))
