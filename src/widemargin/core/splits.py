"""Seeded ways to split rows into some to fit and some to test."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array
from .settings import ParameterError

Split = tuple[Array, Array]
"""The rows to fit, and the rows to predict."""


def resolve_seed(random_state: Any) -> int:
    """An integer as it is. A generator gives its next number, and None a fresh one."""
    try:
        drawn = int(np.random.default_rng(random_state).integers(2**63))
    except (TypeError, ValueError):
        raise ParameterError(
            "random_state must be an integer of 0 or more, a NumPy generator or None, "
            f"not {random_state!r}."
        ) from None
    return int(random_state) if isinstance(random_state, int | np.integer) else drawn


class Splits(NamedTuple):
    n_fits: int
    pairs: Iterable[Split]


def fold_splits(n_rows: int, classes: Array | None, n_folds: int, seed: int) -> Splits:
    """Shuffled folds, each with its share of every class."""
    order, n_folds = _grouped_order(n_rows, classes, seed), min(n_folds, n_rows)
    folds = np.arange(n_rows) % n_folds
    return Splits(n_folds, ((order[folds != k], order[folds == k]) for k in range(n_folds)))


def held_out_split(
    n_rows: int, classes: Array | None, n_fit: int, n_test: int, seed: int
) -> Splits:
    """Two random samples with no row in common, each with its share of every class."""
    order = _grouped_order(n_rows, classes, seed)
    tested = _evenly(n_test, n_rows)
    others = np.delete(order, tested)
    return Splits(1, [(others[_evenly(n_fit, len(others))], order[tested])])


def _grouped_order(n_rows: int, classes: Array | None, seed: int) -> Array:
    order = np.random.default_rng(seed).permutation(n_rows)
    return order if classes is None else order[np.argsort(classes[order], kind="stable")]


def _evenly(count: int, total: int) -> Array:
    return np.arange(count) * total // count
