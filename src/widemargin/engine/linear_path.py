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
_LEAST_SHARE = 1 / 16  # of the variables, that take part in a step
_MOST_STEPS, _MOST_FAILURES = 60, 3


class ProximalPath:
    """`lift` is what the kernel adds to each of `rows`. The bounds must be finite."""

    def __init__(
        self, rows: Rows, lift: Array, problem: Problem, n_bytes: float, team: Team
    ) -> None:
        self.problem = problem
        self.variables = problem.variables.copy()
        _, beta, lo, hi = self.variables
        self.bound = float((hi - lo).mean())
        self.rows = ExtendedRows(rows, problem, n_bytes / 2, team)
        weights = np.maximum((hi - lo) / self.bound, 1e-100)
        self.system = NewtonSystem(
            self.rows, lift, weights, problem.regularized, n_bytes - self.rows.n_bytes
        )
        self.point, residual = np.zeros(self.rows.size), self.rows.combine(beta)
        if not problem.regularized:
            # The sums are as they must be, and each multiplier is its bias less lift . weights.
            residual[: rows.n_features] += lift * beta.sum()
            residual[rows.n_features :] = 0
        self.step = ProximalStep(self.system, self.variables, self.point, residual)
        self.length = math.sqrt(max(2 * float(rows.sizes[problem.rows].mean()), 1e-100))

    def follow(self, band: float) -> None:
        """Start with this band, and leave the point that is reached as the problem's start."""
        p, beta, lo, hi = self.variables
        gradient, chosen = p, np.arange(len(p))
        reach: Array | float = 0.0
        violation, goal, failures = math.inf, 0.0, 0
        for _ in range(_MOST_STEPS):
            last = violation < _NARROWING * goal
            share, sigma = 0.0 if last else _LOOSE_SHARE, self.bound / band
            beta[chosen], done = self.step.take(chosen, gradient, sigma, share, goal, self.length)
            gradient, earlier = p - self.rows.scores(self.point), gradient
            pull = np.where(np.where(gradient > 0, beta < hi, beta > lo), 1.0, -1.0)
            pull *= np.abs(gradient)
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
            if done and violation < 1.5 * band and not serves:
                band /= _NARROWING
            # Scores tend to move less than they did in the step before.
            change = np.abs(gradient - earlier)
            reach = np.maximum(change + change.mean(), reach if violation > before else 0.0)
            chosen = _nearest(-pull - reach)
        self.problem.start_from(beta)


def _nearest(distances: Array) -> Array:
    """The places of the distances that are not positive, or else of the least share of them."""
    sample = np.sort(distances[:: len(distances) // 512 + 1])
    return np.flatnonzero(distances <= max(0.0, sample[int(len(sample) * _LEAST_SHARE)]))
