"""One worker's rows, with their variables and gradients.

Nothing here is precious: all of it follows from the partitions and the client's ledger.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix, stack
from widemargin.core.settings import Settings
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.jobs import Stop
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.active_set import ActiveSet
from widemargin.engine.solver.descent import LIKELY_ERROR, fits_float32
from widemargin.engine.solver.problem import constant_loss, fill
from widemargin.training.fit_coordinates import Space
from widemargin.training.formulations import Formulation

from .ledger import Batch
from .partitions import Piece

_TARGETS_AT_ONCE = 2**15
_CHECK_EVERY = 16
_JITTER = 1000


@dataclass(frozen=True, eq=False)
class Brief:
    """One problem: the classes whose rows it takes, and what their variables look like."""

    settings: Settings
    space: Space
    signs: dict[int, float]
    """The target of each class. A regression's rows have their own."""
    class_weights: Array
    spread: float
    mean_weight: float

    def formulate(self, targets: Array, weights: Array) -> Formulation:
        rows = np.arange(len(weights))
        return Formulation(self.settings, rows, targets, weights, self.spread, self.mean_weight)


@dataclass(frozen=True, eq=False)
class Survey:
    """Of the active rows. Arrays have an entry for each group, as in `ActiveSet`."""

    n_rows: int
    top: Array
    bottom: Array
    blur: float
    n_free: Array
    free_total: Array
    """The sum of the free variables' gradients."""


@dataclass(frozen=True, eq=False)
class Offer:
    """Rows for a working set."""

    numbers: Array
    vectors: Matrix
    variables: Array
    """Four lines: the gradient, or p for rows that are handed over; beta; lo; and hi."""
    groups: Array

    @classmethod
    def joined(cls, offers: Sequence[Offer]) -> Offer:
        return cls(
            np.concatenate([offer.numbers for offer in offers]),
            stack([offer.vectors for offer in offers]),
            np.hstack([offer.variables for offer in offers]),
            np.concatenate([offer.groups for offer in offers]),
        )


class Shard:
    """The rows of `pieces` that take part. `starts` and `codes` are as in `Census`."""

    def __init__(
        self, pieces: Sequence[Piece], starts: Sequence[int], codes: Sequence[Array], threads: int
    ) -> None:
        parts = []
        for piece, start, renamed in zip(pieces, starts, codes, strict=True):
            own = np.zeros(len(piece.matrix)) if piece.summary.classes is None else piece.targets
            classes = renamed[own.astype(np.intp)]
            kept = np.flatnonzero((piece.weights > 0) & (classes >= 0))
            matrix = piece.matrix if len(kept) == len(own) else piece.matrix[kept]
            columns = start + kept, classes[kept], piece.targets[kept], piece.weights[kept]
            parts.append((matrix, *columns))
        matrices, *rest = zip(*parts, strict=True)
        matrix = stack(matrices)
        self.matrix = matrix if isinstance(matrix, Csr) else np.ascontiguousarray(matrix)
        self.numbers, self.codes, self.targets, self.weights = map(np.concatenate, rest)
        self._threads, self._stop = threads, Stop()
        self._scratch: Array = np.empty(0)

    def run(self, *calls: Callable[[Shard], Any]) -> Any:
        """Make the calls in turn, in one round trip, and give the last one's result."""
        with Team(self._threads, self._stop) as self._team:
            return [call(self) for call in calls][-1]

    async def halt(self) -> None:
        """End the call that is under way. As a coroutine, this does not queue behind it."""
        self._stop.set()

    def sample(self, stride: int) -> Matrix:
        return self.matrix[np.arange(0, len(self.matrix), stride)]

    def moments(self) -> tuple[float, Array, Array]:
        """The total weight, and each column's mean and variance."""
        geometry = SourceRows(self.matrix, np.arange(len(self.matrix)), True)
        return float(self.weights.sum()), *geometry.moments(self.weights, self._team)

    def open(self, brief: Brief) -> None:
        """Take up a problem, with every variable at zero and every row active."""
        self._space, self._random = brief.space, np.random.default_rng(self.numbers[0])
        self._rows = rows = np.flatnonzero(np.isin(self.codes, list(brief.signs)))
        self._numbers, codes, targets = self.numbers[rows], self.codes[rows], self.targets[rows]
        if brief.settings.task == "classify":
            targets = np.select([codes == code for code in brief.signs], list(brief.signs.values()))
        self._sides = 2 if brief.settings.task == "regress" else 1
        self._variables, self._groups = np.empty((4, 0)), np.empty(0, np.uint8)
        if len(rows):
            weights = self.weights[rows] * brief.class_weights[codes]
            problem = brief.formulate(targets, weights).problem
            self._variables, self._groups = problem.variables, problem.groups
            self._variables[1] = 0
        self._sums, self._kernel_values = np.zeros((2, len(rows))), 0
        self._nest = [np.arange(len(rows))]
        self._behind = self._nest[0]

    def start(self, shares: Sequence[float]) -> Batch:
        """Variables that take up these shares of their groups' bounds. They are not yet set."""
        beta, limits = np.zeros(len(self._groups)), self._variables[2:].sum(axis=0)
        for group, share in enumerate(shares):
            members = self._groups == group
            beta[members] = fill(beta[members], limits[members], share * limits[members].sum())
        lines = beta.reshape(-1, self._sides)
        used = np.flatnonzero(lines.any(axis=1))
        vectors = self.matrix[self._rows[used]]
        return Batch(self._numbers[used], vectors, lines[used], lines[used].sum(axis=1))

    def hand_over_start(self, shares: Sequence[float], quota: int) -> Offer:
        """The rows of `start` with their variables, and up to `quota` more, chosen by chance."""
        start, count = self.start(shares), len(self._rows)
        places = np.searchsorted(self._numbers, start.numbers)
        self._variables[1, self._variables_of(places)] = start.beta.ravel()
        sample = self._random.choice(count, min(quota, count), replace=False)
        return self._hand_over(np.union1d(places, sample))

    def hand_over_violators(
        self, held: Array, weights: Array, levels: Array, error: float, quota: int
    ) -> tuple[Offer, float]:
        """Up to `quota` rows, not among those `held`, whose variables a linear kernel's `weights`
        would move off zero if their scores were off by `error`. Also the largest violation."""
        places = np.flatnonzero(~np.isin(self._numbers, held))
        scores = np.empty(len(places))
        for start in range(0, len(places), _TARGETS_AT_ONCE):
            part = slice(start, start + _TARGETS_AT_ONCE)
            matrix = self.matrix[self._rows[places[part]]]
            gram = self._space.gram(SourceRows(matrix, np.arange(len(matrix)), True), self._team)
            assert isinstance(gram, LinearGram)
            scores[part] = gram.scores(weights, self._team)
        chosen = self._variables_of(places)
        p, _, lo, hi = self._variables[:, chosen]
        gradient = p - scores.repeat(self._sides) - levels[self._groups[chosen]]
        pull = np.maximum(np.where(hi > 0, gradient, -np.inf), np.where(lo < 0, -gradient, -np.inf))
        violators = places[~(pull.reshape(-1, self._sides).max(axis=1, initial=-np.inf) <= -error)]
        sample = self._random.choice(violators, min(quota, len(violators)), replace=False)
        return self._hand_over(np.sort(sample)), float(pull.max(initial=0))

    def _hand_over(self, places: Array) -> Offer:
        chosen, vectors = self._variables_of(places), self.matrix[self._rows[places]]
        return Offer(
            self._numbers[places],
            vectors,
            self._variables.take(chosen, axis=1),
            self._groups[chosen],
        )

    def apply(self, batch: Batch, precise: bool) -> None:
        """Set those of the batch's variables that are here, and update every active gradient."""
        own = np.flatnonzero(np.isin(batch.numbers, self._numbers))
        places = np.searchsorted(self._numbers, batch.numbers[own])
        self._variables[1, self._variables_of(places)] = batch.beta[own].ravel()
        self._add(batch, self._nest[-1], precise)

    def catch_up(self, batch: Batch, precise: bool) -> None:
        """Update the gradients that the last `widen` left behind, or that were just cleared."""
        self._add(batch, self._behind, precise)

    def survey(self, n_groups: int) -> Survey:
        places = self._nest[-1]
        chosen = self._variables_of(places)
        variables, sums = self._variables.take(chosen, axis=1), self._sums.take(places, axis=1)
        self._active = active = ActiveSet(places, variables, sums, self._groups[chosen], n_groups)
        active.survey()
        p, beta, lo, hi = variables
        self._gradient = p - sums[0].repeat(self._sides)
        self._free = (lo < beta) & (beta < hi)
        groups = active.groups[self._free]
        return Survey(
            len(places),
            np.array(active.top[:n_groups]),
            np.array(active.bottom[:n_groups]),
            active.blur,
            np.bincount(groups, minlength=n_groups),
            np.bincount(groups, self._gradient[self._free], n_groups),
        )

    def rank(self, levels: Array) -> Array:
        """Sort the surveyed variables into queues, by how they violate the groups' multipliers.

        The queues are the free variables, then each group's at the lower and at the upper bound.
        Returns the number of violators in each, above its length.
        """
        _, beta, _, hi = self._active.variables
        groups, at_top = self._active.groups, beta >= hi
        excess = self._gradient - levels[groups]
        self._keys = np.where(self._free, np.abs(excess), np.where(at_top, -excess, excess))
        self._queues = np.where(self._free, 0, 1 + 2 * groups + at_top)
        n_queues = 1 + 2 * len(levels)
        violators = np.bincount(self._queues[self._keys >= 0], minlength=n_queues)
        return np.array([violators, np.bincount(self._queues, minlength=n_queues)])

    def offer(self, quotas: Array, reach: float) -> Offer:
        """The first of each ranked queue, and the variables that set the gap."""
        chosen = np.zeros(len(self._keys), bool)
        for queue, quota in enumerate(quotas):
            members = np.flatnonzero(self._queues == queue)
            if len(members) > quota > 0:
                # The very worst violators lie close together, and would mostly mend each other.
                keys = self._keys[members] + reach
                keys /= np.where(keys > 0, 1 + _JITTER * self._random.random(len(keys)), 1)
                members = members[np.argpartition(-keys, quota)[:quota]]
            chosen[members] = quota > 0
        active = self._active
        _, beta, lo, hi = active.variables
        for group in range(active.n_groups):
            for extreme, movable in (active.top, beta < hi), (active.bottom, beta > lo):
                setting = (self._gradient == extreme[group]) & movable & (active.groups == group)
                chosen[np.flatnonzero(setting)[:1]] = True
        entries = np.flatnonzero(chosen.reshape(-1, self._sides).any(axis=1))
        places, picked = active.rows[entries], self._variables_of(entries)
        variables = active.variables.take(picked, axis=1)
        variables[0] = self._gradient[picked]
        vectors = self.matrix[self._rows[places]]
        return Offer(self._numbers[places], vectors, variables, active.groups[picked])

    def narrow(self, count: int) -> None:
        """Keep active only the `count` ranked rows that are nearest to violating."""
        keys = self._keys.reshape(-1, self._sides).max(axis=1)
        self._nest.append(self._nest[-1][np.sort(np.argsort(-keys)[:count])])

    def thin(self, share: float) -> None:
        """Keep active only a random share of the rows."""
        self._nest.append(self._nest[-1][self._random.random(len(self._nest[-1])) < share])

    def widen(self) -> None:
        """Undo the last `narrow` or `thin`."""
        inner = self._nest.pop()
        self._behind = np.setdiff1d(self._nest[-1], inner, assume_unique=True)

    def forget_doubtful(self, margin: float, small: float) -> None:
        """Clear the scores that `ActiveSet.doubtful` picks, and a sample of the support's."""
        doubtful = self._active.doubtful(margin, small)
        self._unchecked = np.setdiff1d(np.flatnonzero(self._active.coefficients()), doubtful)
        self._forget(np.union1d(doubtful, self._unchecked[::_CHECK_EVERY]))

    def drift(self) -> float:
        """The error that float32 has left in the objective, to judge by that sample."""
        sample, surveyed = self._unchecked[::_CHECK_EVERY], self._active
        errors = surveyed.sums[0, sample] - self._sums[0, sample]
        return _CHECK_EVERY * float((surveyed.coefficients()[sample] * errors).sum()) / 2

    def forget_support(self) -> None:
        """Clear the scores of the support vectors that were not in doubt."""
        self._forget(self._unchecked)

    def certify(self, levels: Array) -> tuple[Array, Array, int]:
        """The surveyed rows' certain extremes; their parts of the objective and of the duality gap
        at these multipliers, without and with an allowance for rounding; and the kernel values."""
        active = self._active
        gaps = [active.duality_gap(levels.tolist(), trust) for trust in (0.0, LIKELY_ERROR)]
        parts = np.array([active.objective(), *gaps])
        return np.array(active.certain_extremes()), parts, self._kernel_values

    def loss_of_constant(self, value: float) -> float:
        """These rows' part of the primal objective, if every decision value were `value`."""
        return constant_loss(self._variables, value)

    def _forget(self, places: Array) -> None:
        self._behind, self._sums[:, places] = places, 0

    def _variables_of(self, places: Array) -> Array:
        return (self._sides * places[:, None] + np.arange(self._sides)).ravel()

    def _add(self, batch: Batch, places: Array, precise: bool) -> None:
        moved = np.flatnonzero(batch.change)
        if not (len(moved) and len(places)):
            return
        vectors, change = batch.vectors[moved], batch.change[moved]
        precise = precise or not fits_float32(change)
        for part in np.array_split(places, math.ceil(len(places) / _TARGETS_AT_ONCE)):
            matrix = self._above_own(vectors, self._rows[part])
            order = np.arange(len(matrix))
            gram = self._space.gram(SourceRows(matrix, order, True), self._team)
            rows, targets = order[: len(moved)], order[len(moved) :]
            in_float64 = precise or not gram.allows_float32
            sums, computed = gram.sums(rows, change, targets, in_float64, self._team)
            self._sums[:, part] += sums
            self._kernel_values += computed

    def _above_own(self, vectors: Matrix, rows: Array) -> Matrix:
        """`vectors` above these rows of the shard, valid until the next call."""
        own, count = self.matrix, len(vectors) + len(rows)
        if isinstance(own, Csr) or isinstance(vectors, Csr) or vectors.dtype != own.dtype:
            return stack([vectors, own[rows]])
        # Dask has its workers return freed memory at once, which makes fresh memory dear.
        if len(self._scratch) < count:
            self._scratch = np.empty((count + len(vectors), own.shape[1]), own.dtype)
        self._scratch[: len(vectors)] = vectors
        own.take(rows, 0, self._scratch[len(vectors) : count], "clip")
        return self._scratch[:count]
