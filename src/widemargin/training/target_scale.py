"""The standard deviation of a regression's target, which is the unit of its default settings."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array

# Targets that vary by less than this share of their mean, such as 0.1 + 0.2 and 0.3, differ only
# in how they were rounded.
_ROUNDING = 4 * math.ulp(1.0)
_WILD_SHARE = 0.1  # of the weight


class TargetMoments(NamedTuple):
    """The total weight of some targets, and their weighted mean and standard deviation."""

    weight: float
    mean: float
    deviation: float

    @classmethod
    def of(cls, targets: Array, weights: Array, deviations: Array | None = None) -> TargetMoments:
        """Every weight is above zero. With `deviations`, each target is the mean of a group."""
        # In units of a power of two near the largest value, no square overflows or vanishes.
        largest = np.abs(targets if deviations is None else [targets, deviations]).max()
        unit, total = math.ldexp(0.5, math.frexp(largest)[1]), float(weights.sum())
        values, shares = targets / unit, weights / total
        # Measured from the first target, equal targets are exactly zero. Their own mean may round.
        offsets = values - values[0]
        mean_offset = (shares * offsets).sum()
        squares = (offsets - mean_offset) ** 2
        if deviations is not None:
            squares += (deviations / unit) ** 2
        variance = (shares * squares).sum()
        return cls(total, unit * float(values[0] + mean_offset), unit * math.sqrt(variance))

    @classmethod
    def pooled(cls, groups: Sequence[TargetMoments]) -> TargetMoments:
        """The moments of all the groups' targets together."""
        weights, means, deviations = np.transpose(groups)
        return cls.of(means, weights, deviations)

    @property
    def scale(self) -> float:
        """The deviation, or 1 for a constant target."""
        return self.deviation if self.deviation > _ROUNDING * abs(self.mean) else 1.0


def question_default_epsilon(targets: Array, weights: Array, epsilon: float) -> None:
    """Warn if a few wild targets have made the tube so wide that it holds all the rest."""
    distances = np.abs(targets - np.median(targets))
    inside = distances <= epsilon
    if distances[inside].any() and 0 < weights[~inside].sum() <= _WILD_SHARE * weights.sum():
        warnings.warn(
            f"A few targets, such as {targets[distances.argmax()]:g}, are so far from the rest "
            f"that the default epsilon, {epsilon:.3g}, ignores every other difference. Drop them "
            "if they stand for missing values. Otherwise pass C and epsilon, or take logarithms.",
            stacklevel=3,
        )
