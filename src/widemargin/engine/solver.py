"""The outer solver: working sets, shrinking, and the proof that the answer is within `tol`.

Gradients are kept up to date in float32 where the kernel allows, each with a bound on its error.
Once they look optimal, those that their error leaves in doubt are recomputed in float64, and the
solver goes on until no row can be violating.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .active_set import ActiveSet
from .csr import Array
from .grams import DEAR_VALUE, Gram
from .problem import Extremes, Outcome, Problem, Solution
from .rounds import Budget, Rounds
from .team import Team

_SEEDED_ROWS, _SAMPLE_STEP = 4000, 3
# The share of the gap that is left by solving a working set, a sample and a shrunk problem.
_BLOCK_SHARE, _SAMPLE_SHARE, _SHRUNK_SHARE = 0.15, 0.1, 0.03
_SHRINK_BELOW = 0.6  # of the rows
_BOUND_OVER_ERROR = 256  # real float32 errors are further than this below their bound
_IDLE_ROUNDS = 8  # that may fall short of their target without narrowing the gap
_IDLE_PASS = 1 / 8  # of such a round, for each pass over the variables that does not narrow it
_NOTHING = np.empty(0, np.intp)


class Solver:
    """Solves one problem. `watch` is called after every round."""

    def __init__(
        self,
        problem: Problem,
        gram: Gram,
        budget: Budget,
        team: Team,
        watch: Callable[[Solver], None] | None = None,
    ) -> None:
        self.problem, self.gram, self.budget, self.team = problem, gram, budget, team
        self.watch = watch
        self.gap = math.inf
        variables = problem.variables.copy()
        level = float(variables[1].sum()) if problem.regularized else math.nan
        sums = np.zeros((2, len(problem.rows))) if problem.sums is None else problem.sums.copy()
        self.all = ActiveSet(problem.rows, variables, sums, problem.groups, problem.n_groups, level)
        self.rounds = Rounds(gram, budget, team, self.all)
        self.precise = (
            self.rounds.is_whole
            or not gram.allows_float32
            or np.abs(variables[:2]).max() > 1e9
            # Where nothing can rise, no row is ever in doubt, but the bias still needs float64.
            or (variables[1] == variables[3]).all()
        )
        self._summed_values = 0
        self._shrunk: list[tuple[ActiveSet, Array]] = []

    @property
    def kernel_values(self) -> int:
        return self._summed_values + self.rounds.kernel_values

    def solve(self) -> Solution:
        everything = self.all
        if self.problem.sums is None and everything.n_support:
            self._recompute(slice(None), self.precise)
        best, futile, aim = math.inf, 0, self.problem.aim
        while True:
            self._descend(everything, 0.0, aim)
            extremes, violation = self._certain()
            if violation > (tolerance := self._tolerance(everything)):
                self._refresh(everything.doubtful(max(everything.gap, 0.0), 0.02 * tolerance))
                everything.survey()
                extremes, violation = self._certain()
            solved = violation <= self._tolerance(everything)
            if outcome := Outcome.SOLVED if solved else self._spent():
                break
            if not violation < best / 2:
                futile += self.precise * (4 if everything.blur > tolerance else 1)
                self.precise = True
                aim /= 2
            if futile > 3 or not math.isfinite(violation):
                outcome = Outcome.OUT_OF_PRECISION
                break
            best = min(best, violation)
        return Solution(
            everything.variables[1],
            everything.coefficients(),
            everything.sums,
            everything.levels[: everything.n_groups],
            extremes,
            violation,
            everything.objective(),
            outcome,
            self.rounds.steps,
            self.rounds.count,
            self.kernel_values,
        )

    def beta(self) -> Array:
        """The variables as they stand, with the changes that shrunk problems still hold."""
        beta, chosen = self.all.variables[1].copy(), np.arange(self.all.n_variables)
        for part, places in self._shrunk:
            chosen = chosen[part.variables_of(places)]
            beta[chosen] = part.variables[1]
        return beta

    def _descend(self, active: ActiveSet, target: float, aim: float) -> bool:
        """Narrow the gap to `target`, or to the tolerance. False if it had to stop before."""
        previous, going, reached, least, idle = _NOTHING, True, True, math.inf, 0.0
        unseeded = (
            active.n_rows > _SEEDED_ROWS
            and not active.n_support + active.n_free
            and self.gram.value_cost < DEAR_VALUE
        )
        while True:
            active.survey()
            self.gap = gap = active.gap
            goal = max(target, aim * self._tolerance(active))
            if gap <= goal:
                return True
            if not (reached or self.precise) and active.blur > gap:
                self.precise = True  # Float32's rounding may be what held the last round up.
            blur = active.blur / (1 if self.precise else _BOUND_OVER_ERROR)
            if not going or not blur < gap < math.inf or self._spent():
                return False
            if gap < least:
                least, idle = 0.9 * gap, 0
            size, reached = self.rounds.size(active, self.precise), True
            if active.n_variables <= size:
                going, reached = self._round(active, np.arange(active.n_variables), goal)
            elif unseeded:
                # A sample's solution shows which of the other rows matter.
                sample = np.arange(0, active.n_rows, _SAMPLE_STEP)
                self._shrink(active, sample, max(target, _SAMPLE_SHARE * gap), aim)
                unseeded = False
            elif (live := _live_rows(active)) is not None:
                share = _SHRUNK_SHARE * gap
                going = self._shrink(active, live, share if share > 3 * goal else target, aim)
                previous = _NOTHING
            else:
                previous = active.worst(size, previous, self.rounds.count)
                share = max(goal, _BLOCK_SHARE * gap)
                going, reached = self._round(active, np.sort(previous), share)
            if reached:
                idle += min(size / active.n_variables, 1) * _IDLE_PASS
            else:
                idle += 4 if blur > goal else 1  # no patience for a goal that rounding hides
            going &= idle < _IDLE_ROUNDS

    def _shrink(self, active: ActiveSet, live: Array, target: float, aim: float) -> bool:
        """Solve the rows at `live` alone, then bring the others up to date in one pass."""
        part = active.subset(live)
        self._shrunk.append((part, live))
        going = self._descend(part, target, aim)
        rows, changes = active.assign(active.variables_of(live), part.variables[1])
        self._shrunk.pop()
        rest = np.ones(active.n_rows, bool)
        rest[live] = False
        active.sums[:, live] = part.sums
        self._spread(active, rows, changes, np.flatnonzero(rest))
        return going and len(rows) > 0

    def _round(self, active: ActiveSet, chosen: Array, target: float) -> tuple[bool, bool]:
        """Optimise `chosen` and update the gradients. Says whether it moved, and got there."""
        rows, changes, reached = self.rounds.optimise(active, chosen, target, self.precise)
        self._spread(active, rows, changes, slice(None))
        if self.watch is not None:
            self.watch(self)
        return len(rows) > 0, reached

    def _spread(
        self, active: ActiveSet, rows: Array, changes: Array, places: Array | slice
    ) -> None:
        if len(rows):
            active.sums[:, places] += self._sums(rows, changes, active.rows[places], self.precise)

    def _refresh(self, places: Array) -> None:
        """Recompute the scores at `places` in float64, and those of the other support vectors too
        if the errors found here suggest that theirs would show in the objective."""
        everything = self.all
        coef, stale = everything.coefficients(), everything.sums[0, places]
        self._recompute(places, True)
        errors, seen, unseen = stale - everything.sums[0, places], coef[places], coef.copy()
        unseen[places] = 0
        weight = np.square(unseen).sum()
        if weight and seen.any():
            # Errors have a part in proportion to the row's own coefficient, and a random part.
            norm, typical = math.sqrt(np.square(seen).sum()), math.sqrt(np.square(errors).mean())
            slope = max(abs((errors * seen).sum()) / norm - typical, 0) / norm
            if slope * weight + typical * math.sqrt(weight) > 1.2e-5 * abs(everything.objective()):
                self._recompute(np.flatnonzero(unseen), True)

    def _recompute(self, places: Array | slice, precise: bool) -> None:
        """Work out the scores at `places` afresh."""
        coef, targets = self.all.coefficients(), self.all.rows[places]
        support = coef.nonzero()[0]
        if len(support) and len(targets):
            rows = self.all.rows[support]
            self.all.sums[:, places] = self._sums(rows, coef[support], targets, precise)

    def _sums(self, rows: Array, coef: Array, targets: Array, precise: bool) -> Array:
        sums, computed = self.gram.sums(rows, coef, targets, precise, self.team)
        self._summed_values += computed
        return sums

    def _tolerance(self, active: ActiveSet) -> float:
        return self.problem.tolerance(active.top, active.bottom)

    def _certain(self) -> tuple[Extremes, float]:
        """The extreme gradients and the violation, at the worst that the errors allow."""
        extremes = self.all.certain_extremes()
        if self.problem.regularized:
            (top, bottom), level = extremes[0], self.all.level
            return extremes, max(top - level, level - bottom, 0.0)
        return extremes, max(0.0, *(top - bottom for top, bottom in extremes))

    def _spent(self) -> Outcome | None:
        if self.rounds.steps >= self.budget.max_steps:
            return Outcome.OUT_OF_STEPS
        return Outcome.OUT_OF_ROUNDS if self.rounds.count >= self.budget.max_rounds else None


def _live_rows(active: ActiveSet) -> Array | None:
    """The places of the violating rows and of those nearest to it, if they are few enough."""
    slacks = active.slacks()
    # Free variables move far, and upset more of the rows around them than bounded ones do.
    count = int((3 - 1.6 * active.boundedness()) * np.count_nonzero(slacks <= 0)) + 200
    if count > _SHRINK_BELOW * active.n_rows:
        return None
    live = np.flatnonzero(slacks <= np.partition(slacks, count)[count])
    return live if len(live) < 0.9 * active.n_rows else None
