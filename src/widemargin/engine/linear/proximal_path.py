"""Takes a linear problem to its optimum by the proximal point method.

This is the augmented Lagrangian method on the primal (Rockafellar, Math. Oper. Res. 1976). Each
step rounds every hinge off over a band of scores, (hi - lo) / (sigma * weight) wide, and Newton's
method solves that. Variables outside the band are exactly on their bounds, and none violates by
more than the band. The band narrows from step to step, and only the variables near it take part.

Newton's method does not mind the columns' scales, so raw timestamps and amounts cost no digits.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.packs import value_cost
from widemargin.engine.runtime.costs import target_scale
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.problem import Problem
from widemargin.engine.solver.rounds import Budget

from .duality_gap import ROUNDING, Certificate, certify, group_sums
from .gram import LinearGram
from .interior_point import solve_in_the_interior
from .newton_system import NewtonSystem
from .primal_rows import ExtendedRows
from .proximal_step import ProximalStep
from .watch import Watch

# The band narrows by this factor a step. More takes fewer steps, each with more Newton steps.
_NARROWING = 4.0
_LEAP = 1000.0  # the narrowing where the band lies between the scales of two uneven columns
_BAND_AFTER_LEAP = 100  # times the violation: a leap stops there, so that it does not overshoot
# A band is kept while the violation is this many times wider. Under conjugate gradients it is also
# kept while each step brings the violation below this share of the last.
_LAGGING, _STILL_GAINING = 1.5, 0.6
_AIM = 0.1  # of the tolerance: the last steps are cheap, and leave the solver nothing to do
# Newton's method may leave this share of a step's gain, except in the last step. On uneven rows a
# gain that is small in one column's units is large in another's, so it may leave next to nothing.
_LOOSE_SHARE, _UNEVEN_SHARE = 0.3, 1e-12
_RUNAWAY = 30.0  # times the violation before, that makes a step worth taking back
_BLOCK_SIZE = 5000  # about the most variables that the solver takes at once
# Its blocks are weighed against this many more steps, and take in this many more variables than a
# step does. More steps hand over to it sooner, and more variables later.
_STEPS_TO_COME, _EXTRA_VARIABLES = 10, 500
_FEW_WEIGHTS = 64  # up to which a Newton step, or a pass, for each weight is affordable
# The first system's condition number may be this, with few weights and with many. A larger one
# skips proximal steps, but the first then takes more Newton steps.
_FEW_WEIGHTS_CONDITION, _MANY_WEIGHTS_CONDITION = 1e10, 100.0
# A problem is stiff if its terms can add up to this many bands, which leaves a score five digits.
_STIFF = 1e11
# A hard margin needs a hinge too. Its variables are beyond float64's reach once their terms are
# this many times the scores. Finite bounds are cut only so that no square overflows.
_HARD_MARGIN_REACH, _FINITE_REACH = 1e16, 1e50
_MOST_STEPS = 150  # of either loop: far more than narrowing the band across float64's digits takes
_MOST_FAILURES = 3  # of Newton's method, after which the interior point method is the quicker
_SUM_SHARE = 1e-6  # of the mean distance between bounds: what a step may leave a group's sum off by
# The usual squared length is the median, but at least this share of the mean. Otherwise, where most
# rows are all but empty, the rest would be taken for outliers and move slowly.
_LEAST_USUAL_SHARE = 1 / 16
# A column hides the gap if its squared noise is over this share of the objective, a hundredth of
# the gap that is allowed. Such columns are dependent if they are so to within this share.
_HIDING_SHARE, _DEPENDENT_SHARE = 1e-7, 1e-12
_LEAST_SHORTFALL = _AIM / 100  # below which only the rounding of the coefficients is left
_FAR_LAG = 100  # a far row whose rate has just grown by more than this has yet to catch up
_MOST_IDLE_STEPS = 12  # that may go by without halving the duality gap or the violation
_FAR_GROWTH = 1e6  # how much larger the variable of a far row may get in one step
# With a huge C, the duality gap closes only once rounding leaves no row inside its margin. Weights
# that are longer by one of these shares see to that, and hardly change anything else.
_CLEARANCES = (2e-10, 2e-7)


class ProximalPath:
    """`band` is the first step's. It takes at most `budget.max_steps` Newton steps."""

    def __init__(
        self, gram: LinearGram, problem: Problem, band: float, budget: Budget, team: Team
    ) -> None:
        self.problem, self.variables = problem, problem.variables.copy()
        self.lift, self.uneven, self.max_steps = gram.lift, gram.uneven, budget.max_steps
        self.solves_closely = gram.uneven and not gram.is_mild
        _, self.beta, lo, hi = self.variables
        self.sides = len(self.beta) // len(problem.rows)
        self.rows = rows = ExtendedRows(gram.rows, problem, budget.n_bytes / 2, team)
        self.value_cost = target_scale(True) * value_cost(gram.rows, True)
        mean_square, stretch = self._measure_rows(gram)
        square = mean_square + problem.regularized
        self.longest_square = 2 * gram.rows.largest_size if gram.uneven else square

        reach = _HARD_MARGIN_REACH if np.isinf([lo, hi]).any() else _FINITE_REACH
        far = max(reach * band / mean_square, float(np.abs(self.beta).max()))
        for bounds in (lo, hi):
            np.clip(bounds, -far, far, out=bounds)
        self.bound = float((hi - lo).mean())
        self.weights = np.maximum((hi - lo) / (self.bound * stretch), 1e-100)
        nearness = gram.nearness(problem.rows).repeat(self.sides) if gram.uneven else np.empty(0)
        self.far = np.flatnonzero(nearness < 1)
        self.far_nearness, self.far_weights = nearness[self.far], self.weights[self.far]
        self.far_rows_lag = False
        self._weigh_far_rows()

        n_bytes = budget.n_bytes - rows.n_bytes
        self.system = NewtonSystem(
            rows, gram.lift, self.weights, problem.regularized, square, n_bytes, gram.uneven
        )
        # However large C is, the first system must be one that can be solved. Newton's method may
        # need a step for each weight, so with many it starts where the hinges are all but flat.
        if self.system.wide:
            condition = 1.0
        elif rows.size <= _FEW_WEIGHTS:
            condition = _FEW_WEIGHTS_CONDITION
        else:
            condition = _MANY_WEIGHTS_CONDITION
        self.score_size, self.band = band, max(band, self.bound * square / condition)
        if gram.uneven:  # The variables may end as small as the large columns are large.
            long_square = 2 * float(np.median(gram.rows.sizes))
            self.band = max(self.band, self.bound * long_square / _FEW_WEIGHTS_CONDITION)
        self.point, self.residual, self.noise = np.zeros((3, rows.size))
        self.sums = group_sums(problem)
        # Only the residual of a stiff problem has rounding that matters.
        self.stiff = gram.uneven or self.bound * square * len(self.beta) > _STIFF * band
        self.failures, self.tried_interior = 0, False
        if self.beta.any():
            self._refresh()
        self.step = ProximalStep(self.system, self.variables, self.point, self.residual, self.noise)
        self.watch = Watch(rows, self.variables, stretch)

    @property
    def steps(self) -> int:
        return self.step.n_steps

    def follow(self) -> None:
        """Go on until the violation is well within the tolerance, or until progress is slow."""
        watch, goal = self.watch, 0.0
        for _ in range(_MOST_STEPS):
            last, spent = watch.violation < _NARROWING * goal, self.rows.cost
            kept = self._advance(goal, last)
            if self._is_over():
                break
            if self.failures >= _MOST_FAILURES:
                self._try_interior()
                break
            if self.stiff:
                self._refresh()
            if not kept:
                continue
            biases = self.point[self.rows.n_features :].tolist()
            goal = _AIM * self.problem.tolerance(biases, biases)
            if last and watch.violation <= goal:
                break
            if self.system.wide and self._blocks_are_cheaper(self.rows.cost - spent):
                break

    def close_gap(self) -> Certificate:
        """Go on until the duality gap is closed. Failing that, gives the best model met."""
        best = latest = self._certify()
        least, idle = math.inf, 0
        for _ in range(_MOST_STEPS):
            if latest.provable_shortfall <= _AIM:
                break
            # Once all that is left is the rounding of the coefficients, no step can help.
            shortfall = max(latest.shortfall, _LEAST_SHORTFALL)
            if shortfall < least / 2:
                least, idle = shortfall, 0
            elif not self.far_rows_lag:
                idle += 1
            if self._is_over():
                break
            if idle <= _MOST_IDLE_STEPS:
                self._advance(0.0, True)
            elif best.shortfall > 1 and self._try_interior():
                least, idle = math.inf, 0
            else:
                break
            latest = self._certify()
            best = min(best, latest, key=Certificate.rank)
        if best.provable_shortfall > 1 and self._rounding_hides_a_direction(best):
            return replace(best, gap=best.provable_gap)
        return best

    def _rounding_hides_a_direction(self, certificate: Certificate) -> bool:
        """Whether the columns in which rounding hides the gap are all but dependent.

        Rounding the variables then cannot account for the misfit in each. With the same fill value
        in two columns, what matters is their difference, and that is never seen.
        """
        width, (_, beta, _, _) = self.rows.n_features, certificate.variables.variables
        hiding = self.noise[:width] ** 2 > _HIDING_SHARE * abs(certificate.primal)
        columns = np.flatnonzero(hiding).tolist()
        if not 1 < len(columns) <= _FEW_WEIGHTS:
            return len(columns) > 1
        terms = np.array(
            [self.rows.scores(np.eye(1, self.rows.size, j)[0]) * beta for j in columns]
        )
        terms /= np.maximum(np.abs(terms).max(axis=1, keepdims=True), 1e-300)
        return bool(np.linalg.matrix_rank(terms, rtol=_DEPENDENT_SHARE) < len(columns))

    def _advance(self, goal: float, last: bool) -> bool:
        """Take a step, and narrow the band. After the last, the variables must give the point's
        scores to within `goal`. False if the step was taken back."""
        watch, band, state = self.watch, self.band, (self.beta, self.point, self.residual)
        before, saved = watch.violation, [array.copy() for array in state]
        share = _UNEVEN_SHARE if self.solves_closely else 0.0 if last else _LOOSE_SHARE
        least = goal / math.sqrt(self.longest_square)
        # A sum that is off is made up by one variable, which needs the room for it.
        least_sum = min(goal / self.longest_square, _SUM_SHARE * self.bound)
        solved = self.step.take(
            watch.chosen, watch.gradient, self.bound / band, share, least, least_sum, self.max_steps
        )
        self.failures += not solved
        self.step.predicts = not len(self.far)  # A guess would throw a far row a long way.
        watch.update(self.point, False)
        if _RUNAWAY * max(band, before, watch.chosen_violation) < watch.violation < math.inf:
            # Only held variables stood in the way of some weight. Go back, and take them in.
            for array, copy in zip(state, saved, strict=True):
                array[:] = copy
            watch.update(self.point, True)
            return False
        self._weigh_far_rows()
        if solved:
            self.band = self._next_band(before)
        return True

    def _try_interior(self) -> bool:
        """Start again by the interior point method, unless that is done or would cost too much."""
        if self.tried_interior or self.system.wide:
            return False
        self.tried_interior = True

        def residual() -> Array:
            self._refresh()
            return self.residual

        with np.errstate(all="ignore"):
            self.step.n_steps += solve_in_the_interior(
                self.rows,
                self.system,
                self.variables,
                self.point,
                residual,
                self.score_size,
                self.max_steps - self.steps,
            )
        self._refresh()
        self.watch.update(self.point, True)
        self._weigh_far_rows()
        return True

    def _next_band(self, violation_before: float) -> float:
        band, violation = self.band, self.watch.violation
        if self.uneven and 0 < _LEAP * violation < band:
            return max(band / _LEAP, _BAND_AFTER_LEAP * violation)
        if self.far_rows_lag or violation > _LAGGING * max(band, self.watch.chosen_violation):
            return band  # Some variables have yet to catch up with this one.
        # A narrower band is harder on conjugate gradients, so they keep one while it serves.
        iterates = not (self.system.factored or self.uneven)
        if iterates and violation < _STILL_GAINING * violation_before < math.inf:
            return band
        return band / _NARROWING

    def _measure_rows(self, gram: LinearGram) -> tuple[float, Array]:
        """A usual row's squared length, and how far each score moves against the usual."""
        count = len(self.beta)
        if gram.uneven:  # Large columns get small weights, so length says nothing of that.
            return max(gram.usual_square, 1e-100), np.ones(count)
        squares = np.repeat(2 * gram.rows.sizes[self.problem.rows], self.sides)
        mean_square = max(float(squares.mean()), 1e-100)
        median = np.partition(squares, count // 2)[count // 2]
        usual = max(median, (mean_square + self.problem.regularized) * _LEAST_USUAL_SHARE)
        return mean_square, np.sqrt(np.maximum(squares / usual, 1))

    def _weigh_far_rows(self) -> None:
        """A row with a fill value of 1e20 may need a variable of 1e-20, which a step at the usual
        rate would bury in rounding. So its rate starts as small, and grows with the variable."""
        if not len(self.far):
            return
        _, beta, lo, hi = self.variables[:, self.far]
        used = np.abs(beta) / np.maximum(hi - lo, 1e-300)
        weights = self.far_weights * np.minimum(self.far_nearness + _FAR_GROWTH * used, 1)
        self.far_rows_lag = bool((weights > _FAR_LAG * self.weights[self.far]).any())
        self.weights[self.far] = weights

    def _is_over(self) -> bool:
        return self.watch.violation == math.inf or self.steps >= self.max_steps

    def _blocks_are_cheaper(self, step_cost: float) -> bool:
        """Whether the solver's few kernel blocks would cost less than the many steps to come,
        which get more expensive for conjugate gradients as the band narrows."""
        count = len(self.watch.chosen)
        if self.uneven or count > _BLOCK_SIZE:
            return False
        return _STEPS_TO_COME * step_cost > (count + _EXTRA_VARIABLES) ** 2 * self.value_cost

    def _refresh(self) -> Array:
        """Work out the residual afresh, since a huge term that has come and gone leaves its
        rounding behind. Gives `combine_carefully` of the variables."""
        combined = self.rows.combine_carefully(self.beta)
        totals, term_sizes = combined
        width, lift = self.rows.n_features, self.lift
        weights, sums = self.point[:width], self.sums
        if self.problem.regularized:  # The variables must then sum to the intercept.
            sums = self.point[width:] - (lift * weights).sum()
        self.residual[:width] = totals[:width] + lift * sums.sum() - weights
        self.residual[width:] = totals[width:] - sums
        self.noise[:] = ROUNDING / 2 * term_sizes
        self.noise[:width] += ROUNDING * np.abs(weights)
        return combined

    def _balanced(self, errors: Array) -> Array:
        """The variables without these errors in their groups' sums.

        Variables that miss their sums bound nothing. Even a tiny error would spoil the gap for
        anyone who recomputes it about another centre.
        """
        beta = np.nan_to_num(self.beta)
        _, _, lo, hi = self.variables
        room = np.minimum(beta - lo, hi - beta)
        for group, error in enumerate(errors):
            roomiest = np.where(self.problem.groups == group, room, -1).argmax()
            if not abs(error) < room[roomiest]:
                nearest = replace(self.problem, variables=self.problem.variables.copy())
                nearest.start_from(np.nan_to_num(self.beta))
                _, feasible, _, _ = nearest.variables
                return np.array(feasible)
            beta[roomiest] -= error
        return beta

    def _certify(self) -> Certificate:
        beta, combined, unbiased = self.beta, self._refresh(), self.point.copy()
        errors, noise = self.residual[self.rows.n_features :], self.noise[self.rows.n_features :]
        if not (self.problem.regularized or (np.abs(errors) <= noise).all()):
            beta = self._balanced(errors)
            combined = self.rows.combine_carefully(beta)
        unbiased[self.rows.n_features :] = 0
        scores = self.rows.scores(unbiased)[:: self.sides]
        factors = [1.0, *(1 + share for share in _CLEARANCES if self.watch.violation < share)]
        certificates = [
            certify(self.problem, beta, by * self.point, by * scores, self.lift, combined)
            for by in factors
        ]
        return min(certificates, key=Certificate.rank)
