"""The outer loop of every fit: when to seed, shrink, turn to float64, try again and stop.

Gradients are kept up to date in float32 where the kernel allows, each with a bound on its error.
Once they look optimal, those that their error leaves in doubt are recomputed in float64, and the
descent goes on until no row can be violating. A subclass has the rows, here or on a cluster.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from widemargin.core.arrays import Array

from .problem import Extremes, Outcome, Problem
from .rounds import Budget

SAMPLE_STEP = 3  # a sample has one row in this many
SHRINK_BELOW = 0.6  # of the rows
_SAMPLE_SHARE, SHRUNK_SHARE = 0.1, 0.03  # of the gap, left by solving a sample and a shrunk problem
_SMALL_ERROR = 0.02  # of the tolerance: a score with less is not recomputed
_BOUND_OVER_ERROR = 256  # real float32 errors are further than this below their bound
_IDLE_ROUNDS = 8  # that may fall short of their target without narrowing the gap
_IDLE_PASS = 1 / 8  # of such a round, for each pass over the variables that does not narrow it

LIKELY_ERROR = 0.1
"""The share of its error bound that is held against a score, before a model is called sound."""

Part = TypeVar("Part")
"""A subclass's way to name some of the active rows."""


class Standing(NamedTuple):
    """Of the active rows: `gap` and `blur` as in `ActiveSet`, and the gap that counts as solved."""

    gap: float
    blur: float
    tolerance: float


class Descent(ABC, Generic[Part]):
    """Solves `problem`, reaching its rows only through the abstract methods."""

    always_refreshes = False
    """Whether to refresh once even if no row is in doubt, for the objective's sake."""

    def __init__(self, problem: Problem, budget: Budget, precise: bool) -> None:
        self.problem, self.budget, self.precise = problem, budget, precise
        self.gap = math.inf

    def _converge(self) -> tuple[Outcome, Extremes, float]:
        """Descend until the answer is proved. Gives the certain extremes and violation too."""
        best, futile, aim = math.inf, 0, self.problem.aim
        while True:
            _, standing = self._descend(0.0, aim)
            extremes, violation = self._certain()
            tolerance = standing.tolerance
            if violation > tolerance or (self.always_refreshes and best == math.inf):
                self._refresh(max(standing.gap, 0.0), _SMALL_ERROR * tolerance)
                standing = self._survey()
                extremes, violation = self._certain()
            if outcome := Outcome.SOLVED if violation <= standing.tolerance else self._spent():
                return outcome, extremes, violation
            self._remember()
            if not violation < best / 2:
                futile += self.precise * (4 if standing.blur > tolerance else 1)
                self.precise = True
                aim /= 2
            if futile > 3 or not math.isfinite(violation):
                self._return_to_best()
                return Outcome.OUT_OF_PRECISION, *self._certain()
            best = min(best, violation)

    def _descend(self, target: float, aim: float) -> tuple[bool, Standing]:
        """Narrow the active rows' gap to `target`, or to the tolerance. False if it had to stop."""
        first, going, reached, least, idle = True, True, True, math.inf, 0.0
        while True:
            gap, bound, tolerance = standing = self._survey()
            self.gap, goal = gap, max(target, aim * tolerance)
            if gap <= goal:
                return True, standing
            if not (reached or self.precise) and bound > gap:
                self.precise = True  # Float32's rounding may be what held the last round up.
            blur = bound / (1 if self.precise else _BOUND_OVER_ERROR)
            if not going or not blur < gap < math.inf or self._spent():
                return False, standing
            if gap < least:
                least, idle = 0.9 * gap, 0
            coverage, reached = self._plan(), True
            if first and (sample := self._sample()) is not None:
                # A sample's solution shows which of the other rows matter.
                self._shrink(sample, max(target, _SAMPLE_SHARE * gap), aim)
            elif (live := self._live()) is not None:
                share = SHRUNK_SHARE * gap
                going = self._shrink(live, share if share > 3 * goal else target, aim)
            else:
                going, reached = self._advance(goal)
            if reached:
                idle += min(coverage, 1) * _IDLE_PASS
            else:
                idle += 4 if blur > goal else 1  # no patience for a goal that rounding hides
            first, going = False, going and idle < _IDLE_ROUNDS

    def _shrink(self, part: Part, target: float, aim: float) -> bool:
        """Solve these rows alone, then bring the others up to date in one pass."""
        self._narrow(part)
        going, _ = self._descend(target, aim)
        return self._widen() and going

    def _certain(self) -> tuple[Extremes, float]:
        """The extreme gradients and the violation, at the worst that the errors allow."""
        extremes, level = self._certify()
        return extremes, self.problem.violation(extremes, level)

    def _spent(self) -> Outcome | None:
        steps, rounds = self._work()
        if steps >= self.budget.max_steps:
            return Outcome.OUT_OF_STEPS
        return Outcome.OUT_OF_ROUNDS if rounds >= self.budget.max_rounds else None

    @abstractmethod
    def _survey(self) -> Standing:
        """Look over the active rows. The other calls go by the last survey."""

    @abstractmethod
    def _plan(self) -> float:
        """Size the next working set. Gives its size over the number of active variables."""

    @abstractmethod
    def _sample(self) -> Part | None:
        """A sample to start from, if nothing has moved yet and the rows are many."""

    @abstractmethod
    def _live(self) -> Part | None:
        """The violating rows and those nearest to it, if solving them alone would pay."""

    @abstractmethod
    def _advance(self, goal: float) -> tuple[bool, bool]:
        """Play a round. Says whether it moved, and whether it reached its own target."""

    @abstractmethod
    def _narrow(self, part: Part) -> None:
        """Keep only these rows active."""

    @abstractmethod
    def _widen(self) -> bool:
        """Undo the last `_narrow`, and update the rows it left out. Says whether any row moved."""

    @abstractmethod
    def _certify(self) -> tuple[Extremes, float]:
        """`ActiveSet.certain_extremes` of all the rows, and the level of a regularised bias."""

    @abstractmethod
    def _refresh(self, margin: float, small: float) -> None:
        """Recompute in float64 the scores that `ActiveSet.doubtful` picks, and those of the other
        support vectors too if their errors would show in the objective."""

    @abstractmethod
    def _remember(self) -> None:
        """Keep the present variables, if their model has the lowest primal objective so far."""

    @abstractmethod
    def _return_to_best(self) -> None:
        """Go back to the variables that were kept, and survey them."""

    @abstractmethod
    def _work(self) -> tuple[int, int]:
        """The steps and the rounds so far."""


def fits_float32(values: Array) -> bool:
    """Whether coefficients and gradients of this size stay well within float32's range."""
    return bool(1e-20 < np.abs(values).max() <= 1e9)


def live_per_violator(boundedness: float) -> float:
    """Free variables move far, and upset more of the rows around them than bounded ones do."""
    return 3 - 1.6 * boundedness
