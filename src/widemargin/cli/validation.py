"""Predictions for rows that a model has not seen, from further fits with the same settings."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.csr import Array
from ..model import Model
from ..report import Progress
from ..training import train
from .terminal import progress_bar


class Splits(NamedTuple):
    n_fits: int
    pairs: Iterable[tuple[Array, Array]]
    """The rows to fit, and the rows to predict."""


def fold_splits(n_rows: int, classes: Array | None, n_folds: int, seed: int) -> Splits:
    """Shuffled folds, each with its share of every class."""
    order, n_folds = _grouped_order(n_rows, classes, seed), min(n_folds, n_rows)
    folds = np.arange(n_rows) % n_folds
    return Splits(n_folds, ((order[folds != k], order[folds == k]) for k in range(n_folds)))


def held_out_split(
    n_rows: int, classes: Array | None, n_fit: int, n_test: int, seed: int
) -> Splits:
    """Two random samples with no row in common, each with its share of every class."""
    order = _grouped_order(n_rows, classes, seed)
    tested = _evenly(n_test, n_rows)
    others = np.delete(order, tested)
    return Splits(1, [(others[_evenly(n_fit, len(others))], order[tested])])


def predict_held_out(
    rows: Any,
    targets: Array | None,
    splits: Splits,
    keywords: dict[str, Any],
    predict: Callable[[Model, Any], Array] | None = None,
) -> tuple[Array, Array]:
    """The rows that the splits hold out, and the prediction for each."""
    predict = predict or partial(Model.predict, threads=keywords.get("threads"))
    tested: list[Array] = []
    predictions = []
    layout = "Scoring {percentage:3.0f}%|{bar}| {elapsed}"
    with progress_bar(keywords["progress"], total=splits.n_fits, bar_format=layout) as bar:

        def advance(progress: Progress) -> None:
            bar.update(len(tested) + progress.fraction - bar.n)

        for fit, test in splits.pairs:
            settings = dict(keywords)
            settings["progress"] = False if bar is None else advance
            part = None if targets is None else targets[fit]
            if part is not None and isinstance(weights := keywords.get("class_weight"), dict):
                present = weights.keys() & part.tolist()
                settings["class_weight"] = {label: weights[label] for label in present}
            if keywords.get("kernel") == "precomputed":
                fit_rows, queries = rows[np.ix_(fit, fit)], rows[np.ix_(test, fit)]
            else:
                fit_rows, queries = rows[fit], rows[test]
            predictions.append(predict(train(fit_rows, part, **settings), queries))
            tested.append(test)
    return np.concatenate(tested), np.concatenate(predictions)


def _grouped_order(n_rows: int, classes: Array | None, seed: int) -> Array:
    order = np.random.default_rng(seed).permutation(n_rows)
    return order if classes is None else order[np.argsort(classes[order], kind="stable")]


def _evenly(count: int, total: int) -> Array:
    return np.arange(count) * total // count
