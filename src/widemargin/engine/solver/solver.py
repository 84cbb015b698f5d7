"""The descent on rows that are in this process: their working sets, gradients and errors."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.audit import AUDITED_SUMS, passes_audit
from widemargin.engine.gram.grams import Gram
from widemargin.engine.runtime.costs import WORTH_CACHING_COST
from widemargin.engine.runtime.team import Team

from .active_set import ActiveSet
from .descent import Descent, Round, Standing
from .policy import (
    LEAST_LIKELY_SHARE,
    LIKELY_AIM,
    LIKELY_ERROR,
    SAMPLE_STEP,
    ScoreErrors,
    fits_float32,
    rows_to_keep,
    shrinking_pays,
)
from .problem import Extremes, Outcome, Problem, Solution
from .rounds import Budget, Rounds
from .selection import boundedness, choose_working_set

# With no more rows than this, solving a sample first costs more than it saves.
_LEAST_ROWS_TO_SAMPLE = 4000
# The share of the gap that is left by solving a working set. Less spends more steps on variables
# that later rounds will move again, and more takes more rounds.
_WORKING_SET_SHARE = 0.15
# A working set of all the violators has this many places for each, for the rows that they may
# upset, and leaves only this share of the gap.
_PLACES_PER_VIOLATOR, _ALL_VIOLATORS_SHARE = 1.1, 0.001
# Rows that tie for the last place are all kept. If that makes this share, nothing is shrunk.
_MOST_SHARE_WITH_TIES = 0.9
# Likely bounds are tried if float64 would take this many times the work of their audit, and so many
# times in one solve.
_LEAST_AUDITS_SAVED, _MOST_LIKELY_REFRESHES = 4, 2
_NOTHING = np.empty(0, np.intp)

BoundedSums = Callable[[Array, Array, Array], Array | None]
"""Takes the rows, coefficients and columns of `Gram.sums`. Gives bounded sums, or None."""


class Solver(Descent[Array, ActiveSet]):
    """Solves one problem. `watch` is called after every round.

    `Descent` has the loop, and describes the methods that are filled in here. `all` holds every
    row, and `_active` those in play: `all` itself, or a copy of a part of it while shrunk.
    """

    def __init__(
        self,
        problem: Problem,
        gram: Gram,
        budget: Budget,
        team: Team,
        watch: Callable[[Solver], None] | None = None,
    ) -> None:
        self.gram, self.team, self.watch = gram, team, watch
        variables = problem.variables.copy()
        # A regularised bias is the sum of beta. NaN stands for the usual, free bias.
        bias = float(problem.start.sum()) if problem.regularized else math.nan
        known = problem.bounded_scores
        scores = np.zeros((2, len(problem.rows))) if known is None else known.copy()
        self.all = ActiveSet(
            problem.rows, variables, scores, problem.groups, problem.n_groups, bias
        )
        self.rounds = Rounds(gram, budget, team, self.all)
        precise = self.rounds.is_whole or not (gram.allows_float32 and _suits_float32(problem))
        super().__init__(problem, budget, precise)
        self._active = self.all
        # Each shrunk problem, outermost first, with the places of its rows in the one before it.
        self._shrunk: list[tuple[ActiveSet, Array]] = []
        self._working_set = _NOTHING  # the last one, among the active variables
        self._working_set_size = 0
        self._violators: Array | None = None  # the next working set, if it is `_all_violators`
        self._summed_values = 0  # the kernel values that went into scores
        self._likely_refreshes_left = _MOST_LIKELY_REFRESHES if gram.has_likely_bounds else 0

    @property
    def kernel_values(self) -> int:
        return self._summed_values + self.rounds.kernel_values

    def solve(self) -> Solution:
        if self.problem.bounded_scores is None and self.all.n_support:
            self._recompute(slice(None), partial(self._sums, precise=self.precise))
        verdict = self._converge()
        everything = self.all
        solution = Solution(
            beta=everything.beta,
            coef=everything.coefficients(),
            bounded_scores=everything.bounded_scores,
            multipliers=everything.multipliers[: everything.n_groups],
            extremes=verdict.extremes,
            violation=verdict.violation,
            objective=everything.objective(),
            outcome=verdict.outcome,
            steps=self.rounds.steps,
            rounds=self.rounds.count,
            kernel_values=self.kernel_values,
        )
        if verdict.outcome != Outcome.SOLVED or self.problem.n_groups > 1:
            solution.primal = self._primal()
            solution.duality_gap = everything.duality_gap(everything.multipliers, LIKELY_ERROR)
        return solution

    def beta(self) -> Array:
        """The variables as they stand, with the changes that shrunk problems still hold."""
        beta, chosen = self.all.beta.copy(), np.arange(self.all.n_variables)
        for part, places in self._shrunk:
            chosen = chosen[part.variables_of(places)]
            beta[chosen] = part.beta
        return beta

    def _survey(self) -> Standing:
        active = self._active
        active.survey()
        return Standing(
            active.gap, active.gap_error, self.problem.tolerance(active.top, active.bottom)
        )

    def _size_working_set(self) -> float:
        self._working_set_size = self.rounds.size(self._active, self.precise)
        self._violators = self._all_violators()
        return self._working_set_size / self._active.n_variables

    def _sample(self) -> Array | None:
        active = self._active
        has_started = active.n_support > 0 or active.n_free > 0
        if active.n_rows <= _LEAST_ROWS_TO_SAMPLE or has_started:
            return None
        # A cache computes the whole kernel row of any variable that moves, even within a sample,
        # and a stored row is read whole.
        cheap = self.gram.value_cost < WORTH_CACHING_COST and not self.gram.is_stored
        # The rows are in order of class and hash, so this is a random sample of each class.
        return np.arange(0, active.n_rows, SAMPLE_STEP) if cheap else None

    def _rows_near_margin(self) -> Array | None:
        active = self._active
        if active.n_variables <= self._working_set_size or self._violators is not None:
            return None
        slacks = active.slacks()
        n_violators = int(np.count_nonzero(slacks <= 0))
        count = rows_to_keep(n_violators, boundedness(active.n_free, active.n_support))
        if not shrinking_pays(count, active.n_rows):
            return None
        kept = _least(slacks, count + 1)
        return kept if len(kept) < _MOST_SHARE_WITH_TIES * active.n_rows else None

    def _optimise_working_set(self, goal: float) -> Round:
        if self.rounds.reads_in_place(self.precise):
            return self._optimise_in_place(goal)
        active = self._active
        if active.n_variables <= self._working_set_size:
            chosen = np.arange(active.n_variables)
        elif self._violators is not None:
            chosen = self._working_set = self._violators
            goal = max(goal, _ALL_VIOLATORS_SHARE * self.gap)
        else:
            self._working_set = choose_working_set(
                active, self._working_set_size, self._working_set, self.rounds.count
            )
            chosen = np.sort(self._working_set)
            goal = max(goal, _WORKING_SET_SHARE * self.gap)
        rows, changes, reached = self.rounds.optimise(active, chosen, goal, self.precise)
        self._update_scores(active, rows, changes, slice(None))
        if self.watch is not None:
            self.watch(self)
        return Round(moved=len(rows) > 0, reached_target=reached)

    def _optimise_in_place(self, goal: float) -> Round:
        active, earlier_steps = self._active, self.rounds.steps
        before = active.coefficients().copy()
        for gap in self.rounds.in_place(active, goal, self.precise):
            self.gap = gap
            if self.watch is not None:
                self.watch(self)
        changes = active.coefficients() - before
        moved = changes.nonzero()[0]
        self._update_scores(active, active.rows[moved], changes[moved], slice(None))
        # Giving way to gathered blocks is no failure, even at the first step.
        has_given_way = not self.rounds.reads_in_place(self.precise)
        return Round(has_given_way or self.rounds.steps > earlier_steps, reached_target=True)

    def _all_violators(self) -> Array | None:
        """The variables of all the violating rows and of the next nearest, if they are few enough.

        Kept rows are read whole, so shrinking saves nothing, and a few long rounds cost least.
        """
        active = self._active
        if not self.gram.keeps_rows or self.precise or active.n_variables <= self._working_set_size:
            return None
        slacks, room = active.slacks(), self.rounds.room(active, False) // active.sides
        if not 0 < (n_violators := np.count_nonzero(slacks <= 0)) <= room:
            return None
        places = _least(slacks, min(int(_PLACES_PER_VIOLATOR * n_violators), room))
        return active.variables_of(places) if len(places) <= room else None

    def _shrink(self, part: Array) -> None:
        self._active, self._working_set = self._active.subset(part), _NOTHING
        self._shrunk.append((self._active, part))

    def _unshrink(self) -> bool:
        part, places = self._shrunk[-1]
        active = self._shrunk[-2][0] if len(self._shrunk) > 1 else self.all
        rows, changes = active.assign(active.variables_of(places), part.beta)
        self._shrunk.pop()
        self._active, self._working_set = active, _NOTHING
        rest = np.ones(active.n_rows, bool)
        rest[places] = False
        active.bounded_scores[:, places] = part.bounded_scores
        self._update_scores(active, rows, changes, np.flatnonzero(rest))
        return len(rows) > 0

    def _worst_extremes(self) -> tuple[Extremes, float]:
        self._working_set = _NOTHING
        return self.all.worst_extremes(), self.all.bias

    def _primal(self) -> float:
        return self.all.objective() + self.all.duality_gap(self.all.multipliers, 0.0)

    def _snapshot(self) -> ActiveSet:
        return self.all.subset(np.arange(self.all.n_rows))

    def _restore(self, snapshot: ActiveSet) -> None:
        self.all = self._active = snapshot

    def _work_done(self) -> tuple[int, int]:
        return self.rounds.steps, self.rounds.count

    def _update_scores(
        self, active: ActiveSet, rows: Array, changes: Array, places: Array | slice
    ) -> None:
        """score[j] += sum_i changes[i] K[rows[i], j], for the rows j at `places`."""
        if len(rows):
            columns = active.rows[places]
            active.bounded_scores[:, places] += self._sums(rows, changes, columns, self.precise)

    def _refresh(self, margin: float, small: float) -> None:
        self._renew(self.all.doubtful(margin, small), partial(self._sums, precise=True))

    def _first_aim(self) -> float:
        ends_likely = self._likely_refreshes_left and not self.precise
        return min(self.problem.aim, LIKELY_AIM) if ends_likely else self.problem.aim

    def _refresh_likely(self, margin: float, small: float) -> float | None:
        if not self._likely_refreshes_left:
            return None
        places = self.all.doubtful(margin, small)
        if len(places) < _LEAST_AUDITS_SAVED * AUDITED_SUMS:
            return None
        self._likely_refreshes_left -= 1
        strict = self.all.bounded_scores.copy()
        if not self._renew(places, self._audited_sums):
            self.all.bounded_scores[:] = strict
            self._likely_refreshes_left = 0
            return None
        self.all.survey()
        _, errors = self.all.bounded_scores
        return float(errors[self.all.doubtful(margin, 0.0)].max(initial=0))

    def _renew(self, places: Array, summing: BoundedSums) -> bool:
        """Recompute these scores, and those of the other support vectors too if their errors would
        show in the objective. Returns False if `summing` failed on either."""
        everything = self.all
        coef, stale = everything.coefficients(), everything.scores[places]
        if not self._recompute(places, summing):
            return False
        errors = ScoreErrors.measure(coef, places, stale - everything.scores[places])
        if errors.spoil(everything.objective()):
            unchecked = coef != 0
            unchecked[places] = False
            return self._recompute(np.flatnonzero(unchecked), summing)
        return True

    def _recompute(self, places: Array | slice, summing: BoundedSums) -> bool:
        """Work out the scores at `places` afresh, unless `summing` fails. Says whether it did."""
        coef, columns = self.all.coefficients(), self.all.rows[places]
        support = coef.nonzero()[0]
        if len(support) and len(columns):
            if (sums := summing(self.all.rows[support], coef[support], columns)) is None:
                return False
            self.all.bounded_scores[:, places] = sums
        return True

    def _audited_sums(self, rows: Array, coef: Array, columns: Array) -> Array | None:
        sums, computed = self.gram.likely_sums(rows, coef, columns, self.team)
        tolerance = self.problem.tolerance(self.all.top, self.all.bottom)
        sums[1] = np.maximum(sums[1], LEAST_LIKELY_SHARE * tolerance)
        self._summed_values += computed + AUDITED_SUMS * len(rows)
        return sums if passes_audit(self.gram, rows, coef, columns, sums, self.team) else None

    def _sums(self, rows: Array, coef: Array, columns: Array, precise: bool) -> Array:
        sums, computed = self.gram.sums(rows, coef, columns, precise, self.team)
        self._summed_values += computed
        return sums


def _least(slacks: Array, count: int) -> Array:
    """The places of the `count` least slacks, and of those that tie with them."""
    last = min(count, len(slacks)) - 1
    return np.flatnonzero(slacks <= np.partition(slacks, last)[last])


def _suits_float32(problem: Problem) -> bool:
    p, start, _, hi = problem.variables
    # Where nothing can rise, no row is ever in doubt, but the bias still needs float64.
    return fits_float32(np.array([p, start])) and not (start == hi).all()
