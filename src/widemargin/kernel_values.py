"""A built-in kernel between two sets of rows, with no Model."""

import numpy as np

from .engine.csr import Array, Matrix
from .engine.expansion import Coefficients, Expansion
from .engine.grams import store
from .engine.rows import Rows
from .engine.team import Team
from .geometry import Geometry
from .kernels import Kernel
from .resources import resolve_threads


def kernel_matrix(first: Matrix, second: Matrix, kernel: Kernel) -> Array:
    """k(first[i], second[j]) in float64, for a built-in kernel."""
    out = np.empty((len(first), len(second)))
    with Team(resolve_threads(None)) as team:
        rows, others = _both(first, second, kernel, team)
        store(rows, np.arange(len(first)), others, np.arange(len(second)), out, team)
    return out


def kernel_sums(vectors: Matrix, coef: Array, queries: Matrix, kernel: Kernel) -> Array:
    """sum_i coef[i] k(vectors[i], queries[j]) in float64, for a built-in kernel."""
    with Team(resolve_threads(None)) as team:
        rows, others = _both(vectors, queries, kernel, team)
        return Expansion(rows, Coefficients.of_one_sum(coef)).sums(others, team)[0]


def _both(first: Matrix, second: Matrix, kernel: Kernel, team: Team) -> tuple[Rows, Rows]:
    geometry = Geometry(first, np.arange(len(first)), False)
    frame = geometry.frame(kernel, None)
    return geometry.rows(frame, team), geometry.queries(frame, second, team)
