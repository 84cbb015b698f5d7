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
from .blocks import Block, LazyBlock, block_bytes
from .csr import Array
from .grams import Gram
from .problem import Extremes, Outcome, Problem, Solution
from .smo import WorkingSet
from .team import Team


def T(name, default):
    return float(os.environ.get("WM_" + name, default))


WHOLE_SIZE = int(T("WHOLE", 400))
"""A problem with no more variables than this is one working set, in float64."""
_LAZY_SIZE = T("LAZY", 2500)  # so is one of this many, if kernel lines come on demand
_LEAST_SIZE, _MOST_SIZE = T("QMIN", 512), T("QMAX", 4096)  # of a working set
_SIZE_PER_FREE = T("QFREE", 1.5)
_SEEDED_ROWS, _SAMPLE_STEP = 4000, 3
# The share of the gap that is left by solving a working set, a sample and a shrunk problem.
_BLOCK_SHARE, _SAMPLE_SHARE, _SHRUNK_SHARE = T("BLOCK", 0.2), 0.1, T("SHRUNK", 0.03)
_SHRINK_BELOW = 0.6  # of the rows
_DEAR = T("DEARS", 6)
_BOUND_OVER_ERROR = 256  # real float32 errors are further than this below their bound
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
                futile += self.precise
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
        previous, going = _NOTHING, True
        unseeded = (
            active.n_rows > _SEEDED_ROWS
            and not active.n_support + active.n_free
            and self.gram.value_cost < _DEAR
        )
        while True:
            active.survey()
            self.gap = gap = active.gap
            goal = max(target, aim * self._tolerance(active))
            if gap <= goal:
                return True
            blur = active.blur / (1 if self.precise else _BOUND_OVER_ERROR)
            if not going or not blur < gap < math.inf or self._spent():
                return False
            size = self._working_size(active)
            if active.n_variables <= size or self._suits_lazy(active):
                going = self._optimise(active, np.arange(active.n_variables), goal)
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
                previous = active.worst(size, previous, self.rounds)
                going = self._optimise(active, np.sort(previous), max(goal, _BLOCK_SHARE * gap))

    def _fitting_size(self) -> float:
        return math.sqrt(self.budget.n_bytes / 2 / (8 if self.precise else 4))

    def _working_size(self, active: ActiveSet) -> int:
        least = WHOLE_SIZE if self.whole else min(_LEAST_SIZE, max(128, self.all.n_variables / 4))
        wanted = min(max(least, _SIZE_PER_FREE * active.n_free), _MOST_SIZE)
        return max(16, int(min(wanted, self._fitting_size())))

    def _suits_lazy(self, active: ActiveSet) -> bool:
        size = min(_LAZY_SIZE, self._fitting_size())
        return self.gram.cheap_lines and 4 * active.n_free < active.n_variables <= size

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
        block = self._block(rows, self._suits_lazy(active))
        work = WorkingSet(block, table, split, active.level, active.gap)
        budget, stop = self.budget, self.team.stop
        steps = min(budget.max_steps - self.steps, Budget.max_steps)
        spare = budget.n_bytes - self._memory.nbytes
        # The block's own gradients drift, so a round is kept to a sane length and depth.
        cost = 3e7 + 2000.0 * len(chosen) ** 2
        target = max(target, active.gap * (1e-13 if self.precise else 1e-4))
        beta = work.optimise(target, steps, cost, budget.relax, spare, stop)
        if budget.polish and self.whole:
            beta = work.optimise(target * 1e-7, steps, 2e5, budget.relax, spare, stop)
        if isinstance(block, LazyBlock):
            self.kernel_values += block.n_filled * len(rows)
        rows, changes = active.assign(chosen, beta)
        self._spread(active, rows, changes, slice(None))
        self.steps += work.steps
        self.rounds += 1
        if self.watch is not None:
            self.watch(self)
        return len(rows) > 0

    def _block(self, rows: Array, lazy: bool) -> Block:
        n_bytes = block_bytes(len(rows), self.precise)
        if n_bytes > len(self._memory):
            room = n_bytes if lazy else max(n_bytes, min(2 * n_bytes, self.budget.n_bytes // 2))
            self._memory = _NOTHING  # so that the old memory is gone before the new comes
            self._memory = np.empty(int(room), np.uint8)
        if lazy:
            return self.gram.lazy_block(rows, self.precise, self._memory)
        block = Block(len(rows), self.precise, self._memory)
        self.kernel_values += self.gram.block(rows, block.values(), self.team)
        block.seal()
        return block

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
        self.kernel_values += computed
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
        if self.steps >= self.budget.max_steps:
            return Outcome.OUT_OF_STEPS
        return Outcome.OUT_OF_ROUNDS if self.rounds >= self.budget.max_rounds else None


def _live_rows(active: ActiveSet) -> Array | None:
    """The places of the violating rows and of those nearest to it, if they are few enough."""
    slacks = active.slacks()
    # Free variables move far, and upset more of the rows around them than bounded ones do.
    count = int((3 - 1.6 * active.boundedness()) * np.count_nonzero(slacks <= 0)) + 200
    if count > _SHRINK_BELOW * active.n_rows:
        return None
    live = np.flatnonzero(slacks <= np.partition(slacks, count)[count])
    return live if len(live) < 0.9 * active.n_rows else None
