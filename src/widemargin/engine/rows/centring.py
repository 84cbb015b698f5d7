"""The coordinates in which a built-in kernel is evaluated."""

from __future__ import annotations

import math

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.kernels import Kernel
from widemargin.engine.runtime.team import Team

from .rows import Rows
from .scans import compress
from .table import Table

# The rows that a survey reads. More would place the centre better, which gains almost nothing.
_SAMPLE_ROWS = 127
# Walking a row's nonzeros costs up to twice as much a term as the dense product does, and a little
# more for each row. So rows are held sparse if their entries are under this share, less this count.
_SPARSE_SHARE, _SPARSE_OVERHEAD = 0.4, 2
# Rows with fewer features than this are never held sparse, so zeros gain them nothing.
_LEAST_SPARSE_FEATURES = 6
# A value replaces the median as the centre only if more than one row in so many has it. A rarer one
# would make few zeros, and could lie far from the rest.
_ROWS_PER_MATCH = 8


def _sample(matrix: Matrix, order: Array) -> Matrix:
    return matrix[order[:: len(order) // _SAMPLE_ROWS + 1]]


def survey_uncentred(matrix: Matrix, order: Array) -> tuple[Array, float]:
    """As `survey_columns`, for a kernel whose rows must stay where they are."""
    sample = _sample(matrix, order)
    n_entries = np.count_nonzero(sample.data if isinstance(sample, Csr) else sample)
    return np.zeros(matrix.shape[1]), float(n_entries) / max(len(sample), 1)


def survey_columns(matrix: Matrix, order: Array) -> tuple[Array, float]:
    """Each column's centre, from a sample of the rows, and the entries a row has off it.

    The centre is the median, or a commoner value at either end. That keeps offsets from eating
    the precision, and makes the most zeros.
    """
    sample = _sample(matrix, order)
    centre = np.zeros(matrix.shape[1])
    if not len(sample):
        return centre, 0.0
    columns: Array | slice = slice(None)
    others = 0
    if isinstance(sample, Csr):
        counts = np.bincount(sample.indices, minlength=len(centre))
        common = counts * 2 >= len(sample)
        columns, kept = np.flatnonzero(common), common[sample.indices]
        others = len(kept) - int(np.count_nonzero(kept))
        dense = np.zeros((len(sample), len(columns)))
        places = np.searchsorted(columns, sample.indices[kept])
        dense[sample.entry_rows()[kept], places] = sample.data[kept]
        sample = dense
    count, width = sample.shape
    if len(centre) < _LEAST_SPARSE_FEATURES:
        centre[columns] = np.sort(sample, axis=0)[count // 2]
        return centre, len(centre)
    tail = count // _ROWS_PER_MATCH
    candidates = np.sort(sample, axis=0)[[count // 2, tail, count - 1 - tail]]
    matches = (sample == candidates[:, None]).sum(axis=1)
    frequent = matches.max(axis=0) * _ROWS_PER_MATCH > count
    best = np.where(frequent, matches.argmax(axis=0), 0), np.arange(width)
    centre[columns] = candidates[best]
    return centre, width + (others - matches[best].sum()) / count


class RowTransform:
    """Turns rows into `Rows` for a kernel of (x - mean) / deviation, given typical rows.

    With `floating`, the linear kernel is taken about the centre instead. That changes no
    solution whose coefficients sum to zero, only its intercept. `unit` is a further factor on every
    row, for a scale-free kernel.
    """

    def __init__(
        self,
        columns: tuple[Array, float],
        kernel: Kernel,
        mean: Array | float = 0.0,
        deviation: Array | float = 1.0,
        floating: bool = False,
        unit: float = 1.0,
    ) -> None:
        self.centre, length = columns
        self.spec, self.unit = kernel.spec, unit
        gamma, self.degree, coef0 = kernel.constants
        width = len(self.centre)
        self.sparse = length < _SPARSE_SHARE * width - _SPARSE_OVERHEAD
        # A product of two rows then carries gamma and the map's factor, so no tile has to.
        self.scale = np.full(width, unit * math.sqrt(gamma * self.spec.argument_factor)) / deviation
        # A distance ignores the centre. A product needs it back, as the vector `lift`:
        # (a + lift).(b + lift) + coef0 = a.b + (a.lift + constant) + (b.lift + constant)
        self.lift, self.constant = None, 0.0
        if not self.spec.by_distance:
            self.lift = np.zeros(width) if floating else (self.centre - mean) * self.scale
            self.constant = float(np.square(self.lift).sum() + coef0) / 2

    def __setstate__(self, state: dict[str, object]) -> None:
        # Arrays that were unpickled out of band may lie off the alignment that C needs.
        for name, value in state.items():
            setattr(self, name, value.copy() if isinstance(value, np.ndarray) else value)

    def rows(self, matrix: Matrix, order: Array, team: Team) -> Rows:
        """The rows `order`. If they stay dense, `Rows` copies them only if they are few enough."""
        if isinstance(matrix, Csr) and not self.sparse:
            matrix = matrix.toarray()
        table = raw = Table(matrix)
        if self.sparse:
            table = Table(compress(raw, order, self.centre, self.scale, team))
        return Rows(
            table,
            raw,
            order,
            self.centre,
            self.scale,
            self.spec,
            self.degree,
            self.lift,
            self.constant,
            team,
        )
