"""One worker's rows, with their variables and gradients.

Losing a shard loses nothing: all of it follows from the partitions and the client's support set.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix, stack
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.jobs import Stop
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.active_set import ActiveSet
from widemargin.engine.solver.feasible import meet_sums
from widemargin.engine.solver.policy import LIKELY_ERROR, ScoreErrors, fits_float32
from widemargin.engine.solver.problem import constant_loss
from widemargin.engine.solver.selection import Lottery

from .messages import Candidates, Certificate, ProblemSpec, Survey
from .partitions import Piece
from .support_set import Batch

# Scores are updated for this many rows at a time. More would copy more of the shard at once, and
# fewer would prepare the rows that moved more often.
_TARGETS_AT_ONCE = 2**15
# A refresh also recomputes one in this many of the support vectors that are not in doubt, to see
# whether their errors matter to the objective.
_CHECK_EVERY = 16


class Shard:
    """The rows of `pieces` that take part. `starts` and `codes` are as in `DatasetSummary`."""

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
        source = SourceRows(self.matrix, np.arange(len(self.matrix)), True)
        return float(self.weights.sum()), *source.moments(self.weights, self._team)

    def open(self, spec: ProblemSpec) -> None:
        """Take up a problem, with every variable at zero and every row active."""
        self._space, self._random = spec.coordinates, np.random.default_rng(self.numbers[0])
        self._rows = rows = np.flatnonzero(np.isin(self.codes, list(spec.signs)))
        self._numbers, codes, targets = self.numbers[rows], self.codes[rows], self.targets[rows]
        if spec.settings.task == "classify":
            targets = np.select([codes == code for code in spec.signs], list(spec.signs.values()))
        self._sides = 2 if spec.settings.task == "regress" else 1
        self._variables, self._groups = np.empty((4, 0)), np.empty(0, np.uint8)
        if len(rows):
            weights = self.weights[rows] * spec.class_weights[codes]
            problem = spec.formulate(targets, weights).problem
            self._variables, self._groups = problem.variables, problem.groups
            problem.start[:] = 0
        _, self._beta, _, _ = self._variables
        self._sums, self._kernel_values = np.zeros((2, len(rows))), 0
        # The places of all the rows, then of each shrunk problem in turn. The last are active.
        self._active_places = [np.arange(len(rows))]
        self._out_of_date = self._active_places[0]  # the places that `catch_up` updates

    def start(self, shares: Sequence[float]) -> Batch:
        """Variables that take up these shares of their groups' bounds. They are not yet set."""
        variables, groups = self._variables.copy(), self._groups
        _, beta, lo, hi = variables
        beta[:] = 0
        sums = [share * (lo + hi)[groups == group].sum() for group, share in enumerate(shares)]
        if len(groups):
            meet_sums(np.array([0, len(groups)]), variables, groups, np.array([sums]))
        lines = beta.reshape(-1, self._sides)
        used = np.flatnonzero(lines.any(axis=1))
        vectors = self.matrix[self._rows[used]]
        return Batch(self._numbers[used], vectors, lines[used], lines[used].sum(axis=1))

    def hand_over_start(self, shares: Sequence[float], quota: int) -> Candidates:
        """The rows of `start` with their variables, and up to `quota` more, chosen by chance."""
        start, count = self.start(shares), len(self._rows)
        places = np.searchsorted(self._numbers, start.numbers)
        self._beta[self._variables_of(places)] = start.beta.ravel()
        sample = self._random.choice(count, min(quota, count), replace=False)
        return self._hand_over(np.union1d(places, sample))

    def hand_over_violators(
        self, held: Array, weights: Array, multipliers: Array, error: float, quota: int
    ) -> tuple[Candidates, float]:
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
        gradient = p - scores.repeat(self._sides) - multipliers[self._groups[chosen]]
        pull = np.maximum(np.where(hi > 0, gradient, -np.inf), np.where(lo < 0, -gradient, -np.inf))
        violators = places[~(pull.reshape(-1, self._sides).max(axis=1, initial=-np.inf) <= -error)]
        sample = self._random.choice(violators, min(quota, len(violators)), replace=False)
        return self._hand_over(np.sort(sample)), float(pull.max(initial=0))

    def _hand_over(self, places: Array) -> Candidates:
        chosen, vectors = self._variables_of(places), self.matrix[self._rows[places]]
        return Candidates(
            self._numbers[places],
            vectors,
            self._variables.take(chosen, axis=1),
            self._groups[chosen],
        )

    def apply(self, batch: Batch, precise: bool) -> None:
        """Set those of the batch's variables that are here, and update every active gradient."""
        own = np.flatnonzero(np.isin(batch.numbers, self._numbers))
        places = np.searchsorted(self._numbers, batch.numbers[own])
        self._beta[self._variables_of(places)] = batch.beta[own].ravel()
        self._add(batch, self._active_places[-1], precise)

    def catch_up(self, batch: Batch, precise: bool) -> None:
        """Update the gradients that the last `unshrink` left behind, or that were just cleared."""
        self._add(batch, self._out_of_date, precise)

    def survey(self, n_groups: int) -> Survey:
        places = self._active_places[-1]
        chosen = self._variables_of(places)
        variables, sums = self._variables.take(chosen, axis=1), self._sums.take(places, axis=1)
        self._active = active = ActiveSet(places, variables, sums, self._groups[chosen], n_groups)
        active.survey()
        p, beta, lo, hi = variables
        self._gradient = p - active.scores.repeat(self._sides)
        self._free = (lo < beta) & (beta < hi)
        return Survey(
            len(places),
            np.array(active.top[:n_groups]),
            np.array(active.bottom[:n_groups]),
            active.gap_error,
            np.array(active.free_counts[:n_groups]),
            np.array(active.free_totals[:n_groups]),
        )

    def rank(self, multipliers: Array) -> Array:
        """Sort the surveyed variables into queues, by how they violate the groups' multipliers.

        The queues are the free variables, then each group's at the lower and at the upper bound.
        Returns two rows: the number of violators in each queue, and each queue's length.
        """
        _, beta, _, hi = self._active.variables
        groups, at_top = self._active.groups, beta >= hi
        excess = self._gradient - multipliers[groups]
        self._violations = np.where(self._free, np.abs(excess), np.where(at_top, -excess, excess))
        self._queues = np.where(self._free, 0, 1 + 2 * groups + at_top)
        n_queues = 1 + 2 * len(multipliers)
        violators = np.bincount(self._queues[self._violations >= 0], minlength=n_queues)
        return np.array([violators, np.bincount(self._queues, minlength=n_queues)])

    def offer(self, quotas: Array, gap: float, boundedness: float) -> Candidates:
        """A draw from each ranked queue, and the variables that set the gap."""
        lottery = Lottery(gap, boundedness, int(self._random.integers(2**63)))
        chosen = np.zeros(len(self._violations), bool)
        for queue, quota in enumerate(quotas):
            members = np.flatnonzero(self._queues == queue)
            chosen[members[lottery.draw(self._violations[members], quota, 0.0)]] = True
        active = self._active
        _, beta, lo, hi = active.variables
        # Without the top and the bottom variable, the round could not narrow the gap.
        for group in range(active.n_groups):
            for extreme, movable in (active.top, beta < hi), (active.bottom, beta > lo):
                setting = (self._gradient == extreme[group]) & movable & (active.groups == group)
                chosen[np.flatnonzero(setting)[:1]] = True
        entries = np.flatnonzero(chosen.reshape(-1, self._sides).any(axis=1))
        places, picked = active.rows[entries], self._variables_of(entries)
        variables = np.array([self._gradient[picked], beta[picked], lo[picked], hi[picked]])
        vectors = self.matrix[self._rows[places]]
        return Candidates(self._numbers[places], vectors, variables, active.groups[picked])

    def shrink(self, count: int) -> None:
        """Keep active only the `count` ranked rows that are nearest to violating."""
        violations = self._violations.reshape(-1, self._sides).max(axis=1)
        nearest = np.sort(np.argsort(-violations)[:count])
        self._active_places.append(self._active_places[-1][nearest])

    def shrink_to_sample(self, share: float) -> None:
        """Keep active only a random share of the rows."""
        places = self._active_places[-1]
        self._active_places.append(places[self._random.random(len(places)) < share])

    def unshrink(self) -> None:
        """Undo the last `shrink` or `shrink_to_sample`."""
        inner = self._active_places.pop()
        self._out_of_date = np.setdiff1d(self._active_places[-1], inner, assume_unique=True)

    def forget_doubtful(self, margin: float, small: float) -> None:
        """Clear the scores that `ActiveSet.doubtful` picks, and a sample of the support's."""
        doubtful = self._active.doubtful(margin, small)
        self._unchecked = np.setdiff1d(np.flatnonzero(self._active.coefficients()), doubtful)
        self._forget(np.union1d(doubtful, self._unchecked[::_CHECK_EVERY]))

    def score_errors(self) -> ScoreErrors:
        """The errors that were in the scores which have just been cleared and worked out again."""
        checked, surveyed = self._out_of_date, self._active
        scores, _ = self._sums
        errors = surveyed.scores[checked] - scores[checked]
        return ScoreErrors.measure(surveyed.coefficients(), checked, errors)

    def forget_support(self) -> None:
        """Clear the scores of the support vectors that were not in doubt."""
        self._forget(self._unchecked)

    def certify(self, multipliers: Array) -> Certificate:
        """Of the surveyed rows, for the model with these multipliers."""
        active = self._active
        return Certificate(
            extremes=active.worst_extremes(),
            objective=active.objective(),
            computed_gap=active.duality_gap(multipliers.tolist(), 0.0),
            duality_gap=active.duality_gap(multipliers.tolist(), LIKELY_ERROR),
            kernel_values=self._kernel_values,
        )

    def loss_of_constant(self, value: float) -> float:
        """These rows' part of the primal objective, if every decision value were `value`."""
        return constant_loss(self._variables, value)

    def _forget(self, places: Array) -> None:
        self._out_of_date, self._sums[:, places] = places, 0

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
        # Dask has its workers return freed memory at once, which makes fresh memory expensive.
        if len(self._scratch) < count:
            self._scratch = np.empty((count + len(vectors), own.shape[1]), own.dtype)
        self._scratch[: len(vectors)] = vectors
        own.take(rows, 0, self._scratch[len(vectors) : count], "clip")
        return self._scratch[:count]
