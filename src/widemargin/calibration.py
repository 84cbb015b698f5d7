"""Probabilities from decision values: Platt's sigmoid for each class pair, then coupling."""

from dataclasses import dataclass

import numpy as np

from .engine.coupling import class_probabilities
from .engine.csr import Array
from .engine.platt import platt

PROBABILITY_FLOOR = 1e-7
"""No pair gives either of its classes less than this, as in LIBSVM."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """A sigmoid for each decision value.

    Within a pair, the class that a positive value favours has probability
    1 / (1 + exp(-(slope * value + offset))).
    """

    slope: Array
    offset: Array

    def probabilities(self, values: Array) -> Array:
        """Turn values of shape (rows, class pairs) into probabilities of shape (rows, classes)."""
        return class_probabilities(
            _doubles(values), _doubles(self.slope), _doubles(self.offset), PROBABILITY_FLOOR
        )


def fit_sigmoid(
    values: Array, positive: Array, weights: Array | None = None
) -> tuple[float, float]:
    """The slope and offset that best give the probability of `positive` from `values`.

    A weight of k counts as k copies of the row. The slope is never negative: values that say
    nothing, or point the wrong way, give a slope of 0 and the odds of the classes.
    """
    if weights is None:
        weights = np.ones(len(values))
    return platt(_doubles(values), np.ascontiguousarray(positive, np.bool_), _doubles(weights))


def _doubles(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float64)
