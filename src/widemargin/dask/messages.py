"""What the client and the shards send each other, besides a `Batch` of moves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Array, Matrix, stack
from widemargin.core.settings import Settings
from widemargin.engine.solver.problem import Extremes
from widemargin.training.fit_coordinates import FitCoordinates
from widemargin.training.formulations import Formulation


@dataclass(frozen=True, eq=False)
class ProblemSpec:
    """One problem: the classes whose rows it takes, and what their variables look like."""

    settings: Settings
    coordinates: FitCoordinates
    signs: dict[int, float]
    """The target of each class. A regression's rows have their own."""
    class_weights: Array
    variation: float
    mean_weight: float

    def formulate(self, targets: Array, weights: Array) -> Formulation:
        rows = np.arange(len(weights))
        return Formulation(self.settings, rows, targets, weights, self.variation, self.mean_weight)


@dataclass(frozen=True, eq=False)
class Survey:
    """Of the active rows. Arrays have an entry for each group, as in `ActiveSet`."""

    n_rows: int
    top: Array
    bottom: Array
    gap_error: float
    n_free: Array
    free_total: Array
    """The sum of the free variables' gradients."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """Rows for a working set."""

    numbers: Array
    vectors: Matrix
    variables: Array
    """Four lines: the gradient, or p for rows that are handed over; beta; lo; and hi."""
    groups: Array

    @classmethod
    def joined(cls, offers: Sequence[Candidates]) -> Candidates:
        return cls(
            np.concatenate([offer.numbers for offer in offers]),
            stack([offer.vectors for offer in offers]),
            np.hstack([offer.variables for offer in offers]),
            np.concatenate([offer.groups for offer in offers]),
        )


@dataclass(frozen=True, eq=False)
class Certificate:
    """A shard's extreme gradients at the worst that rounding allows, and its parts of some sums."""

    extremes: Extremes
    objective: float
    computed_gap: float
    """The duality gap, by the scores as they stand."""
    duality_gap: float
    """The same with an allowance for their rounding."""
    kernel_values: int
