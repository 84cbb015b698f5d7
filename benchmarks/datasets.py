"""The rows that the benchmarks train on.

A data folder holds `NAME.npz` files and a folder `text` of LIBSVM and CSV files. An `.npz` file has
`y`, `n_train` (the leading rows that are the training part), and either `X` or the CSR arrays
`data`, `indices`, `indptr` and `shape`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import normalize, scale

Rows = tuple[Any, np.ndarray]
Source = Callable[[Path | None], Rows]


@dataclass(frozen=True)
class Stored:
    """The training part of an `.npz` file, in a seeded order, cut to `n_rows`."""

    name: str
    n_rows: int | None = None
    features: Callable[[Any], Any] = np.asarray
    target: Callable[[Any], Any] = np.asarray
    keep_sparse: bool = False

    def __call__(self, folder: Path | None) -> Rows:
        with np.load(Path(folder or ".", f"{self.name}.npz")) as file:
            order = np.random.default_rng(0).permutation(int(file["n_train"]))[: self.n_rows]
            y = self.target(file["y"][order].astype(np.float64))
            if "X" in file:
                return self.features(file["X"][order].astype(np.float64)), y
            parts = (file["data"].astype(np.float64), file["indices"], file["indptr"])
            X = sparse.csr_matrix(parts, shape=tuple(file["shape"]))[order]
        return (X if self.keep_sparse else self.features(X.toarray())), y


@dataclass(frozen=True)
class Text:
    """A LIBSVM file, or a CSV file with the `target` column named, as a dense array."""

    name: str
    target: str | None = None
    features: Callable[[Any], Any] = scale

    def __call__(self, folder: Path | None) -> Rows:
        path = Path(folder or ".", "text", self.name)
        if self.target is None:
            X, y = datasets.load_svmlight_file(path)
            return self.features(X.toarray()), y
        import pandas as pd

        table = pd.read_csv(path, sep=None, engine="python")
        y = pd.factorize(table.pop(self.target))[0]
        columns = pd.get_dummies(table).astype(np.float64)
        return self.features(np.ascontiguousarray(columns.fillna(columns.median()))), y


@dataclass(frozen=True)
class Bundled:
    """One of the sets that come with scikit-learn."""

    name: str
    features: Callable[[Any], Any] = np.asarray

    def __call__(self, folder: Path | None) -> Rows:
        X, y = getattr(datasets, f"load_{self.name}")(return_X_y=True)
        return self.features(np.ascontiguousarray(X)), y


@dataclass(frozen=True)
class Generated:
    """Clustered rows whose target is a noisy, curved function of a few hidden directions.

    `n_classes=None` gives a regression target. `minority` is the share of the smaller of two
    classes. A `density` below 1 leaves that share of the entries nonzero.
    """

    n_rows: int = 5000
    n_features: int = 20
    n_classes: int | None = 2
    minority: float = 0.5
    density: float = 1.0
    layout: str = "C"
    """"C" or "F" for an array in that order, or "csr"."""
    dtype: str = "float64"

    def __call__(self, folder: Path | None) -> Rows:
        random = np.random.default_rng(0)
        shape = (self.n_rows, self.n_features)
        if self.density < 1:
            X = sparse.random(*shape, self.density, "csr", random_state=random)
        else:
            centres = random.standard_normal((16, self.n_features))
            X = (
                centres[random.integers(16, size=self.n_rows)] + random.normal(size=shape)
            ) / 2**0.5
        hidden = scale(X @ random.standard_normal((self.n_features, 3)))
        y = hidden[:, 0] + np.sin(2 * hidden[:, 1]) + hidden[:, 1] * hidden[:, 2] / 2
        y = scale(y + random.normal(0, 0.2, self.n_rows))
        if self.n_classes is not None:
            shares = np.linspace(0, 1, self.n_classes + 1)[1:-1]
            y = np.digitize(y, np.quantile(y, [self.minority] if self.n_classes == 2 else shares))
        if self.layout == "csr":
            return sparse.csr_matrix(X, dtype=self.dtype), y
        return np.asarray(X.toarray() if sparse.issparse(X) else X, self.dtype, self.layout), y


@dataclass(frozen=True)
class Embeddings:
    """Float32 rows of unit length, like those of a text or image encoder.

    Each class has a few topics, around which its rows scatter. Most of the variance lies in a few
    hidden directions, and no entry is zero. With `long_tail`, class k has a share of 1 / k.
    """

    n_rows: int = 10_000
    n_features: int = 768
    n_classes: int = 2
    long_tail: bool = False

    def __call__(self, folder: Path | None) -> Rows:
        random = np.random.default_rng(0)
        n_hidden, topics_a_class = min(self.n_features, 256), max(2, 40 // self.n_classes)
        shares = 1 / np.arange(1, self.n_classes + 1) ** float(self.long_tail)
        y = random.choice(self.n_classes, self.n_rows, p=shares / shares.sum())
        y[: 2 * self.n_classes] = np.arange(2 * self.n_classes) // 2
        centres = random.standard_normal((self.n_classes * topics_a_class, n_hidden))
        topics = y * topics_a_class + random.integers(topics_a_class, size=self.n_rows)
        hidden = 0.5 * centres[topics] + random.standard_normal((self.n_rows, n_hidden))
        hidden /= np.sqrt(np.arange(1, n_hidden + 1))
        X = hidden @ random.standard_normal((n_hidden, self.n_features))
        X += 0.5 * random.standard_normal(X.shape) + random.standard_normal(self.n_features)
        return normalize(X).astype(np.float32), y


def noisy(X: np.ndarray) -> np.ndarray:
    """Pixels from 0 to 1, with noise that leaves none of them zero."""
    return single(X / 255 + np.random.default_rng(0).normal(0, 0.1, X.shape))


def single(X: np.ndarray) -> np.ndarray:
    return X.astype(np.float32)
