"""Predictions for a Dask array or data frame, a partition at a time."""

from __future__ import annotations

from typing import Any

import dask
import dask.array
import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import check_choice
from widemargin.model.model import Model
from widemargin.model.model_check import check_model

from .partitions import naming_partition, require_rows


def predict(model: Model, X: Any, *, method: str = "predict") -> Any:
    """A lazy Dask array of `model.predict`, with a chunk for each partition of X.

    `method` may also be "decision_function" or "predict_proba". Each task uses one thread.
    """
    check_model(model, "widemargin.dask.predict")
    check_choice("method", method, ("predict", "decision_function", "predict_proba"))
    X = require_rows(X, f"model.{method}")
    empty = _empty_result(model, method)
    is_array = isinstance(X, dask.array.Array)
    lengths = X.chunks[0] if is_array else (np.nan,) * X.npartitions
    # One task holds the model, so that a worker receives it once.
    held = dask.delayed(model, traverse=False)
    parts = X.to_delayed().ravel() if is_array else X.to_delayed()
    chunks = [
        dask.array.from_delayed(
            dask.delayed(_predict_partition)(held, method, number, part, empty),
            (length, *empty.shape[1:]),
            meta=empty,
        )
        for number, (part, length) in enumerate(zip(parts, lengths, strict=True))
    ]
    return dask.array.concatenate(chunks)


def _empty_result(model: Model, method: str) -> Array:
    n_classes = 0 if model.classes is None else len(model.classes)
    if method == "predict" and model.task != "regress":
        return np.empty(0, np.intp if model.classes is None else model.classes.dtype)
    if method == "predict_proba" and model.calibration is None:
        model.predict_proba(None)  # raises the model's own error, before any work
    return np.empty((0, n_classes) if method == "predict_proba" or n_classes > 2 else 0)


def _predict_partition(model: Model, method: str, number: int, rows: Any, empty: Array) -> Array:
    with naming_partition(number):
        return getattr(model, method)(rows, threads=1) if rows.shape[0] else empty
