"""The outer loop of every fit: when to sample, shrink, turn to float64, try again and stop.

Gradients are kept up to date in float32 where the kernel allows, each with a bound on its error.
Once they look optimal, those that their error leaves in doubt are recomputed in float64, and the
descent goes on until no row can be violating. Where float64 is costly, a tighter bound that has
passed an audit is tried first. A subclass has the rows, here or on a cluster.

Three numbers say how far to narrow the gap. The `aim` is a share of the tolerance. A `target` is
a wider gap at which a part of the rows may stop, or zero. The `goal` is the wider of the two.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

from .policy import LEAST_ROOM, SAMPLE_SHARE, SHARE_OF_ROOM, SHRUNK_SHARE
from .problem import Extremes, Outcome, Problem
from .rounds import Budget

# A score whose error is below this share of the tolerance is not worth recomputing.
_SMALL_ERROR = 0.02
# Real float32 errors are smaller than their bound by more than this factor.
_BOUND_OVER_ERROR = 256
# The fit ends once this many descents in float64 have failed to halve the violation.
_MOST_FAILED_DESCENTS = 4
# A shrunk problem whose target would be within this factor of the goal is solved to the end, which
# saves shrinking once more.
_NEAR_GOAL = 3

Part = TypeVar("Part")
"""A subclass's way to name some of the active rows."""
Snapshot = TypeVar("Snapshot")
"""A subclass's copy of all the variables."""


class Standing(NamedTuple):
    """A survey of the active rows: `gap` and `gap_error` as in `ActiveSet`, and the gap that
    counts as solved."""

    gap: float
    gap_error: float
    tolerance: float


class Verdict(NamedTuple):
    """How a fit ended. The extremes and the violation are the worst that the errors allow."""

    outcome: Outcome
    extremes: Extremes
    violation: float


class Round(NamedTuple):
    """Whether a round changed any variable, and whether it narrowed its own gap as asked."""

    moved: bool
    reached_target: bool


class _Stall:
    """Counts the work since the gap last narrowed, to tell when rounding has stopped a descent.

    Its unit is a round that fell short of its own target. Higher limits would rescue a few more
    ill-conditioned fits, and make every hopeless one take longer to say so.
    """

    LIMIT = 8
    NARROWING = 0.9  # The gap has narrowed once it is below this share of its last mark.
    PER_PASS = 1 / 8  # Rounds that reach their targets count this for covering all the variables.
    PER_HIDDEN_GOAL = 4  # A short round counts this, if the goal is below the gap's own error.

    def __init__(self) -> None:
        self._mark = math.inf
        self._count = 0.0

    def note_gap(self, gap: float) -> None:
        if gap < self._mark:
            self._mark = self.NARROWING * gap
            self._count = 0.0

    def note_round(self, reached_target: bool, coverage: float, goal_is_hidden: bool) -> None:
        """`coverage` is the working set's share of the active variables."""
        if reached_target:
            self._count += min(coverage, 1) * self.PER_PASS
        elif goal_is_hidden:
            self._count += self.PER_HIDDEN_GOAL
        else:
            self._count += 1

    def is_too_long(self) -> bool:
        return self._count >= self.LIMIT


class Descent(ABC, Generic[Part, Snapshot]):
    """Solves `problem`, reaching its rows only through the abstract methods."""

    always_refreshes = False
    """Whether to refresh once even if no row is in doubt, for the objective's sake."""

    def __init__(self, problem: Problem, budget: Budget, precise: bool) -> None:
        self.problem, self.budget = problem, budget
        self.precise = precise
        """Whether kernel values are computed in float64. Once it is set, it stays so."""
        self.gap = math.inf
        """Of the active rows, as the last round began."""
        self._best: Snapshot | None = None
        self._best_primal = math.inf
        self._is_at_best = False

    def _converge(self) -> Verdict:
        """Descend and check the answer, until it is proved or cannot be."""
        aim = self._first_aim()
        must_refresh = self.always_refreshes
        least_violation = math.inf
        failed_descents = 0
        while True:
            _, standing = self._descend(0.0, aim)
            extremes, violation = self._worst_case()
            tolerance = standing.tolerance
            if violation > tolerance and not self.precise:
                error = self._refresh_likely(max(standing.gap, 0.0), _SMALL_ERROR * tolerance)
                if error is not None:
                    standing = self._survey()
                    extremes, violation = self._worst_case()
                    tolerance = standing.tolerance
                    # The two gradients that set the gap may both be off by that error.
                    room = 1 - 2 * error / tolerance
                    if violation > tolerance and room > LEAST_ROOM:
                        aim = min(aim, SHARE_OF_ROOM * room)
                        continue
            if violation > tolerance or must_refresh:
                must_refresh = False
                self._refresh(max(standing.gap, 0.0), _SMALL_ERROR * tolerance)
                standing = self._survey()
                extremes, violation = self._worst_case()
            if violation <= standing.tolerance:
                return Verdict(Outcome.SOLVED, extremes, violation)
            if cap := self._cap_met():
                return Verdict(cap, extremes, violation)

            self._remember()
            if not violation < least_violation / 2:
                # Rounding is in the way. Try again in float64, and leave more room for it.
                if self.precise and standing.gap_error > tolerance:
                    failed_descents = _MOST_FAILED_DESCENTS  # No descent could prove the answer.
                elif self.precise:
                    failed_descents += 1
                self.precise = True
                aim /= 2
            if failed_descents >= _MOST_FAILED_DESCENTS or not math.isfinite(violation):
                self._return_to_best()
                return Verdict(Outcome.OUT_OF_PRECISION, *self._worst_case())
            least_violation = min(least_violation, violation)

    def _descend(self, target: float, aim: float) -> tuple[bool, Standing]:
        """Narrow the active rows' gap to `target`, or to the share `aim` of the tolerance if that
        is wider. Returns whether it got there, and the last survey."""
        stall = _Stall()
        last = Round(moved=True, reached_target=True)
        may_sample = True
        while True:
            standing = self._survey()
            self.gap = gap = standing.gap
            goal = max(target, aim * standing.tolerance)
            if gap <= goal:
                return True, standing
            if not last.reached_target and standing.gap_error > gap:
                self.precise = True  # Float32's rounding may be what held the last round up.
            error = standing.gap_error if self.precise else standing.gap_error / _BOUND_OVER_ERROR
            # A gap that is within its own error may be only rounding, which no step can remove.
            gap_is_real = error < gap < math.inf
            if not last.moved or not gap_is_real or stall.is_too_long() or self._cap_met():
                return False, standing

            stall.note_gap(gap)
            coverage = self._size_working_set()
            if may_sample and (sample := self._sample()) is not None:
                # A sample's solution shows which of the other rows matter.
                self._solve_part(sample, max(target, SAMPLE_SHARE * gap), aim)
            elif (near_margin := self._rows_near_margin()) is not None:
                part_target = SHRUNK_SHARE * gap
                if part_target <= _NEAR_GOAL * goal:
                    part_target = target
                last = Round(self._solve_part(near_margin, part_target, aim), reached_target=True)
            else:
                last = self._optimise_working_set(goal)
            may_sample = False
            stall.note_round(last.reached_target, coverage, goal_is_hidden=error > goal)

    def _solve_part(self, part: Part, target: float, aim: float) -> bool:
        """Solve these rows alone, then bring the others up to date in one pass. Returns whether
        some moved, and they reached the target."""
        self._shrink(part)
        reached_target, _ = self._descend(target, aim)
        moved = self._unshrink()
        return moved and reached_target

    def _worst_case(self) -> tuple[Extremes, float]:
        """The extreme gradients and the violation, at the worst that the errors allow."""
        extremes, bias = self._worst_extremes()
        return extremes, self.problem.violation(extremes, bias)

    def _cap_met(self) -> Outcome | None:
        steps, rounds = self._work_done()
        if steps >= self.budget.max_steps:
            return Outcome.OUT_OF_STEPS
        return Outcome.OUT_OF_ROUNDS if rounds >= self.budget.max_rounds else None

    def _remember(self) -> None:
        """Keep the present variables, if their model has the lowest primal objective so far. Only
        float64 scores are fit to judge that."""
        primal = self._primal()
        self._is_at_best = self.precise and primal < self._best_primal
        if self._is_at_best:
            self._best, self._best_primal = self._snapshot(), primal

    def _return_to_best(self) -> None:
        if self._best is not None and not self._is_at_best:
            self._restore(self._best)
            self._survey()

    def _first_aim(self) -> float:
        return self.problem.aim

    def _refresh_likely(self, margin: float, small: float) -> float | None:
        """As `_refresh`, in float32 with likely error bounds. Returns the largest bound of a row
        that is still in doubt, or None if it has changed nothing. It must end by doing so."""
        return None

    @abstractmethod
    def _survey(self) -> Standing:
        """Look over the active rows. The other calls go by the last survey."""

    @abstractmethod
    def _size_working_set(self) -> float:
        """Size the next working set. Gives its size over the number of active variables."""

    @abstractmethod
    def _sample(self) -> Part | None:
        """A sample to start from, if nothing has moved yet and the rows are many."""

    @abstractmethod
    def _rows_near_margin(self) -> Part | None:
        """The violating rows and those nearest to it, if solving them alone would pay."""

    @abstractmethod
    def _optimise_working_set(self, goal: float) -> Round:
        """One round: choose a working set, optimise it, and update the active gradients."""

    @abstractmethod
    def _shrink(self, part: Part) -> None:
        """Keep only these rows active."""

    @abstractmethod
    def _unshrink(self) -> bool:
        """Undo the last `_shrink`, and update the rows it left out. Says whether any row moved."""

    @abstractmethod
    def _worst_extremes(self) -> tuple[Extremes, float]:
        """`ActiveSet.worst_extremes` of all the rows, and the regularised bias."""

    @abstractmethod
    def _refresh(self, margin: float, small: float) -> None:
        """Recompute in float64 the scores that `ActiveSet.doubtful` picks, and those of the other
        support vectors too if their errors would show in the objective. `margin` is a distance
        between gradients, and not the SVM's margin. Errors up to `small` are let be."""

    @abstractmethod
    def _primal(self) -> float:
        """The primal objective of the model that was last certified."""

    @abstractmethod
    def _snapshot(self) -> Snapshot:
        """A copy of the variables, while all the rows are active."""

    @abstractmethod
    def _restore(self, snapshot: Snapshot) -> None:
        """Go back to those variables."""

    @abstractmethod
    def _work_done(self) -> tuple[int, int]:
        """The steps and the rounds so far."""
