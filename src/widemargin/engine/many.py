"""Solves many problems over one `Gram`: the small ones together, and the rest one by one."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.audit import passes_audit
from widemargin.engine.gram.grams import Gram
from widemargin.engine.linear.attempts import REGULARIZED_LINEAR_AIM
from widemargin.engine.runtime.costs import SMALL_PROBLEM_COST
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import Batch, Solutions
from widemargin.engine.solver.problem import Problem, Solution
from widemargin.engine.solver.rounds import Budget, stages
from widemargin.engine.solver.small_problems import SmallProblems
from widemargin.engine.solving import solve

MOST_VARIABLES = 700
"""Of a small problem. Above this, float32 gains more than Python costs."""
_MOST_FLOAT32_VARIABLES = 4000
"""Of a small problem with stored float32 lines. Above this, Python costs little beside its steps,
and `Solver` reports their progress."""
# Of the problems that rest on likely bounds, the audit takes so many of the riskiest, and one more.
_RISKIEST_AUDITED = 2
_BYTES_A_VALUE = 24  # of a small problem's block, with room for a Newton step
# A smaller problem is mostly Python, so threads would only pass the GIL to and fro.
_THREADED_ROWS = 160

SolveOne = Callable[[int, Problem, Budget, Team], Solution]
"""Solves a problem by itself, given its place in the batch."""
AfterSmall = Callable[[Solutions, Array], None]
"""Told which problems the compiled job has ended, if others remain that may take long."""


def most_variables(gram: Gram, budget: Budget) -> int:
    """Of a small problem."""
    if not (gram.is_stored and gram.allows_float32):
        return MOST_VARIABLES
    fitting = math.isqrt(int(budget.n_bytes / _BYTES_A_VALUE))
    return min(max(fitting, MOST_VARIABLES), _MOST_FLOAT32_VARIABLES)


def solve_batch(
    batch: Batch,
    gram: Gram,
    budget: Budget,
    team: Team,
    at_once: int = 1,
    solve_one: SolveOne | None = None,
    max_steps: Array | None = None,
    alone: Array | None = None,
    after_small: AfterSmall | None = None,
) -> Solutions:
    """Each problem has the whole `budget`, or its own entry of `max_steps`, and there is memory for
    `at_once` budgets. Those in the mask `alone` go to `solve_one` whatever their size."""
    solutions = Solutions(batch.starts, len(batch.rows), len(batch.groups))
    unsolved, most = None, most_variables(gram, budget)
    lines = gram.line_source() if len(batch) > 1 or len(batch.groups) <= most else None
    if lines is not None:
        aim = REGULARIZED_LINEAR_AIM if batch.regularized and gram.is_linear else Problem.aim
        aims = stages(aim, SMALL_PROBLEM_COST, budget.polish)
        allowed = budget.max_steps if max_steps is None else max_steps
        if alone is not None:
            allowed = np.where(alone, 0.0, allowed)
        job = SmallProblems(batch, solutions, lines, most, allowed, aims, budget.relax)
        team.run(job, int(at_once * budget.n_bytes / (_BYTES_A_VALUE * job.largest**2 + 1)))
        if job.risks is not None:
            _audit(batch, solutions, job.risks, gram, team)
        if not (unsolved := job.left()):
            return solutions
        if after_small is not None and len(ended := np.flatnonzero(solutions.status)):
            after_small(solutions, ended)

    def solve_left(k: int, team: Team) -> None:
        problem = batch.scored_problem(k, gram, team)
        own = budget if max_steps is None else replace(budget, max_steps=int(max_steps[k]))
        found = solve_one(k, problem, own, team) if solve_one else solve(problem, gram, own, team)
        solutions.put(k, batch.places(k), found)

    # If the compiled job did not run, every problem is still to be solved.
    unsolved = unsolved or list(range(len(batch)))
    if len(unsolved) > 1 and np.diff(batch.starts)[unsolved].max() < _THREADED_ROWS:
        at_once = 1
    team.map(solve_left, unsolved, at_once)
    return solutions


def _audit(batch: Batch, solutions: Solutions, risks: Array, gram: Gram, team: Team) -> None:
    """Test some of the problems that rest on likely bounds. If one fails, all are left unsolved."""
    at_risk = np.flatnonzero(~(risks <= 1))
    if not len(at_risk):
        return
    riskiest = at_risk[np.argsort(risks[at_risk], kind="stable")[-_RISKIEST_AUDITED:]]
    for k in sorted({*riskiest.tolist(), int(at_risk[len(at_risk) // 2])}):
        places, _ = batch.places(k)
        rows, coef = batch.rows[places], solutions.coef[places]
        support, scores = coef.nonzero()[0], solutions.bounded_scores[:, places]
        if not passes_audit(gram, rows[support], coef[support], rows, scores, team):
            solutions.status[at_risk] = 0
            return
