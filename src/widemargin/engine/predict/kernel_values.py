"""A built-in kernel between two sets of rows, with no Model."""

import numpy as np

from widemargin.core.arrays import Array, Matrix
from widemargin.core.kernels import Kernel
from widemargin.core.resources import resolve_threads
from widemargin.engine.gram.matrices import store
from widemargin.engine.rows.kernel_view import SourceRows
from widemargin.engine.rows.rows import Rows
from widemargin.engine.runtime.team import Team

from .expansion import Coefficients, Expansion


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
    source = SourceRows(first, np.arange(len(first)), False)
    transform = source.transform(kernel, None)
    return source.rows(transform, team), source.queries(transform, second, team)
