"""The class pairs of a fit, in sets that are posed and solved together."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from widemargin.core.arrays import Array
from widemargin.engine.gram.grams import Gram
from widemargin.engine.solver.rounds import Budget

ROWS_A_SET = 2**16
"""About the most rows in a set of many pairs. More would take more memory, some 300 bytes each,
and fewer would take more Python."""
_LEAST_COUNTED_ROWS = 64
"""A pair counts for at least so many. A set of tiny pairs then stays in the cache, and still has
plenty of them to share among threads."""
MOST_SHARED_ROWS = 2500
"""Of a pair that shares a set. A larger one dwarfs the Python around it, and threads would wait
for the last of its set."""


@dataclass(eq=False)
class PairSet:
    """Some pairs, with the kernel values and the budget that serve any number of solves of them.

    Pair `indices[k]` of the fit has the entries `starts[k]:starts[k + 1]` of the next four arrays.
    Without classes, the one problem counts as a pair.
    """

    indices: Array
    starts: Array
    rows: Array
    """The merged rows."""
    cells: Array
    """Their places in a `MachineTable`."""
    targets: Array
    """+1 or -1, to classify."""
    weights: Array
    gram: Gram
    budget: Budget
    """Of each pair."""
    at_once: int
    """How many pairs the memory allows to be solved side by side."""


def fit_in_one_set(n_pairs: int, most_rows: int) -> bool:
    return n_pairs * max(most_rows, _LEAST_COUNTED_ROWS) <= ROWS_A_SET


def divide_pairs(class_starts: Array, pairs: Array, most_rows: int) -> tuple[list[Array], Array]:
    """Sets of the pairs that have up to `most_rows`, and the other pairs."""
    sizes = np.diff(class_starts).astype(np.int32)
    n_rows = sizes[pairs[:, 0]] + sizes[pairs[:, 1]]
    small = np.flatnonzero(n_rows <= most_rows)
    ends = np.maximum(n_rows[small], _LEAST_COUNTED_ROWS).cumsum(dtype=np.int64)
    cuts = ends.searchsorted(np.arange(ROWS_A_SET, ends.max(initial=0), ROWS_A_SET), "right")
    sets = [indices for indices in np.split(small, cuts) if len(indices)]
    return sets, np.flatnonzero(n_rows > most_rows)
