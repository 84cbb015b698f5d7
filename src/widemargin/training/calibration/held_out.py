"""The decision values that a class pair's rows get while they are held out.

Taking out a row that is no support vector changes nothing, so its training value is its held-out
value already, and as a rule only the support vectors are dealt into folds. But where they crowd
the rest, a fold is a very different model, and the rest would be flattered by comparison. Then
they are dealt too.

Each fold starts from the full solution. As it feeds a sigmoid and no prediction, it is solved near
the margin only, and roughly unless the whole fit is tiny. `pairs.pyx` does the same for
pairs that are solved together.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import Gram, StoredGram
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.alignment import fold_shift
from widemargin.engine.solver.problem import Outcome
from widemargin.engine.solver.rounds import WHOLE_SIZE
from widemargin.engine.solver.solver import Solver
from widemargin.engine.solving import solve
from widemargin.training.fitting import Desk, Fitter
from widemargin.training.formulations import Formulation, Machine
from widemargin.training.pair_values import PairValues
from widemargin.training.small_pairs import Folds
from widemargin.training.warm_start import restart

from .sigmoids import LEAST_ROWS

_TOLERANCE = 0.15  # of the margin, or of the values' deviation if that is less
_CROWDED_SHARE = 0.4  # of the rows. Labels that are pure noise give a half or more.
_LEAST_RESERVES = 16
_ROWS_A_FEATURE = 50
# A fold may take this many steps for each of its rows, on top of the steps of the whole fit.
_STEPS_A_ROW, _LEAST_STEPS = 200, 10_000
_DIAGONAL_BLOCK = 128
# Rounding starts to blur the scores when its bound, which is generous, is this many deviations.
_BLURRING_BOUND = 10


class FoldSolver:
    """Holds out the rows of any pair of `fitter`, which are dealt in the order of their `ranks`."""

    def __init__(self, fitter: Fitter, ranks: Array) -> None:
        self._fitter, self._ranks = fitter, ranks
        n_rivals = len(fitter.data.class_weights) - 1
        # Coupling averages the errors of many pairs, so fewer folds do for each.
        self.n_folds = 5 if n_rivals == 1 else 3 if n_rivals < 9 else 2
        # A hyperplane cannot bend towards any one of many more rows than it has features.
        linear, n_features = fitter.kernel.name == "linear", fitter.data.matrix.shape[1]
        self._too_many_to_overfit = _ROWS_A_FEATURE * (n_features + 1) if linear else math.inf

    def for_small_pairs(self, record: Callable[[int, PairValues], None]) -> Folds:
        shuffled = np.lexsort((self._ranks, self._fitter.data.targets))
        return Folds(shuffled, self.n_folds, LEAST_ROWS, _CROWDED_SHARE, _TOLERANCE, record)

    def values(self, desk: Desk, machine: Machine, team: Team) -> PairValues:
        """Training values stand in for held-out ones where folds cannot be had or tell no more."""
        part, full = desk.part, desk.solution
        assert full is not None
        coef = machine.scale * full.coef
        sums = machine.scale * full.sums
        deviation = float(sums[0].std())
        blurred = desk.gram.allows_float32 and sums[1].max() > _BLURRING_BOUND * deviation
        if blurred:
            sums = _precise_sums(coef, part.rows, desk.gram, team)
            deviation = float(sums[0].std())
        intercept = machine.scale * sum(full.multipliers) / len(full.multipliers)
        trained = sums[0] + intercept
        held_out, positive = trained.copy(), part.targets > 0
        n_positive = np.count_nonzero(positive)
        if (
            min(n_positive, len(positive) - n_positive) >= LEAST_ROWS
            and 0 < len(machine.rows) < self._too_many_to_overfit
        ):
            near = _near_the_margin(trained, part.targets, coef)
            tolerance = _TOLERANCE * min(1.0, deviation)
            scores = self._scores(desk, machine, near, sums.take(near, 1), tolerance, blurred, team)
            held_out[near] = scores + intercept
        term_size = self._term_size(machine, team)
        return PairValues(part.rows, positive, coef, trained, held_out, machine.unit, term_size)

    def _term_size(self, machine: Machine, team: Team) -> float:
        """Estimated from one block of the support vectors."""
        if machine.weights is not None:  # Its values do not go through the kernel.
            return 0.0
        step = len(machine.rows) // _DIAGONAL_BLOCK + 1
        diagonal = self._diagonal(self._fitter.gram, machine.rows[::step].copy(), team)
        return step * float(np.abs(machine.coef[::step] * diagonal).sum())

    def _diagonal(self, gram: Gram, rows: Array, team: Team) -> Array:
        """The kernel's value between each of these rows and itself."""
        diagonal = np.ones(len(rows))
        if not self._fitter.kernel.spec.unit_diagonal:
            block = np.empty((_DIAGONAL_BLOCK, _DIAGONAL_BLOCK))
            for start in range(0, len(rows), _DIAGONAL_BLOCK):
                some = rows[start : start + _DIAGONAL_BLOCK]
                gram.block(some, block, team)
                diagonal[start : start + len(some)] = block.diagonal()[: len(some)]
        return diagonal

    def _scores(
        self,
        desk: Desk,
        machine: Machine,
        near: Array,
        sums: Array,
        tolerance: float,
        blurred: bool,
        team: Team,
    ) -> Array:
        """The held-out scores at the places `near`, where the model's own are `sums`.

        From the first fold that is not solved, they are NaN. If the scores are `blurred`, they
        vary too little for the float32 in which the solver keeps them.
        """
        part, full = desk.part, desk.solution
        assert full is not None
        rows, signs = part.rows[near], part.targets[near]
        coef, gram = machine.scale * full.coef[near], desk.gram
        crowded = len(machine.rows) > _CROWDED_SHARE * len(part.rows)
        dealt = np.arange(len(rows)) if crowded else coef.nonzero()[0]
        folds = self._deal(dealt, coef, signs, rows)
        # Where the model needed the primal method, the kernel's values would not do for a fold.
        in_primal = machine.weights is not None
        if len(rows) <= WHOLE_SIZE and not (in_primal or isinstance(gram, StoredGram)):
            gram.block(rows, block := np.empty((len(rows), len(rows))), team)
            rows = np.arange(len(rows))
            gram = StoredGram(block, rows)
        diagonal = np.zeros(len(rows)) if in_primal else self._diagonal(gram, rows, team)
        most_steps = machine.steps + _STEPS_A_ROW * len(rows) + _LEAST_STEPS
        budget = replace(desk.budget, max_steps=min(desk.budget.max_steps, most_steps))
        # A nu solution is also that of the C problem whose C is its bound.
        settings = self._fitter.settings
        if (settings.nu, settings.C) != (None, machine.unit):
            settings = replace(settings, nu=None, C=machine.unit)
        # The rows that stay take over the weight of those that leave. Otherwise, at a small C, the
        # folds' values would be smaller than the model's, and the sigmoid too steep.
        boost = 1 / (1 - (1 if crowded else len(dealt) / len(part.rows)) / self.n_folds)
        problem = Formulation(settings, rows, signs, boost * part.weights[near], 1.0).problem
        # If the values vary by less than the solver resolves, it stops at one of many points that
        # look alike to it. A fold must then start from zero, as the model did, to resemble it.
        warm = tolerance >= problem.tol and not in_primal
        if not budget.polish:
            problem.tol = max(problem.tol, tolerance)
        variables, start = problem.variables, (boost * coef, boost * sums)
        scores: Array = sums[0].copy()
        scores[dealt] = np.nan
        for held in folds:
            problem.variables = variables.copy()
            problem.variables[2:, held] = 0  # pinned at zero, a row still has its score kept
            if warm:
                restart(problem, *start, gram, team)
            if in_primal:
                fold = solve(problem, gram, budget, team)
            else:
                fold = Solver(problem, gram, budget, team).solve()
            if not (fold.outcome == Outcome.SOLVED or (in_primal and fold.is_sound)):
                break
            found = (_precise_sums(fold.coef, rows, gram, team) if blurred else fold.sums)[0]
            scores[held] = found[held] + fold_shift(diagonal, coef, sums[0], fold.coef, found)
        return scores

    def _deal(self, dealt: Array, coef: Array, signs: Array, rows: Array) -> list[Array]:
        """Folds of the places, each with its share of either class's support vectors and others."""
        shuffled = dealt[np.lexsort((self._ranks[rows[dealt]], signs[dealt], coef[dealt] == 0))]
        return [shuffled[fold :: self.n_folds] for fold in range(min(self.n_folds, len(dealt)))]


def _precise_sums(coef: Array, rows: Array, gram: Gram, team: Team) -> Array:
    """The scores of these rows and their error bounds, worked out afresh in float64."""
    support = coef.nonzero()[0]
    return gram.sums(rows[support], coef[support], rows, True, team)[0]


def _near_the_margin(values: Array, signs: Array, coef: Array) -> Array:
    """The places of the support vectors, and of as many rows of each class next in line."""
    near = coef != 0
    count = max(int(np.count_nonzero(near)), _LEAST_RESERVES)
    for sign in (1, -1):
        others = np.flatnonzero(~near & (signs == sign))
        if len(others) > count:
            margins = sign * values[others]
            others = others[margins <= np.partition(margins, count - 1)[count - 1]]
        near[others] = True
    return np.flatnonzero(near)
