"""From a kernel's settings and some rows to the engine's view of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix
from widemargin.core.inputs import to_public
from widemargin.core.kernels import Kernel, Scaling
from widemargin.core.settings import Settings
from widemargin.engine.runtime.team import Team

from .centring import RowTransform, survey_columns, survey_uncentred
from .magnitudes import require_in_range, unit_of
from .rows import Rows
from .scans import column_moments
from .table import Table


class SourceRows:
    """The raw rows `order` of `matrix`, from which a `RowTransform` is made.

    That transform then serves these rows and any queries. Of a very wide sparse matrix, only the
    columns `used` are kept, unless `every_column` is wanted.
    """

    def __init__(self, matrix: Matrix, order: Array, every_column: bool) -> None:
        self.order, self.n_features = order, matrix.shape[1]
        self.used: Array | None = None
        if (
            isinstance(matrix, Csr)
            and not every_column
            and self.n_features > len(matrix.data) + 999
        ):
            self.used = np.unique(matrix.indices)
        self.matrix = self.narrowed(matrix)

    @cached_property
    def columns(self) -> tuple[Array, float]:
        """Each column's centre, and the mean number of a row's entries that differ from it."""
        return survey_columns(self.matrix, self.order)

    def fit(self, settings: Settings, weights: Array, team: Team) -> tuple[Kernel, Scaling | None]:
        """The kernel with gamma as a number, and the standardisation, from the weighted rows."""
        return fit_kernel(settings, self.n_features, lambda: self.moments(weights, team))

    def moments(self, weights: Array, team: Team) -> tuple[Array, Array]:
        """The weighted mean and variance of each column in use."""
        with np.errstate(all="ignore"):
            return column_moments(Table(self.matrix), self.order, weights, self.columns[0], team)

    def transform(
        self, kernel: Kernel, scaling: Scaling | None, floating: bool = False
    ) -> RowTransform:
        mean, deviation = (0.0, 1.0) if scaling is None else (scaling.mean, scaling.deviation)
        centred = kernel.spec.may_centre
        columns = self.columns if centred else survey_uncentred(self.matrix, self.order)
        unit = unit_of(self.matrix, self.order) if kernel.spec.scale_free else 1.0
        return RowTransform(columns, kernel, mean, deviation, floating, unit)

    def rows(self, transform: RowTransform, team: Team) -> Rows:
        rows = transform.rows(self.matrix, self.order, team)
        if transform.spec.scale_free:
            require_in_range(-2 * rows.offsets, transform.spec.name)
            return rows
        largest = 2 * rows.largest_size
        if "degree" in transform.spec.parameters and largest > 1:
            largest = np.inf if transform.degree * np.log10(largest) > 150 else largest
        # This refuses values over about 1e158, which leave too little of float64's range for sums.
        _require_finite(largest * 1e150)
        return rows

    def queries(self, transform: RowTransform, matrix: Matrix, team: Team) -> Rows:
        return transform.rows(self.narrowed(matrix, transform.unit), np.arange(len(matrix)), team)

    def widened(self, values: Array) -> Array:
        """Values for the columns in use, with zeros put in for the rest."""
        if self.used is None:
            return values
        wide = np.zeros((len(values), self.n_features))
        wide[:, self.used] = values[:, :-1]
        return wide

    def narrowed(self, matrix: Matrix, unit: float = 1.0) -> Matrix:
        """Only the columns in use, and one more that holds each row's length in the rest.

        That length is worked out in `unit`, a power of two that keeps the squares in range.
        """
        if self.used is None:
            return matrix
        if not isinstance(matrix, Csr):
            matrix = Csr.from_dense(matrix)
        n_rows, last = len(matrix), len(self.used)
        columns = np.searchsorted(self.used, matrix.indices).astype(np.int32)
        known = np.append(self.used, np.int32(-1))[columns] == matrix.indices
        rows, data = matrix.entry_rows(), matrix.data.astype(np.float64)
        unseen = data[~known]
        squares = (unseen * unit) ** 2
        if not squares.all():
            squares[(squares == 0) & (unseen != 0)] = math.ulp(0.0)  # Underflow must not hide one.
        rest = np.sqrt(np.bincount(rows[~known], squares, n_rows)) / unit
        ends = np.cumsum(np.bincount(rows[known], minlength=n_rows))
        indptr = np.append(0, ends + np.arange(1, n_rows + 1))
        data, columns = np.insert(data[known], ends, rest), np.insert(columns[known], ends, last)
        return Csr(data, columns, indptr, (n_rows, last + 1))


def fit_kernel(
    settings: Settings, n_features: int, moments: Callable[[], tuple[Array, Array]]
) -> tuple[Kernel, Scaling | None]:
    """As `SourceRows.fit`. `moments` gives the columns' means and variances, if they are needed."""
    scaling, gamma = None, settings.gamma
    if gamma == "scale" and settings.kernel_spec.scale_free:
        gamma = 1.0  # It reads no gamma, and the variance of its rows need not be finite.
    if settings.standardize or gamma == "scale":
        mean, variance = moments()
        _require_finite(variance.max())
        if settings.standardize:
            varies = np.sqrt(variance) > 1e-15 * np.abs(mean)
            scaling = Scaling(mean, np.where(varies, np.sqrt(variance), 1.0))
            mean, variance = np.zeros_like(mean), varies
        # n_features times the variance of all entries, counting the columns left out.
        grand = float(mean.sum()) / n_features
        total_variance = float((variance + (mean - grand) ** 2).sum())
        total_variance += (n_features - len(mean)) * grand * grand
        if gamma == "scale":
            gamma = 1 / total_variance if total_variance > 1e-300 else 1.0
    if isinstance(gamma, str):
        gamma = 1 / n_features
    function = settings.kernel if callable(settings.kernel) else None
    kernel = Kernel(settings.kernel_name, gamma, settings.degree, settings.coef0, function)
    return kernel, scaling


def call_kernel(kernel: Kernel, scaling: Scaling | None, first: Matrix, second: Matrix) -> Array:
    """A block of a callable kernel, checked."""
    assert kernel.function is not None
    block: Any = kernel.function(_shown(first, scaling), _shown(second, scaling))
    block = np.ascontiguousarray(block.toarray() if hasattr(block, "toarray") else block, float)
    if block.shape != (len(first), len(second)):
        raise ValueError(
            f"The kernel function returned shape {block.shape} for {len(first)} and {len(second)} "
            "rows. It must give a value for each pair of rows."
        )
    if not np.isfinite(block).all():
        raise ValueError("The kernel function returned NaN or infinity. Its values must be finite.")
    return block


def _shown(rows: Matrix, scaling: Scaling | None) -> Any:
    if scaling is None:
        return to_public(rows.astype(np.float64, copy=True))
    if isinstance(rows, Csr):
        raise ValueError("Standardising would make the rows of a callable kernel dense.")
    return (rows - scaling.mean) / scaling.deviation


def _require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError(
            "The values of X are too large: the kernel is not finite in float64. "
            "Rescale the features, or lower gamma or degree."
        )
