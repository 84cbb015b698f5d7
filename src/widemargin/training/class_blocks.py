"""Divides a fit's pairs into blocks, each of whose kernel values fit in memory together.

Consecutive classes are put in groups. A block has the pairs between two groups, or within one. So
each value between two classes is computed once, and a class's own values once for each group.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.class_pairs import pair_numbers
from widemargin.engine.runtime.costs import FRESH_BYTE_COST, STORED_RUN_COST

# A class's own values are computed with its neighbours', in runs of at least so many rows. Shorter
# runs would waste fewer values, but leave panels part empty.
_LEAST_RUN = 256
# Blocks of fewer rows would save little memory, and leave threads too little to share. Each size
# that is tried is smaller than the last by this factor.
_LEAST_BLOCK, _SIZE_STEP = 4000, 1.25


class ClassBlock(NamedTuple):
    """The first three fields are as in `stored_classes`."""

    rows: Array
    edges: list[int]
    split: int
    pairs: Array
    """Their numbers in the fit."""

    @property
    def n_values(self) -> int:
        """That are computed to store it."""
        own = sum((stop - start) ** 2 for start, stop in pairwise(self.edges)) // 2
        return own + self.split * (len(self.rows) - self.split)


def quickest_size(class_starts: Array, most_rows: int, value_cost: float, item_bytes: int) -> int:
    """The `most_rows`, up to the one given, at which blocks take least time. Smaller blocks repeat
    more of the classes' own values, but need less memory, which the system is slow to supply."""

    def cost(size: int) -> float:
        storing = sum(
            block.n_values * value_cost + len(block.edges) * STORED_RUN_COST
            for block in class_blocks(class_starts, size)
        )
        return storing + FRESH_BYTE_COST * item_bytes * size**2

    least = max(_LEAST_BLOCK, 2 * int(np.diff(class_starts).max()))
    sizes = [min(most_rows, int(class_starts[-1]))]
    while sizes[-1] / _SIZE_STEP >= least:
        sizes.append(int(sizes[-1] / _SIZE_STEP))
    return min(sizes, key=cost) if len(sizes) > 1 else most_rows


def class_blocks(class_starts: Array, most_rows: int) -> Iterator[ClassBlock]:
    """Blocks that hold every pair once. Only a very large class makes one of over `most_rows`."""
    starts, n_classes = class_starts.tolist(), len(class_starts) - 1
    if starts[-1] <= most_rows or n_classes <= 2:
        n_pairs = max(n_classes * (n_classes - 1) // 2, 1)
        yield ClassBlock(np.arange(starts[-1]), [0, starts[-1]], 0, np.arange(n_pairs))
        return
    for first, second in combinations_with_replacement(_groups(starts, most_rows // 2), 2):
        rows = np.arange(starts[first.start], starts[first.stop])
        pairs = _pairs(first, second, n_classes)
        if first is not second:
            split, others = len(rows), np.arange(starts[second.start], starts[second.stop])
            edges = [*_run_starts(starts, first, 0), *_run_starts(starts, second, split)]
            yield ClassBlock(np.append(rows, others), [*edges, split + len(others)], split, pairs)
        elif len(pairs):
            yield ClassBlock(rows, [0, len(rows)], 0, pairs)


def _groups(starts: list[int], most_rows: int) -> list[range]:
    edges = [0]
    for code in range(1, len(starts) - 1):
        if starts[code + 1] - starts[edges[-1]] > most_rows:
            edges.append(code)
    return [range(*ends) for ends in pairwise([*edges, len(starts) - 1])]


def _run_starts(starts: list[int], group: range, place: int) -> list[int]:
    """Where runs of whole classes start, if the group's first row is at `place`."""
    found = [starts[group.start]]
    for code in group:
        if starts[code] - found[-1] >= _LEAST_RUN:
            found.append(starts[code])
    return [start - found[0] + place for start in found]


def _pairs(first: range, second: range, n_classes: int) -> Array:
    """The numbers, as in `all_pairs`, of the pairs with a class from each group."""
    low, high = np.array(first)[:, None], np.array(second)
    numbers: Array = pair_numbers(low, high, n_classes)[low < high]
    return numbers
