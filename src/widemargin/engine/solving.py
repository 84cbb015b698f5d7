"""Solves one problem, by the method that suits its kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .active_set import ActiveSet
from .grams import Gram
from .linear import LinearGram
from .linear_gap import RELATIVE_GAP
from .linear_path import ProximalPath
from .problem import Outcome, Problem, Solution
from .rounds import Budget
from .seeding import seed
from .solver import Solver
from .team import Team

Watcher = Callable[[Solver], None]

# With fewer rows than these, or than so many a feature, blocks of the kernel are the smaller
# matrices, and the dual is the quicker way.
_FEW_ROWS, _MANY_ROWS, _ROWS_PER_FEATURE = 400, 4096, 8


def solve(
    problem: Problem, gram: Gram, budget: Budget, team: Team, watch: Watcher | None = None
) -> Solution:
    """`watch` is called after every round of the dual solver."""
    if isinstance(gram, LinearGram):
        return _solve_linear(problem, gram, budget, team, watch)
    seeding = 0
    if problem.arbitrary and problem.sums is None and not budget.is_capped:
        seeding = seed(problem, gram.uncached, budget, team)
    solution = Solver(problem, gram, budget, team, watch).solve()
    solution.kernel_values += seeding
    return solution


def _solve_linear(
    problem: Problem, gram: LinearGram, budget: Budget, team: Team, watch: Watcher | None
) -> Solution:
    """Approach the optimum in the primal, and let the dual solver finish and check the KKT
    conditions. Where float64 cannot resolve those, finish in the primal and check the gap."""
    if problem.regularized:
        # This form is usually judged by its primal objective, which every violation adds to.
        problem.aim = 0.02
    enough = max(_FEW_ROWS, min(_ROWS_PER_FEATURE * gram.rows.n_features, _MANY_ROWS))
    path = primal = None
    if gram.uneven or (len(problem.rows) > enough and not budget.is_capped):
        path = _followed_path(problem, gram, budget, team)
    if path is not None:
        start = replace(problem, variables=problem.variables.copy())
        start.start_from(np.nan_to_num(path.beta))
        suits_the_dual = _suits_the_dual(start, gram, team)
        if gram.uneven or not suits_the_dual:
            primal = _close_gap(path, gram, team)
            # The dual solver is worth a try if it has little left to do, or if it has few rows and
            # the weights are in doubt.
            in_doubt = primal.relative_gap > RELATIVE_GAP
            worth_trying = suits_the_dual or (in_doubt and len(problem.rows) <= _FEW_ROWS)
            if primal.outcome != Outcome.OUT_OF_PRECISION or not worth_trying:
                return primal
        budget = replace(budget, max_steps=budget.max_steps - path.steps)
        if suits_the_dual:
            problem = start

    best = dual = Solver(problem, gram, budget, team, watch).solve()
    if dual.outcome == Outcome.OUT_OF_PRECISION:
        budget = replace(budget, max_steps=budget.max_steps - dual.steps)
        if path := path or _followed_path(problem, gram, budget, team):
            primal = primal or _close_gap(path, gram, team)
            if primal.outcome != Outcome.OUT_OF_PRECISION or not dual.primal < primal.primal:
                best = primal
    steps = dual.steps + (0 if path is None else path.steps)
    return replace(best, steps=steps, rounds=dual.rounds, kernel_values=dual.kernel_values)


def _followed_path(
    problem: Problem, gram: LinearGram, budget: Budget, team: Team
) -> ProximalPath | None:
    """None if the start is already the optimum."""
    p, beta, _, _ = problem.variables
    band = float(np.ptp(p))
    if problem.regularized and not band:
        band = float(np.abs(p).max())
    if beta.any():
        start = _survey(problem, gram, team)
        if _violation(problem, start) <= problem.tolerance(start.top, start.bottom):
            return None
        if not band and gram.uneven:
            # Without targets the start's own scores set the scale, but no far row must.
            rows = problem.rows[near := gram.nearness(problem.rows) == 1]
            coef = start.coefficients()[near]
            scores = gram.sums(rows, coef, rows, True, team)[0][0]
            band = float(np.ptp(np.quantile(scores, [0.1, 0.9])))
        band = band or max(start.gap, start.blur)
    if not band > 0:
        return None
    path = ProximalPath(gram, problem, band, budget, team)
    path.follow()
    return path


def _suits_the_dual(problem: Problem, gram: LinearGram, team: Team) -> bool:
    """Whether the dual solver can finish from here, with room to spare for its rounding."""
    start = _survey(problem, gram, team)
    tolerance = problem.tolerance(start.top, start.bottom)
    if gram.uneven and start.gap > problem.aim * tolerance:
        return False  # It would crawl, since the kernel's values hardly show the small columns.
    return max(_violation(problem, start) - max(start.gap, 0), start.blur) < tolerance / 2


def _violation(problem: Problem, surveyed: ActiveSet) -> float:
    return problem.violation(surveyed.certain_extremes(), surveyed.level)


def _survey(problem: Problem, gram: LinearGram, team: Team) -> ActiveSet:
    rows, beta = problem.rows, problem.variables[1]
    if problem.sums is None:
        coef = beta.reshape(len(rows), -1).sum(axis=1)
        support = coef.nonzero()[0]
        problem.sums = gram.sums(rows[support], coef[support], rows, True, team)[0]
    level = beta.sum() if problem.regularized else math.nan
    start = ActiveSet(
        rows, problem.variables, problem.sums, problem.groups, problem.n_groups, level
    )
    start.survey()
    return start


def _close_gap(path: ProximalPath, gram: LinearGram, team: Team) -> Solution:
    """The solution that the path comes to by itself."""
    certificate = path.close_gap()
    active, problem, gap = certificate.variables, path.problem, certificate.gap
    # The violation is that of the coefficients, as in any other fit, with all their rounding.
    rebuilt = _survey(replace(problem, variables=active.variables, sums=None), gram, team)
    violation = _violation(problem, rebuilt)
    if certificate.excess <= 1 and violation <= problem.tolerance(rebuilt.top, rebuilt.bottom):
        outcome = Outcome.SOLVED
    elif certificate.provable_shortfall <= 1:
        outcome, gap = Outcome.GAP_CLOSED, certificate.provable_gap
    else:
        outcome = Outcome.OUT_OF_STEPS if path.steps >= path.max_steps else Outcome.OUT_OF_PRECISION
    return Solution(
        beta=active.variables[1],
        coef=active.coefficients(),
        sums=active.sums,
        levels=active.levels[: active.n_groups],
        extremes=active.certain_extremes(),
        violation=violation,
        objective=certificate.primal - certificate.gap if gap < math.inf else rebuilt.objective(),
        outcome=outcome,
        steps=path.steps,
        rounds=0,
        kernel_values=0,
        primal=certificate.primal,
        duality_gap=gap,
        weights=certificate.weights,
    )
