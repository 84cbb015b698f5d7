"""The five formulations as the engine's one problem, and their answers from its solution."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import Settings
from widemargin.engine.solver.problem import Outcome, Problem, Solution, fill

from . import shortfalls

# A nu margin this small, against the kernel's spread, is nothing.
_VANISHED = 1e-9


@dataclass(eq=False)
class Machine:
    """One decision function: sum_i coef[i] k(rows[i], x) + intercept, with the `Gram`'s k."""

    rows: Array
    coef: Array
    intercept: float
    unit: float
    """A coefficient's bound, for a weight of 1."""
    scale: float
    """What the problem's variables were multiplied by to give `coef`."""
    objective: float
    violation: float
    steps: int
    rounds: int
    kernel_values: int
    reason: str
    duality_gap: float | None = None
    """The relative duality gap, if that and not the violation shows that it has converged."""
    is_sound: bool = False
    """Whether it is near the optimum, though it stopped short."""
    weights: Array | None = None
    """A linear kernel's weights, if they were found in the primal. They overrule `coef`."""


class Formulation:
    """The problem of `rows`, given their targets (+1 or -1 to classify) and weights.

    `spread` is a typical size of the kernel's variation. If the rows only stand for those of a
    larger problem, `mean_weight` is the mean over that one.
    """

    def __init__(
        self,
        settings: Settings,
        rows: Array,
        targets: Array,
        weights: Array,
        spread: float,
        mean_weight: float | None = None,
    ) -> None:
        self.settings, self._spread = settings, spread
        self._unit = settings.C
        regularized = settings.bias == "regularized"
        sides = 2 if settings.task == "regress" else 1
        groups = np.zeros(len(rows) * sides, np.uint8)
        self.problem = Problem(
            rows, np.zeros((4, len(groups))), groups, settings.solver_tol, 1, regularized
        )
        if settings.task == "outliers":
            self._outliers(weights)
        elif settings.task == "regress":
            self._regression(targets, weights)
        else:
            count = len(rows) if mean_weight is None else float(weights.sum()) / mean_weight
            self._classification(targets, weights, spread, count)

    def _classification(self, signs: Array, weights: Array, spread: float, count: float) -> None:
        problem, nu = self.problem, self.settings.nu
        p, beta, lo, hi = problem.variables
        if nu is not None:
            self._unit = count / float(weights.sum())
        bounds = signs * (self._unit * weights)
        np.minimum(bounds, 0, out=lo)
        np.maximum(bounds, 0, out=hi)
        if nu is None:
            p[:] = signs
            return
        problem.groups[:], problem.n_groups = signs < 0, 2
        problem.arbitrary = True
        problem.least_margin = _VANISHED * spread * min(1.0, nu * count)
        for sign in (1, -1):
            side = signs == sign
            beta[side] = fill(beta[side], bounds[side], sign * nu * count / 2)

    def _regression(self, targets: Array, weights: Array) -> None:
        problem, settings = self.problem, self.settings
        p, beta, lo, hi = problem.variables
        epsilon = settings.epsilon if settings.nu is None else 0.0
        p[::2], p[1::2] = targets - epsilon, targets + epsilon
        hi[::2] = settings.C * weights
        lo[1::2] = -hi[::2]
        if settings.nu is not None:
            # Equal and opposite halves meet both sums with no kernel work.
            problem.groups[1::2], problem.n_groups = 1, 2
            beta[::2] = fill(beta[::2], hi[::2], settings.nu * float(hi.sum()) / 2)
            beta[1::2] = -beta[::2]

    def _outliers(self, weights: Array) -> None:
        assert self.settings.nu is not None
        _, beta, _, hi = self.problem.variables
        total = self.settings.nu * float(weights.sum())
        self._unit = 1.0
        hi[:] = weights
        beta[:], self.problem.arbitrary = fill(beta, hi, total), True
        self.problem.tol *= min(1.0, total)

    def start_from(self, coef: Array) -> None:
        """Start near these coefficients, one a row, in the units of the problem's variables."""
        if self.settings.task == "regress":
            coef = np.repeat(coef, 2)  # each half is clipped to its own side
        self.problem.start_from(coef)

    def machine(
        self,
        solution: Solution,
        suspect: Callable[[], str] = str,
        constant_objective: Callable[[], float] | None = None,
    ) -> Machine:
        """Raises ValueError if rounding has left a useless model. The functions are as in
        `shortfalls.unresolved`, and the second is needed only if the rows stand for others."""
        settings, levels, outcome = self.settings, solution.multipliers, solution.outcome
        scale, intercept, has_margin = 1.0, sum(levels) / len(levels), True
        if settings.task == "outliers":
            intercept = self._boundary(solution, intercept)
        elif self.problem.least_margin:
            margin = (levels[1] - levels[0]) / 2
            if has_margin := margin > self.problem.least_margin:
                scale = 1 / margin
        elif settings.nu is not None and solution.weights is None:
            is_mended = self._mend_sum(solution)
            if outcome == Outcome.SOLVED and not is_mended:
                outcome = Outcome.OUT_OF_PRECISION

        if outcome in (Outcome.OUT_OF_STEPS, Outcome.OUT_OF_ROUNDS):
            reason = shortfalls.capped(outcome, settings)
        elif not has_margin:
            reason = shortfalls.NO_MARGIN
        elif outcome == Outcome.OUT_OF_PRECISION:
            constant_objective = constant_objective or self.problem.constant_objective
            reason = shortfalls.unresolved(solution, constant_objective, settings, suspect)
        else:
            reason = ""
        by_gap = outcome == Outcome.GAP_CLOSED
        support = solution.coef.nonzero()[0]
        return Machine(
            self.problem.rows[support],
            solution.coef[support] * scale,
            intercept * scale,
            self._unit * scale,
            scale,
            solution.objective * scale * scale,
            solution.violation * scale,
            solution.steps,
            solution.rounds,
            solution.kernel_values,
            reason,
            solution.relative_gap if by_gap else None,
            outcome == Outcome.OUT_OF_PRECISION and has_margin and solution.is_sound,
            None if solution.weights is None else solution.weights * scale,
        )

    def _boundary(self, solution: Solution, level: float) -> float:
        """Every row below its bound is on or inside the boundary, so must come out above 0."""
        (top, bottom), tol = solution.extremes[0], self.problem.tol
        if not math.isfinite(top):
            top = level + min(level - bottom, tol)
        elif solution.outcome == Outcome.OUT_OF_PRECISION:
            top = min(top, level + tol + 1e-9 * abs(level))  # Its error bound may be anything.
        intercept = max(level, top)
        return intercept + 1e-6 * tol + 1e-13 * abs(intercept)

    def _mend_sum(self, solution: Solution) -> bool:
        """In nu regression a coefficient is the difference of two halves, whose rounding upsets the
        coefficients' sum. A free one takes up a small error. False if the error is over `tol`."""
        coef, error = solution.coef, solution.coef.sum()
        halves = solution.beta.reshape(-1, 2)
        if not abs(error) * self._spread <= self.problem.tol:
            return False
        # A coefficient's bound is at least as large as either of its halves.
        room = np.minimum(np.abs(coef), np.abs(halves).max(axis=1) - np.abs(coef))
        violation = solution.violation + 2 * abs(error) * self._spread
        if len(room) and room.max() > 2 * abs(error) and violation <= self.problem.tol:
            coef[room.argmax()] -= error
            solution.violation = violation
        return True


def require_feasible_nu(nu: float, totals: Array, classes: Any) -> None:
    """Each class of a pair must carry nu / 2 of the pair's weight."""
    light, heavy = totals.argmin(), totals.argmax()
    most = 2 * totals[light] / (totals[light] + totals[heavy])
    if nu > most * (1 + 1e-14):
        labels = classes.tolist()
        raise ValueError(
            f"The specified nu is infeasible: classes {labels[light]!r} and {labels[heavy]!r} have "
            f"weights {totals[light]:g} and {totals[heavy]:g}, so nu can be at most {most:.6g}, "
            f"not {nu:g}. Lower nu, or use class_weight='balanced'."
        )
