"""Probabilities from decision values: Platt's sigmoid for each class pair, then coupling."""

from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.predict.coupling import class_probabilities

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


def _doubles(values: Array) -> Array:
    return np.ascontiguousarray(values, np.float64)
