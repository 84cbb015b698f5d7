"""Solves one problem, by the method that suits its kernel."""

from __future__ import annotations

from widemargin.engine.gram.grams import Gram
from widemargin.engine.linear.attempts import Watcher, solve_linear
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.problem import Problem, Solution
from widemargin.engine.solver.rounds import Budget
from widemargin.engine.solver.seeding import seed
from widemargin.engine.solver.solver import Solver


def solve(
    problem: Problem, gram: Gram, budget: Budget, team: Team, watch: Watcher | None = None
) -> Solution:
    """`watch` is called after every round of the dual solver."""
    if isinstance(gram.source, LinearGram):
        return solve_linear(problem, gram.source, budget, team, watch)
    # The sums of a nu form rule out a start at zero, so a sample's solution suggests a better one.
    seeding_values = 0
    if problem.start_is_arbitrary and problem.bounded_scores is None:
        seeding_values = seed(problem, gram.uncached, budget, team)
    solution = Solver(problem, gram, budget, team, watch).solve()
    solution.kernel_values += seeding_values
    return solution
