"""One factor on every pair's logit, which calibrates the coupled probabilities of many classes.

Each pair's sigmoid is cautious, and a class's probability bears the caution of all its pairs. So
the coupled probabilities are too timid, the more so with more classes.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import repeated
from widemargin.training.assembly import assemble
from widemargin.training.fitting import Fitter
from widemargin.training.machines import MachineTable

from .pair_values import PairValues
from .sigmoids import LEAST_ROWS, Sigmoid, effective_count

# The pool's rows keep a held-out value for each class. A sample of them gets a value for each pair.
_MOST_POOL_VALUES, _MOST_SAMPLE_VALUES = 1_000_000, 1_500_000
_LEAST_SAMPLE, _MOST_SAMPLE = 10, 400
_SAMPLE_A_CLASS_ROW = (
    4  # Pairs cost in proportion to their rows, and the sample must not cost more.
)
_VALUES_A_TASK = 50_000
# The factor's logarithm: its deviation before any row is seen, and the steps that seek it.
_DEVIATION, _STEP, _MOST_STEPS = 0.2, 0.3, 7
# The sigmoids were fitted to the same held-out values, which therefore ask for more confidence
# than fresh rows do. On real data, about this share of a rise in the logarithm holds up.
_TRUSTED_RISE = 0.55


class CommonFactor:
    """Keeps held-out values of the rows of lowest `ranks`, and fits the factor to them."""

    def __init__(self, fitter: Fitter, ranks: Array) -> None:
        self._fitter = fitter
        sizes = np.diff(fitter.data.class_starts)
        rows = np.flatnonzero(np.repeat(sizes >= LEAST_ROWS, sizes))
        self._pool = rows[np.argsort(ranks[rows])[: _MOST_POOL_VALUES // len(sizes)]]
        self._codes = fitter.data.targets[self._pool].astype(np.intp)
        # A line for each row of the pool and a column for each rival. Other rows use the last line.
        self._held_out = np.zeros((len(self._pool) + 1, len(sizes)))
        self._lines = np.full(len(ranks), len(self._pool))
        self._lines[self._pool] = np.arange(len(self._pool))

    def record(self, negative: Array, positive: Array, values: PairValues, held_out: Array) -> None:
        starts = values.starts
        rivals = np.where(values.positive, repeated(negative, starts), repeated(positive, starts))
        self._held_out[self._lines[values.rows], rivals] = held_out

    def fit(self, sigmoids: Sigmoid, machines: MachineTable, team: Team) -> float:
        """The likeliest factor, given the pool's classes and that it should be near 1."""
        n_classes = self._held_out.shape[1]
        affordable = _SAMPLE_A_CLASS_ROW * len(self._lines) // n_classes
        size = min(len(self._pool), affordable, _MOST_SAMPLE, _MOST_SAMPLE_VALUES // len(machines))
        if size < _LEAST_SAMPLE:
            return 1.0
        pair_of = _pair_table(n_classes)
        lines, counts = self._sample(size, sigmoids, pair_of)
        values = self._decision_values(lines, machines, pair_of, team)
        step = max(1, _VALUES_A_TASK // len(machines))
        tasks = [values[start : start + step] for start in range(0, len(values), step)]

        def loss(log_factor: float) -> float:
            couple = sigmoids.scaled(math.exp(log_factor)).calibration().probabilities
            parts = team.map(lambda task, _: couple(task), tasks, len(tasks))
            right = np.concatenate(parts)[np.arange(len(lines)), self._codes[lines]]
            return float((log_factor / _DEVIATION) ** 2 / 2 - (counts * np.log(right)).sum())

        best = _lowest_point(loss)
        return math.exp(min(best, _TRUSTED_RISE * best))

    def _sample(self, size: int, sigmoids: Sigmoid, pair_of: Array) -> tuple[Array, Array]:
        """Lines of the pool, and how many observations each stands for.

        The few rows that lose badly decide the factor, and a random sample would hold too many or
        too few. So the rows are ranked by their worst pair, and taken at even steps.
        """
        pairs, rivals = pair_of[self._codes], np.arange(len(pair_of))
        logits = self._held_out[:-1] * np.take(sigmoids.slope, pairs)
        logits += np.take(sigmoids.offset, pairs)
        logits *= np.sign(rivals - rivals[:, None])[self._codes]  # A pair's first class is +1.
        logits[np.arange(len(logits)), self._codes] = math.inf
        ranked = np.argsort(logits.min(axis=1), kind="stable")
        weights = self._fitter.data.weights[self._pool[ranked]]
        marks = (np.arange(size) + 0.5) / size * weights.sum()
        lines, counts = np.unique(ranked[weights.cumsum().searchsorted(marks)], return_counts=True)
        return lines, counts * effective_count(weights) / size

    def _decision_values(
        self, lines: Array, machines: MachineTable, pair_of: Array, team: Team
    ) -> Array:
        """These rows' values in every pair, as if they had not been trained on.

        A row had no part in the pairs of two other classes, so there the model's own value serves.
        """
        data, codes = self._fitter.data, self._codes[lines]
        queries = data.matrix[data.order[self._pool[lines]]]
        model = assemble(self._fitter, machines, 0.0)
        values = model.decision_function(queries, shape="ovo", threads=team.threads)
        places, rivals = np.nonzero(codes[:, None] != np.arange(len(pair_of)))
        values[places, pair_of[codes[places], rivals]] = self._held_out[lines[places], rivals]
        return values


def _pair_table(n_classes: int) -> Array:
    """The index of the pair of any two different classes."""
    first, second = np.triu_indices(n_classes, 1)
    table = np.zeros((n_classes, n_classes), np.intp)
    table[first, second] = table[second, first] = np.arange(len(first))
    return table


def _lowest_point(function: Callable[[float], float]) -> float:
    """Step downhill from 0, then take the vertex of the parabola through the last three points."""
    at = cache(lambda steps: function(steps * _STEP))
    direction, place = (1 if at(1) < at(0) else -1), 0
    while abs(place) < _MOST_STEPS and at(place + direction) < at(place):
        place += direction
    below, here, above = at(place - 1), at(place), at(place + 1)
    curvature = below - 2 * here + above
    rest = (below - above) / (2 * curvature) if curvature > abs(below - above) else 0.0
    return (place + rest) * _STEP
