"""The descent on rows that stay on the workers, from the client's side.

Each round the shards offer rows, the engine's `Solver` optimises those as a small problem, and the
rows that moved go back.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from operator import methodcaller as call
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Matrix
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.active_set import settle_group
from widemargin.engine.solver.descent import Descent, Round, Standing
from widemargin.engine.solver.policy import (
    SAMPLE_STEP,
    SHRUNK_SHARE,
    ScoreErrors,
    rows_to_keep,
    shrinking_pays,
)
from widemargin.engine.solver.problem import Extremes, Outcome, Problem, Solution
from widemargin.engine.solver.selection import boundedness
from widemargin.engine.solver.solver import Budget, Solver

from .messages import Candidates, Certificate, ProblemSpec, Survey
from .pool import Call, WorkerPool
from .support_set import Batch, SupportSet

LEAST_CANDIDATES, MOST_CANDIDATES = 4096, 32768
"""The variables that the shards offer in a round."""
# A round costs trips to the workers, so its working set is larger than a local one: it has this
# many variables for each free one, and takes all that are active if they are within this factor.
_CANDIDATES_PER_FREE, _ALL_WITHIN = 3, 1.5
# The share of the gap that is left by solving a working set which cannot hold all the rows near the
# margin. Less spends the client's time on variables that later rounds will move again.
_ROUND_SHARE = 0.2


class Coordinator(Descent[Sequence[Call], SupportSet]):
    """Solves the problem of `spec`. `outline` is that problem with each class as one row."""

    always_refreshes = True

    # `_survey` sets these, for the active rows.
    _multipliers: Array
    _n_rows: Array  # in each shard
    _n_free: int
    # `_rows_near_margin` sets these, for the next round.
    _counts: Array  # what `Shard.rank` returned in each shard
    _boundedness: float
    _n_offered: int
    _gap_share: float  # that the round may leave
    # `_worst_extremes` sets these, as the sums of the shards' `Certificate`s.
    _objective: float
    _computed_gap: float
    _duality_gap: float
    _worker_values: int

    def __init__(
        self,
        pool: WorkerPool,
        spec: ProblemSpec,
        outline: Problem,
        budget: Budget,
        team: Team,
        gauge: Callable[[Problem, float, float | None], None] | None,
    ) -> None:
        super().__init__(outline, budget, precise=False)
        self.pool, self.spec, self.team, self.gauge = pool, spec, team, gauge
        self.support = SupportSet(len(outline.groups) // len(outline.rows), pool.dataset.n_features)
        self.steps = self.rounds = self.kernel_values = 0
        self._working_set_size = LEAST_CANDIDATES
        self._pending: list[Call] = []  # calls that will go with the next trip

    def rows(self, entries: Array) -> tuple[Array, Matrix]:
        """Some rows of the solution: their places in X, and their features."""
        return self.support.numbers[entries], self.support.vectors(entries)

    def solve(self) -> Solution:
        """Its `coef` and `beta` are for the rows in `support`. After a loss, call this again."""
        self._open()
        outcome, extremes, violation = self._converge()
        return Solution(
            beta=self.support.beta.ravel(),
            coef=self.support.beta.sum(axis=1),
            bounded_scores=np.empty((2, 0)),
            multipliers=self._multipliers.tolist(),
            extremes=extremes,
            violation=violation,
            objective=self._objective,
            outcome=outcome,
            steps=self.steps,
            rounds=self.rounds,
            kernel_values=self.kernel_values + self._worker_values,
            primal=self._primal(),
            duality_gap=self._duality_gap,
        )

    def _open(self) -> None:
        """Bring fresh shards to where the support set is."""
        self._pending = [call("open", self.spec)]
        self._rows_before_sampling = 0  # It is zero unless a sample is being solved.
        # The support set's mark, and the steps so far, at each `_shrink` that has not been undone.
        self._shrunk: list[tuple[Any, int]] = []
        shares = starting_shares(self.problem)
        if shares and not len(self.support):
            for batch in self._ask(call("start", shares)):
                self.support.record(batch)
        self._send("apply", self.support.batches(self._working_set_size), self.precise)

    def _size_working_set(self) -> float:
        if not self._shrunk:
            self.support.prune()
        wanted = _CANDIDATES_PER_FREE * self._n_free
        self._working_set_size = min(max(LEAST_CANDIDATES, wanted), MOST_CANDIDATES)
        return self._working_set_size / (int(self._n_rows.sum()) * self.support.beta.shape[1])

    def _sample(self) -> Sequence[Call] | None:
        n_rows = int(self._n_rows.sum())
        if len(self.support) or n_rows <= SAMPLE_STEP * self._working_set_size:
            return None
        self._rows_before_sampling = self._rows_before_sampling or n_rows
        return [call("shrink_to_sample", 1 / SAMPLE_STEP)] * len(self.pool)

    def _rows_near_margin(self) -> Sequence[Call] | None:
        """It also ranks the rows, for the round that follows if there is no shrinking."""
        self._counts = np.array(self._ask(call("rank", self._multipliers)))
        violators, lengths = self._counts.swapaxes(0, 1)
        n_variables = int(lengths.sum())
        self._boundedness = boundedness(self._n_free, len(self.support))
        kept = [
            min(rows_to_keep(own.sum(), self._boundedness, len(self.pool)), n_rows)
            for own, n_rows in zip(violators, self._n_rows, strict=True)
        ]
        if n_variables <= min(_ALL_WITHIN * self._working_set_size, MOST_CANDIDATES):
            self._n_offered, self._gap_share = n_variables, 0.0
        elif sum(kept) <= self._working_set_size:
            # One working set holds all the rows near the margin, so it is the shrunk problem.
            self._n_offered, self._gap_share = self._working_set_size, SHRUNK_SHARE
        elif shrinking_pays(sum(kept), self._n_rows.sum()):
            return [call("shrink", count) for count in kept]
        else:
            self._n_offered, self._gap_share = self._working_set_size, _ROUND_SHARE
        return None

    def _optimise_working_set(self, goal: float) -> Round:
        asks = [
            [call("offer", own, self.gap, self._boundedness)]
            for own in quotas(self._counts, self._n_offered)
        ]
        return self._optimise(self.pool.ask_each(asks), max(goal, self._gap_share * self.gap))

    def _shrink(self, part: Sequence[Call]) -> None:
        self.pool.ask_each([[own] for own in part])
        self._shrunk.append((self.support.mark(), self.steps))

    def _unshrink(self) -> bool:
        mark, steps = self._shrunk.pop()
        if not self._shrunk:
            self._rows_before_sampling = 0
        self._pending.append(call("unshrink"))
        self._send("catch_up", self.support.batches(self._working_set_size, mark), self.precise)
        return self.steps > steps

    def _optimise(self, offers: list[Candidates], target: float) -> Round:
        """One round. The variables of its problem are the moves, so its p is the gradient."""
        candidates = Candidates.joined(offers)
        vectors, (gradient, beta, lo, hi) = candidates.vectors, candidates.variables
        rows, whole = np.arange(len(vectors)), self.problem
        if whole.regularized:
            gradient -= self._bias()  # The kernel is K + 1, and the shards' gradients have only K.
        variables = np.array([gradient, np.zeros(len(beta)), lo - beta, hi - beta])
        problem = Problem(
            rows, variables, candidates.groups, target, whole.n_groups, whole.regularized
        )
        gram = self.spec.coordinates.gram(SourceRows(vectors, rows, True), self.team)
        left = self.budget.after(self.steps, self.rounds)
        solution = Solver(problem, gram, left, self.team).solve()

        after = _moved(beta, solution.beta, lo, hi)
        after, beta = after.reshape(len(rows), -1), beta.reshape(len(rows), -1)
        moved = np.flatnonzero((after != beta).any(axis=1))
        numbers = candidates.numbers[moved]
        batch = Batch(numbers, vectors[moved], after[moved], (after - beta)[moved].sum(axis=1))
        self.support.record(batch)
        self._send("apply", [batch], self.precise)
        self.steps += max(solution.steps, len(moved) > 0)
        self.rounds += solution.rounds
        self.kernel_values += solution.kernel_values
        self.pool.losses = 0
        if self.gauge is not None:
            n_rows = self._rows_before_sampling
            self.gauge(whole, self.gap, len(self.support) / n_rows if n_rows else None)
        reached = solution.outcome != Outcome.OUT_OF_PRECISION
        return Round(moved=len(moved) > 0 and reached, reached_target=reached)

    def _survey(self) -> Standing:
        surveys: list[Survey] = self._ask(call("survey", self.problem.n_groups))
        tops = np.array([survey.top for survey in surveys])
        bottoms = np.array([survey.bottom for survey in surveys])
        free_totals = np.sum([survey.free_total for survey in surveys], axis=0)
        n_free = np.sum([survey.n_free for survey in surveys], axis=0)
        groups = zip(tops.max(axis=0), bottoms.min(axis=0), free_totals, n_free, strict=True)
        settled = [
            settle_group(top, bottom, total, count, self._bias())
            for top, bottom, total, count in groups
        ]
        top, bottom, self._multipliers = np.array(settled).T
        widest = np.argmax(top - bottom)
        shards_that_set_the_gap = tops[:, widest].argmax(), bottoms[:, widest].argmin()
        self._n_rows = np.array([survey.n_rows for survey in surveys])
        self._n_free = int(n_free.sum())
        return Standing(
            float(top[widest] - bottom[widest]),
            min(surveys[shard].gap_error for shard in shards_that_set_the_gap),
            self.problem.tolerance(top.tolist(), bottom.tolist()),
        )

    def _bias(self) -> float:
        """As `ActiveSet.bias`."""
        return float(self.support.beta.sum()) if self.problem.regularized else math.nan

    def _worst_extremes(self) -> tuple[Extremes, float]:
        parts: list[Certificate] = self._ask(call("certify", self._multipliers))
        tops, bottoms = np.array([part.extremes for part in parts]).T
        bias = self._bias()
        self._objective = sum(part.objective for part in parts)
        if self.problem.regularized:
            self._objective -= bias * bias / 2
        self._computed_gap = sum(part.computed_gap for part in parts)
        self._duality_gap = sum(part.duality_gap for part in parts)
        self._worker_values = sum(part.kernel_values for part in parts)
        return list(zip(tops.max(axis=1).tolist(), bottoms.min(axis=1).tolist(), strict=True)), bias

    def _refresh(self, margin: float, small: float) -> None:
        self._pending.append(call("forget_doubtful", margin, small))
        self._send("catch_up", self.support.batches(self._working_set_size), True)
        errors = ScoreErrors(*np.sum(self._ask(call("score_errors")), axis=0))
        if errors.spoil(self._objective):
            self._pending.append(call("forget_support"))
            self._send("catch_up", self.support.batches(self._working_set_size), True)

    def _primal(self) -> float:
        return self._objective + self._computed_gap

    def _snapshot(self) -> SupportSet:
        return self.support.copy()

    def _restore(self, snapshot: SupportSet) -> None:
        self.support = snapshot.copy()
        self._open()

    def _work_done(self) -> tuple[int, int]:
        return self.steps, self.rounds

    def _send(self, method: str, batches: Iterable[Batch], precise: bool) -> None:
        """A batch to a trip, so that a worker holds one at a time. The last joins the next call."""
        for turn, batch in enumerate(batches):
            if turn:
                self._ask()
            self._pending.append(call(method, batch, precise))

    def _ask(self, *calls: Call) -> list[Any]:
        pending, self._pending = self._pending, []
        return self.pool.ask(*pending, *calls)


def _moved(beta: Array, moves: Array, lo: Array, hi: Array) -> Array:
    """beta + moves. A move to a bound lands exactly on it, which beta + (hi - beta) need not."""
    inside = np.clip(beta + moves, lo, hi)
    return np.select([moves == 0, moves <= lo - beta, moves >= hi - beta], [beta, lo, hi], inside)


def starting_shares(outline: Problem) -> list[float]:
    """The share of its bounds that each group's sum takes up. Empty if all the sums are zero."""
    _, beta, lo, hi = outline.variables
    return list((beta / (lo + hi))[np.argsort(outline.groups)]) if beta.any() else []


def quotas(counts: Array, size: int) -> Array:
    """How many variables each shard offers from each queue, given what `Shard.rank` counted."""
    violators, lengths = counts.swapaxes(0, 1)
    totals = lengths.sum(axis=0)
    if totals.sum() <= size:
        return lengths
    # The free variables get up to half. Short queues leave their room to the longer ones.
    wanted = np.zeros(len(totals))
    wanted[0] = min(totals[0], max(size / 2, size - totals[1:].sum()))
    for turn, queue in enumerate(1 + np.argsort(totals[1:])):
        wanted[queue] = min(totals[queue], (size - wanted.sum()) / (len(totals) - 1 - turn))
    # A shard's part follows its violators as far as they go, and then its other variables.
    first = violators * np.minimum(wanted / np.maximum(violators.sum(axis=0), 1), 1)
    others = lengths - violators
    rest = others * (wanted - first.sum(axis=0)) / np.maximum(others.sum(axis=0), 1)
    return np.ceil(first + rest).astype(int)
