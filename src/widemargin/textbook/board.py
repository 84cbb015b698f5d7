"""The chequerboard: a data set that no straight line can separate."""

import math
import operator

import numpy as np

from widemargin.core.arrays import Array

SIGMA = 0.1
"""A kernel width that suits the squares."""


def chequerboard(
    points: int = 20, spread: float = 0.2, seed: int | None = None
) -> tuple[Array, Array]:
    """Shuffled `(data, knowns)`: `points` normal draws around each of 5 by 5 centres.

    The centres are (x/6, y/6) for x and y in 1..5, and `spread` is the standard deviation. The
    label is +1 where x and y have the same parity and -1 elsewhere. The middle square is -1 too,
    so that it forms a cross with its neighbours.
    """
    if operator.index(points) < 1:
        raise ValueError(f"points must be 1 or more, not {points}.")
    if not 0 <= spread < math.inf:
        raise ValueError(f"spread must be a finite number, 0 or more, not {spread}.")
    random = np.random.default_rng(seed)
    x, y = np.divmod(random.permutation(25 * points) % 25, 5) + np.array(1)
    positive = (x % 2 == y % 2) & ~((x == 3) & (y == 3))
    return random.normal(np.column_stack([x, y]) / 6, spread), np.where(positive, 1.0, -1.0)
