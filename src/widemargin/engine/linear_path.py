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
from .linear_watch import Watch
from .packs import value_cost
from .problem import Problem
from .rows import Rows
from .team import Team

_NARROWING = 4.0
_AIM = 0.1  # of the tolerance: the last steps are cheap, and leave the solver nothing to do
_LOOSE_SHARE = 0.3  # of a step's gain, that Newton's method may leave, except in the last step
_RUNAWAY = 30.0  # times the violation before, that makes a step worth taking back
_BLOCK_SIZE = 5000  # about the most variables that the solver takes at once
_MOST_STEPS, _MOST_FAILURES = 60, 3


class ProximalPath:
    """`lift` is what the kernel adds to each of `rows`. `band` is the first step's."""

    def __init__(
        self, rows: Rows, lift: Array, problem: Problem, band: float, n_bytes: float, team: Team
    ) -> None:
        self.problem, self.variables = problem, problem.variables.copy()
        _, beta, lo, hi = self.variables
        self.rows = ExtendedRows(rows, problem, n_bytes / 2, team)
        squares = np.repeat(2 * rows.sizes[problem.rows], len(beta) // len(problem.rows))
        mean_square = max(float(squares.mean()), 1e-100)
        self.square = mean_square + problem.regularized
        # The scores of unusually long rows move further, so their bands are wider.
        usual = max(np.partition(squares, len(beta) // 2)[len(beta) // 2], self.square / 16)
        stretch = np.sqrt(np.maximum(squares / usual, 1))
        self.value_cost = value_cost(rows, True)
        # A hard margin needs a hinge too. Variables that get this far are beyond float64's reach.
        far = max(1e16 * band / mean_square, float(np.abs(beta).max()))
        np.clip(self.variables[2:], -far, far, out=self.variables[2:])
        self.bound = float((hi - lo).mean())
        weights = np.maximum((hi - lo) / (self.bound * stretch), 1e-100)
        self.system = NewtonSystem(
            self.rows, lift, weights, problem.regularized, self.square, n_bytes - self.rows.n_bytes
        )
        # However large C is, the first system must be one that can be solved.
        condition = 1.0 if self.system.wide else 1e10
        self.first_band = max(band, self.bound * self.square / condition)
        self.point, residual = np.zeros(self.rows.size), self.rows.combine(beta)
        if not problem.regularized:
            # The sums are as they must be, and each multiplier is its bias less lift . weights.
            residual[: rows.n_features] += lift * beta.sum()
            residual[rows.n_features :] = 0
        self.step = ProximalStep(self.system, self.variables, self.point, residual)
        self.state = beta, self.point, residual
        self.watch = Watch(self.rows, self.variables, stretch)

    def follow(self) -> None:
        """Leave the variables that are reached as the problem's start."""
        watch, band, goal, failures = self.watch, self.first_band, 0.0, 0
        for _ in range(_MOST_STEPS):
            before, spent = watch.violation, self.rows.cost
            last = before < _NARROWING * goal
            saved = [array.copy() for array in self.state]
            done = self._take(band, goal, last)
            watch.update(self.point, False)
            if watch.violation == math.inf:
                return
            if watch.violation > _RUNAWAY * max(band, before, watch.chosen_violation):
                # Only held variables stood in the way of some weight. Go back, and take them in.
                for array, copy in zip(self.state, saved, strict=True):
                    array[:] = copy
                watch.update(self.point, True)
                continue
            biases = self.point[self.rows.n_features :].tolist()
            goal = _AIM * self.problem.tolerance(biases, biases)
            failures += not done
            if (last and watch.violation <= goal) or failures == _MOST_FAILURES:
                break
            if self.system.wide and self._blocks_are_cheaper(self.rows.cost - spent):
                break
            # A narrower band is harder on conjugate gradients, so they keep one while it serves.
            serves = not self.system.factored and watch.violation < 0.6 * before < math.inf
            overlooked = watch.violation > 1.5 * max(band, watch.chosen_violation)
            if done and not (serves or overlooked):
                band /= _NARROWING
        self.problem.start_from(self.variables[1])

    def _blocks_are_cheaper(self, step_cost: float) -> bool:
        """Whether the solver's few kernel blocks would cost less than the many steps to come,
        which get dearer for conjugate gradients as the band narrows."""
        count = len(self.watch.chosen)
        return count <= _BLOCK_SIZE and 10 * step_cost > (count + 500) ** 2 * self.value_cost

    def _take(self, band: float, goal: float, last: bool) -> bool:
        """A step. After the last, the variables must give the point's scores to within `goal`."""
        share, least = 0.0 if last else _LOOSE_SHARE, goal / math.sqrt(self.square)
        # A sum that is off is made up by one variable, which needs the room for it.
        least_sum = min(goal / self.square, 1e-6 * self.bound)
        watch, sigma = self.watch, self.bound / band
        return self.step.take(watch.chosen, watch.gradient, sigma, share, least, least_sum)
