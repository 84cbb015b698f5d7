"""Sums of kernel values over fixed rows, for a batch of queries or for one."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array, Matrix
from widemargin.engine.gram.grams import FeatureGram
from widemargin.engine.gram.matrices import aligned_matrix, slabs
from widemargin.engine.gram.packs import Pack, Terms, value_cost
from widemargin.engine.gram.tiles import Summing
from widemargin.engine.rows.products import product_cost
from widemargin.engine.rows.rows import Rows
from widemargin.engine.rows.scans import first_of_equals, hash_rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime import costs
from widemargin.engine.runtime.team import Team

from .evaluator import Evaluator
from .query_row import QueryTransform
from .row_sums import KernelSums, Screen

Shape = tuple[int, int, Array]
"""What every `Evaluator` is told: the numbers of features and of classes, and the intercept."""

# A classifier's margin is 1. With errors larger than this, most rows would be redone.
_USEFUL_ERROR = 1.5
# The support vectors on which a doubtful screen is tried. More would delay the first prediction.
_SAMPLE_ROWS = 15
# The largest coefficient must lie between these, for its terms to stay within float32's range.
_LEAST_COEFFICIENT, _LARGEST_COEFFICIENT = 1e-9, 1e12
# This is added to every error bound, to cover the terms that underflow in float32.
_UNDERFLOW = 1e-30
# The error bound is of first order, and is itself rounded.
_SAFETY = 1.01


class Coefficients(NamedTuple):
    """Rows `segments[s]:segments[s + 1]` join sum `outputs[s, r]` with coefficients `coef[r]`."""

    coef: Array
    segments: Array
    outputs: Array

    @classmethod
    def of_one_sum(cls, coef: Array) -> Coefficients:
        return cls(coef[None], np.array([0, len(coef)], np.intp), np.zeros((1, 1), np.intp))

    def owners(self) -> Array:
        """The segment of each row."""
        return np.arange(len(self.outputs)).repeat(np.diff(self.segments))

    def terms(self, part: slice, precise: bool) -> tuple[int, Terms]:
        """The first of the rows `part`, and their terms."""
        coef = self.coef[:, part]
        segments = np.clip(self.segments - part.start, 0, coef.shape[1])
        return part.start, Terms(coef, segments, self.outputs, precise)

    def whole(self) -> list[tuple[int, Terms]]:
        return [self.terms(slice(0, None), True)]


def merge_equal_rows(matrix: Matrix, coefficients: Coefficients) -> tuple[Array, Coefficients]:
    """The first of each set of equal rows in a segment, and the sets' summed coefficients."""
    coef, segments, outputs = coefficients
    table, owners = Table(matrix), coefficients.owners().astype(np.float64)
    hashes = hash_rows(table, owners, Team())
    order = np.argsort(hashes)
    starts = np.flatnonzero(first_of_equals(table, owners, hashes, order))
    if len(starts) < len(order):
        firsts = np.empty_like(order)
        firsts[order] = np.minimum.reduceat(order, starts).repeat(
            np.diff(starts, append=len(order))
        )
        coef = np.array([np.bincount(firsts, line, len(order)) for line in coef])
    kept = np.flatnonzero(coef.any(axis=0))
    if len(kept) < len(order):
        coefficients = Coefficients(
            coef.take(kept, axis=1), np.searchsorted(kept, segments), outputs
        )
    return kept, coefficients


class Expansion:
    """The sums of `coefficients` times the kernel values of `rows`. Costs are in rough cycles."""

    def __init__(self, rows: Rows, coefficients: Coefficients) -> None:
        self.rows, self.gram, self.coefficients = rows, FeatureGram(rows), coefficients
        self.n_outputs = int(coefficients.outputs.max()) + 1
        self._n_terms = int(np.count_nonzero(coefficients.coef))
        self._slabs = list(slabs(rows, rows.n_rows))
        self._packs: dict[bool, list[tuple[Pack, Terms]]] = {}

    def batch_cost(self, precise: bool, scale: float) -> float:
        """For each query of a large batch, on a target with this `costs.target_scale`."""
        rows = self.rows
        if rows.sparse:  # Looking up each entry's line gains nothing from wider vectors.
            scale = max(scale, 1.0)
        values = rows.n_rows * value_cost(rows, precise)
        return costs.batch_query_cost(
            rows.mean_length, values, self._n_terms, self.n_outputs, scale
        )

    def row_cost(self, precise: bool) -> float:
        """For a query on its own."""
        count = self.rows.n_rows
        if precise or not self._screens_rows:
            return costs.exact_query_cost(self._product_costs[True], count, self._n_terms)
        return costs.screened_query_cost(self._product_costs[False], count)

    def few_queries(self, precise: bool) -> float:
        """Up to this many queries cost less one at a time than as a batch."""
        alone, together = (
            self.row_cost(precise),
            self.batch_cost(precise, costs.target_scale(precise)),
        )
        if alone <= together:
            return math.inf
        one_panel = (costs.BATCH_SET_UP_COST + costs.panel_queries(precise) * together) / alone
        return max(one_panel, costs.BATCH_SET_UP_COST / (alone - together), 1)

    def evaluator(self, shape: Shape, transform: QueryTransform) -> Evaluator:
        slabs = [self.coefficients.terms(part, True) for part in self._slabs]
        return KernelSums(shape, transform, self.rows, slabs, self.row_cost(True))

    def screened(self, exact: Evaluator) -> Evaluator:
        """`exact`, behind a float32 screen if that makes it choose sooner."""
        if not (self._screens_rows and self.can_screen):
            return exact
        coef, typical = self.coefficients.coef[0], self.gram.rounding(False).typical
        return Screen(exact, coef, self._noise, typical, self._floor, self.row_cost(False))

    @cached_property
    def can_screen(self) -> bool:
        """Whether float32 has the range for these sums, and leaves few of their signs in doubt."""
        largest = float(self._largest.max(initial=0))
        if not (_LEAST_COEFFICIENT < largest < _LARGEST_COEFFICIENT and self.gram.allows_float32):
            return False
        if self._noise.sum() < _USEFUL_ERROR:
            return True
        sample = np.linspace(0, self.rows.n_rows - 1, _SAMPLE_ROWS).astype(np.intp)
        errors = self.screen(self.rows, Team(), sample)[1]
        return 2 * int(np.count_nonzero(errors < _USEFUL_ERROR)) > _SAMPLE_ROWS

    def sums(self, queries: Rows, team: Team) -> Array:
        """In float64: a row for each sum and a column for each query."""
        return self._run(queries, np.arange(queries.n_rows), True, team)

    def screen(self, queries: Rows, team: Team, index: Array | None = None) -> tuple[Array, Array]:
        """The sums in float32, and for each query a bound on their errors."""
        index = np.arange(queries.n_rows) if index is None else index
        out, rounding = self._run(queries, index, False, team), self.gram.rounding(False)
        with np.errstate(all="ignore"):
            errors = rounding.factor_of(queries)[index]
            if rounding.relative:
                errors *= out[-1] + self._floor
            else:
                errors *= self._noise.sum() + _UNDERFLOW
                errors[~np.isfinite(out).all(axis=0)] = np.nan  # No value is clear of NaN.
        return out[:-1], errors

    @cached_property
    def _product_costs(self) -> list[float]:
        return [product_cost(self.rows, precise) for precise in (False, True)]

    @cached_property
    def _screens_rows(self) -> bool:
        large = costs.screening_pays(self._product_costs[True], self.rows.n_rows)
        return large and self.n_outputs == 1 and self.gram.rounding(False).relative

    @cached_property
    def _largest(self) -> Array:
        return np.abs(self.coefficients.coef).max(axis=0)

    @cached_property
    def _noise(self) -> Array:
        """Each row's weight in the error of any float32 sum."""
        return _SAFETY * self._largest * self.gram.rounding(False).noise

    @cached_property
    def _floor(self) -> float:
        return self.gram.rounding(False).floor(self._largest) + _UNDERFLOW

    def _run(self, queries: Rows, index: Array, precise: bool, team: Team) -> Array:
        if precise not in self._packs:
            self._packs[precise] = self._packed(precise, team)
        # Aligned, so that threads on neighbouring panels never share a cache line.
        out = aligned_matrix(self.n_outputs + (not precise), len(index), np.float64)
        out.fill(0)
        for pack, terms in self._packs[precise]:
            team.run(Summing(pack, terms, queries, index, out))
        return out

    def _packed(self, precise: bool, team: Team) -> list[tuple[Pack, Terms]]:
        """A slab at a time. In float32 one more sum, the last, weighs the errors of the rest."""
        coef, segments, outputs = self.coefficients
        order = np.arange(self.rows.n_rows)
        if not precise and self.gram.rounding(False).relative:
            coef = np.vstack([coef, self._noise])
            outputs = np.column_stack([outputs, np.full(len(outputs), self.n_outputs)])
        if not precise and self.rows.sparse:
            # The CPU foresees the end of a row that is as long as the one before.
            order = np.lexsort(
                (self.rows.lengths(np.arange(self.rows.n_rows)), self.coefficients.owners())
            )
            coef = coef.take(order, axis=1)
        terms = Coefficients(coef, segments, outputs).terms
        return [
            (Pack(self.rows, order[part], precise, team), terms(part, precise)[1])
            for part in self._slabs
        ]
