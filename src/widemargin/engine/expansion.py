"""Sums of kernel values over fixed rows, for a batch of queries."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .csr import Array, Matrix
from .grams import FeatureGram, slabs
from .row_sums import product_cost
from .rows import Rows
from .scans import first_of_equals, hash_rows
from .table import Table
from .team import Team
from .tiles import Pack, Summing, Terms, value_cost

# The cycles that a batch takes to set up, and the fewest queries whose work a panel does.
_SET_UP_COST = 150_000
_PANEL_QUERIES = 32


class Coefficients(NamedTuple):
    """Rows `segments[s]:segments[s + 1]` join sum `outputs[s, r]` with coefficients `coef[r]`."""

    coef: Array
    segments: Array
    outputs: Array

    @classmethod
    def of_one_sum(cls, coef: Array) -> Coefficients:
        return cls(coef[None], np.array([0, len(coef)], np.intp), np.zeros((1, 1), np.intp))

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
    table, owners = (
        Table(matrix),
        np.repeat(np.arange(len(outputs), dtype=float), np.diff(segments)),
    )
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
    def __init__(self, rows: Rows, coefficients: Coefficients) -> None:
        self.gram, self.coefficients = FeatureGram(rows), coefficients
        self.n_outputs = int(coefficients.outputs.max()) + 1
        self._slabs = list(slabs(rows, rows.n_rows))
        self._packs: dict[bool, list[tuple[Pack, Terms]]] = {}

    def few_queries(self) -> float:
        """Up to this many queries cost less one at a time than as a batch."""
        rows, n_terms = self.gram.rows, np.count_nonzero(self.coefficients.coef)
        alone = 100 + product_cost(rows) + 2 * rows.n_rows + 1.5 * n_terms
        together = 100 + rows.n_rows * value_cost(rows, False) + n_terms / 8
        if alone <= together:
            return math.inf
        return max((_SET_UP_COST + 2 * _PANEL_QUERIES * together) / alone, 1)

    @cached_property
    def can_screen(self) -> bool:
        return 1e-9 < float(self._largest.max(initial=0)) < 1e12 and self.gram.allows_float32

    def sums(self, queries: Rows, team: Team) -> Array:
        """In float64: a row for each sum and a column for each query."""
        return self._run(queries, True, team)

    def screen(self, queries: Rows, team: Team) -> tuple[Array, Array]:
        """The sums in float32, and for each query a bound on their errors."""
        out, rounding = self._run(queries, False, team), self.gram.rounding(False)
        with np.errstate(all="ignore"):
            if rounding.relative:
                errors = rounding.factor_of(queries) * (out[-1] + self._fixed_noise)
            else:
                errors = rounding.factor_of(queries) * self._fixed_noise
                errors[~np.isfinite(out).all(axis=0)] = np.nan  # no value is clear of NaN
        return out[:-1], errors

    def terms(self, precise: bool) -> list[tuple[int, Terms]]:
        """A slab at a time. In float32 one more sum, the last, weighs the errors of the rest."""
        coef, segments, outputs = self.coefficients
        rounding = None if precise else self.gram.rounding(False)
        if rounding is not None and rounding.relative:
            coef = np.vstack([coef, self._largest * rounding.noise])
            outputs = np.column_stack([outputs, np.full(len(outputs), self.n_outputs)])
        return [Coefficients(coef, segments, outputs).terms(part, precise) for part in self._slabs]

    @cached_property
    def _largest(self) -> Array:
        return np.abs(self.coefficients.coef).max(axis=0)

    @cached_property
    def _fixed_noise(self) -> float:
        """The part of the errors' weight that is the same for every query."""
        rounding = self.gram.rounding(False)
        if rounding.relative:
            return rounding.floor(self._largest)
        return float((self._largest * rounding.noise).sum())

    def _run(self, queries: Rows, precise: bool, team: Team) -> Array:
        if precise not in self._packs:
            rows, everything = self.gram.rows, np.arange(self.gram.rows.n_rows)
            self._packs[precise] = [
                (Pack(rows, everything[part], precise), terms)
                for part, (_, terms) in zip(self._slabs, self.terms(precise), strict=True)
            ]
        out = np.zeros((self.n_outputs + (not precise), queries.n_rows))
        for pack, terms in self._packs[precise]:
            team.run(Summing(pack, terms, queries, np.arange(queries.n_rows), out))
        return out
