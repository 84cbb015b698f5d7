"""A better start for problems whose sums forbid starting from zero."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from widemargin.engine.gram.grams import Gram
from widemargin.engine.runtime.team import Team

from .feasible import meet_sums
from .problem import Problem
from .rounds import Budget
from .solver import Solver

# With no more rows than this, the passes that a seed saves cost less than it does.
_LEAST_ROWS = 4000
# The sample has one row in this many. It only has to rank the rows, so it is solved roughly: for
# this many rounds at most, and to this share of the margin where `tol` is in those units.
_SAMPLE_STEP, _MOST_ROUNDS, _TOLERANCE = 6, 50, 0.1


def seed(problem: Problem, gram: Gram, budget: Budget, team: Team) -> int:
    """Put each group's sum on the rows that a sample's solution pulls hardest, and count the
    kernel values. An arbitrary start would have to be taken apart again, at the cost of two passes.

    It is for problems with one variable a row, and p = 0.
    """
    if len(problem.rows) <= _LEAST_ROWS:
        return 0
    _, beta, lo, hi = problem.variables
    bounds = lo + hi
    part = slice(None, None, _SAMPLE_STEP)
    sample = replace(
        problem,
        rows=problem.rows[part].copy(),
        variables=problem.variables[:, part].copy(),
        groups=problem.groups[part].copy(),
        tol=max(problem.tol, _TOLERANCE) if problem.least_margin else problem.tol,
    )
    computed = seed(sample, gram, budget, team)
    solution = Solver(sample, gram, replace(budget, max_rounds=_MOST_ROUNDS), team).solve()
    support = solution.coef.nonzero()[0]
    if not len(support):
        return computed
    (scores, _), more = gram.sums(
        sample.rows[support], solution.coef[support], problem.rows, not gram.allows_float32, team
    )
    order = np.argsort(scores * np.sign(bounds), kind="stable")
    sums = [beta[problem.groups == group].sum() for group in range(problem.n_groups)]
    ranked = problem.variables.take(order, axis=1)
    ranked[1] = 0
    meet_sums(np.array([0, len(order)]), ranked, problem.groups[order], np.array([sums]))
    beta[order] = ranked[1]
    return computed + solution.kernel_values + more
