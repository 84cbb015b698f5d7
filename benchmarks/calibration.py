"""Test log loss with probability=True beside scikit-learn's, over a grid of settings."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Memory
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import widemargin as wm

from .datasets import Bundled, Source, Stored, Text
from .markdown import figure

MOST_TRAINING_ROWS = 500
_MOST_ROWS = 2500
_FACTOR, _ALLOWANCE = 1.15, 0.01

BUNDLED: dict[str, Source] = {
    name: Bundled(name) for name in ("breast_cancer", "iris", "wine", "digits")
}
STORED: dict[str, Source] = {
    **{
        name: Stored(name, _MOST_ROWS)
        for name in ("a9a", "cod_rna", "ijcnn1", "magic", "skin", "w8a", "covtype", "pendigits")
    },
    "svmguide2": Text("svmguide2", None, np.asarray),
    "svmguide3": Text("svmguide3", None, np.asarray),
    "credit": Text("credit.csv", "default", np.asarray),
    "bank": Text("bank-additional.csv", "y", np.asarray),
    "winequality": Text("winequality-red.csv", "quality", np.asarray),
}
GRID = [
    {"C": C, "gamma": gamma, "class_weight": class_weight}
    for C, gamma, class_weight in product(
        (1e-3, 0.1, 1, 10, 1e3), (1e-5, 1e-3, "scale", 1, 100), (None, "balanced")
    )
]


@dataclass(frozen=True)
class Split:
    X: np.ndarray
    X_test: np.ndarray
    y: np.ndarray
    y_test: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, y: np.ndarray, standardized: bool) -> "Split":
        codes = np.unique(y, return_inverse=True)[1]
        size = min(MOST_TRAINING_ROWS, 2 * len(y) // 3)
        X, X_test, y, y_test = train_test_split(
            X, codes, train_size=size, stratify=codes, random_state=0
        )
        if standardized:
            scaler = StandardScaler().fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
        return cls(X, X_test[:_MOST_ROWS], y, y_test[:_MOST_ROWS])

    def log_loss(self, model: Any) -> float:
        probabilities = model.predict_proba(self.X_test)
        return float(-np.log(probabilities[np.arange(len(self.y_test)), self.y_test]).mean())

    def prior_log_loss(self) -> float:
        """That of giving every test row the classes' shares of the training rows."""
        return float(-np.log(np.bincount(self.y)[self.y_test] / len(self.y)).mean())


def allowed(log_loss: Any) -> Any:
    """The most that ours may be, beside this log loss."""
    return _FACTOR * log_loss + _ALLOWANCE


def our_log_losses(split: Split, grid: list[dict[str, Any]]) -> np.ndarray:
    models = (wm.train(split.X, split.y, probability=True, **cell) for cell in grid)
    return np.array([split.log_loss(model) for model in models])


def peer_log_losses(split: Split, grid: list[dict[str, Any]]) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # scikit-learn deprecates `probability`.
        models = (SVC(probability=True, random_state=0, **cell) for cell in grid)
        return np.array([split.log_loss(model.fit(split.X, split.y)) for model in models])


def compare(names: list[str], folder: Path | None, cache: Path | None) -> Iterator[dict[str, str]]:
    """A line for each data set, over the grid on its raw and its standardised features."""
    sources = BUNDLED | (STORED if folder else {})
    if unknown := [name for name in names if name not in sources]:
        raise ValueError(f"No data set {unknown[0]}. Choose from: {', '.join(sources)}.")
    cached_peer = Memory(cache, verbose=0).cache(peer_log_losses)
    for name in names or sources:
        X, y = sources[name](folder)
        splits = [Split.of(X, y, standardized) for standardized in (False, True)]
        ours = np.concatenate([our_log_losses(split, GRID) for split in splits])
        theirs = np.concatenate([cached_peer(split, GRID) for split in splits])
        prior = splits[0].prior_log_loss()
        yield {
            "Data": name,
            "Classes": str(len(np.unique(y))),
            "Prior": figure(prior, ".3f"),
            "Mean, ours": figure(ours.mean(), ".3f"),
            "Mean, scikit-learn": figure(theirs.mean(), ".3f"),
            "Worst, ours": figure(ours.max(), ".3f"),
            "Worst, scikit-learn": figure(theirs.max(), ".3f"),
            "Highest ratio": figure((ours / theirs).max(), ".2f"),
            "Cells over the limit": f"{np.count_nonzero(ours > allowed(theirs))} of {len(ours)}",
        }
