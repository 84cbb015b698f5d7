"""The linear kernel, which needs no kernel rows."""

from __future__ import annotations

import math

import numpy as np

from .active_set import ActiveSet
from .csr import Array
from .grams import FeatureGram
from .linear_path import ProximalPath
from .problem import Problem
from .rounding import ROUNDOFF
from .rows import Rows
from .team import Team

_FEW_ROWS, _MANY_ROWS, _ROWS_PER_FEATURE = 400, 4096, 8


class LinearGram(FeatureGram):
    """The linear kernel. Sums go through the weight vector, at a cost linear in the rows."""

    allows_float32 = False

    def __init__(self, rows: Rows, lift: Array) -> None:
        super().__init__(rows)
        self.lift = lift
        self._lengths = np.sqrt(2 * (rows.sizes - np.abs(rows.offsets)))

    def sums(
        self, rows: Array, coef: Array, targets: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        out, offsets = np.empty((2, len(targets))), self.rows.offsets
        out[0] = self.rows.project(targets, self._weights(rows, coef, team)[None], team)[0]
        out[0] += (coef * offsets[rows]).sum() + coef.sum() * offsets[targets]
        # The terms of k(a, b) total at most |a| |b| + |offset_a| + |offset_b|.
        sizes, lengths = np.abs(coef), self._lengths
        out[1] = (sizes * lengths[rows]).sum() * lengths[targets]
        out[1] += (sizes * np.abs(offsets[rows])).sum() + sizes.sum() * np.abs(offsets[targets])
        out[1] *= (64 + math.sqrt(self.rows.mean_length)) * ROUNDOFF[True]
        return out, 0

    def approach(self, problem: Problem, n_bytes: float, team: Team) -> None:
        if problem.regularized:
            # This form is usually judged by its primal objective, which every violation adds to.
            problem.aim = 0.02
        # With few rows to a feature, blocks of the kernel are the smaller matrices.
        enough = min(_ROWS_PER_FEATURE * self.rows.n_features, _MANY_ROWS)
        if len(problem.rows) <= max(_FEW_ROWS, enough):
            return
        p, beta, _, _ = problem.variables
        band = float(np.ptp(p))
        if beta.any():
            start = self._survey(problem, team)
            if start.gap <= problem.tolerance(start.top, start.bottom):
                return
            band = band or start.gap
        if band:
            ProximalPath(self.rows, self.lift, problem, band, n_bytes, team).follow()

    def _weights(self, rows: Array, coef: Array, team: Team) -> Array:
        """The weight vector. A class's rows come together, and one running sum over them would
        grow far beyond the result and lose its digits, so they are summed in runs."""
        weights = np.zeros(self.rows.n_features)
        size = 256 + 4 * math.isqrt(len(rows)) + int(len(weights) / (self.rows.mean_length + 1))
        for start in range(0, len(rows), size):
            team.stop.check()
            weights += self.rows.combine(rows[start : start + size], coef[start : start + size])
        return weights

    def _survey(self, problem: Problem, team: Team) -> ActiveSet:
        rows, beta = problem.rows, problem.variables[1]
        if problem.sums is None:
            coef = beta.reshape(len(rows), -1).sum(axis=1)
            problem.sums = self.sums(rows, coef, rows, True, team)[0]
        level = beta.sum() if problem.regularized else np.nan
        start = ActiveSet(
            rows, problem.variables, problem.sums, problem.groups, problem.n_groups, level
        )
        start.survey()
        return start
