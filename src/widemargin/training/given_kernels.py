"""Kernel values that the user supplies, as a matrix or through a function."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Array, Csr
from widemargin.core.kernels import Kernel, Scaling
from widemargin.engine.gram.grams import Gram
from widemargin.engine.kept.stored_grams import CalledGram, StoredGram
from widemargin.engine.kept.symmetry import inspect
from widemargin.engine.rows.kernel_view import call_kernel
from widemargin.engine.runtime.team import Team
from widemargin.engine.solver.rounds import WHOLE_SIZE

from .training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class Given:
    gram: Gram
    variation: float
    """A typical size of the kernel's variation."""
    computed: int = 0
    """The kernel values that it took to get this far."""


def precomputed(data: TrainingSet, team: Team) -> Given:
    matrix = data.matrix
    if isinstance(matrix, Csr):
        raise TypeError("Sparse precomputed kernels are not supported. Pass a dense array.")
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix, but X has shape {matrix.shape}. "
            "Pass the kernel of every training row with every other."
        )
    rows_contiguous = matrix.T if matrix.flags.f_contiguous else np.ascontiguousarray(matrix)
    return _checked(rows_contiguous, data.order, team)


def called(data: TrainingSet, kernel: Kernel, scaling: Scaling | None, team: Team) -> Given:
    matrix, order = data.matrix, data.order

    def block(rows: Array, columns: Array) -> Array:
        return call_kernel(kernel, scaling, matrix[order[rows]], matrix[order[columns]])

    sample = np.arange(0, len(order), math.ceil(len(order) / WHOLE_SIZE))
    sampled = _checked(block(sample, sample), sample, team)
    gram = sampled.gram if len(sample) == len(order) else CalledGram(block)
    return Given(gram, sampled.variation, len(sample) ** 2)


def _checked(square: Array, order: Array, team: Team) -> Given:
    """A matrix of a user's kernel, which is refused unless it is symmetric."""
    largest, skews = inspect(square, team)
    if skews.max() > 1e-5 * largest.max():
        raise ValueError(
            f"The kernel is not symmetric: k(a, b) and k(b, a) differ by {skews.max():.3g}. "
            "Use (K + K.T) / 2."
        )
    variation = max(float(np.abs(square.diagonal() - square[0]).mean()), 1e-100)
    return Given(StoredGram(square, order, largest), variation)
