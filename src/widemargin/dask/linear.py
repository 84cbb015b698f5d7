"""The linear kernel on rows that stay on the workers, by chunking (Vapnik 1982).

The client solves the problem of the rows that it holds, and sends the weights to the workers. They
hand over some of the rows that those weights do not clear, and so on until there are none. Every
other row then has a coefficient of zero and meets its conditions, so the solution is the whole
problem's. Only weights are sent, so raw timestamps and amounts lose nothing on the way.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from operator import methodcaller as call

import numpy as np

from widemargin.core.arrays import Array, Matrix
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.problem import Outcome, Problem, Solution
from widemargin.engine.solver.rounds import Budget
from widemargin.engine.solving import solve

from .coordinator import starting_shares
from .messages import Candidates, ProblemSpec
from .pool import WorkerPool

FIRST_ROWS = 4096
"""The rows of the first round, and the fewest that the workers may hand over in a later one."""


class Chunking:
    """Solves the problem of `spec`. `outline` is that problem with each class as one row."""

    def __init__(
        self,
        pool: WorkerPool,
        spec: ProblemSpec,
        outline: Problem,
        budget: Budget,
        team: Team,
        gauge: Callable[[Problem, float, float | None], None] | None,
    ) -> None:
        self.pool, self.spec, self.outline = pool, spec, outline
        self.budget, self.team, self.gauge = budget, team, gauge
        self.held: Candidates | None = None
        self.steps = self.rounds = self.kernel_values = 0

    def rows(self, entries: Array) -> tuple[Array, Matrix]:
        """Some rows of the solution: their places in X, and their features."""
        assert self.held is not None
        return self.held.numbers[entries], self.held.vectors[entries]

    def solve(self) -> Solution:
        """Its `coef` and `beta` are those of the rows held. After a loss, call this again."""
        self.pool.ask(call("open", self.spec))
        if self.held is None:
            quota = FIRST_ROWS // len(self.pool) + 1
            starting = call("hand_over_start", starting_shares(self.outline), quota)
            self.held = Candidates.joined(self.pool.ask(starting))
        while True:
            held = self.held
            solution, weights = self._solve(held)
            # The rows held may double in a round, so the rounds are few.
            quota = max(FIRST_ROWS, len(held.numbers)) // len(self.pool) + 1
            _, errors = solution.bounded_scores
            multipliers, error = np.array(solution.multipliers), float(errors.max())
            asking = call("hand_over_violators", held.numbers, weights, multipliers, error, quota)
            offers, violations = zip(*self.pool.ask(asking), strict=True)
            self.pool.losses = 0
            if not any(len(offer.numbers) for offer in offers):
                return solution
            violation = solution.violation + 2 * max(violations)
            if self.steps >= self.budget.max_steps:
                return replace(solution, outcome=Outcome.OUT_OF_STEPS, violation=violation)
            if self.rounds >= self.budget.max_rounds:
                return replace(solution, outcome=Outcome.OUT_OF_ROUNDS, violation=violation)
            self.held = Candidates.joined([held, *offers])
            if self.gauge is not None:
                self.gauge(self.outline, violation, None)

    def _solve(self, held: Candidates) -> tuple[Solution, Array]:
        """The solution, which is also kept as the next one's start, and its weights."""
        rows = np.arange(len(held.numbers))
        gram = self.spec.coordinates.gram(SourceRows(held.vectors, rows, True), self.team)
        assert isinstance(gram, LinearGram)
        problem = replace(self.outline, rows=rows, variables=held.variables, groups=held.groups)
        solution = solve(problem, gram, self.budget.after(self.steps, self.rounds), self.team)
        problem.start[:] = solution.beta  # It shares `held`'s variables.
        self.steps += solution.steps
        self.rounds += max(solution.rounds, 1)
        self.kernel_values += solution.kernel_values
        weights = solution.weights
        if weights is None:
            weights = gram.weights(rows, solution.coef, np.array([0, len(rows)]), self.team)[0]
        solution.steps, solution.rounds = self.steps, self.rounds
        solution.kernel_values = self.kernel_values
        return solution, weights
