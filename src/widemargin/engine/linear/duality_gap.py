"""Shows by the duality gap that a linear problem's weights are right.

The KKT conditions are tested on K beta, which goes through the sum v of the rows times their
coefficients. In a column of size S, rounding puts about 1e-16 C S into v, and so 1e-16 C S^2 into
each score. Weights w that were found in the primal have no such error. For any w, bias and
feasible beta, the primal objective less the dual is

    |w - v|^2 / 2  +  the sum of each variable's gradient times its room to follow it

with the gradients taken from w. Both objectives are within that of the optimum. The error in v now
counts only by its square, and is not multiplied by the rows.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.solver.active_set import ActiveSet
from widemargin.engine.solver.problem import Problem, relative_gap

RELATIVE_GAP = 1e-5
"""The duality gap, over the objective, at which a fit has converged."""
ROUNDING = 2.0**-51
"""What a sum may be off by, over the root of the sum of its squared terms: four roundings."""
_SCORE_ERROR = 1e-12  # of the scores' size: a Model may add the same terms in another order
_SCORE_RESOLUTION = 1e-9  # of the scores' size: a violation below this is not worth insisting on
# In ranking models, the gap counts for this share of the primal objective, and so only breaks ties.
_TIE_SHARE = 1e-4
_CANCELLED_SHARE = 1e-9  # of the sum of the variables' sizes: a smaller sum was meant to be zero


@dataclass(frozen=True, eq=False)
class Certificate:
    """How near some weights and variables are to the optimum."""

    weights: Array
    variables: ActiveSet
    """Surveyed, with the scores of `weights`."""
    primal: float
    gap: float
    """The duality gap, leaving out what the rounding of v could account for."""
    provable_gap: float
    """The duality gap at the worst that rounding allows."""
    excess: float
    """The violation of the KKT conditions by `weights`, over the violation that is allowed."""

    @property
    def shortfall(self) -> float:
        """At most 1 if the model is the optimum, as far as float64 can tell."""
        return self._shortfall(self.gap)

    @property
    def provable_shortfall(self) -> float:
        """At most 1 if anyone can recompute that it is."""
        return self._shortfall(self.provable_gap)

    def rank(self) -> tuple[int, float]:
        """Lower is better: a proved model, then one that is right but for rounding, then any."""
        if self.provable_shortfall <= 1:
            return 0, self.provable_shortfall
        if self.shortfall <= 1:
            return 1, self.provable_shortfall
        if not self.primal + self.gap < math.inf:
            return 3, 0.0
        # Between weights that are as good as each other, the better coefficients decide.
        return 2, self.primal + _TIE_SHARE * min(self.gap, abs(self.primal))

    def _shortfall(self, gap: float) -> float:
        return max(relative_gap(self.primal - gap, gap) / RELATIVE_GAP, self.excess)


@np.errstate(all="ignore")  # Whatever overflows ends as a gap that is not finite.
def certify(
    problem: Problem, beta: Array, point: Array, scores: Array, lift: Array, combined: Array
) -> Certificate:
    """The certificate of a feasible `beta`, and of a `point` of weights and then biases.

    `scores` are the products of the weights with the centred rows, and the kernel adds `lift` to
    each row. `combined` is `ExtendedRows.combine_carefully` of `beta`.
    """
    width, (totals, term_sizes) = len(lift), combined
    weights, lifted = point[:width].copy(), point[:width] * lift
    intercept = float(point[width] - lifted.sum()) if problem.regularized else math.nan
    errors = _SCORE_ERROR * (np.abs(scores) + np.median(np.abs(scores)))
    # A score's terms may be far larger than the score, if two columns nearly cancel.
    column_sizes = term_sizes[:width] / max(float(np.sqrt(np.square(beta).sum())), 1e-300)
    terms = (np.abs(weights) * column_sizes).sum() + np.abs(lifted).sum() + abs(point[width])
    errors += ROUNDING * terms
    scores = scores + lifted.sum()
    variables = problem.variables.copy()
    p, certified_beta, _, _ = variables
    certified_beta[:] = beta
    active = ActiveSet(
        problem.rows,
        variables,
        np.array([scores, errors]),
        problem.groups,
        problem.n_groups,
        intercept,
    )
    active.survey()
    multipliers = np.array(active.multipliers[: problem.n_groups])

    # The misfit is v - w, and the doubt is what rounding may have added to it.
    sums, noise = totals[width:], ROUNDING * term_sizes
    misfit = totals[:width] + lift * sums.sum() - weights
    doubt = noise[:width] + np.abs(lift) * noise[width:].sum()
    primal = np.square(weights).sum() / 2
    if problem.regularized:  # The intercept is the weight of one more feature, which is always 1.
        misfit, doubt = np.append(misfit, sums[0] - intercept), np.append(doubt, noise[width])
        primal += intercept * intercept / 2
    else:
        primal += (multipliers * group_sums(problem)).sum()

    # A variable's loss is its gradient times the bound that the gradient points to.
    gradient = p - scores.repeat(active.sides) - multipliers[problem.groups]
    unfollowed = active.duality_gap(active.multipliers, 1.0)
    primal += (beta * gradient).sum() + unfollowed
    gap = unfollowed + np.square(np.maximum(np.abs(misfit) - doubt, 0)).sum() / 2
    provable_gap = unfollowed + np.square(np.abs(misfit) + doubt).sum() / 2

    size = max(np.abs(p).max(), np.abs(multipliers).max())
    allowed = max(problem.tolerance(active.top, active.bottom), _SCORE_RESOLUTION * size)
    excess = active.gap / allowed
    return Certificate(weights, active, *map(float, (primal, gap, provable_gap, excess)))


def group_sums(problem: Problem) -> Array:
    """The sum that each group keeps. One that is zero but for its rounding is zero."""
    _, beta, _, _ = problem.variables
    sums = np.zeros(problem.n_groups)
    for group in range(problem.n_groups if beta.any() else 0):
        members = beta[problem.groups == group]
        if abs(members.sum()) > _CANCELLED_SHARE * np.abs(members).sum():
            sums[group] = members.sum()
    return sums
