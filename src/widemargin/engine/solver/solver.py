"""The descent on rows that are in this process: their working sets, gradients and errors."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import DEAR_VALUE, Gram
from widemargin.engine.runtime.team import Team

from .active_set import ActiveSet
from .descent import (
    LIKELY_ERROR,
    SAMPLE_STEP,
    SHRINK_BELOW,
    Descent,
    Standing,
    fits_float32,
    live_per_violator,
)
from .problem import Extremes, Problem, Solution
from .rounds import Budget, Rounds
from .selection import boundedness, choose_working_set

_SEEDED_ROWS = 4000
_BLOCK_SHARE = 0.15  # of the gap, left by solving a working set
_NOTHING = np.empty(0, np.intp)


class Solver(Descent[Array]):
    """Solves one problem. `watch` is called after every round."""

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
        level = float(variables[1].sum()) if problem.regularized else math.nan
        sums = np.zeros((2, len(problem.rows))) if problem.sums is None else problem.sums.copy()
        self.all = ActiveSet(problem.rows, variables, sums, problem.groups, problem.n_groups, level)
        self.rounds = Rounds(gram, budget, team, self.all)
        precise = (
            self.rounds.is_whole
            or not gram.allows_float32
            or not fits_float32(variables[:2])
            # Where nothing can rise, no row is ever in doubt, but the bias still needs float64.
            or (variables[1] == variables[3]).all()
        )
        super().__init__(problem, budget, precise)
        self._summed_values = self._size = 0
        self._active, self._previous = self.all, _NOTHING  # the last working set of those rows
        self._shrunk: list[tuple[ActiveSet, Array]] = []
        self._best: tuple[float, ActiveSet] | None = None  # and its primal objective

    @property
    def kernel_values(self) -> int:
        return self._summed_values + self.rounds.kernel_values

    def solve(self) -> Solution:
        if self.problem.sums is None and self.all.n_support:
            self._recompute(slice(None), self.precise)
        outcome, extremes, violation = self._converge()
        everything = self.all
        return Solution(
            everything.variables[1],
            everything.coefficients(),
            everything.sums,
            everything.multipliers[: everything.n_groups],
            extremes,
            violation,
            everything.objective(),
            outcome,
            self.rounds.steps,
            self.rounds.count,
            self.kernel_values,
            self._primal(),
            everything.duality_gap(everything.multipliers, LIKELY_ERROR),
        )

    def beta(self) -> Array:
        """The variables as they stand, with the changes that shrunk problems still hold."""
        beta, chosen = self.all.variables[1].copy(), np.arange(self.all.n_variables)
        for part, places in self._shrunk:
            chosen = chosen[part.variables_of(places)]
            beta[chosen] = part.variables[1]
        return beta

    def _survey(self) -> Standing:
        active = self._active
        active.survey()
        return Standing(
            active.gap, active.gap_error, self.problem.tolerance(active.top, active.bottom)
        )

    def _plan(self) -> float:
        self._size = self.rounds.size(self._active, self.precise)
        return self._size / self._active.n_variables

    def _sample(self) -> Array | None:
        active = self._active
        if active.n_rows <= _SEEDED_ROWS or active.n_support + active.n_free:
            return None
        cheap = self.gram.value_cost < DEAR_VALUE
        return np.arange(0, active.n_rows, SAMPLE_STEP) if cheap else None

    def _live(self) -> Array | None:
        active = self._active
        if active.n_variables <= self._size:
            return None
        slacks = active.slacks()
        count = (
            int(
                live_per_violator(boundedness(active.n_free, active.n_support))
                * np.count_nonzero(slacks <= 0)
            )
            + 200
        )
        if count > SHRINK_BELOW * active.n_rows:
            return None
        live = np.flatnonzero(slacks <= np.partition(slacks, count)[count])
        return live if len(live) < 0.9 * active.n_rows else None

    def _advance(self, goal: float) -> tuple[bool, bool]:
        active = self._active
        if active.n_variables <= self._size:
            chosen = np.arange(active.n_variables)
        else:
            self._previous = choose_working_set(
                active, self._size, self._previous, self.rounds.count
            )
            chosen, goal = np.sort(self._previous), max(goal, _BLOCK_SHARE * self.gap)
        rows, changes, reached = self.rounds.optimise(active, chosen, goal, self.precise)
        self._spread(active, rows, changes, slice(None))
        if self.watch is not None:
            self.watch(self)
        return len(rows) > 0, reached

    def _narrow(self, part: Array) -> None:
        self._active, self._previous = self._active.subset(part), _NOTHING
        self._shrunk.append((self._active, part))

    def _widen(self) -> bool:
        part, live = self._shrunk[-1]
        active = self._shrunk[-2][0] if len(self._shrunk) > 1 else self.all
        rows, changes = active.assign(active.variables_of(live), part.variables[1])
        self._shrunk.pop()
        self._active, self._previous = active, _NOTHING
        rest = np.ones(active.n_rows, bool)
        rest[live] = False
        active.sums[:, live] = part.sums
        self._spread(active, rows, changes, np.flatnonzero(rest))
        return len(rows) > 0

    def _certify(self) -> tuple[Extremes, float]:
        self._previous = _NOTHING
        return self.all.certain_extremes(), self.all.bias

    def _primal(self) -> float:
        return self.all.objective() + self.all.duality_gap(self.all.multipliers, 0.0)

    def _remember(self) -> None:
        primal = self._primal()
        if self.precise and primal < (math.inf if self._best is None else self._best[0]):
            self._best = primal, self.all.subset(np.arange(self.all.n_rows))

    def _return_to_best(self) -> None:
        if self._best is not None:
            self.all = self._active = self._best[1]
            self.all.survey()

    def _work(self) -> tuple[int, int]:
        return self.rounds.steps, self.rounds.count

    def _spread(
        self, active: ActiveSet, rows: Array, changes: Array, places: Array | slice
    ) -> None:
        if len(rows):
            active.sums[:, places] += self._sums(rows, changes, active.rows[places], self.precise)

    def _refresh(self, margin: float, small: float) -> None:
        everything = self.all
        places = everything.doubtful(margin, small)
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
