"""`svm-train -v`: cross-validation that carries on wherever LIBSVM's does."""

import warnings
from typing import Any

import numpy as np

from widemargin.cli.scores import RegressionScore
from widemargin.cli.terminal import say
from widemargin.cli.validation import predict_held_out
from widemargin.core.arrays import Array
from widemargin.core.splits import fold_splits
from widemargin.training.train import train

from .style import most_probable


def cross_validate(
    rows: Any, targets: Array | None, truth: Array, keywords: dict[str, Any], n_folds: int
) -> None:
    """`truth` is the file's own labels, fractions and all, and one-class SVMs have it too."""
    task = keywords["task"]
    if len(rows) < 2:
        raise ValueError("-v needs two rows or more, so that one can be held out.")
    if n_folds > len(rows):
        message = f"-v {n_folds} is more folds than rows, so each row is left out in turn."
        warnings.warn(message, stacklevel=2)
    splits = fold_splits(len(rows), targets if task == "classify" else None, n_folds, seed=0)
    tested, predicted = predict_held_out(rows, targets, splits, keywords, _predict_fold)
    if task == "regress":
        score = RegressionScore()
        score.add(truth[tested], predicted)
        facts = score.facts()
        say(f"Cross Validation Mean squared error = {facts['mse']:g}")
        say(f"Cross Validation Squared correlation coefficient = {facts['squared_correlation']:g}")
    else:
        say(f"Cross Validation Accuracy = {100 * np.mean(predicted == truth[tested]):g}%")


def _predict_fold(
    rows: Any, targets: Array | None, queries: Any, keywords: dict[str, Any]
) -> Array:
    """A fold may lose all but one class, or so much of a class that nu is no longer feasible."""
    if (label := only_class(targets, keywords)) is not None:
        return np.full(len(queries), label)
    if targets is not None and keywords["task"] == "classify" and "nu" in keywords:
        counts = np.unique(targets, return_counts=True)[1]
        largest_nu = 2 * counts.min() / (counts.min() + counts.max())
        keywords = keywords | {"nu": min(keywords["nu"], largest_nu)}
    model = train(rows, targets, **keywords)
    return most_probable(model, queries)[0] if keywords["probability"] else model.predict(queries)


def only_class(labels: Array | None, keywords: dict[str, Any]) -> int | None:
    """The class that a classifier must always predict, if no other has rows and weight."""
    if labels is None or keywords["task"] != "classify":
        return None
    classes: list[int] = np.unique(labels).tolist()
    weights = keywords["class_weight"] or {}
    weighted = [label for label in classes if weights.get(label) != 0] or classes[:1]
    return weighted[0] if len(weighted) == 1 else None
