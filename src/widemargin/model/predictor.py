"""Decision values and labels, for one row or for a batch.

There are two routes. An `Evaluator` takes rows one at a time and needs no set-up for a call. An
`Expansion` takes them a panel at a time, which costs less for each. Both give the same bits, so
the choice between them rests on cost alone.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix, dense
from widemargin.core.class_pairs import pair_table, predicted_labels
from widemargin.core.inputs import check_queries
from widemargin.core.kernels import Kernel
from widemargin.core.resources import resolve_threads
from widemargin.engine.predict import votes
from widemargin.engine.predict.collapsed import Polynomial, WeightedSums, collapse, polynomial_cost
from widemargin.engine.predict.evaluator import Evaluator
from widemargin.engine.predict.expansion import Coefficients, Expansion, Shape, merge_equal_rows
from widemargin.engine.predict.query_row import QueryTransform
from widemargin.engine.predict.row_sums import GivenSums
from widemargin.engine.rows.centring import RowTransform
from widemargin.engine.rows.kernel_view import SourceRows, call_kernel
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime.jobs import Job
from widemargin.engine.runtime.team import Team

from .fields import ModelFields
from .hyperplanes import Hyperplanes, too_many_weights

# A batch holds about this many numbers. More would take memory, and fewer would repeat its set-up.
_BATCH_VALUES = 2**22
# Its rows are a multiple of this, the widest panel of any target, so that no lanes go to waste.
_WIDEST_PANEL = 128
# A mean of this many deviations, if left in a linear model's sum, costs two digits.
_LARGE_MEAN = 100
# An offset of this many times a decision value's size, if left in the sum, costs three digits.
_LARGE_OFFSET = 1000
# Coefficients whose sum is within this share of the sum of their sizes were meant to cancel.
_CANCELLED_SHARE = 1e-11
_OVERFLOW = "X has values so large that the kernel is not finite in float64. Rescale the features."


class Predictor:
    """A model's support vectors, made ready once. Any number of threads may share it."""

    def __init__(self, model: ModelFields) -> None:
        self.kernel, self.scaling, self.encoding = model.kernel, model.scaling, model.encoding
        self.n_features, self.feature_names = model.n_features, model.feature_names
        self.vectors, self.support = model.vectors, model.support
        self.intercept = np.ascontiguousarray(model.intercept, np.float64)
        self.labels = predicted_labels(model.classes)
        self.n_classes = 0 if model.classes is None else len(model.classes)
        self.coefficients = Coefficients.of_one_sum(model.dual_coef[0])
        if model.n_support is not None and self.n_classes > 2:
            segments = np.append(0, np.cumsum(model.n_support)).astype(np.intp)
            self.coefficients = Coefficients(model.dual_coef, segments, pair_table(self.n_classes))
        self.expansion: Expansion | None = None
        row_values = len(self.intercept)
        self.hyperplanes = model.hyperplanes
        if self.hyperplanes is not None:
            self._place_weights(self.hyperplanes, model.task)
        elif self.kernel.name == "callable":
            row_values += len(self.support)
        elif self.kernel.spec.built_in:
            self._place_vectors()
        if self.expansion is not None:
            row_values += int(self.rows.mean_length)
        size = max(1, _BATCH_VALUES // row_values)
        self._batch_rows = size // _WIDEST_PANEL * _WIDEST_PANEL or size
        # Up to these many queries go one at a time, for values and for labels.
        self._few_for_values = self._few_for_labels = math.inf
        if self.expansion is not None:
            self._few_for_values = self.expansion.few_queries(precise=True)
            self._few_for_labels = self.expansion.few_queries(precise=False)
        # The same, indexed by `choosing`, for queries that are read from the caller's own memory.
        reads_raw = self.encoding is None and self.kernel.name != "callable"
        self._most_raw = [
            min(few, self._batch_rows) if reads_raw else -1
            for few in (self._few_for_values, self._few_for_labels)
        ]

    def _place_weights(self, planes: Hyperplanes, task: str) -> None:
        """Queries are taken from the centre, and each row of weights is then one support vector."""
        order, self.intercept = np.arange(len(planes.weights)), planes.at_centre
        # Looking up each entry's column is slow, so only rows wider than the model are narrowed.
        n_entries = len(self.vectors.data) if isinstance(self.vectors, Csr) else self.n_features
        self.source = SourceRows(planes.weights, order, self.n_features <= n_entries)
        centre = dense(self.source.narrowed(planes.centre))[0]
        length = float(len(centre))
        if isinstance(self.vectors, Csr):
            length = len(self.vectors.data) / max(len(self.vectors), 1)
        origin = RowTransform((np.zeros(len(centre)), length), Kernel("linear"), floating=True)
        self.rows = self.source.rows(origin, Team())
        self.transform = RowTransform((centre, length), Kernel("linear"), floating=True)
        self._query_length = length if origin.sparse else len(centre)
        self._value_sizes = np.ones(len(order)) if task == "classify" else np.abs(planes.at_centre)
        if too_many_weights(len(order), self.rows):
            ones = Coefficients(np.ones((1, len(order))), np.arange(len(order) + 1), order[:, None])
            self.expansion = Expansion(self.rows, ones)

    def _place_vectors(self) -> None:
        order, linear = np.arange(len(self.support)), self.kernel.name == "linear"
        if not linear:
            order, self.coefficients = merge_equal_rows(self.vectors, self.coefficients)
        self.source = SourceRows(self.vectors, order, self.scaling is not None)
        self.transform = self.source.transform(self.kernel, self.scaling)
        self.rows = rows = self.source.rows(self.transform, Team())
        expansion, n_values = Expansion(rows, self.coefficients), len(self.intercept)
        if linear:
            collapses = not too_many_weights(n_values, rows)
        else:
            # The two forms round differently, so every target chooses between them as AVX2 does.
            cheaper = polynomial_cost(rows, n_values) < expansion.batch_cost(False, scale=1)
            collapses = cheaper and self.kernel.spec.map == "power"
        self.expansion = None if collapses else expansion

    @cached_property
    def evaluator(self) -> Evaluator:
        """For a callable kernel, it takes a row's kernel values in place of the row."""
        count, shape = len(self.support), (self.n_features, self.n_classes, self.intercept)
        if self.kernel.name == "callable":
            return GivenSums((count, *shape[1:]), np.arange(count), self.coefficients.whole())
        if self.kernel.name == "precomputed":
            return GivenSums(shape, self.support.astype(np.intp), self.coefficients.whole())
        if self.expansion is None and self.kernel.name == "linear":
            return (
                self._collapsed_weights(shape) if self.hyperplanes is None else self._weights(shape)
            )
        query_transform = partial(QueryTransform, self.transform, self.source.used)
        if self.expansion is None:
            return Polynomial(shape, query_transform(False), self.rows, self.coefficients)
        return self.expansion.evaluator(shape, query_transform(self.rows.sparse))

    @cached_property
    def chooser(self) -> Evaluator:
        """As `evaluator`, and perhaps quicker at labels."""
        return self.evaluator if self.expansion is None else self.expansion.screened(self.evaluator)

    def weights(self) -> Array:
        """The linear kernel's weights, in the units of the input."""
        return self.source.widened(self._collapsed() * self.transform.scale)

    def answer(
        self,
        X: Any,
        threads: int | None,
        choosing: bool = False,
        finish: Callable[[Array], Array] | None = None,
    ) -> Array:
        """If `choosing`, each row's place in `labels`. Otherwise its decision values, a column
        for each pair of classes; or what `finish` makes of those, a batch at a time."""
        if threads is not None and not (type(threads) is int and threads):
            threads = resolve_threads(threads)
        shape = getattr(X, "shape", None)
        if type(shape) is tuple and len(shape) == 2 and shape[0] <= self._most_raw[choosing]:
            evaluator = self.chooser if choosing else self.evaluator
            result = evaluator.answer(X, choosing, _run, threads)
            if result is not None:
                return result if finish is None else finish(result)
        if self.encoding is None:
            queries = check_queries(X, self.n_features, self.feature_names)
        else:
            queries = self.encoding.transform(X)
            if not len(queries):
                raise ValueError("The table has no rows to predict.")
        with Team(1 if len(queries) == 1 else resolve_threads(threads)) as team:
            return self._in_batches(queries, team, choosing, finish)

    def _in_batches(
        self,
        queries: Matrix,
        team: Team,
        choosing: bool,
        finish: Callable[[Array], Array] | None,
    ) -> Array:
        size, results = self._batch_rows, []
        for start in range(0, len(queries), size):
            batch = queries if len(queries) <= size else queries[start : start + size]
            result = self._screened(batch, team) if choosing else self._exact(batch, team, False)
            results.append(result if finish is None else finish(result))
        return results[0] if len(results) == 1 else np.concatenate(results)

    def _by_row(self, evaluator: Evaluator, queries: Matrix, team: Team, choosing: bool) -> Array:
        if self.kernel.name == "callable" and len(self.support):
            queries = call_kernel(self.kernel, self.scaling, queries, self.vectors)
        elif self.kernel.name == "callable":
            queries = np.empty((len(queries), 0))
        result = evaluator.answer(queries, choosing, _run, team)
        if result is None:
            raise ValueError(_OVERFLOW)
        return result

    def _transformed(self, queries: Matrix, team: Team) -> Rows:
        with np.errstate(over="ignore"):  # An overflow that matters shows in the values.
            return self.source.queries(self.transform, queries, team)

    def _exact(self, queries: Matrix, team: Team, choosing: bool) -> Array:
        if self.expansion is None or len(queries) <= self._few_for_values:
            return self._by_row(self.evaluator, queries, team, choosing)
        values = self.expansion.sums(self._transformed(queries, team), team)
        values += self.intercept[:, None]
        if not np.isfinite(values).all():
            raise ValueError(_OVERFLOW)
        if choosing:
            return votes.winners(values, np.zeros(len(queries)), self.n_classes)
        return np.ascontiguousarray(values.T)

    def _screened(self, queries: Matrix, team: Team) -> Array:
        """Winners from float32, and from float64 for the rows that its error leaves in doubt."""
        expansion = self.expansion
        if expansion is None or len(queries) <= self._few_for_labels:
            return self._by_row(self.chooser, queries, team, True)
        if not expansion.can_screen:
            return self._exact(queries, team, True)
        values, errors = expansion.screen(self._transformed(queries, team), team)
        values += self.intercept[:, None]
        winners = votes.winners(values, errors, self.n_classes)
        if len(doubtful := np.flatnonzero(winners < 0)):
            winners[doubtful] = self._exact(queries[doubtful], team, True)
        return winners

    def _weights(self, shape: Shape) -> Evaluator:
        """From the model's own weights. Rows are centred only if that saves digits."""
        weights, transform = dense(self.source.matrix), self.transform
        offsets = weights * transform.centre
        plain = bool((np.abs(offsets).sum(axis=1) <= _LARGE_OFFSET * self._value_sizes).all())
        constants = -offsets.sum(axis=1) if plain else np.zeros(len(weights))
        query_transform = QueryTransform(transform, self.source.used, transform.sparse, plain)
        return WeightedSums(shape, query_transform, weights, constants, self._query_length)

    def _collapsed_weights(self, shape: Shape) -> Evaluator:
        """From the support vectors of a linear model that has no weights of its own."""
        transform, weights = self.transform, self._collapsed()
        mean = np.zeros(1) if self.scaling is None else self.scaling.mean
        # Centring saves digits only where standardising takes away a large mean. Otherwise the
        # intercept is as large as the terms, and has lost those digits already.
        plain = bool((np.abs(mean * transform.scale) < _LARGE_MEAN).all())
        if plain:
            weights *= transform.scale
        constants = (weights * (-mean if plain else transform.lift)).sum(axis=1)
        sparse = self.rows.sparse and isinstance(self.vectors, Csr)
        query_transform = QueryTransform(transform, self.source.used, sparse, plain)
        length = self.rows.mean_length if sparse else self.rows.n_features
        return WeightedSums(shape, query_transform, weights, constants, length)

    def _collapsed(self) -> Array:
        """The linear kernel's weights for standardised rows."""
        weights, totals, sizes = collapse(self.rows, *self.coefficients, len(self.intercept))
        # With a free bias the coefficients sum to zero. Their rounding must not meet the offset.
        totals[np.abs(totals) <= _CANCELLED_SHARE * sizes] = 0
        return weights + totals[:, None] * self.transform.lift


def _run(job: Job, threads: Team | int | None) -> None:
    if isinstance(threads, Team):
        threads.run(job)
        return
    with Team(resolve_threads(threads)) as team:
        team.run(job)
