"""Solves samples of a few of a fit's problems, to see how its kernel values are best kept."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import Gram
from widemargin.engine.kept.plan import Forecast
from widemargin.engine.runtime.costs import FORECAST_SPACING_COST
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.policy import LEAST_ROOM, fits_float32
from widemargin.engine.solver.problem import Problem
from widemargin.engine.solver.rounds import WHOLE_SIZE, Budget
from widemargin.engine.solver.solver import Solver

from .coefficient_layout import pair_rows

# A sample is one working set. That of a small fit or of a regression has half as many rows.
_SAMPLE_ROWS, _MOST_SAMPLES = WHOLE_SIZE - 2, 8
_LEAST_ROWS_FOR_FULL_SAMPLE = 3000
_STEPS_A_ROW = 20  # A sample needs to be solved only roughly.
_SLOWER_IF_FREE = 1.5
# On demand, a problem costs as much as computing the kernel rows of this many times its support
# vectors, and of so many more for its Python.
_ROWS_A_SUPPORT_VECTOR, _OVERHEAD_ROWS = 1.3, 400

Pose = Callable[[Array, Array], Problem]
"""Makes the problem of some rows of a pair, given them and their signs."""


def forecast(
    gram: Gram, class_starts: Array, pairs: Array, pose: Pose, n_stored: int, team: Team
) -> Forecast:
    """`n_stored` is the number of values that storing would compute."""
    sizes = np.diff(class_starts)
    n_rows = sizes[pairs].sum(axis=1, dtype=float) if len(sizes) > 1 else sizes.astype(float)
    # A pair's chance of being sampled goes with its work.
    work = np.square(n_rows).cumsum()
    count = min(1 + int(gram.value_cost * n_stored / FORECAST_SPACING_COST), _MOST_SAMPLES)
    sampled = np.unique(work.searchsorted((np.arange(count) + 0.5) / count * work[-1]))
    shares, errors = zip(*(_probe(gram, class_starts, pairs[[k]], pose, team) for k in sampled))
    on_demand = _ROWS_A_SUPPORT_VECTOR * np.mean(shares) * work[-1] + _OVERHEAD_ROWS * n_rows.sum()
    # The two gradients that set the gap may both be off by their bounds.
    return Forecast(bool(on_demand > n_stored), bool(1 - 2 * np.max(errors) > LEAST_ROOM))


def _probe(
    gram: Gram, class_starts: Array, pair: Array, pose: Pose, team: Team
) -> tuple[float, float]:
    """The pair's likely share of support vectors, and its likely float32 bound over `tol`."""
    _, rows, _, signs = pair_rows(class_starts, pair)
    is_halved = len(class_starts) <= 2 or len(rows) < _LEAST_ROWS_FOR_FULL_SAMPLE
    step = math.ceil(len(rows) / (_SAMPLE_ROWS // 2 if is_halved else _SAMPLE_ROWS))
    # The last row is added so that both classes are there, however small the second is.
    chosen = np.append(np.arange(0, len(rows) - 1, step), len(rows) - 1)
    problem = pose(rows[chosen], signs[chosen])
    budget = Budget(0, max_steps=_STEPS_A_ROW * len(problem.groups), max_rounds=1)
    solution = Solver(problem, gram, budget, team).solve()
    support = solution.coef.nonzero()[0]
    share = len(support) / len(chosen)
    _, _, lo, hi = problem.variables
    n_free = np.count_nonzero((lo < solution.beta) & (solution.beta < hi))
    # Support vectors tend to grow as a power of the rows: their share in a small sample, or less
    # than that if they are free.
    growth = step ** (share ** (1 + _SLOWER_IF_FREE * n_free / max(len(support), 1)))
    if not (gram.has_likely_bounds and fits_float32(problem.variables[:2])):
        return share * growth / step, math.inf
    terms = problem.rows[support], solution.coef[support]
    (_, bounds), _ = gram.likely_sums(*terms, problem.rows, team)
    tops, bottoms = zip(*solution.extremes)
    # A margin grows with the rows, and a tolerance in its units with it.
    tolerance = problem.tolerance(tops, bottoms) * (math.sqrt(step) if problem.least_margin else 1)
    return share * growth / step, float(bounds.max()) * math.sqrt(growth) / tolerance
