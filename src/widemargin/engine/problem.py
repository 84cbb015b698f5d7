"""The one problem that every formulation becomes, and its solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from .csr import Array

Extremes = Sequence[tuple[float, float]]


@dataclass(eq=False)
class Problem:
    """Maximise p.beta - beta'K beta / 2 over lo <= beta <= hi, keeping each group's sum.

    A row has one variable, or two side by side that share its kernel values. With `regularized`,
    the kernel is K + 1 and there are no sums.
    """

    rows: Array
    """The rows of the `Gram`, in increasing order."""
    variables: Array
    """Four rows: p, a feasible beta to start from, lo and hi."""
    groups: Array
    """Each variable's group, 0 or 1, as uint8."""
    tol: float
    n_groups: int = 1
    regularized: bool = False
    least_margin: float = 0.0
    """If positive, `tol` is in units of the margin, which is half the distance from group 0's
    multiplier up to group 1's. A margin below this value has vanished."""
    sums: Array | None = None
    """K @ beta for each row at the start, above a bound on its error, if they are known."""
    arbitrary: bool = False
    """Whether the start only meets the sums, with no regard to the kernel."""
    aim: float = 0.8
    """The share of the tolerance to solve to. The rest leaves room for rounding."""

    def tolerance(self, top: Sequence[float], bottom: Sequence[float]) -> float:
        """The gap that counts as solved, given each group's extreme gradients."""
        if not self.least_margin:
            return self.tol
        least = min(top[1], bottom[1]) if np.isfinite(top[1]) else bottom[1]
        most = max(top[0], bottom[0]) if np.isfinite(bottom[0]) else top[0]
        if max(top[1], bottom[1]) - min(top[0], bottom[0]) <= 2 * self.least_margin:
            return max(self.tol, 4) * self.least_margin  # It has vanished: nothing to refine.
        return self.tol * max((least - most) / 2, self.least_margin)

    def start_from(self, beta: Array) -> None:
        """Start at a feasible point near `beta`, with the group sums of the present start."""
        _, current, lo, hi = self.variables
        beta = np.clip(beta, lo, hi)
        for group in range(0 if self.regularized else self.n_groups):
            members = np.flatnonzero(self.groups == group)
            shortfall = current[members].sum() - beta[members].sum()
            if abs(shortfall) > 1e-15 * np.abs(beta[members]).sum():
                # Free variables make up the sum first, then those at a bound, then the zeros.
                values = beta[members]
                at_bound = (values == lo[members]) | (values == hi[members])
                members = members[np.argsort(at_bound * 1 + (values == 0), kind="stable")]
                limits = (hi if shortfall > 0 else lo)[members]
                beta[members] = fill(beta[members], limits, shortfall)
        current[:], self.sums, self.arbitrary = beta, None, False


def fill(beta: Array, limits: Array, amount: float) -> Array:
    """Move `beta` to `limits`, first entries first, until its sum has changed by `amount`."""
    reached = np.cumsum(np.abs(limits - beta))
    slack = 1e-14 * abs(amount)
    whole = int(np.searchsorted(reached, abs(amount) + slack, side="right"))
    filled = np.concatenate([limits[:whole], beta[whole:]])
    rest = abs(amount) - (reached[whole - 1] if whole else 0.0)
    if whole < len(beta) and rest > slack:
        filled[whole] += np.copysign(rest, amount)
    return filled


class Outcome(Enum):
    SOLVED = "solved"
    OUT_OF_STEPS = "out of steps"
    OUT_OF_ROUNDS = "out of rounds"
    OUT_OF_PRECISION = "out of precision"


@dataclass(eq=False)
class Solution:
    beta: Array
    coef: Array
    """Each row's coefficient: the sum of its variables."""
    sums: Array
    """K @ coef, above a bound on its error, which away from the margin is that of float32."""
    levels: Sequence[float]
    """Each group's multiplier, or the regularised bias."""
    extremes: Extremes
    """Each group's (top, bottom) gradient, at the worst that rounding allows."""
    violation: float
    objective: float
    outcome: Outcome
    steps: int
    rounds: int
    kernel_values: int
