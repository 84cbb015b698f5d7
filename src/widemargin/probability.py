"""Fits each class pair's sigmoid to the decision values that rows get while they are held out.

Taking out a row that is no support vector changes nothing, so its training value is its held-out
value already. Only the support vectors are dealt into folds, and each fold starts from the full
solution.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .calibration import Calibration, fit_sigmoid
from .engine.csr import Array
from .engine.solver import Budget, Solver
from .engine.team import Team
from .fitting import Fitter
from .formulations import Formulation, Machine
from .warm_start import restart

FOLDS = 5
# Of the spread of the decision values. A sigmoid averages out errors of this size.
_FOLD_TOLERANCE = 0.1


def calibrate(
    fitter: Fitter, machines: list[Machine], generator: np.random.Generator, team: Team
) -> Calibration:
    ranks = generator.permutation(len(fitter.data))
    at_once = 1 if fitter.kernel.function else min(16, len(machines))

    def sigmoid(index: int, team: Team) -> tuple[float, float]:
        part, machine, gram = fitter.part(index), machines[index], fitter.gram
        budget = Budget(fitter.memory / at_once)
        # A nu solution is also that of the C problem whose C is its bound.
        settings = replace(fitter.settings, nu=None, C=machine.unit)
        form = Formulation(settings, part.rows, part.targets, part.weights, 1.0)
        support = np.searchsorted(part.rows, machine.rows)
        form.problem.variables[1, support] = machine.coef
        form.problem.start_from(form.problem.variables[1])
        full = Solver(form.problem, gram, replace(budget, max_rounds=0), team).solve()
        values = full.sums[0] + full.levels[0]
        positive = part.targets > 0
        if min(positive.sum(), (~positive).sum()) >= FOLDS and not machine.reason:
            tol = max(settings.tol, _FOLD_TOLERANCE * min(1.0, float(values.std())))
            for held in _deal(support, positive, ranks[part.rows]):
                variables = form.problem.variables.copy()
                variables[1:, held] = variables[1] = 0
                problem = replace(form.problem, variables=variables, tol=tol)
                restart(problem, full, 1.0, gram, team)
                fold = Solver(problem, gram, budget, team).solve()
                values[held] = fold.sums[0, held] + fold.levels[0]
        return fit_sigmoid(values, positive, fitter.data.weights[part.rows])

    return Calibration(*np.array(team.map(sigmoid, range(len(machines)), at_once)).T.copy())


def _deal(support: Array, positive: Array, ranks: Array) -> list[Array]:
    """Folds of the support vectors, each with its share of both classes."""
    shuffled = support[np.lexsort((ranks[support], positive[support]))]
    return [shuffled[fold::FOLDS] for fold in range(min(FOLDS, len(support)))]
