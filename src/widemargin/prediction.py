"""Decision values and labels for batches of rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .engine import ballots
from .engine.csr import Array, Csr, Matrix
from .engine.expansion import Expansion
from .engine.grams import store
from .engine.rows import Rows
from .engine.team import Team
from .geometry import Geometry, call_kernel
from .kernels import Kernel
from .resources import resolve_threads
from .voting import pair_table

if TYPE_CHECKING:
    from .model import Model

_BATCH_VALUES = 2**22
_LEAST_TO_SCREEN = 32


class Predictor:
    """A model's support vectors, made ready once."""

    def __init__(self, model: Model) -> None:
        self.kernel, self.scaling = model.kernel, model.scaling
        self.vectors, self.support = model.vectors, model.support
        self.coef, self.intercept = model.dual_coef, model.intercept
        self.n_classes = 2 if model.classes is None else len(model.classes)
        self._zero_is_positive = model.classes is not None
        self.segments = np.array([0, len(model.support)], np.intp)
        self.outputs = np.zeros((1, 1), np.intp)
        if model.n_support is not None and self.n_classes > 2:
            self.segments = np.append(0, np.cumsum(model.n_support)).astype(np.intp)
            self.outputs = pair_table(self.n_classes)
        self.expansion: Expansion | None = None
        self.linear: tuple[Array, Array] | None = None
        self._row_values = len(self.intercept) + len(self.support)
        if self.kernel.name in ("precomputed", "callable"):
            return
        order = np.arange(len(self.support))
        self.geometry = Geometry(self.vectors, order, self.scaling is not None)
        self.frame = self.geometry.frame(self.kernel, self.scaling)
        rows = self.geometry.rows(self.frame, Team())
        self._row_values = len(self.intercept) + int(rows.mean_length)
        few_weights = len(self.intercept) * rows.n_features < 2**22 + rows.n_rows * rows.mean_length
        if self.kernel.name == "linear" and few_weights:
            self.linear = self._fold(rows)
        else:
            self.expansion = Expansion(rows, self.coef, self.segments, self.outputs)

    def values(self, queries: Matrix, threads: int | None) -> Array:
        """Float64 decision values, a column for each pair of classes."""
        return np.ascontiguousarray(self._in_batches(self._values, queries, threads).T)

    def winners(self, queries: Matrix, threads: int | None) -> Array:
        """Each row's class, counting from 0; for outliers, 1 for an inlier."""
        return self._in_batches(self._winners, queries, threads)

    def weights(self) -> Array:
        """The linear kernel's weights, in the units of the input."""
        weights = (self.linear or self._fold(self.geometry.rows(self.frame, Team())))[0]
        return self.geometry.widened(weights * self.frame.scale)

    def _in_batches(
        self, function: Callable[[Matrix, Team], Array], queries: Matrix, threads: int | None
    ) -> Array:
        size = max(1, _BATCH_VALUES // self._row_values)
        size = size // 128 * 128 or size
        with Team(resolve_threads(threads)) as team:
            if len(queries) <= size:
                return function(queries, team)
            starts = range(0, len(queries), size)
            return np.hstack([function(queries[at : at + size], team) for at in starts])

    def _values(self, queries: Matrix, team: Team) -> Array:
        if self.kernel.name in ("precomputed", "callable"):
            return self._finish(self._given_sums(queries))
        rows, index = self.geometry.queries(self.frame, queries, team), np.arange(len(queries))
        if self.expansion is not None:
            return self._finish(self.expansion.sums(rows, index, team))
        assert self.linear is not None
        return self._finish(rows.project(index, self.linear[0], team) + self.linear[1][:, None])

    def _winners(self, queries: Matrix, team: Team) -> Array:
        expansion = self.expansion
        if expansion is None or len(queries) < _LEAST_TO_SCREEN or not expansion.can_screen():
            return self._vote(self._values(queries, team), np.zeros(len(queries)))
        rows = self.geometry.queries(self.frame, queries, team)
        sums, errors = expansion.screen(rows, team)
        winners = self._vote(sums + self.intercept[:, None], errors * 1.01 + 1e-30)
        if len(doubtful := np.flatnonzero(winners < 0)):
            values = self._finish(expansion.sums(rows, doubtful, team))
            winners[doubtful] = self._vote(values, np.zeros(len(doubtful)))
        return winners

    def _vote(self, values: Array, errors: Array) -> Array:
        if self.n_classes > 2:
            return ballots.winners(values, errors, self.n_classes)
        positive = values[0] >= 0 if self._zero_is_positive else values[0] > 0
        return np.where(np.abs(values[0]) >= errors, positive, -1)

    def _finish(self, sums: Array) -> Array:
        sums += self.intercept[:, None]
        if not np.isfinite(sums).all():
            raise ValueError("X has values so large that the kernel is not finite in float64.")
        return sums

    def _given_sums(self, queries: Matrix) -> Array:
        """The sums for kernel values that the user supplies."""
        sums = np.zeros((len(self.intercept), len(queries)))
        if not len(self.support):
            return sums
        if self.kernel.name == "callable":
            block = call_kernel(self.kernel, self.scaling, queries, self.vectors)
        else:
            block = (queries.toarray() if isinstance(queries, Csr) else queries)[:, self.support]
        for segment, outputs in enumerate(self.outputs):
            part = slice(*self.segments[segment : segment + 2])
            for coef, output in zip(self.coef[:, part], outputs, strict=True):
                sums[output] += np.multiply(block[:, part], coef, order="C").sum(axis=1)
        return sums

    def _fold(self, rows: Rows) -> tuple[Array, Array]:
        """Weights and constants that give the linear kernel's sums from the frame's rows."""
        weights = np.zeros((len(self.intercept), rows.n_features))
        totals, sizes = np.zeros((2, len(weights)))
        for segment, outputs in enumerate(self.outputs):
            index = np.arange(*self.segments[segment : segment + 2])
            for coef, output in zip(self.coef[:, index], outputs, strict=True):
                weights[output] += rows.combine(index, np.ascontiguousarray(coef))
                totals[output] += coef.sum()
                sizes[output] += np.abs(coef).sum()
        # With a free bias the coefficients sum to zero. Their rounding must not meet the offset.
        totals[np.abs(totals) <= 1e-11 * sizes] = 0
        weights += totals[:, None] * self.frame.lift
        return weights, (weights * self.frame.lift).sum(axis=1)


def kernel_matrix(first: Matrix, second: Matrix, kernel: Kernel) -> Array:
    """k(first[i], second[j]) in float64, for a built-in kernel."""
    out = np.empty((len(first), len(second)))
    with Team(resolve_threads(None)) as team:
        rows, others = _both(first, second, kernel, team)
        store(rows, np.arange(len(first)), others, np.arange(len(second)), out, team)
    return out


def kernel_sums(vectors: Matrix, coef: Array, queries: Matrix, kernel: Kernel) -> Array:
    """sum_i coef[i] k(vectors[i], queries[j]) in float64, for a built-in kernel."""
    with Team(resolve_threads(None)) as team:
        rows, others = _both(vectors, queries, kernel, team)
        whole, first = np.array([0, len(vectors)], np.intp), np.zeros((1, 1), np.intp)
        expansion = Expansion(rows, coef[None], whole, first)
        return expansion.sums(others, np.arange(len(queries)), team)[0]


def _both(first: Matrix, second: Matrix, kernel: Kernel, team: Team) -> tuple[Rows, Rows]:
    geometry = Geometry(first, np.arange(len(first)), False)
    frame = geometry.frame(kernel, None)
    return geometry.rows(frame, team), geometry.queries(frame, second, team)
