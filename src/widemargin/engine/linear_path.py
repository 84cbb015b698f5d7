"""Takes a linear problem to its optimum by the proximal point method.

This is the augmented Lagrangian method on the primal (Rockafellar, Math. Oper. Res. 1976). Each
step rounds every hinge off over a band of scores, (hi - lo) / (sigma * weight) wide, and Newton's
method solves that. Variables outside the band are exactly on their bounds, and none violates by
more than the band. The band narrows from step to step, and only the variables near it take part.
"""

from __future__ import annotations

import math

import numpy as np

from .csr import Array
from .linear_newton import ProximalStep
from .linear_rows import ExtendedRows
from .linear_system import NewtonSystem
from .problem import Problem
from .rows import Rows
from .team import Team

_NARROWING = 4.0
_AIM = 0.1  # of the tolerance: the last steps are cheap, and leave the solver nothing to do
_LOOSE_SHARE = 0.3  # of a step's gain, that Newton's method may leave, except in the last step
_MOST_STEPS, _MOST_FAILURES = 60, 3


class ProximalPath:
    """`lift` is what the kernel adds to each of `rows`. The bounds must be finite."""

    def __init__(
        self, rows: Rows, lift: Array, problem: Problem, n_bytes: float, team: Team
    ) -> None:
        self.problem, self.variables = problem, problem.variables.copy()
        _, beta, lo, hi = self.variables
        self.rows = ExtendedRows(rows, problem, n_bytes / 2, team)
        squares = np.repeat(2 * rows.sizes[problem.rows], len(beta) // len(problem.rows))
        self.square = max(float(squares.mean()) + problem.regularized, 1e-100)
        # The scores of unusually long rows move further, so their bands are wider.
        self.stretch = np.sqrt(np.maximum(squares / max(_quantile(squares), self.square / 16), 1))
        self.bound = float((hi - lo).mean())
        weights = np.maximum((hi - lo) / (self.bound * self.stretch), 1e-100)
        self.system = NewtonSystem(
            self.rows, lift, weights, problem.regularized, self.square, n_bytes - self.rows.n_bytes
        )
        self.point, residual = np.zeros(self.rows.size), self.rows.combine(beta)
        if not problem.regularized:
            # The sums are as they must be, and each multiplier is its bias less lift . weights.
            residual[: rows.n_features] += lift * beta.sum()
            residual[rows.n_features :] = 0
        self.step = ProximalStep(self.system, self.variables, self.point, residual)

    def follow(self, band: float) -> None:
        """Start with this band, and leave the point that is reached as the problem's start."""
        p, beta, lo, hi = self.variables
        gradient, chosen = p, np.arange(len(p))
        reach: Array | float = 0.0
        violation, goal, failures = math.inf, 0.0, 0
        for _ in range(_MOST_STEPS):
            last = violation < _NARROWING * goal
            beta[chosen], done = self._take(chosen, gradient, band, goal, last)
            gradient, earlier = p - self.rows.scores(self.point), gradient
            # Positive where a variable violates; otherwise, how far it is from doing so.
            pull = np.copysign(gradient, np.where(gradient > 0, beta < hi, beta > lo) - 0.5)
            violation, before = float(pull.max()), violation
            if not math.isfinite(violation):
                return
            biases = self.point[self.rows.n_features :].tolist()
            goal = _AIM * self.problem.tolerance(biases, biases)
            failures += not done
            if (last and violation <= goal) or failures == _MOST_FAILURES:
                break
            # A narrower band is harder on conjugate gradients, so they keep one while it serves.
            serves = not self.system.factored and violation < 0.6 * before < math.inf
            overlooked = violation > 1.5 * max(band, pull[chosen].max())
            if done and not (serves or overlooked):
                band /= _NARROWING
            # Scores tend to move less than they did in the step before.
            change = np.abs(gradient - earlier)
            change += _quantile(change) * self.stretch
            reach = np.maximum(change, reach) if violation > before else change
            chosen = self._nearest(-pull - reach)
        self.problem.start_from(beta)

    def _take(
        self, chosen: Array, gradient: Array, band: float, goal: float, last: bool
    ) -> tuple[Array, bool]:
        """A step. After the last, the variables must give the point's scores to within `goal`."""
        share = 0.0 if last else _LOOSE_SHARE
        # A sum that is off is made up by one variable, which needs the room for it.
        least_sum = min(goal / self.square, 1e-6 * self.bound)
        least = goal / math.sqrt(self.square)
        return self.step.take(chosen, gradient, self.bound / band, share, least, least_sum)

    def _nearest(self, distances: Array) -> Array:
        """The places of the distances that are not positive, and of enough more to pin down every
        weight."""
        share = min(1 / 16, 64 * self.rows.size / len(distances))
        return np.flatnonzero(distances <= max(0.0, _quantile(distances, share)))


def _quantile(values: Array, share: float = 0.5) -> float:
    """An estimate from a sample. The rows are in the order of their hashes, so any is fair."""
    # An odd stride takes both variables of a regression's rows.
    sample = np.sort(values[:: int(len(values) * share) // 64 | 1])
    return float(sample[int(len(sample) * share)])
