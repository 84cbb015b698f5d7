"""LIBSVM's probability models for regressions and one-class SVMs.

Each is one line of a model file. A Model keeps that line's numbers in its `origin`, under the
line's key, for `svm-predict -b 1` and for writing the model again.
"""

import math

import numpy as np

from widemargin.core.arrays import Array
from widemargin.model.model import Model

N_MARKS = 10
PROBABILITY_LINES = {"regress": ("probA", 1), "outliers": ("prob_density_marks", N_MARKS)}
"""For each task, the line's key and how many numbers follow it."""


def probability_numbers(model: Model) -> list[float] | None:
    """A regression's Laplace scale or a one-class SVM's marks, if the model has them."""
    if model.task not in PROBABILITY_LINES:
        return None
    key, count = PROBABILITY_LINES[model.task]
    numbers = model.origin.get(key)
    if not (isinstance(numbers, list) and len(numbers) == count):
        return None
    return numbers if all(type(x) is float and math.isfinite(x) for x in numbers) else None


def laplace_scale(errors: Array) -> float:
    """The scale s of the density exp(-|z| / s) / (2 s) that fits a regression's held-out errors.

    It is their mean size, without those beyond five of the distribution's deviations, s sqrt(2).
    """
    sizes = np.abs(errors)
    return float(sizes[sizes <= 5 * math.sqrt(2) * sizes.mean()].mean())


def density_marks(values: Array) -> list[float] | None:
    """The marks for a one-class SVM whose training rows have these decision values.

    Five steps of equal counts lead from the lowest value to 0, and five more to the highest. A
    mark is the middle of each step. There are none if a side has fewer rows than steps.
    """
    outside, inside = np.sort(values[values < 0]), np.sort(values[values >= 0])
    n_steps = N_MARKS // 2
    if min(len(outside), len(inside)) < n_steps:
        return None
    steps = np.arange(n_steps)
    below = outside[steps * len(outside) // n_steps]
    above = inside[(steps + 1) * len(inside) // n_steps - 1]
    ends = np.concatenate([below, [0.0], above])
    marks: list[float] = ((ends[:-1] + ends[1:]) / 2).tolist()
    return marks


def inlier_probability(values: Array, marks: list[float]) -> Array:
    """The share of the marks that each decision value has reached, kept away from 0 and 1."""
    return np.clip(np.searchsorted(marks, values, side="right") / N_MARKS, 0.001, 0.999)
