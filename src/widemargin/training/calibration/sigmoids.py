"""Fits each class pair's sigmoid, weighing how much evidence its rows hold."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.predict.platt import cautious_platt, cautious_platts, log_loss
from widemargin.engine.rows.scans import hash_rows
from widemargin.engine.rows.table import Table
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.batch import totals
from widemargin.model.probabilities import PROBABILITY_FLOOR, Calibration
from widemargin.training.training_set import TrainingSet

from .pair_values import PairValues

LEAST_ROWS = 2
"""A class needs this many distinct rows for some to be held out."""
# Platt's doubt flattens the sigmoid of well separated classes, and adds up over a class's rivals.
# So beyond its first few, a class's rows count once for each rival, within these limits.
_FEW_ROWS, _LEAST_RELAXATION, _MOST_RELAXATION = 10, 1.5, 3
_FAR_VALUE = 20.0  # times the margin, or times a typical value if that is more
_MOST_ROWS = 1e12  # With more, a prior could round to 1.
_NOTABLE_SHARE = 0.02  # of a pair's weight: fewer copies than this are not worth a second fit
_NOTABLE_EXCESS = 1.25  # nor are copies that raise the number of observations by less than this
# How much worse a sigmoid may do on unseen rows, as a factor and a sum, to suit repeated rows.
_LOSS_FACTOR, _LOSS_ALLOWANCE = 1.05, 0.003
_UNSEEN_SHARES = (1 / 16, 1 / 5, 1 / 2, 4 / 5, 15 / 16)
# A thread takes pairs of about this many rows at a time, which is a few milliseconds' work.
_ROWS_A_TASK = 10_000


class Sigmoid(NamedTuple):
    """The logit is slope * value + offset. With no evidence it would be `prior_logit`.

    The fields have an entry for each pair.
    """

    slope: Array
    offset: Array
    prior_logit: Array

    def scaled(self, factor: Array | float) -> Sigmoid:
        """With every logit `factor` times as far from the prior's."""
        offset = self.prior_logit + factor * (self.offset - self.prior_logit)
        return Sigmoid(factor * self.slope, offset, self.prior_logit)

    def calibration(self) -> Calibration:
        return Calibration(self.slope, self.offset)


def effective_count(weights: Array) -> float:
    """How many equal observations these are worth: exp of the entropy of their shares."""
    total = weights.sum()
    return math.exp(math.log(total) - (weights / total * np.log(weights)).sum())


class SigmoidFitter:
    """Fits the sigmoid of any pair of the classes of `data`, from any thread.

    Class weights move a boundary, but not how often each class occurs, so they play no part.
    """

    def __init__(self, data: TrainingSet) -> None:
        self._data = data
        by_class = np.split(data.weights, data.class_starts[1:-1])
        self._sizes = np.diff(data.class_starts)
        self._totals = np.array([weights.sum() for weights in by_class])
        self._counts = np.array([effective_count(weights) for weights in by_class])
        self._relaxation = min(max(len(by_class) - 1, _LEAST_RELAXATION), _MOST_RELAXATION)
        # Whole-number weights cannot be told from copies of a row.
        whole = (data.weights == np.round(data.weights)).all()
        self._has_copies = whole and data.weights.max() > 1
        self._row_weight = 1.0 if whole else float(np.median(data.weights))

    def fit(
        self, negative: Array, positive: Array, values: PairValues, team: Team
    ) -> tuple[Sigmoid, Array]:
        """The sigmoids of these pairs of classes, and the held-out values that they went by."""
        weights, starts = self._data.weights[values.rows], values.starts
        values, far_values = self._tamed(values, weights)
        held_out, trained = values.held_out, values.trained
        total, counts = self._totals[negative] + self._totals[positive], self._counts
        doubt = self._doubt(counts[negative]) + self._doubt(counts[positive])
        share = np.clip(self._totals[positive] / total, 1 / _MOST_ROWS, 1 - 1 / _MOST_ROWS)
        # This is the effective count of the two classes' rows together.
        count = (counts[positive] / share) ** share * (counts[negative] / (1 - share)) ** (
            1 - share
        )
        n_rows = np.minimum(total / self._row_weight, _MOST_ROWS)
        prior = (n_rows * share + 0.5) / (n_rows + 1)
        untested = np.minimum(self._sizes[negative], self._sizes[positive]) < LEAST_ROWS
        copies_matter = np.zeros(len(prior), bool)
        if self._has_copies:
            moved = totals(weights * ((weights > 1) & (held_out != trained)), starts)
            copies_matter = (n_rows > _NOTABLE_EXCESS * count) | (moved > _NOTABLE_SHARE * n_rows)
            copies_matter &= ~untested
        evidence = np.array([prior, doubt, np.where(untested, math.inf, count)]).T
        step = 1 + _ROWS_A_TASK * len(prior) // len(weights)

        def fit_some(first: int, team: Team) -> Array:
            rows, some = (held_out, trained, values.positive, weights), slice(first, first + step)
            return cautious_platts(starts[first:], *rows, evidence[some])

        found = np.concatenate(team.map(fit_some, range(0, len(prior), step), len(prior)))
        for k in copies_matter.nonzero()[0].tolist():
            own_weights = weights[starts[k] : starts[k + 1]]
            found[k] = self._with_copies(values.of_pair(k), own_weights, n_rows[k], *evidence[k])
        prior_logit = np.log(prior / (1 - prior))
        for k, actual in far_values.items():
            # A fresh row's value is not drawn in. If many far values are on the wrong side, a slope
            # that is gentle within reach makes them all confidently wrong, and the prior is better.
            part = slice(starts[k], starts[k + 1])
            labels = values.positive[part], weights[part]
            logits, flat = found[k, 0] * actual + found[k, 1], np.full(len(actual), prior_logit[k])
            if _bounded_loss(logits, *labels) > _bounded_loss(flat, *labels):
                found[k] = 0.0, prior_logit[k]
        sigmoids = Sigmoid(found[:, 0], found[:, 1], prior_logit)
        if untested.any():
            # Nothing was held out, so nothing tests the boundary. One row shows where its class
            # is as well as another single row does, but less well than many rows show theirs.
            doubted = sigmoids.scaled(np.sqrt(2 / np.diff(starts)))
            sigmoids = Sigmoid(*np.where(untested, doubted, sigmoids))
        return sigmoids, held_out

    def _tamed(self, values: PairValues, weights: Array) -> tuple[PairValues, dict[int, Array]]:
        """With copies of the held-out and training values, in which none is missing or far out.
        Also the held-out values as they were, of each pair in which some had to be drawn in."""
        far_values = {}
        values = values._replace(held_out=values.held_out.copy(), trained=values.trained.copy())
        sizes = np.maximum(np.abs(values.held_out), np.abs(values.trained))
        unusual = np.logical_or.reduceat(~(sizes <= _FAR_VALUE), values.starts[:-1])
        for k in np.flatnonzero(unusual).tolist():
            pair = values.of_pair(k)
            held_out = pair.held_out.copy()
            if not np.isfinite(held_out).all():
                held_out = self._pessimistic(pair, weights[values.starts[k] : values.starts[k + 1]])
            pair.held_out[:], pair.trained[:] = _drawn_in(held_out, pair)
            if (pair.held_out != held_out).any():
                far_values[k] = held_out
        return values, far_values

    def _with_copies(
        self,
        pair: PairValues,
        weights: Array,
        n_rows: float,
        prior: float,
        doubt: float,
        count: float,
    ) -> tuple[float, float]:
        """The slope and offset of a pair with many repeated rows. It updates `pair.held_out`."""
        held_out, labels = pair.held_out, (pair.positive, weights, prior)
        copy_out = self._without_one_copy(pair, held_out, weights)
        np.copyto(held_out, copy_out, where=self._contested[pair.rows])
        found = cautious_platt(held_out, pair.trained, *labels, doubt, count)
        doubt = float(self._doubt(n_rows * np.array([1 - prior, prior])).sum())
        return _suit_copies(found, held_out, copy_out, pair.trained, *labels, doubt, n_rows)

    def _doubt(self, count: Array) -> Array:
        """After n observations of a class, Platt gives the other class a chance of 1 / (n + 2)."""
        doubt: Array = 1 / (np.maximum(count, self._relaxation * (count - _FEW_ROWS)) + 2)
        return doubt

    def _bound_share(self, values: PairValues, weights: Array) -> Array:
        """Each coefficient as a share of its bound."""
        class_weights = self._data.class_weights[self._data.targets[values.rows].astype(np.intp)]
        share: Array = np.abs(values.coef) / (values.unit * weights * class_weights)
        return share

    def _pessimistic(self, values: PairValues, weights: Array) -> Array:
        """The held-out values, with a guess that errs on the safe side for those that are missing.

        A support vector at its bound has little pull, and counts as undecided at best. The free
        ones hold the boundary in place, so each counts as on the wrong side once it is left out.
        The more of them there are, the more the boundary can swing: if they are as many as the
        smaller class's rows, they go as far to the wrong side as the average row is from it.
        """
        signs = np.where(values.positive, 1.0, -1.0)
        margins = signs * values.trained
        free = (values.coef != 0) & (self._bound_share(values, weights) < 1 - 1e-9)
        smaller = min(np.count_nonzero(signs > 0), np.count_nonzero(signs < 0))
        swing = min(1.0, np.count_nonzero(free) / smaller) * np.abs(margins).mean()
        wrong = -np.maximum(np.abs(margins), swing)
        guesses = signs * np.select(
            [free, values.coef != 0], [wrong, np.minimum(margins, 0)], margins
        )
        return np.where(np.isfinite(values.held_out), values.held_out, guesses)

    def _without_one_copy(self, values: PairValues, held_out: Array, weights: Array) -> Array:
        """The value that each row would get if only one of its copies were held out.

        The other copies take over its coefficient as far as their bound allows. The value moves
        from the training value to the held-out one in proportion to what they cannot take.
        """
        used = weights * self._bound_share(values, weights)
        kept = np.divide(weights - 1, used, out=(weights > 1) * 1.0, where=used > weights - 1)
        moved: Array = held_out + kept * (values.trained - held_out)
        return moved

    @cached_property
    def _contested(self) -> Array:
        """Whether each merged row occurs with another class too.

        Such a row does recur in the source. Holding all its copies out would also hand it to the
        other class, which is not what a fresh row meets.
        """
        data = self._data
        hashes = hash_rows(Table(data.matrix), np.zeros(len(data.matrix)), Team())[data.order]
        _, places, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        contested: Array = counts[places] > 1
        return contested


def _drawn_in(held_out: Array, values: PairValues) -> tuple[Array, Array]:
    """The held-out and training values, with any that lie far beyond the rest brought nearer.

    A row with a fill value of 1e20 has a decision value to match. Its probability is bounded, and
    so is its loss, but in Platt's likelihood it would outweigh every other row.
    """
    trained = values.trained
    if max(np.abs(held_out).max(), np.abs(trained).max()) <= _FAR_VALUE:
        return held_out, trained
    sizes = [np.median(np.abs(trained[side])) for side in (values.positive, ~values.positive)]
    reach = _FAR_VALUE * max(1.0, float(min(sizes)))
    return held_out.clip(-reach, reach), trained.clip(-reach, reach)


def _bounded_loss(logits: Array, positive: Array, weights: Array) -> float:
    """The total log loss, given that no probability is reported below the floor."""
    losses = np.logaddexp(0, np.where(positive, -logits, logits))
    return float((weights * np.minimum(losses, -math.log(PROBABILITY_FLOOR))).sum())


def _suit_copies(
    cautious: tuple[float, float],
    held_out: Array,
    copy_out: Array,
    trained: Array,
    positive: Array,
    weights: Array,
    prior: float,
    doubt: float,
    n_rows: float,
) -> tuple[float, float]:
    """The best sigmoid for rows that recur, among those that do nearly as well on unseen rows.

    If the source repeats itself, fresh rows get values like `copy_out`. If the copies only stand
    for weights, they get values like `held_out`, to which `cautious` was fitted. The training set
    is the same either way, so the sigmoid has to serve both.
    """
    labels = positive, weights, prior
    most_loss = _LOSS_FACTOR * log_loss(held_out, *labels, *cautious) + _LOSS_ALLOWANCE
    both = np.r_[held_out, copy_out], np.tile(trained, 2), np.tile(positive, 2)
    for share in _UNSEEN_SHARES:
        mixed = np.r_[share * weights, (1 - share) * weights]
        found = cautious_platt(*both, mixed, prior, doubt, n_rows)
        if log_loss(held_out, *labels, *found) <= most_loss:
            return found
    return cautious
