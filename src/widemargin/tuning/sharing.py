"""Kernel values that every fold and every C read from one matrix."""

from __future__ import annotations

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import FeatureGram, Gram, SharedGram, StoredGram
from widemargin.engine.linear.gram import LinearGram
from widemargin.engine.runtime.team import Team

# Below this many cycles a value, computing it again in float32 is as quick as reading it.
_WORTH_STORING = 4


def is_dear(gram: Gram) -> bool:
    return gram.value_cost > _WORTH_STORING and not isinstance(gram, LinearGram)


def stored(gram: Gram, n_rows: int, team: Team) -> StoredGram:
    """All the values of `gram`, which any number of threads may then read."""
    if isinstance(gram, StoredGram):
        return gram
    if isinstance(gram, FeatureGram):
        return SharedGram(gram, team)
    rows, matrix = np.arange(n_rows), np.empty((n_rows, n_rows))
    gram.block(rows, matrix, team)
    return StoredGram(matrix, rows)


class FoldGram(StoredGram):
    """A fold's view of `whole`, in which its row i is row `places[i]`."""

    def __init__(self, whole: StoredGram, places: Array) -> None:
        super().__init__(whole.matrix, whole.order[places])
        self.whole, self.places = whole, places

    def sums(
        self, rows: Array, coef: Array, targets: Array, precise: bool, team: Team
    ) -> tuple[Array, int]:
        # Only the whole knows how its values were rounded.
        return self.whole.sums(self.places[rows], coef, self.places[targets], precise, team)
