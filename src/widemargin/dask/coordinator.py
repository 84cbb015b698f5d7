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
from widemargin.engine.solver.descent import (
    SAMPLE_STEP,
    SHRINK_BELOW,
    SHRUNK_SHARE,
    Descent,
    Standing,
    live_per_violator,
)
from widemargin.engine.solver.problem import Extremes, Outcome, Problem, Solution
from widemargin.engine.solver.solver import Budget, Solver

from .crew import Call, Crew
from .ledger import Batch, Ledger
from .shard import Brief, Offer, Survey

LEAST_OFFER, MOST_OFFER = 4096, 32768
"""The variables that the shards offer in a round."""
_OFFER_PER_FREE = 3
_ROUND_SHARE = 0.2  # of the gap, left by solving a working set
_OBJECTIVE_ERROR = 3e-6


class Coordinator(Descent[Sequence[Call]]):
    """Solves the problem of `brief`. `outline` is that problem with each class as one row."""

    always_refreshes = True

    def __init__(
        self,
        crew: Crew,
        brief: Brief,
        outline: Problem,
        budget: Budget,
        team: Team,
        gauge: Callable[[Problem, float, float | None], None] | None,
    ) -> None:
        super().__init__(outline, budget, precise=False)
        self.crew, self.brief, self.team, self.gauge = crew, brief, team, gauge
        self.ledger = Ledger(len(outline.groups) // len(outline.rows), crew.census.n_features)
        self.steps = self.rounds = self.kernel_values = 0
        self._size = LEAST_OFFER
        self._pending: list[Call] = []
        self._best: tuple[float, Ledger] | None = None  # and its primal objective

    def rows(self, entries: Array) -> tuple[Array, Matrix]:
        """Some rows of the solution: their places in X, and their features."""
        return self.ledger.numbers[entries], self.ledger.vectors(entries)

    def solve(self) -> Solution:
        """Its `coef` and `beta` are those of the ledger's rows. After a loss, call this again."""
        self._open()
        outcome, extremes, violation = self._converge()
        return Solution(
            beta=self.ledger.beta.ravel(),
            coef=self.ledger.beta.sum(axis=1),
            sums=np.empty((2, 0)),
            levels=self._levels.tolist(),
            extremes=extremes,
            violation=violation,
            objective=self._objective,
            outcome=outcome,
            steps=self.steps,
            rounds=self.rounds,
            kernel_values=self.kernel_values + self._remote_values,
            primal=self._primal,
            duality_gap=self._duality_gap,
        )

    def _open(self) -> None:
        """Bring fresh shards to where the ledger is."""
        self._pending = [call("open", self.brief)]
        self._seeded = 0  # the rows of the whole, while only a sample is being solved
        self._shrunk: list[
            tuple[Any, int]
        ] = []  # the ledger's mark and the steps at each `_narrow`
        shares = starting_shares(self.problem)
        if shares and not len(self.ledger):
            for batch in self._ask(call("start", shares)):
                self.ledger.record(batch)
        self._send("apply", self.ledger.batches(self._size), self.precise)

    def _plan(self) -> float:
        if not self._shrunk:
            self.ledger.prune()
        self._size = min(max(LEAST_OFFER, _OFFER_PER_FREE * self._n_free), MOST_OFFER)
        return self._size / (int(self._n_rows.sum()) * self.ledger.beta.shape[1])

    def _sample(self) -> Sequence[Call] | None:
        n_rows = int(self._n_rows.sum())
        if len(self.ledger) or n_rows <= SAMPLE_STEP * self._size:
            return None
        self._seeded = self._seeded or n_rows
        return [call("thin", 1 / SAMPLE_STEP)] * len(self.crew)

    def _live(self) -> Sequence[Call] | None:
        """It also ranks the rows, for the round that follows if there is no shrinking."""
        self._counts = counts = np.array(self._ask(call("rank", self._levels)))
        violators, n_variables = counts[:, 0].sum(axis=1), int(counts[:, 1].sum())
        self._bounded = max(1 - self._n_free / (len(self.ledger) + 1), 0) ** 2
        wanted = (live_per_violator(self._bounded) * violators).astype(int) + 100
        kept = np.minimum(wanted, self._n_rows)
        if n_variables <= min(1.5 * self._size, MOST_OFFER):
            self._offered, self._share = n_variables, 0.0
        elif self._size < kept.sum() < SHRINK_BELOW * self._n_rows.sum():
            return [call("narrow", count) for count in kept]
        else:
            self._offered = self._size
            self._share = SHRUNK_SHARE if kept.sum() <= self._size else _ROUND_SHARE
        return None

    def _advance(self, goal: float) -> tuple[bool, bool]:
        # Where most support vectors end on a bound, near violators are drawn as well.
        reach = 0.1 * self.gap * self._bounded
        asks = [[call("offer", own, reach)] for own in quotas(self._counts, self._offered)]
        return self._optimise(self.crew.ask_each(asks), max(goal, self._share * self.gap))

    def _narrow(self, part: Sequence[Call]) -> None:
        self.crew.ask_each([[own] for own in part])
        self._shrunk.append((self.ledger.mark(), self.steps))

    def _widen(self) -> bool:
        mark, steps = self._shrunk.pop()
        if not self._shrunk:
            self._seeded = 0
        self._pending.append(call("widen"))
        self._send("catch_up", self.ledger.batches(self._size, mark), self.precise)
        return self.steps > steps

    def _optimise(self, offers: list[Offer], target: float) -> tuple[bool, bool]:
        """One round. The variables of its problem are the moves, so its p is the gradient."""
        offer = Offer.joined(offers)
        vectors, (gradient, beta, lo, hi) = offer.vectors, offer.variables
        rows, whole = np.arange(len(vectors)), self.problem
        gradient -= self._levels[0] if whole.regularized else 0
        variables = np.array([gradient, np.zeros(len(beta)), lo - beta, hi - beta])
        problem = Problem(rows, variables, offer.groups, target, whole.n_groups, whole.regularized)
        gram = self.brief.space.gram(SourceRows(vectors, rows, True), self.team)
        left = self.budget.after(self.steps, self.rounds)
        solution = Solver(problem, gram, left, self.team).solve()

        moves = solution.beta
        inside = np.clip(beta + moves, lo, hi)
        after = np.select(
            [moves == 0, moves <= lo - beta, moves >= hi - beta], [beta, lo, hi], inside
        )
        after, beta = after.reshape(len(rows), -1), beta.reshape(len(rows), -1)
        moved = np.flatnonzero((after != beta).any(axis=1))
        numbers = offer.numbers[moved]
        batch = Batch(numbers, vectors[moved], after[moved], (after - beta)[moved].sum(axis=1))
        self.ledger.record(batch)
        self._send("apply", [batch], self.precise)
        self.steps += max(solution.steps, len(moved) > 0)
        self.rounds += solution.rounds
        self.kernel_values += solution.kernel_values
        self.crew.losses = 0
        if self.gauge is not None:
            self.gauge(whole, self.gap, len(self.ledger) / self._seeded if self._seeded else None)
        reached = solution.outcome != Outcome.OUT_OF_PRECISION
        return len(moved) > 0 and reached, reached

    def _survey(self) -> Standing:
        surveys: list[Survey] = self._ask(call("survey", self.problem.n_groups))
        tops = np.array([survey.top for survey in surveys])
        bottoms = np.array([survey.bottom for survey in surveys])
        top, bottom = tops.max(axis=0), bottoms.min(axis=0)
        n_free = np.sum([survey.n_free for survey in surveys], axis=0)
        if self.problem.regularized:
            self._levels = np.array([self.ledger.beta.sum()])
            top, bottom = np.maximum(top, self._levels), np.minimum(bottom, self._levels)
        else:
            # As `ActiveSet.levels`: the mean over the free variables, or else the middle.
            high, low = (
                np.where(np.isfinite(top), top, bottom),
                np.where(np.isfinite(bottom), bottom, top),
            )
            totals = np.sum([survey.free_total for survey in surveys], axis=0)
            with np.errstate(invalid="ignore"):
                self._levels = np.where(n_free, totals / n_free, (high + low) / 2)
        widest = np.argmax(top - bottom)
        setters = tops[:, widest].argmax(), bottoms[:, widest].argmin()
        self._n_rows = np.array([survey.n_rows for survey in surveys])
        self._n_free = int(n_free.sum())
        return Standing(
            float(top[widest] - bottom[widest]),
            min(surveys[shard].blur for shard in setters),
            self.problem.tolerance(top.tolist(), bottom.tolist()),
        )

    def _certify(self) -> tuple[Extremes, float]:
        answers = self._ask(call("certify", self._levels))
        extremes, parts, values = map(np.array, zip(*answers, strict=True))
        top, bottom = extremes[..., 0].max(axis=0), extremes[..., 1].min(axis=0)
        level = float(self._levels[0])
        self._objective, gap, self._duality_gap = parts.sum(axis=0).tolist()
        if self.problem.regularized:
            self._objective -= level * level / 2
        self._primal, self._remote_values = self._objective + gap, int(values.sum())
        return list(zip(top.tolist(), bottom.tolist(), strict=True)), level

    def _refresh(self, margin: float, small: float) -> None:
        self._pending.append(call("forget_doubtful", margin, small))
        self._send("catch_up", self.ledger.batches(self._size), True)
        if abs(sum(self._ask(call("drift")))) > _OBJECTIVE_ERROR * abs(self._objective):
            self._pending.append(call("forget_support"))
            self._send("catch_up", self.ledger.batches(self._size), True)

    def _remember(self) -> None:
        if self.precise and self._primal < (math.inf if self._best is None else self._best[0]):
            self._best = self._primal, self.ledger.copy()

    def _return_to_best(self) -> None:
        if self._best is not None and self._best[0] < self._primal:
            self.ledger = self._best[1].copy()
            self._open()
            self._survey()

    def _work(self) -> tuple[int, int]:
        return self.steps, self.rounds

    def _send(self, method: str, batches: Iterable[Batch], precise: bool) -> None:
        """A batch to a trip, so that a worker holds one at a time. The last joins the next call."""
        for turn, batch in enumerate(batches):
            if turn:
                self._ask()
            self._pending.append(call(method, batch, precise))

    def _ask(self, *calls: Call) -> list[Any]:
        pending, self._pending = self._pending, []
        return self.crew.ask(*pending, *calls)


def starting_shares(outline: Problem) -> list[float]:
    """The share of its bounds that each group's sum takes up. Empty if all the sums are zero."""
    _, beta, lo, hi = outline.variables
    return list((beta / (lo + hi))[np.argsort(outline.groups)]) if beta.any() else []


def quotas(counts: Array, size: int) -> Array:
    """How many variables each shard offers from each queue, given what `Shard.rank` counted."""
    violators, lengths = counts[:, 0], counts[:, 1]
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
