"""Solves many problems over one `Gram`: the small ones together, and the rest one by one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from widemargin.core.arrays import Array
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
_BYTES_A_VALUE = 24  # of a small problem's block, with room for a Newton step
# A smaller problem is mostly Python, so threads would only pass the GIL to and fro.
_THREADED_ROWS = 160

SolveOne = Callable[[int, Problem, Budget, Team], Solution]
"""Solves a problem by itself, given its place in the batch."""
AfterSmall = Callable[[Solutions, Array], None]
"""Told which problems the compiled job has ended, if others remain that may take long."""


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
    unsolved = None
    may_be_small = len(batch.tol) > 1 or len(batch.groups) <= MOST_VARIABLES
    if may_be_small and (lines := gram.line_source()) is not None:
        aim = REGULARIZED_LINEAR_AIM if batch.regularized and gram.is_linear else Problem.aim
        aims = stages(aim, SMALL_PROBLEM_COST, budget.polish)
        allowed = budget.max_steps if max_steps is None else max_steps
        if alone is not None:
            allowed = np.where(alone, 0.0, allowed)
        job = SmallProblems(batch, solutions, lines, MOST_VARIABLES, allowed, aims, budget.relax)
        team.run(job, int(at_once * budget.n_bytes / (_BYTES_A_VALUE * job.largest**2 + 1)))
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
