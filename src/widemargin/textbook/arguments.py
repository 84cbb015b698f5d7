"""Checks on the recipes' arguments, which may be lists, column slices or arrays."""

import math
from typing import Any

import numpy as np

from widemargin.core.arrays import Array, Csr
from widemargin.core.inputs import check_rows
from widemargin.core.kernels import Kernel


def dense_rows(rows: Any, name: str, n_features: int | None = None) -> Array:
    """A finite float64 matrix, which may be the caller's own array."""
    checked = check_rows(rows, name)
    if isinstance(checked, Csr):
        raise TypeError(f"{name} is sparse. Pass {name}.toarray(), or use widemargin.train.")
    if n_features is not None and checked.shape[1] != n_features:
        raise ValueError(
            f"{name} has {checked.shape[1]} features, but the training rows have {n_features}."
        )
    return checked.astype(np.float64, copy=False)


def flat_numbers(values: Any, name: str, count: int, each: str = "row") -> Array:
    """`count` finite numbers, from a flat sequence, a single row or a single column."""
    array = np.asarray(values)
    if array.size != count or (array.ndim > 1 and count not in array.shape):
        raise ValueError(
            f"{name} must hold one number for each {each}, {count} in all, "
            f"but has shape {array.shape}."
        )
    try:
        numbers = array.astype(np.float64, copy=False).ravel()
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from error
    if not np.isfinite(numbers).all():
        position = np.isfinite(numbers).argmin()
        raise ValueError(f"{name} holds {numbers[position]} at position {position}.")
    return numbers


def signed_labels(labels: Any, name: str, n_rows: int) -> Array:
    """One label of +1.0 or -1.0 for each row."""
    given = np.asarray(labels)
    valid = (given == 1) | (given == -1)
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"{name} must hold only the labels +1 and -1, but row {row} (counting from 0) has "
            f"{given.item(row)!r}. Recode the labels, or use widemargin.train, which takes any."
        )
    return flat_numbers(given, name, n_rows)


def positive_number(value: Any, name: str) -> float:
    try:
        number = float(value.item() if isinstance(value, np.ndarray) else value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a single number, not {value!r}.") from None
    if not number > 0:
        raise ValueError(f"{name} must be above 0, not {value!r}.")
    return number


def gaussian(sigma: Any) -> Kernel:
    """The kernel exp(-|x - z|^2 / (2 sigma^2))."""
    width = positive_number(sigma, "sigma")
    gamma = 0.5 / width / width
    if not 0 < gamma < math.inf:
        raise ValueError(f"sigma = {sigma!r} has no square in float64. Rescale the data.")
    return Kernel("rbf", gamma)
