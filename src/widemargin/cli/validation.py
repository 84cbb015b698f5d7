"""Predictions for rows that a model has not seen, from further fits with the same settings."""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.report import Progress
from widemargin.core.splits import Splits
from widemargin.training.train import train

from .terminal import progress_bar

FitAndPredict = Callable[[Any, Array | None, Any, dict[str, Any]], Array]
"""Predictions, from the rows to fit, their targets, the queries and the keywords of `train`."""


def _train_and_predict(
    rows: Any, targets: Array | None, queries: Any, keywords: dict[str, Any]
) -> Array:
    return train(rows, targets, **keywords).predict(queries, threads=keywords.get("threads"))


def predict_held_out(
    rows: Any,
    targets: Array | None,
    splits: Splits,
    keywords: dict[str, Any],
    fit_and_predict: FitAndPredict = _train_and_predict,
) -> tuple[Array, Array]:
    """The rows that the splits hold out, and the prediction for each."""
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
            predictions.append(fit_and_predict(fit_rows, part, queries, settings))
            tested.append(test)
    return np.concatenate(tested), np.concatenate(predictions)
