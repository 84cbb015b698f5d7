"""The linear kernel, which needs no kernel rows."""

from __future__ import annotations

import numpy as np

from .active_set import ActiveSet
from .csr import Array
from .grams import FeatureGram
from .linear_path import ProximalPath
from .problem import Problem
from .rows import Rows
from .team import Team

_FEW_ROWS, _MANY_ROWS, _ROWS_PER_FEATURE = 400, 8192, 8


class LinearGram(FeatureGram):
    """The linear kernel. Sums go through the weight vector, at a cost linear in the rows."""

    allows_float32 = False

    def __init__(self, rows: Rows, lift: Array) -> None:
        super().__init__(rows)
        self.lift = lift

    def sums(
        self, rows: Array, coef: Array, targets: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        out, offsets = np.empty((2, len(targets))), self.rows.offsets
        out[0] = self.rows.project(targets, self.rows.combine(rows, coef)[None], team)[0]
        out[0] += (coef * offsets[rows]).sum() + coef.sum() * offsets[targets]
        return self.bound(out, self.weigh(rows, coef, True), targets, True), 0

    def approach(self, problem: Problem, n_bytes: float, team: Team) -> None:
        # With few rows to a feature, blocks of the kernel are the smaller matrices.
        enough = min(_ROWS_PER_FEATURE * self.rows.n_features, _MANY_ROWS)
        if len(problem.rows) <= max(_FEW_ROWS, enough):
            return
        p, beta, lo, hi = problem.variables
        if (hi - lo).max() > 1e100:  # a hard margin has no hinge to round off
            return
        band = float(np.ptp(p))
        if beta.any():
            start = self._survey(problem, team)
            if start.gap <= problem.tolerance(start.top, start.bottom):
                return
            band = band or start.gap
        if band:
            ProximalPath(self.rows, self.lift, problem, n_bytes, team).follow(band)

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
