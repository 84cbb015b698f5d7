"""The client's side of one problem.

Each round the shards offer rows, the engine's `Solver` optimises those as a small problem, and the
rows that moved go back. Scores are kept in float32 with a bound on their error, and at the end
those in doubt are computed again in float64, as in a fit on one machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import methodcaller as call
from typing import Any

import numpy as np

from ..engine.csr import Array
from ..engine.problem import Outcome, Problem, Solution
from ..engine.solver import Budget, Solver
from ..engine.team import Team
from ..geometry import Geometry
from .crew import Call, Crew
from .ledger import Batch, Ledger
from .partitions import stack
from .shard import Brief, Offer, Survey

LEAST_OFFER, MOST_OFFER = 4096, 32768
"""The variables that the shards offer in a round."""
_OFFER_PER_FREE = 3
# The share of the gap that is left by solving a working set, a sample and a shrunk problem.
_ROUND_SHARE, _SAMPLE_SHARE, _SHRUNK_SHARE = 0.2, 0.1, 0.03
_SAMPLE = 1 / 3  # of the rows
_SHRINK_BELOW = 0.6  # of the rows
_OBJECTIVE_ERROR = 3e-6
_BOUND_OVER_ERROR = 256  # real float32 errors are further than this below their bound


class Coordinator:
    """Solves the problem of `brief`. `outline` is that problem with each class as one row."""

    def __init__(
        self,
        crew: Crew,
        brief: Brief,
        outline: Problem,
        budget: Budget,
        team: Team,
        gauge: Callable[[Problem, float, float | None], None] | None,
    ) -> None:
        self.crew, self.brief, self.problem = crew, brief, outline
        self.budget, self.team, self.gauge = budget, team, gauge
        self.ledger = Ledger(len(outline.groups) // len(outline.rows), crew.census.n_features)
        self.steps = self.rounds = self.kernel_values = 0
        self.gap = math.inf
        self._precise = False
        self._size = LEAST_OFFER
        self._pending: list[Call] = []

    def solve(self) -> Solution:
        """Its `coef` and `beta` are those of the ledger's rows. After a loss, call this again."""
        self._open()
        best, futile, aim = math.inf, 0, self.problem.aim
        while True:
            self._descend(0.0, aim, True)
            # The first refresh is for the objective's sake as well.
            if (violation := self._certify()) > self._tolerance or best == math.inf:
                self._refresh()
                violation = self._certify()
            if outcome := Outcome.SOLVED if violation <= self._tolerance else self._spent():
                break
            if not violation < best / 2:
                futile, self._precise, aim = futile + self._precise, True, aim / 2
            if futile > 3 or not math.isfinite(violation):
                outcome = Outcome.OUT_OF_PRECISION
                break
            best = min(best, violation)
        return Solution(
            beta=self.ledger.beta.ravel(),
            coef=self.ledger.beta.sum(axis=1),
            sums=np.empty((2, 0)),
            levels=self._levels.tolist(),
            extremes=self._extremes,
            violation=violation,
            objective=self._objective,
            outcome=outcome,
            steps=self.steps,
            rounds=self.rounds,
            kernel_values=self.kernel_values + self._remote_values,
        )

    def _open(self) -> None:
        """Bring fresh shards to where the ledger is."""
        self._pending = [call("open", self.brief)]
        self._seeded = 0  # the rows of the whole, while only a sample is being solved
        _, beta, lo, hi = self.problem.variables
        if beta.any() and not len(self.ledger):
            shares = (beta / (lo + hi))[np.argsort(self.problem.groups)]
            for batch in self._ask(call("start", shares)):
                self.ledger.record(batch)
        self._send("apply", self.ledger.batches(self._size), self._precise)

    def _descend(self, target: float, aim: float, outermost: bool = False) -> bool:
        """Narrow the active rows' gap to `target`, or to the tolerance. False if it had to stop."""
        unseeded, going = not len(self.ledger), True
        while True:
            self._survey()
            gap, goal = self.gap, max(target, aim * self._tolerance)
            if gap <= goal:
                return True
            blur = self._blur / (1 if self._precise else _BOUND_OVER_ERROR)
            if not going or not blur < gap < math.inf or self._spent():
                return False
            if outermost:
                self.ledger.prune()
            self._size = min(max(LEAST_OFFER, _OFFER_PER_FREE * self._n_free), MOST_OFFER)
            if unseeded and _SAMPLE * self._n_rows.sum() > self._size:
                outer, self._seeded = self._seeded, self._seeded or int(self._n_rows.sum())
                thinning = [call("thin", _SAMPLE)] * len(self.crew)
                self._shrink(thinning, max(target, _SAMPLE_SHARE * gap), aim)
                self._seeded, unseeded = outer, False
            else:
                going = self._advance(target, goal, aim)

    def _advance(self, target: float, goal: float, aim: float) -> bool:
        """Shrink if few of the surveyed rows are near violating, and otherwise play a round."""
        counts = np.array(self._ask(call("rank", self._levels)))
        violators, n_variables = counts[:, 0].sum(axis=1), int(counts[:, 1].sum())
        # Free variables move far, and upset more of the rows around them than bounded ones do.
        bounded = max(1 - self._n_free / (len(self.ledger) + 1), 0) ** 2
        kept = np.minimum(((3 - 1.6 * bounded) * violators).astype(int) + 100, self._n_rows)
        gap, size = self.gap, self._size
        if n_variables <= min(1.5 * size, MOST_OFFER):
            size, share = n_variables, 0.0
        elif size < kept.sum() < _SHRINK_BELOW * self._n_rows.sum():
            narrowing = [call("narrow", count) for count in kept]
            return self._shrink(narrowing, max(target, _SHRUNK_SHARE * gap), aim)
        else:
            share = _SHRUNK_SHARE if kept.sum() <= size else _ROUND_SHARE
        # Where most support vectors end on a bound, near violators are drawn as well.
        reach = 0.1 * gap * bounded
        offers = self.crew.ask_each([[call("offer", own, reach)] for own in quotas(counts, size)])
        return self._optimise(offers, max(goal, share * gap))

    def _shrink(self, narrowing: Sequence[Call], target: float, aim: float) -> bool:
        """Solve the rows that these calls leave active, then bring the others up to date."""
        self.crew.ask_each([[own] for own in narrowing])
        mark, steps = self.ledger.mark(), self.steps
        going = self._descend(target, aim)
        self._pending.append(call("widen"))
        self._send("catch_up", self.ledger.batches(self._size, mark), self._precise)
        return going and self.steps > steps

    def _optimise(self, offers: list[Offer], target: float) -> bool:
        """One round. The variables of its problem are the moves, so its p is the gradient."""
        vectors = stack([offer.vectors for offer in offers])
        gradient, beta, lo, hi = np.hstack([offer.variables for offer in offers])
        rows, whole, budget = np.arange(len(vectors)), self.problem, self.budget
        gradient -= self._levels[0] if whole.regularized else 0
        variables = np.array([gradient, np.zeros(len(beta)), lo - beta, hi - beta])
        groups = np.concatenate([offer.groups for offer in offers])
        problem = Problem(rows, variables, groups, target, whole.n_groups, whole.regularized)
        gram = self.brief.space.gram(Geometry(vectors, rows, True), self.team)
        if min(budget.max_steps, budget.max_rounds) == Budget.max_steps:
            gram.approach(problem, budget.n_bytes, self.team)
        steps, rounds = budget.max_steps - self.steps, budget.max_rounds - self.rounds
        left = replace(budget, max_steps=steps, max_rounds=rounds)
        solution = Solver(problem, gram, left, self.team).solve()

        moves = solution.beta
        inside = np.clip(beta + moves, lo, hi)
        after = np.select(
            [moves == 0, moves <= lo - beta, moves >= hi - beta], [beta, lo, hi], inside
        )
        after, beta = after.reshape(len(rows), -1), beta.reshape(len(rows), -1)
        moved = np.flatnonzero((after != beta).any(axis=1))
        numbers = np.concatenate([offer.numbers for offer in offers])[moved]
        batch = Batch(numbers, vectors[moved], after[moved], (after - beta)[moved].sum(axis=1))
        self.ledger.record(batch)
        self._send("apply", [batch], self._precise)
        self.steps += max(solution.steps, len(moved) > 0)
        self.rounds += solution.rounds
        self.kernel_values += solution.kernel_values
        self.crew.losses = 0
        if self.gauge is not None:
            self.gauge(whole, self.gap, len(self.ledger) / self._seeded if self._seeded else None)
        return len(moved) > 0 and solution.outcome != Outcome.OUT_OF_PRECISION

    def _survey(self) -> None:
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
        self.gap = float(top[widest] - bottom[widest])
        setters = tops[:, widest].argmax(), bottoms[:, widest].argmin()
        self._blur = min(surveys[shard].blur for shard in setters)
        self._tolerance = self.problem.tolerance(top.tolist(), bottom.tolist())
        self._n_rows = np.array([survey.n_rows for survey in surveys])
        self._n_free = int(n_free.sum())

    def _certify(self) -> float:
        """The most that the violation can be."""
        self._survey()
        extremes, objectives, values = map(np.array, zip(*self._ask(call("certify")), strict=True))
        top, bottom = extremes[..., 0].max(axis=0), extremes[..., 1].min(axis=0)
        self._extremes = list(zip(top.tolist(), bottom.tolist(), strict=True))
        self._objective, self._remote_values = float(objectives.sum()), int(values.sum())
        if not self.problem.regularized:
            return max(float((top - bottom).max()), 0.0)
        level = float(self._levels[0])
        self._objective -= level * level / 2
        return max(float(top[0]) - level, level - float(bottom[0]), 0.0)

    def _refresh(self) -> None:
        """Compute in float64 the scores in doubt, and any whose errors show in the objective."""
        self._pending.append(call("forget_doubtful", max(self.gap, 0), 0.02 * self._tolerance))
        self._send("catch_up", self.ledger.batches(self._size), True)
        if abs(sum(self._ask(call("drift")))) > _OBJECTIVE_ERROR * abs(self._objective):
            self._pending.append(call("forget_support"))
            self._send("catch_up", self.ledger.batches(self._size), True)

    def _spent(self) -> Outcome | None:
        if self.steps >= self.budget.max_steps:
            return Outcome.OUT_OF_STEPS
        return Outcome.OUT_OF_ROUNDS if self.rounds >= self.budget.max_rounds else None

    def _send(self, method: str, batches: Iterable[Batch], precise: bool) -> None:
        """A batch to a trip, so that a worker holds one at a time. The last joins the next call."""
        for turn, batch in enumerate(batches):
            if turn:
                self._ask()
            self._pending.append(call(method, batch, precise))

    def _ask(self, *calls: Call) -> list[Any]:
        pending, self._pending = self._pending, []
        return self.crew.ask(*pending, *calls)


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
