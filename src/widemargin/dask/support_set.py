"""The model so far, as the client keeps it."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Array, Matrix, stack

# Pruning copies the rows that stay, so it waits until they are less than this share of all.
_PRUNE_BELOW = 0.9


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows whose variables have moved."""

    numbers: Array
    """Their places in the whole of X."""
    vectors: Matrix
    beta: Array
    """A line of variables for each row."""
    change: Array
    """What has been added to each row's coefficient."""


class SupportSet:
    """The rows with a nonzero variable, in order of their numbers, each held once.

    Rows that return to zero stay until `prune`, for workers may yet have to hear of it.
    """

    def __init__(self, sides: int, n_features: int) -> None:
        self.numbers, self.beta = np.empty(0, np.intp), np.empty((0, sides))
        self._blocks: list[Matrix] = [np.empty((0, n_features), np.float32)]
        self._places = np.empty(0, np.intp)  # in the stack of the blocks

    def __len__(self) -> int:
        return len(self.numbers)

    def copy(self) -> SupportSet:
        twin = copy.copy(self)
        twin.beta, twin._blocks = self.beta.copy(), list(self._blocks)
        return twin

    def record(self, batch: Batch) -> None:
        order = np.argsort(batch.numbers)
        at = np.searchsorted(self.numbers, batch.numbers[order])
        known = np.append(self.numbers, -1)[at] == batch.numbers[order]
        self.beta[at[known]] = batch.beta[order[known]]
        new, at = order[~known], at[~known]
        self._blocks.append(batch.vectors[new])
        self._places = np.insert(self._places, at, len(self) + np.arange(len(new)))
        self.numbers = np.insert(self.numbers, at, batch.numbers[new])
        self.beta = np.insert(self.beta, at, batch.beta[new], axis=0)

    def prune(self) -> None:
        """Drop the rows at zero, once they are enough to pay for a copy of the rest."""
        kept = np.flatnonzero(self.beta.any(axis=1))
        if len(kept) < _PRUNE_BELOW * len(self):
            self._blocks, self._places = [self.vectors(kept)], np.arange(len(kept))
            self.numbers, self.beta = self.numbers[kept], self.beta[kept]

    def vectors(self, entries: Array) -> Matrix:
        self._blocks = [stack(self._blocks)]
        return self._blocks[0][self._places[entries]]

    def mark(self) -> tuple[Array, Array]:
        """The present state, for `batches`. It holds until the next `prune`."""
        return self.numbers, self.beta.copy()

    def batches(self, size: int, since: tuple[Array, Array] | None = None) -> Iterator[Batch]:
        """The changes since a mark, or else since zero, in batches of up to `size` rows."""
        moves = self.beta.copy()
        if since is not None:
            moves[np.searchsorted(self.numbers, since[0])] -= since[1]
        moved = np.flatnonzero(moves.any(axis=1))
        for start in range(0, len(moved), size):
            entries = moved[start : start + size]
            change = moves[entries].sum(axis=1)
            yield Batch(self.numbers[entries], self.vectors(entries), self.beta[entries], change)
