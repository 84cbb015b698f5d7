"""Predictions for rows that a model has not seen, from further fits with the same settings."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ..engine.csr import Array
from ..model import Model
from ..training import train

Split = tuple[Array, Array]
"""The rows to fit, and the rows to predict."""


def fold_splits(n_rows: int, classes: Array | None, n_folds: int, seed: int) -> Iterator[Split]:
    """Shuffled folds, each with its share of every class."""
    order = _grouped_order(n_rows, classes, seed)
    folds = np.arange(n_rows) % min(n_folds, n_rows)
    for fold in range(min(n_folds, n_rows)):
        yield order[folds != fold], order[folds == fold]


def held_out_split(n_rows: int, classes: Array | None, n_fit: int, n_test: int, seed: int) -> Split:
    """Two random samples with no row in common, each with its share of every class."""
    order = _grouped_order(n_rows, classes, seed)
    tested = _evenly(n_test, n_rows)
    others = np.delete(order, tested)
    return others[_evenly(n_fit, len(others))], order[tested]


def predict_held_out(
    rows: Any,
    targets: Array | None,
    splits: Iterable[Split],
    keywords: dict[str, Any],
    predict: Callable[[Model, Any], Array] | None = None,
) -> tuple[Array, Array]:
    """The rows that the splits hold out, and the prediction for each."""
    tested, predictions = [], []
    for fit, test in splits:
        settings, part = dict(keywords), None if targets is None else targets[fit]
        if part is not None and isinstance(weights := keywords.get("class_weight"), dict):
            present = set(part.tolist())
            settings["class_weight"] = {key: weights[key] for key in present & weights.keys()}
        if keywords.get("kernel") == "precomputed":
            fit_rows, queries = rows[np.ix_(fit, fit)], rows[np.ix_(test, fit)]
        else:
            fit_rows, queries = rows[fit], rows[test]
        model = train(fit_rows, part, **settings)
        threads = keywords.get("threads")
        predictions.append(
            predict(model, queries) if predict else model.predict(queries, threads=threads)
        )
        tested.append(test)
    return np.concatenate(tested), np.concatenate(predictions)


def _grouped_order(n_rows: int, classes: Array | None, seed: int) -> Array:
    order = np.random.default_rng(seed).permutation(n_rows)
    return order if classes is None else order[np.argsort(classes[order], kind="stable")]


def _evenly(count: int, total: int) -> Array:
    return np.arange(count) * total // count
