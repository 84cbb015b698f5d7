"""The one problem that every formulation becomes, and its solution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from widemargin.core.arrays import Array

from .active_set import kkt_violation
from .feasible import meet_sums
from .small_problems import margin_tolerance

Extremes = Sequence[tuple[float, float]]
"""Each group's top and bottom gradient. optimality.pxd defines them."""

SOUND_GAP = 1e-3
"""A relative duality gap up to this is no more than a converged fit may have at the default tol."""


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
    bounded_scores: Array | None = None
    """Two rows, if they are known: the scores K @ beta at the start, and bounds on their errors."""
    start_is_arbitrary: bool = False
    """Whether the start only meets the sums, with no regard to the kernel."""
    aim: float = 0.8
    """The share of the tolerance to solve to. The rest leaves room for rounding."""

    @property
    def start(self) -> Array:
        """The beta to start from, as a view of `variables`."""
        beta: Array = self.variables[1]
        return beta

    def tolerance(self, top: Sequence[float], bottom: Sequence[float]) -> float:
        """The gap that counts as solved, given each group's extreme gradients."""
        if not self.least_margin:
            return self.tol
        return margin_tolerance(self.tol, self.least_margin, top[0], bottom[0], top[1], bottom[1])

    def violation(self, extremes: Extremes, bias: float) -> float:
        """The KKT violation. `bias` counts only if it is regularised."""
        return kkt_violation(extremes, bias if self.regularized else math.nan)

    def constant_objective(self) -> float:
        """The primal objective of the best model whose decision value is a constant.

        The best constant is the p at which the variables meet their sum, if they go from lo to hi
        one by one, in order of falling p.
        """
        total = 0.0
        for group in range(self.n_groups):
            p, beta, lo, hi = variables = self.variables[:, self.groups == group]
            order = np.argsort(-p)
            sums = lo.sum() + np.append(0, np.cumsum((hi - lo)[order]))
            # A regularised bias is itself the sum.
            wanted = p[order] if self.regularized else beta.sum()
            crossing = min(int(np.count_nonzero(sums[1:] < wanted)), len(p) - 1)
            constant = p[order[crossing]]
            if self.regularized:
                constant = np.clip(constant, sums[crossing], sums[crossing + 1])
            total += constant_loss(variables, constant)
            total += constant * (constant / 2 if self.regularized else beta.sum())
        return float(total)

    def start_from(self, beta: Array) -> None:
        """Start at a feasible point near `beta`, with the group sums of the present start."""
        _, current, lo, hi = self.variables
        sums = [current[self.groups == group].sum() for group in range(self.n_groups)]
        current[:], self.bounded_scores, self.start_is_arbitrary = (
            np.clip(beta, lo, hi),
            None,
            False,
        )
        if not self.regularized:
            meet_sums(np.array([0, len(beta)]), self.variables, self.groups, np.array([sums]))


def constant_loss(variables: Array, value: float) -> float:
    """The loss if every decision value is `value`: max(lo g, hi g) for each g = p - value."""
    p, _, lo, hi = variables
    return float(np.maximum(lo * (p - value), hi * (p - value)).sum())


def relative_gap(dual: float, gap: float) -> float:
    """A duality gap, over the smaller of the two objectives' sizes."""
    objective = min(abs(dual), abs(dual + gap))
    return gap / objective if objective > 0 and gap < math.inf else math.inf


class Outcome(Enum):
    SOLVED = "solved"
    GAP_CLOSED = "solved, as the duality gap shows"
    OUT_OF_STEPS = "out of steps"
    OUT_OF_ROUNDS = "out of rounds"
    OUT_OF_PRECISION = "out of precision"


@dataclass(eq=False)
class Solution:
    beta: Array
    coef: Array
    """Each row's coefficient: the sum of its variables."""
    bounded_scores: Array
    """Two rows: the scores K @ coef, and bounds on their errors. Away from the margin, those are
    float32's."""
    multipliers: Sequence[float]
    """Each group's multiplier, or the regularised bias."""
    extremes: Extremes
    """Each group's (top, bottom) gradient, at the worst that rounding allows."""
    violation: float
    objective: float
    outcome: Outcome
    steps: int
    rounds: int
    kernel_values: int
    primal: float = math.nan
    """The primal objective of the model that this solution gives. It and `duality_gap` serve to
    judge a fit that falls short, so they may be left out of one that is solved. Not with two
    groups: nu regression can still fall short when its formulation checks the sums."""
    duality_gap: float = math.inf
    """`primal` less the dual objective, with an allowance for the rounding of the scores."""
    weights: Array | None = None
    """A linear kernel's weights, if they were found in the primal. They then give the scores."""

    @property
    def relative_gap(self) -> float:
        return relative_gap(self.objective, self.duality_gap)

    @property
    def is_sound(self) -> bool:
        """Whether the model is near the optimum, converged or not."""
        return self.relative_gap <= SOUND_GAP
