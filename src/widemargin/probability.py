"""Fits each class pair's sigmoid to the decision values that rows get while they are held out.

Taking out a row that is no support vector changes nothing, so its training value is its held-out
value already. Only the support vectors are dealt into folds. Each fold starts from the full
solution and, as it feeds a sigmoid and no prediction, is solved near the margin only, and
roughly unless the whole fit is tiny.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from .calibration import Calibration, fit_sigmoid
from .engine.csr import Array
from .engine.grams import StoredGram
from .engine.rounds import WHOLE_SIZE
from .engine.solver import Solver
from .engine.team import Team
from .fitting import Desk, Fitter
from .formulations import Formulation, Machine
from .small_pairs import Folds
from .warm_start import restart

LEAST_ROWS = 5
"""A pair with a class of fewer distinct rows is calibrated on its training values."""
_TOLERANCE = 0.15  # of the margin, or of the values' deviation if that is less
_LEAST_RESERVES = 16
_ROWS_A_FEATURE = 50


class Calibrator:
    """Gathers a sigmoid for each pair of `fitter`, from any thread."""

    def __init__(self, fitter: Fitter, seed: int) -> None:
        self._fitter = fitter
        self._ranks = np.random.default_rng(seed).permutation(len(fitter.data))
        n_rivals = len(fitter.data.class_weights) - 1
        # Coupling averages the errors of many pairs, so fewer folds do for each.
        self.n_folds = 5 if n_rivals == 1 else 3 if n_rivals < 9 else 2
        # Platt's prior gives each pair some doubt, which adds up over a class's rivals and makes
        # the coupled probabilities timid. Counting each row several times shares that doubt out.
        self._counts = min(n_rivals, 3) * fitter.data.weights
        # A hyperplane cannot bend towards any one of many more rows than it has features.
        linear, n_features = fitter.kernel.name == "linear", fitter.data.matrix.shape[1]
        self._too_many_to_overfit = _ROWS_A_FEATURE * (n_features + 1) if linear else math.inf
        self.calibration = Calibration(*np.zeros((2, len(fitter.pairs))))

    def add(self, index: int, desk: Desk, machine: Machine, team: Team) -> None:
        """Calibrate pair `index`, which `desk` has just solved."""
        values, part = self.held_out_values(desk, machine, team), desk.part
        self._record(index, part.rows, values, part.targets > 0)

    def finish(self, machines: list[Machine], team: Team) -> Calibration:
        """The calibration of the whole model, once every pair has been added."""
        return self.calibration

    def small_folds(self) -> Folds:
        shuffled = np.lexsort((self._ranks, self._fitter.data.targets))
        return Folds(shuffled, self.n_folds, LEAST_ROWS, _TOLERANCE, self._record)

    def _record(self, index: int, rows: Array, values: Array, positive: Array) -> None:
        # Class weights move the boundary, but not how often each class occurs.
        sigmoid = fit_sigmoid(values, positive, self._counts[rows])
        self.calibration.slope[index], self.calibration.offset[index] = sigmoid

    def held_out_values(self, desk: Desk, machine: Machine, team: Team) -> Array:
        """The training values instead, where folds cannot be had or would tell no more."""
        part, full = desk.part, desk.solution
        assert full is not None
        values: Array = machine.scale * (full.sums[0] + sum(full.levels) / len(full.levels))
        n_positive = np.count_nonzero(part.targets > 0)
        if machine.reason or min(n_positive, len(values) - n_positive) < LEAST_ROWS:
            return values
        if len(machine.rows) >= self._too_many_to_overfit:
            return values
        near = _near_the_margin(values, part.targets, full.coef)
        rows, signs = part.rows[near], part.targets[near]
        # The rows that stay take over the weight of those that leave. Otherwise, at a small C, the
        # folds' values would be smaller than the model's, and the sigmoid too steep.
        boost = len(values) / (len(values) - len(machine.rows) / self.n_folds)
        coef, sums = (
            boost * machine.scale * each.take(near, -1) for each in (full.coef, full.sums)
        )
        folds = self._deal(np.flatnonzero(coef), signs, rows)
        gram, budget = desk.gram, desk.budget
        if len(rows) <= WHOLE_SIZE and not isinstance(gram, StoredGram):
            gram.block(rows, block := np.empty((len(rows), len(rows))), team)
            rows = np.arange(len(rows))
            gram = StoredGram(block, rows)
        # A nu solution is also that of the C problem whose C is its bound.
        settings = self._fitter.settings
        if (settings.nu, settings.C) != (None, machine.unit):
            settings = replace(settings, nu=None, C=machine.unit)
        problem = Formulation(settings, rows, signs, boost * part.weights[near], 1.0).problem
        if not budget.polish:
            problem.tol = max(problem.tol, _TOLERANCE * min(1.0, float(values.std())))
        variables = problem.variables
        for held in folds:
            problem.variables = variables.copy()
            problem.variables[2:, held] = 0  # pinned at zero, a row still has its score kept
            restart(problem, coef, sums, gram, team)
            fold = Solver(problem, gram, budget, team).solve()
            values[near[held]] = fold.sums[0, held] + fold.levels[0]
        return values

    def _deal(self, support: Array, signs: Array, rows: Array) -> list[Array]:
        """Folds of the support vectors, each with its share of both classes."""
        shuffled = support[np.lexsort((self._ranks[rows[support]], signs[support]))]
        return [shuffled[fold :: self.n_folds] for fold in range(min(self.n_folds, len(support)))]


def _near_the_margin(values: Array, signs: Array, coef: Array) -> Array:
    """The places of the support vectors, and of as many rows of each class next in line."""
    near = coef != 0
    count = max(np.count_nonzero(near), _LEAST_RESERVES)
    for sign in (1, -1):
        others = np.flatnonzero(~near & (signs == sign))
        near[others[np.argsort(sign * values[others], kind="stable")[:count]]] = True
    return np.flatnonzero(near)
