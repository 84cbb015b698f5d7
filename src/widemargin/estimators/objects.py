"""Callable kernels over rows that are not vectors of floats: strings, graphs, frames, indices.

The solver works on row numbers while the kernel is given the user's own objects. The result is a
model with a precomputed kernel, and the objects that its predictions need.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import issparse

from widemargin.core.arrays import Array
from widemargin.core.kernels import Kernel
from widemargin.engine.rows.kernel_view import call_kernel
from widemargin.model.model import Model
from widemargin.training.train import train

Function: TypeAlias = Callable[[Any, Any], Any]

BLOCK_VALUES = 1 << 22


@dataclass(frozen=True, eq=False)
class SupportObjects:
    """The support vectors as the user gave them, and the kernel that compares them."""

    items: Any
    kernel: Function

    def answer(self, model: Model, method: str, X: Any, **options: Any) -> Array:
        """Call a method of `model` on the kernel values of X, a block of rows at a time."""
        X = _indexable(X)
        kernel = Kernel("callable", function=_by_number(self.kernel, X, self.items))
        numbers, support = _numbers(_count(X)), _numbers(len(model.support))
        step = max(1, BLOCK_VALUES // model.n_features)
        parts = []
        for start in range(0, len(numbers), step):
            rows = numbers[start : start + step]
            gram = np.zeros((len(rows), model.n_features))
            if len(support):
                gram[:, model.support] = call_kernel(kernel, None, rows, support)
            parts.append(getattr(model, method)(gram, **options))
        return np.concatenate(parts)


def are_vectors(X: Any) -> bool:
    """Whether a kernel would see no change if X were passed on as a matrix of floats."""
    if isinstance(X, np.ndarray):
        return X.ndim == 2 and X.dtype.kind == "f" and bool(np.isfinite(X).all())
    return bool(issparse(X))


def train_on_objects(
    X: Any, y: Any, *, kernel: Function, **settings: Any
) -> tuple[Model, SupportObjects]:
    if settings["standardize"]:
        raise ValueError("standardize=True with a callable kernel needs X as an array of floats.")
    X = _indexable(X)
    numbers = _numbers(_count(X))
    model = train(numbers, y, kernel=_by_number(kernel, X, X), **settings)
    model = replace(
        model,
        kernel=Kernel("precomputed"),
        n_features=len(numbers),
        vectors=np.empty((len(model.support), 0)),
        params={**model.params, "kernel": "precomputed"},
    )
    return model, SupportObjects(_take(X, model.support), kernel)


def _numbers(n_rows: int) -> Array:
    return np.arange(n_rows, dtype=np.float64)[:, None]


def _by_number(kernel: Function, first: Any, second: Any) -> Function:
    return lambda A, B: kernel(_take(first, A[:, 0]), _take(second, B[:, 0]))


def _indexable(X: Any) -> Any:
    """Nested lists of numbers become an array, so that a kernel may write `A @ B.T`."""
    if isinstance(X, list | tuple):
        with suppress(ValueError):  # rows of unequal length
            if len(X) and not isinstance(X[0], str | bytes):
                array = np.asarray(X)
                if array.ndim > 1 and array.dtype.kind in "biuf":
                    return array
    return X.tocsr() if issparse(X) else X


def _count(X: Any) -> int:
    count: int = X.shape[0] if issparse(X) else len(X)
    if count == 0:
        raise ValueError("X has no rows.")
    return count


def _take(X: Any, numbers: Array) -> Any:
    rows = numbers.astype(np.intp)
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    return X[rows] if hasattr(X, "shape") else [X[row] for row in rows]
