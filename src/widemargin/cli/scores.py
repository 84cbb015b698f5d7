"""Scores that add up over batches of predictions, and how they print."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from widemargin.core.arrays import Array

from .terminal import aligned, counted

_MOST_CLASSES_PRINTED = 15


class ClassScore:
    """Accuracy and the confusion matrix."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        # The last row, which position -1 selects, counts labels that are none of the classes.
        self.counts = np.zeros((len(names) + 1, len(names)), np.int64)

    def __len__(self) -> int:
        return int(self.counts.sum())

    def add(self, truth: Array, predicted: Array) -> None:
        """Count rows, each given by its position among the classes."""
        np.add.at(self.counts, (truth, predicted), 1)

    def facts(self) -> dict[str, Any]:
        correct = int(self.counts.trace())
        return {
            "accuracy": correct / len(self),
            "correct": correct,
            "scored": len(self),
            "unknown_labels": int(self.counts[-1].sum()),
            "confusion": self.counts[:-1],
        }

    def headline(self) -> str:
        return "Accuracy {accuracy:.2%} ({correct:,} of {scored:,})".format(**self.facts())

    def details(self) -> list[str]:
        names = [*self.names, "(not in training)"]
        if len(self.names) <= _MOST_CLASSES_PRINTED:
            shown = self.counts if self.counts[-1].any() else self.counts[:-1]
            rows = [[name, *(f"{n:,}" for n in row)] for name, row in zip(names, shown)]
            return aligned([["true \\ predicted", *self.names], *rows], numbers=True)
        errors = self.counts.copy()
        np.fill_diagonal(errors, 0)
        commonest = np.argsort(-errors, axis=None, kind="stable")[:_MOST_CLASSES_PRINTED]
        rows = [
            [names[true], names[predicted], f"{errors[true, predicted]:,}"]
            for true, predicted in zip(*np.unravel_index(commonest, errors.shape))
            if errors[true, predicted]
        ]
        return aligned([["true", "predicted", "commonest errors"], *rows]) if rows else []


class RegressionScore:
    """Errors, and the moments of targets and predictions."""

    def __init__(self) -> None:
        self.n_rows = 0
        self.squared_error = self.absolute_error = 0.0
        self.means = np.zeros(2)
        self.scatter = np.zeros((2, 2))

    def __len__(self) -> int:
        return self.n_rows

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, truth: Array, predicted: Array) -> None:
        if not len(truth):
            return
        self.squared_error += float(np.square(predicted - truth).sum())
        self.absolute_error += float(np.abs(predicted - truth).sum())
        # Chan's update of centred moments, which an offset in the targets does not spoil.
        pairs = np.stack([truth, predicted])
        shift, share = pairs.mean(axis=1) - self.means, len(truth) / (self.n_rows + len(truth))
        self.scatter += len(truth) * np.cov(pairs, bias=True)
        self.scatter += np.outer(shift, shift) * self.n_rows * share
        self.means += shift * share
        self.n_rows += len(truth)

    def facts(self) -> dict[str, Any]:
        (of_truth, joint), (_, of_predicted) = self.scatter.tolist()
        return {
            "mse": self.squared_error / self.n_rows,
            "rmse": math.sqrt(self.squared_error / self.n_rows),
            "mae": self.absolute_error / self.n_rows,
            "r2": 1 - _ratio(self.squared_error, of_truth),
            "squared_correlation": _ratio(joint, of_truth) * _ratio(joint, of_predicted),
            "scored": self.n_rows,
        }

    def headline(self) -> str:
        errors = "RMSE {rmse:.5g}, MAE {mae:.5g}, R^2 {r2:.4f}".format(**self.facts())
        return f"{errors} on {counted(self.n_rows, 'row')}"

    def details(self) -> list[str]:
        return []


class OutlierScore:
    """The share of rows that are flagged."""

    def __init__(self) -> None:
        self.n_rows = self.n_outliers = 0

    def __len__(self) -> int:
        return self.n_rows

    def add(self, predicted: Array) -> None:
        self.n_rows += len(predicted)
        self.n_outliers += int((predicted < 0).sum())

    def facts(self) -> dict[str, Any]:
        return {"outliers": self.n_outliers, "outlier_share": self.n_outliers / self.n_rows}

    def headline(self) -> str:
        share = self.n_outliers / self.n_rows
        return f"Outliers {share:.2%} ({self.n_outliers:,} of {self.n_rows:,})"

    def details(self) -> list[str]:
        return []


Score = ClassScore | RegressionScore | OutlierScore


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else math.nan
