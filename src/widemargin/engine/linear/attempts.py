"""Solves a problem of the linear kernel, by the primal and dual methods in turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from widemargin.engine.gram.grams import FeatureGram
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.active_set import ActiveSet
from widemargin.engine.solver.problem import Outcome, Problem, Solution
from widemargin.engine.solver.rounds import Budget
from widemargin.engine.solver.solver import Solver

from .duality_gap import RELATIVE_GAP
from .gram import LinearGram
from .proximal_path import ProximalPath

Watcher = Callable[[Solver], None]

# With fewer rows than these, or than so many a feature, blocks of the kernel are the smaller
# matrices, and the dual is the quicker way.
_FEW_ROWS, _MANY_ROWS, _ROWS_PER_FEATURE = 400, 4096, 8
# With more sparse features the primal method seldom affords a factor. Then even a modestly large
# column holds it up, and the dual solver too, unless the rows are treated as uneven.
_MOST_FACTORED_FEATURES = 1000
# The dual solver gets this many steps for each variable. A problem that needs more is
# ill-conditioned, which the primal method does not mind.
_DUAL_STEPS = 50
# A regularised bias is usually judged by its primal objective, which every violation adds to. So
# its fit aims at this share of the tolerance.
REGULARIZED_LINEAR_AIM = 0.02
# The first band spans the scores between these quantiles, which leave out the extreme rows.
_BAND_QUANTILES = (0.1, 0.9)


def suits_the_dual(gram: FeatureGram, n_rows: float) -> bool:
    """Whether a problem of so many rows is first given to the dual solver."""
    enough = max(_FEW_ROWS, min(_ROWS_PER_FEATURE * gram.rows.n_features, _MANY_ROWS))
    return n_rows <= enough and not gram.uneven


def solve_linear(
    problem: Problem, gram: LinearGram, budget: Budget, team: Team, watch: Watcher | None
) -> Solution:
    """Try each method in turn until one ends the fit. If none does, the best model stands."""
    if problem.regularized:
        problem.aim = REGULARIZED_LINEAR_AIM
    if gram.uneven and len(problem.rows) < gram.rows.n_rows:
        gram = gram.among(problem.rows)
        n_entries = len(problem.rows) * gram.rows.mean_length
        if gram.uneven and gram.rows.sparse and n_entries < gram.rows.n_features / 2:
            return _solve_narrowed(problem, gram, budget, team, watch)
    attempts = _LinearAttempts(problem, gram, budget, team, watch)
    met = []
    for solution in attempts.in_turn():
        if solution.outcome != Outcome.OUT_OF_PRECISION:
            return attempts.with_all_work(solution)
        met.append(solution)
    return attempts.with_all_work(min(met, key=lambda one: (math.isnan(one.primal), one.primal)))


def _solve_narrowed(
    problem: Problem, gram: LinearGram, budget: Budget, team: Team, watch: Watcher | None
) -> Solution:
    """Each primal step passes over all the weights, and a class pair of text uses few of them."""
    narrow, columns = gram.narrowed(problem.rows, team)
    own_rows = replace(problem, rows=np.arange(len(problem.rows)))
    solution = solve_linear(own_rows, narrow, budget, team, watch)
    if (found := solution.weights) is not None:
        solution.weights = np.zeros(gram.rows.n_features)
        solution.weights[columns] = found
    return solution


class _LinearAttempts:
    """The primal and dual methods on one problem, with one budget between them."""

    def __init__(
        self, problem: Problem, gram: LinearGram, budget: Budget, team: Team, watch: Watcher | None
    ) -> None:
        self.problem, self.gram, self.budget = problem, gram, budget
        self.team, self.watch = team, watch
        self.steps = self.rounds = self.kernel_values = 0
        self.path: ProximalPath | None = None

    def in_turn(self) -> Iterator[Solution]:
        """As a rule the primal method comes near the optimum, and the dual solver finishes and
        checks the KKT conditions. Where it cannot, the primal method goes on and checks the gap."""
        problem, gram = self.problem, self.gram
        if suits_the_dual(gram, len(problem.rows)):
            first_try = self._dual(problem, _DUAL_STEPS * len(problem.groups))
            if first_try.outcome != Outcome.OUT_OF_STEPS or self.steps >= self.budget.max_steps:
                yield first_try

        if gram.rows.sparse and gram.rows.n_features > _MOST_FACTORED_FEATURES:
            self.gram = gram = gram.strictly_judged()
        self.path = path = _followed_path(problem, gram, self._left(), self.team)
        if path is None:
            yield self._dual(problem)
            return
        start = replace(problem, variables=problem.variables.copy())
        if np.isfinite(path.beta).all():
            start.start_from(path.beta)
        dual_can_finish = not path.stiff or _dual_can_finish(start, gram, path, self.team)
        if dual_can_finish and not gram.uneven:
            yield self._dual(start)
        path.max_steps = path.steps + self._left().max_steps
        primal = _close_gap(path, gram, self.team)
        yield primal
        if dual_can_finish and gram.uneven:
            yield self._dual(start)
        elif len(problem.rows) <= _FEW_ROWS and primal.relative_gap > RELATIVE_GAP:
            yield self._dual(problem)  # a last resort, which is cheap on so few rows

    def with_all_work(self, solution: Solution) -> Solution:
        work = self._all_steps(), self.rounds, self.kernel_values
        solution.steps, solution.rounds, solution.kernel_values = work
        return solution

    def _dual(self, problem: Problem, most_steps: int = Budget.max_steps) -> Solution:
        budget = self._left()
        if most_steps < budget.max_steps:
            budget = replace(budget, max_steps=most_steps)
        solution = Solver(problem, self.gram, budget, self.team, self.watch).solve()
        self.steps += solution.steps
        self.rounds += solution.rounds
        self.kernel_values += solution.kernel_values
        return solution

    def _all_steps(self) -> int:
        return self.steps + (0 if self.path is None else self.path.steps)

    def _left(self) -> Budget:
        return self.budget.after(self._all_steps(), self.rounds)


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
            (scores, _), _ = gram.sums(rows, coef, rows, True, team)
            band = float(np.ptp(np.quantile(scores, _BAND_QUANTILES)))
        band = band or max(start.gap, start.gap_error)
    if not band > 0:
        return None
    path = ProximalPath(gram, problem, band, budget, team)
    path.follow()
    return path


def _dual_can_finish(problem: Problem, gram: LinearGram, path: ProximalPath, team: Team) -> bool:
    """Whether the dual solver can finish a stiff problem, with room to spare for its rounding."""
    start = _survey(problem, gram, team)
    tolerance = problem.tolerance(start.top, start.bottom)
    if start.gap > problem.aim * tolerance and (gram.uneven or not path.system.wide):
        return False  # It would crawl, and the path has a quicker way.
    return max(_violation(problem, start) - max(start.gap, 0), start.gap_error) < tolerance / 2


def _violation(problem: Problem, surveyed: ActiveSet) -> float:
    return problem.violation(surveyed.worst_extremes(), surveyed.bias)


def _survey(problem: Problem, gram: LinearGram, team: Team) -> ActiveSet:
    rows, (_, beta, _, _) = problem.rows, problem.variables
    if problem.bounded_scores is None:
        coef = beta.reshape(len(rows), -1).sum(axis=1)
        support = coef.nonzero()[0]
        problem.bounded_scores = gram.sums(rows[support], coef[support], rows, True, team)[0]
    bias = beta.sum() if problem.regularized else math.nan
    start = ActiveSet(
        rows, problem.variables, problem.bounded_scores, problem.groups, problem.n_groups, bias
    )
    start.survey()
    return start


def _close_gap(path: ProximalPath, gram: LinearGram, team: Team) -> Solution:
    """The solution that the path comes to by itself."""
    certificate = path.close_gap()
    active, problem, gap = certificate.variables, path.problem, certificate.gap
    # The violation is that of the coefficients, as in any other fit, with all their rounding.
    rebuilt = _survey(replace(problem, variables=active.variables, bounded_scores=None), gram, team)
    violation = _violation(problem, rebuilt)
    if certificate.excess <= 1 and violation <= problem.tolerance(rebuilt.top, rebuilt.bottom):
        outcome = Outcome.SOLVED
    elif certificate.provable_shortfall <= 1:
        outcome, gap = Outcome.GAP_CLOSED, certificate.provable_gap
    else:
        outcome = Outcome.OUT_OF_STEPS if path.steps >= path.max_steps else Outcome.OUT_OF_PRECISION
    _, beta, _, _ = active.variables
    return Solution(
        beta=beta,
        coef=active.coefficients(),
        bounded_scores=active.bounded_scores,
        multipliers=active.multipliers[: active.n_groups],
        extremes=active.worst_extremes(),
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
