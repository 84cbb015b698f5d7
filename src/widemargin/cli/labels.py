"""Matches labels to a model's classes."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.class_pairs import predicted_labels
from widemargin.model.model import Model
from widemargin.preparation.cells import tidy
from widemargin.preparation.spelling import find_classes


def positions(labels: Array, classes: Array) -> Array:
    """The place of each label among `classes`, or -1."""
    return _look_up(labels.tolist(), classes.tolist())


def positions_of_numbers(numbers: Array, model: Model) -> Array:
    """The same for labels read as numbers, which also match classes of text such as "007"."""
    return _look_up(numbers.tolist(), map(as_number, predicted_labels(model.classes)))


def named_class(name: str, classes: list[Any]) -> Any:
    """The class that an option such as --class-weight names, in any spelling, or else None."""
    if not isinstance(classes[0], str):
        number = as_number(name)
        return classes[classes.index(number)] if number in classes else None
    (place,) = find_classes([tidy(name)], classes)
    return classes[place] if place >= 0 else None


def as_number(label: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        return float(label)
    return None


def _look_up(labels: list[Any], classes: Iterable[Any]) -> Array:
    places = {label: place for place, label in enumerate(classes)}
    return np.fromiter((places.get(label, -1) for label in labels), np.intp, len(labels))
