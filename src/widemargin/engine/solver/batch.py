"""Many problems of one form, and their solutions, end to end in flat arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import Gram
from widemargin.engine.runtime.team import Team

from .feasible import meet_sums
from .problem import Outcome, Problem, Solution
from .small_problems import N_FIGURES, SOLVED

_RESCALING_ERROR = 5e-16  # of a variable, once it has been multiplied by a ratio


def totals(values: Array, starts: Array) -> Array:
    """The sum of each problem's values. No problem may be empty."""
    return np.add.reduceat(values, starts[:-1])


def repeated(values: Array, starts: Array) -> Array:
    """Each problem's value, once for each of its entries."""
    return values.repeat(starts[1:] - starts[:-1])


@dataclass(eq=False)
class Batch:
    """Problem k has the rows `rows[starts[k]:starts[k + 1]]`, and one or two variables for each.

    The other fields are those of `Problem`. `tol`, `least_margin` and `start_is_arbitrary` have an
    entry for each problem.
    """

    starts: Array
    rows: Array
    variables: Array
    groups: Array
    tol: Array
    least_margin: Array
    start_is_arbitrary: Array
    n_groups: int = 1
    regularized: bool = False
    known: tuple[Array, Array] | None = None
    """An earlier beta near the start, and its `Problem.bounded_scores`."""

    def __len__(self) -> int:
        return len(self.tol)

    @property
    def sides(self) -> int:
        """The variables that each row has."""
        return len(self.groups) // len(self.rows)

    def places(self, k: int) -> tuple[slice, slice]:
        """Where problem k's rows are, and where its variables are."""
        start, stop, sides = self.starts[k], self.starts[k + 1], self.sides
        return slice(start, stop), slice(sides * start, sides * stop)

    def problem(self, k: int) -> Problem:
        rows, variables = self.places(k)
        return Problem(
            self.rows[rows],
            np.ascontiguousarray(self.variables[:, variables]),
            self.groups[variables],
            float(self.tol[k]),
            self.n_groups,
            self.regularized,
            float(self.least_margin[k]),
            start_is_arbitrary=bool(self.start_is_arbitrary[k]),
        )

    def scored_problem(self, k: int, gram: Gram, team: Team) -> Problem:
        """With the scores of its start, if some are `known`. They carry over, so kernel values are
        needed only for the rows that had to change."""
        problem = self.problem(k)
        if self.known is not None:
            (beta, sums), (places, variables), rows = self.known, self.places(k), problem.rows
            problem.bounded_scores = np.ascontiguousarray(sums[:, places])
            changes = (problem.variables[1] - beta[variables]).reshape(len(rows), -1).sum(axis=1)
            if len(changed := np.flatnonzero(changes)):
                precise = not gram.allows_float32
                more, _ = gram.sums(rows[changed], changes[changed], rows, precise, team)
                problem.bounded_scores = problem.bounded_scores + more
        return problem

    def start_from(self, beta: Array, chosen: Array | None = None) -> None:
        """Start at feasible points near `beta`, with the group sums of the present start. Given the
        mask `chosen`, the other problems start where they did."""
        _, current, lo, hi = self.variables
        starts = self.sides * self.starts
        sums = [totals(current * (self.groups == group), starts) for group in range(self.n_groups)]
        moving = True if chosen is None else repeated(chosen, starts)
        np.copyto(current, np.minimum(np.maximum(beta, lo), hi), where=moving)
        if not self.regularized:
            meet_sums(starts, self.variables, self.groups, np.array(sums).T)
        self.start_is_arbitrary &= False if chosen is None else ~chosen
        self.known = None

    def restart(self, beta: Array, sums: Array) -> None:
        """Start near `beta`, a rescaled solution whose scores are `bounded_scores`."""
        bounds = np.where(beta > 0, self.variables[3], self.variables[2])
        slipped = (beta != bounds) & (np.abs(beta - bounds) <= _RESCALING_ERROR * np.abs(beta))
        if slipped.any():
            # Rescaling left these a rounding away from their bounds. Putting them back moves the
            # scores by less than half their error bound.
            beta, sums = np.where(slipped, bounds, beta), sums.copy()
            upset = np.logical_or.reduceat(slipped, self.sides * self.starts[:-1])
            sums[1] *= repeated(1 + upset / 2, self.starts)
        self.start_from(beta)
        self.known = beta, sums


class _Figure:
    """An attribute that is a row of `figures`. The rows are listed in small_problems.pyx."""

    def __init__(self, row: int) -> None:
        self._row = row

    def __get__(self, solutions: Solutions, owner: type) -> Array:
        row: Array = solutions.figures[self._row]
        return row


class Solutions:
    """The fields of `Solution` for a batch: `beta`, `coef` and `bounded_scores` end to end, and
    the others with an entry for each problem. `top` and `bottom` are the first group's extremes.
    """

    status, first_multiplier, last_multiplier = _Figure(0), _Figure(1), _Figure(2)
    top, bottom, violation = _Figure(3), _Figure(4), _Figure(5)
    objective, steps = _Figure(6), _Figure(7)

    def __init__(self, starts: Array, n_rows: int, n_variables: int) -> None:
        self.starts = starts
        self.beta, self.bounded_scores = np.empty(n_variables), np.empty((2, n_rows))
        self.coef = self.beta if n_variables == n_rows else np.empty(n_rows)
        self.figures = np.zeros((N_FIGURES, len(starts) - 1))
        self.singles: dict[int, Solution] = {}
        """The whole solution of each problem that was solved by itself."""

    @classmethod
    def of(cls, solution: Solution) -> Solutions:
        n_rows = len(solution.coef)
        solutions = cls(np.array([0, n_rows]), n_rows, len(solution.beta))
        solutions.singles[0] = solution
        solutions.beta, solutions.coef, solutions.bounded_scores = (
            solution.beta,
            solution.coef,
            solution.bounded_scores,
        )
        solutions._put_figures(0, solution)
        return solutions

    def put(self, k: int, places: tuple[slice, slice], solution: Solution) -> None:
        rows, variables = places
        self.singles[k] = solution
        self.beta[variables], self.coef[rows] = solution.beta, solution.coef
        self.bounded_scores[:, rows] = solution.bounded_scores
        self._put_figures(k, solution)

    def outcome(self, k: int) -> Outcome:
        if k in self.singles:
            return self.singles[k].outcome
        return Outcome.SOLVED if self.status[k] == SOLVED else Outcome.OUT_OF_STEPS

    def _put_figures(self, k: int, solution: Solution) -> None:
        self.figures[:, k] = (
            SOLVED if solution.outcome == Outcome.SOLVED else 0,
            solution.multipliers[0],
            solution.multipliers[-1],
            *solution.extremes[0],
            solution.violation,
            solution.objective,
            solution.steps,
            solution.rounds,
            solution.kernel_values,
        )
