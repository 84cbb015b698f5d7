"""The labels that a model chooses among, and the order of their pairs, one against one."""

import numpy as np

from .arrays import Array


def predicted_labels(classes: Array | None) -> Array:
    """A classifier's `classes`, or without any, the labels of an outlier and an inlier."""
    return np.array([-1, 1]) if classes is None else classes


def pair_numbers(first: Array, second: Array, n_classes: int) -> Array:
    """The places among all the pairs of those with these classes, where `first` < `second`."""
    return first * (2 * n_classes - first - 1) // 2 + second - first - 1


def pair_table(n_classes: int) -> Array:
    """table[c, r] is the pair in which class c's support vectors use row r of `dual_coef`."""
    own, row = np.arange(n_classes)[:, None], np.arange(n_classes - 1)
    return pair_numbers(np.minimum(own, row), np.maximum(own, row + 1), n_classes)
