"""The decision functions that a fit finds, in arrays: those of a batch, and those of the fit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array

from .coefficient_layout import pair_rows

_VALUES_A_PART = 2**18  # So many stay in cache.


class Remark(NamedTuple):
    """What there is to say of a machine that did not simply converge in the dual."""

    reason: str
    """Why it stopped short, or "" if it did not."""
    is_sound: bool = False
    """Whether it is near the optimum, though it stopped short."""
    duality_gap: float | None = None
    """The relative duality gap, if that and not the violation shows that it has converged."""
    weights: Array | None = None
    """A linear kernel's weights, if they were found in the primal. They overrule `coef`."""


class Totals(NamedTuple):
    """The sums over some machines, and their worst violation."""

    objective: float
    violation: float
    rounds: int
    kernel_values: int


@dataclass(eq=False)
class Machines:
    """A batch's decision functions, sum_i coef[i] k(row i, x) + intercept, with the `Gram`'s k.

    `coef` has an entry for each row of the batch, and the other arrays one for each problem.
    """

    coef: Array
    intercept: Array
    unit: Array
    """A coefficient's bound, for a weight of 1."""
    scale: Array | None
    """What each problem's variables were multiplied by to give `coef`, if by anything."""
    steps: Array
    totals: Totals
    remarks: dict[int, Remark]


class MachineTable:
    """The machines of all of a fit's `pairs`, which any threads may fill in.

    `coef` has a column for each merged row, in the lines of `coefficient_layout`.
    """

    def __init__(self, class_starts: Array, pairs: Array) -> None:
        self.class_starts, self.pairs = class_starts, pairs
        self.coef = np.zeros((max(len(class_starts) - 2, 1), class_starts[-1]))
        self.intercept, self.unit = np.empty(len(pairs)), np.empty(len(pairs))
        self.steps = np.empty(len(pairs), np.int64)
        self.remarks: dict[int, Remark] = {}
        self._totals: dict[int, Totals] = {}

    def __len__(self) -> int:
        return len(self.pairs)

    def put(self, indices: Array, cells: Array, machines: Machines) -> None:
        """The machines of these pairs, whose coefficients go to `cells` of the flattened `coef`."""
        self.coef.ravel()[cells] = machines.coef
        self.intercept[indices], self.unit[indices] = machines.intercept, machines.unit
        self.steps[indices] = machines.steps
        self._totals[int(indices[0])] = machines.totals
        for k, remark in machines.remarks.items():
            self.remarks[int(indices[k])] = remark

    def cells(self, index: int, rows: Array) -> Array:
        """The places in the flattened `coef` of some merged rows of one pair."""
        _, own_rows, cells, _ = pair_rows(self.class_starts, self.pairs[index : index + 1])
        return cells[own_rows.searchsorted(rows)]

    def totals(self) -> Totals:
        if len(self._totals) == 1:
            return self._totals[0]
        # They are added in the pairs' order, whichever thread finished first.
        objective, violation, rounds, values = zip(*(t for _, t in sorted(self._totals.items())))
        return Totals(sum(objective), max(violation), sum(rounds), sum(values))

    def stopped_short(self) -> list[int]:
        """The pairs that did, with the worst news first."""
        short = [index for index, remark in self.remarks.items() if remark.reason]
        return sorted(short, key=lambda index: (self.remarks[index].is_sound, index))

    def terms(self, index: int) -> tuple[Array, Array]:
        """The merged rows that are one machine's support vectors, and their coefficients."""
        _, rows, cells, _ = pair_rows(self.class_starts, self.pairs[index : index + 1])
        coef = self.coef.take(cells)
        support = coef.nonzero()[0]
        return rows[support], coef[support]

    def in_parts(self, n_values: int) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Some machines at a time: their places, where each one's terms begin, and the terms' rows
        and coefficients. A part leaves room for `n_values` more for each machine."""
        sizes = np.diff(self.class_starts)
        step = 1 + _VALUES_A_PART // (n_values + 2 * int(sizes.max()))
        for start in range(0, len(self), step):
            part = slice(start, min(start + step, len(self)))
            starts, rows, cells, _ = pair_rows(self.class_starts, self.pairs[part])
            yield part, starts, rows, self.coef.take(cells)

    def primal_weights(self, index: int) -> Array | None:
        return self.remarks[index].weights if index in self.remarks else None
