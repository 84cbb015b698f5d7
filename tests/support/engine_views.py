"""Rows and kernels as the engine sees them, beside their NumPy twins."""

import numpy as np

import oracle
from widemargin.core.kernels import Kernel
from widemargin.core.settings import Settings
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.runtime.team import Team
from widemargin.training.fit_coordinates import FitCoordinates

KERNELS = ["rbf", "linear", "poly", "sigmoid", "tanimoto"]
# Features, and the share of them that a row has: dense, sparse, in slices, and very sparse.
SHAPES = {"dense": (7, 1), "sparse": (40, 0.15), "sliced": (241, 0.2), "text": (1200, 0.005)}
TEAM = Team()


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1)})


def random_rows(n_rows, n_features, density=1, seed=0):
    """Of about unit length."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) / np.sqrt(n_features * density)
    return X * (rng.random(X.shape) < density)


def gram_of(X, kernel, scaling=None):
    """The engine's view of a built-in kernel. A regularised bias leaves its values as they are."""
    source = SourceRows(X, np.arange(len(X)), scaling is not None)
    return FitCoordinates(source, kernel, scaling, Settings(bias="regularized")).gram(source, TEAM)


def gram_and_twin(X, name):
    kernel = Kernel(name, 0.7, 3, 0.4)
    used = X[:, X.any(axis=0)]
    return gram_of(X, kernel), oracle.kernel_values(kernel, used, used)
