"""The class that scores such as recall and precision are about."""

from __future__ import annotations

from typing import Any

import numpy as np

from widemargin.core.settings import ParameterError
from widemargin.training.training_set import TrainingSet

from .scoring import Scoring

# Pairs of labels that say which is positive, the second. A file may hold them as text.
_CONVENTIONS = (("0", "1"), ("-1", "1"), ("-1", "+1"), ("false", "true"))


def choose_positive(given: Any, scoring: Scoring, task: str, data: TrainingSet) -> Any:
    """The label of the positive class, or None if the search needs none.

    It is chosen once, from all the rows, so that every fold scores the same class.
    """
    labels = [-1, 1] if task == "outliers" else []
    if data.classes is not None:
        labels = data.classes.tolist()
    if given is None:
        needed = scoring.takes_positive and len(labels) == 2
        return _default(labels, data) if needed else scoring.own_positive
    if len(labels) != 2:
        found = f"there are {len(labels):,}" if labels else "a regression has none"
        raise ParameterError(f"positive names one of two classes, but {found}. Leave it out.")
    if np.ndim(given) or given not in labels:
        raise ParameterError(f"positive must be {labels[0]!r} or {labels[1]!r}, not {given!r}.")
    if scoring.own_positive not in (None, given):
        raise ParameterError(
            f"positive is {given!r}, but the scorer has pos_label={scoring.own_positive!r}. "
            "Give only one of them."
        )
    return labels[labels.index(given)]


def _default(labels: list[Any], data: TrainingSet) -> Any:
    """1 or True where the two labels are such, and otherwise the rarer."""
    by_spelling = {_spelling(label): label for label in labels}
    for negative, positive in _CONVENTIONS:
        if by_spelling.keys() == {negative, positive}:
            return by_spelling[positive]
    first, second = np.add.reduceat(data.weights, data.class_starts[:-1])
    if np.isclose(first, second, rtol=1e-9, atol=0):
        # Weights are often chosen to balance the classes. Their rows still say which is rarer.
        first = data.firsts[data.class_starts[1]]
        second = len(data.members) - first
    return labels[0] if first < second else labels[1]


def _spelling(label: Any) -> str:
    return str(label).lower().removesuffix(".0")
