"""The outer solver: working sets, shrinking, and the proof that the answer is within `tol`.

Gradients are kept up to date in float32 where the kernel allows, each with a bound on its error.
Once they look optimal, those that their error leaves in doubt are recomputed in float64, and the
solver goes on until no row can be violating.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .active_set import ActiveSet
from .csr import Array
from .grams import Gram
from .problem import Outcome, Problem, Solution
from .smo import WorkingSet, block_shape
from .team import Team


def T(name, default):
    return float(os.environ.get("WM_" + name, default))


WHOLE_SIZE = int(T("WHOLE", 400))
"""A problem with no more variables than this is one working set, in float64."""
_AIM = 0.9  # of the tolerance, leaving room for rounding
_BLOCK_SHARE = T("BLOCK", 0.1)  # of the gap, that a working set is solved to
_SHRUNK_SHARE = T("SHRUNK", 0.03)  # of the gap, that a shrunk problem is solved to
_SHRINK_BELOW = T("BELOW", 0.6)  # of the rows
_MARGIN = T("MARGIN", 0)
_QMIN, _QMAX, _QFREE = T("QMIN", 512), T("QMAX", 4096), T("QFREE", 1.5)
_BLUR = T("BLUR", 256)
_NOTHING = np.empty(0, np.intp)


@dataclass(frozen=True)
class Budget:
    """What one solve may use."""

    n_bytes: float
    max_steps: int = 2**62
    max_rounds: int = 2**62
    relax: float = 1.0
    polish: bool = False
    """Go on well past `tol` while that is cheap."""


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
        self.steps = self.rounds = self.kernel_values = 0
        self.gap = math.inf
        variables = problem.variables.copy()
        self.whole = variables.shape[1] <= WHOLE_SIZE
        self.precise = self.whole or not gram.allows_float32 or np.abs(variables[:2]).max() > 1e9
        level = float(variables[1].sum()) if problem.regularized else math.nan
        sums = np.zeros((2, len(problem.rows))) if problem.sums is None else problem.sums.copy()
        self.all = ActiveSet(problem.rows, variables, sums, problem.groups, problem.n_groups, level)
        self._shrunk: list[tuple[ActiveSet, Array]] = []
        self._memory = np.empty(0, np.uint8)

    def solve(self) -> Solution:
        everything = self.all
        if self.problem.sums is None:
            self._recompute(slice(None), self.precise)
        best, futile, aim = math.inf, 0, _AIM
        while True:
            self._descend(everything, 0.0, aim)
            everything.survey()
            tolerance = self._tolerance(everything)
            if self._violation() > tolerance:
                margin = max(everything.gap, 0.0)
                self._recompute(everything.doubtful(margin, 0.02 * tolerance), True)
                everything.survey()
                tolerance = self._tolerance(everything)
            violation = self._violation()
            if outcome := Outcome.SOLVED if violation <= tolerance else self._spent():
                break
            if not violation < best / 2:
                futile += self.precise
                self.precise = True
                aim /= 2
            if futile > 3 or not math.isfinite(violation):
                outcome = Outcome.OUT_OF_PRECISION
                break
            best = min(best, violation)
        levels = [everything.level] if self.problem.regularized else everything.levels()
        return Solution(
            everything.variables[1],
            everything.coefficients(),
            everything.sums,
            levels,
            everything.certain_extremes(),
            violation,
            everything.objective(),
            outcome,
            self.steps,
            self.rounds,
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
        previous = _NOTHING
        while True:
            active.survey()
            self.gap = gap = active.gap
            goal = max(target, aim * self._tolerance(active))
            if gap <= goal:
                return True
            # Real float32 errors are far below their bound.
            if not active.blur / (1 if self.precise else _BLUR) < gap < math.inf or self._spent():
                return False
            size = self._working_size(active)
            if active.n_variables <= size:
                going = self._optimise(active, np.arange(active.n_variables), goal)
            elif len(live := active.live(_MARGIN * gap)) < _SHRINK_BELOW * active.n_rows:
                going = self._shrink(active, live, max(target, _SHRUNK_SHARE * gap), aim)
                previous = _NOTHING
            else:
                previous = active.worst(size, previous)
                going = self._optimise(active, np.sort(previous), max(goal, _BLOCK_SHARE * gap))
            if not going:
                return False

    def _working_size(self, active: ActiveSet) -> int:
        fits = math.sqrt(self.budget.n_bytes / 2 / (8 if self.precise else 4))
        wanted = min(max(_QMIN, _QFREE * active.n_free), _QMAX)
        if not self.whole and self.all.n_variables < 4 * _QMIN:
            wanted = max(128, self.all.n_variables / 4, _QFREE * active.n_free)
        return max(16, int(min(fits, max(wanted, WHOLE_SIZE if self.whole else 0))))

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

    def _optimise(self, active: ActiveSet, chosen: Array, target: float) -> bool:
        """One round: solve the working set `chosen`, and update every active gradient."""
        chosen, rows, table, split = active.arrange(chosen)
        block = self._block(len(chosen))
        self.kernel_values += self.gram.block(rows, block, self.team)
        work = WorkingSet(block, table, split, active.level, active.gap)
        budget, stop = self.budget, self.team.stop
        steps, spare = budget.max_steps - self.steps, budget.n_bytes - self._memory.nbytes
        # The block's own gradients drift, so a round is kept to a sane length and depth.
        cost = 3e7 + 2000.0 * len(chosen) ** 2
        target = max(target, active.gap * (1e-13 if self.precise else 1e-4))
        beta = work.optimise(target, steps, cost, budget.relax, spare, stop)
        if budget.polish and self.whole:
            beta = work.optimise(target * 1e-7, steps, 2e5, budget.relax, spare, stop)
        rows, changes = active.assign(chosen, beta)
        self._spread(active, rows, changes, slice(None))
        self.steps += work.steps
        self.rounds += 1
        if self.watch is not None:
            self.watch(self)
        return len(rows) > 0

    def _block(self, n_variables: int) -> Array:
        shape, dtype = block_shape(n_variables), np.dtype("f8" if self.precise else "f4")
        n_bytes = shape[0] * shape[1] * dtype.itemsize
        if n_bytes + 64 > len(self._memory):
            self._memory = _NOTHING  # so that the old block is gone before the new one comes
            self._memory = np.empty(
                int(min(2 * n_bytes, max(n_bytes, self.budget.n_bytes / 2))) + 64, np.uint8
            )
            self._start = -self._memory.__array_interface__["data"][0] % 64
        return np.ndarray(shape, dtype, self._memory, self._start)

    def _spread(
        self, active: ActiveSet, rows: Array, changes: Array, places: Array | slice
    ) -> None:
        if len(rows):
            active.sums[:, places] += self._sums(rows, changes, active.rows[places], self.precise)

    def _recompute(self, places: Array | slice, precise: bool) -> None:
        """Work out the scores at `places` afresh."""
        coef, targets = self.all.coefficients(), self.all.rows[places]
        support = np.flatnonzero(coef)
        if len(support) and len(targets):
            rows = self.all.rows[support]
            self.all.sums[:, places] = self._sums(rows, coef[support], targets, precise)

    def _sums(self, rows: Array, coef: Array, targets: Array, precise: bool) -> Array:
        sums, computed = self.gram.sums(rows, coef, targets, precise, self.team)
        self.kernel_values += computed
        return sums

    def _tolerance(self, active: ActiveSet) -> float:
        return self.problem.tolerance(active.top, active.bottom)

    def _violation(self) -> float:
        extremes = self.all.certain_extremes()
        if self.problem.regularized:
            (top, bottom), level = extremes[0], self.all.level
            return max(top - level, level - bottom, 0.0)
        return max(0.0, *(top - bottom for top, bottom in extremes))

    def _spent(self) -> Outcome | None:
        if self.steps >= self.budget.max_steps:
            return Outcome.OUT_OF_STEPS
        return Outcome.OUT_OF_ROUNDS if self.rounds >= self.budget.max_rounds else None
