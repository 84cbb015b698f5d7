"""The folds of a search, checked."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.settings import ParameterError
from widemargin.core.splits import Split, fold_splits
from widemargin.training.training_set import TrainingSet


def resolve_folds(folds: Any, X: Any, y: Any, data: TrainingSet, seed: int) -> list[Split]:
    """`folds` is a count, a splitter with `split(X, y)`, or pairs of training and test rows."""
    if isinstance(folds, Integral) and int(folds) >= 2:
        return _shuffled(int(folds), data, seed)
    if isinstance(folds, str) or not (hasattr(folds, "split") or np.iterable(folds)):
        raise ParameterError(
            "folds must be an integer of 2 or more, a splitter, or pairs of training rows and "
            f"test rows, not {folds!r}."
        )
    n_rows, splits = len(data.matrix), []
    for number, pair in enumerate(folds.split(X, y) if hasattr(folds, "split") else folds):
        if not (isinstance(pair, Collection) and len(pair) == 2):
            raise ValueError(f"Fold {number} must be a pair: the rows to train on and to test.")
        fit, test = (_rows(side, n_rows, number) for side in pair)
        splits.append((fit, test))
    if not splits:
        raise ValueError("There are no folds. If they came from a generator, it was used up.")
    return splits


def _shuffled(n_folds: int, data: TrainingSet, seed: int) -> list[Split]:
    """Only rows with weight are dealt, so that a weight of 0 is like leaving the row out."""
    rows = np.sort(data.members)
    if n_folds > len(rows):
        raise ValueError(f"{len(rows):,} rows cannot fill {n_folds:,} folds. Use fewer folds.")
    codes = None
    if data.classes is not None:
        codes = data.targets[data.merged_rows()[rows]].astype(np.intp)
        counts = np.bincount(codes)
        if (fewest := counts.min()) < n_folds:
            label = data.classes.tolist()[counts.argmin()]
            warnings.warn(
                f"Class {label!r} has fewer rows ({fewest}) than there are folds ({n_folds}), so "
                "some folds cannot test it. Use fewer folds, or add rows of that class.",
                stacklevel=6,
            )
    pairs = fold_splits(len(rows), codes, n_folds, seed).pairs
    return [(rows[fit], rows[test]) for fit, test in pairs]


def _rows(chosen: Any, n_rows: int, number: int) -> Array:
    try:
        rows: Array = np.arange(n_rows)[np.asarray(chosen)] if len(chosen) else np.empty(0)
    except (IndexError, TypeError) as error:
        raise ValueError(f"Fold {number} must list rows of X by position: {error}.") from None
    if rows.ndim != 1 or not len(rows):
        raise ValueError(f"Fold {number} needs a flat list of rows on each side, not empty.")
    return rows
