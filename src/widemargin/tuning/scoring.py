"""How well a fold's model does on the rows that it has not seen. Higher is better."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import ParameterError

Scorer = Callable[..., float]
"""`scorer(model, X, y)`, with `sample_weight` too if there are weights and it takes them."""


class Scoring(NamedTuple):
    scorer: Scorer | None
    """None for accuracy or R^2, which need no Model."""
    name: str = "score"
    takes_positive: bool = False
    """Whether the score is about one of two classes, which `scorer` is to get as `positive`."""
    own_positive: Any = None
    """The class that the user has built into the scorer, if any."""


def default_scoring(task: str) -> Scoring:
    if task == "outliers":
        raise ParameterError(
            "Outlier detection has no score of its own. Pass labelled rows and a scoring."
        )
    return Scoring(None, "accuracy" if task == "classify" else "R^2")


def accuracy(truth: Array, predicted: Array, weights: Array) -> float:
    return float(np.average(truth == predicted, weights=weights))


def r_squared(truth: Array, predicted: Array, weights: Array) -> float:
    """As in scikit-learn, constant targets score 1 if they are met and 0 if not."""
    if len(truth) < 2:
        raise ValueError("R^2 needs two rows in each fold. Use fewer folds, or another scoring.")
    error = np.average((truth - predicted) ** 2, weights=weights)
    variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
    return float(1 - error / variance if variance else error == 0)


def call_scorer(scorer: Scorer, model: Any, X: Any, y: Any, weights: Array | None) -> float:
    weighs = weights is not None and "sample_weight" in inspect.signature(scorer).parameters
    score = scorer(model, X, y, sample_weight=weights) if weighs else scorer(model, X, y)
    if np.isnan(score := float(score)):
        raise ValueError("The score is NaN. A fold may have too few rows, or lack a class.")
    return score
