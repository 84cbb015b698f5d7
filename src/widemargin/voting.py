"""One against one: the order of the class pairs, and their votes."""

import numpy as np

from .engine.csr import Array


def class_pairs(n_classes: int) -> list[tuple[int, int]]:
    return [(i, j) for i in range(n_classes) for j in range(i + 1, n_classes)]


def pair_table(n_classes: int) -> Array:
    """table[c, r] is the pair in which class c's support vectors use row r of `dual_coef`."""
    own, row = np.arange(n_classes)[:, None], np.arange(n_classes - 1)
    first, second = np.minimum(own, row), np.maximum(own, row + 1)
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


def tally(for_first: Array, for_second: Array, n_classes: int) -> Array:
    """Each class's total, where each pair (a row) gives these amounts to its two classes."""
    totals = np.zeros((n_classes, for_first.shape[1]))
    start = 0
    for first in range(n_classes - 1):
        pairs = slice(start, start + n_classes - 1 - first)
        # A running sum has one order of addition, whatever the shape of the batch.
        totals[first] += np.cumsum(for_first[pairs], axis=0, dtype=np.float64)[-1]
        totals[first + 1 :] += for_second[pairs]
        start = pairs.stop
    return totals


def one_against_rest(values: Array, n_classes: int) -> Array:
    """From a column for each pair to one for each class: its votes, plus its summed values
    squeezed into (-1/3, 1/3), which breaks ties and can overturn no vote."""
    by_pair = values.T
    confidence = tally(by_pair, -by_pair, n_classes)
    votes = tally(by_pair > 0, by_pair <= 0, n_classes)
    return np.ascontiguousarray((votes + confidence / (3 * (np.abs(confidence) + 1))).T)
