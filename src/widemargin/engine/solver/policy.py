"""When to sample, shrink and refresh, for rows in this process and rows on a cluster alike.

The rules take counts and sums, which a cluster adds up over its workers. `selection` has the rule
for choosing a working set.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from widemargin.core.arrays import Array

SAMPLE_STEP = 3
"""A sample has one row in this many. A smaller one is quicker to solve, and a worse start."""

# The shares of the present gap that are left by solving a sample, and a shrunk problem. The rows
# that were left out will upset the solution, so solving it further would be wasted.
SAMPLE_SHARE, SHRUNK_SHARE = 0.1, 0.03

LIKELY_ERROR = 0.1
"""The share of its error bound that is held against a score, before a model is called sound."""

FLOAT64_DEPTH, FLOAT32_DEPTH = 1e-13, 1e-4
"""A working set's own gradients drift, so its gap is narrowed to no less than these shares, which
are about 1000 roundings."""

LEAST_ROOM, SHARE_OF_ROOM = 0.25, 0.9
"""If likely error bounds leave at least the first share of the tolerance, the gap is narrowed to
the second share of that room. With less, float64 is the quicker way."""

LIKELY_AIM = 0.5
"""The aim of a descent that will end with likely bounds. It leaves room for most, so that they need
be worked out only once."""

LEAST_LIKELY_SHARE = 0.09
"""A likely bound is raised to this share of the tolerance, which the usual aim leaves room for.
That costs nothing, and covers errors that are small but not independent."""

# A shrunk problem keeps this many rows for each violator, where all support vectors are free. They
# move far, and upset more of the rows around them than bounded ones do, which need this many fewer.
_KEPT_PER_VIOLATOR, _FEWER_IF_BOUNDED = 3, 1.6
_SPARE_ROWS = 200  # It keeps these too, so that a handful of violators find partners.
# Shrinking costs a pass over the rows left out, so it must keep no more than this share.
_MOST_KEPT_SHARE = 0.6
# The error that float32 may leave in beta'K beta, as a share of the objective. The objective's own
# error is half of that. Less would cost more passes in float64.
_OBJECTIVE_TOLERANCE = 1.2e-5
# Within these sizes, products with kernel values neither overflow float32 nor turn denormal.
_FLOAT32_SMALLEST, _FLOAT32_LARGEST = 1e-20, 1e9


def fits_float32(values: Array) -> bool:
    """Whether coefficients and gradients of this size stay well within float32's range."""
    return bool(_FLOAT32_SMALLEST < np.abs(values).max() <= _FLOAT32_LARGEST)


def rows_to_keep(n_violators: int, boundedness: float, n_parts: int = 1) -> int:
    """How many rows stay active on shrinking, in one of the `n_parts` that hold the rows."""
    per_violator = _KEPT_PER_VIOLATOR - _FEWER_IF_BOUNDED * boundedness
    return int(per_violator * n_violators) + math.ceil(_SPARE_ROWS / n_parts)


def shrinking_pays(n_kept: int, n_rows: int) -> bool:
    return n_kept <= _MOST_KEPT_SHARE * n_rows


class ScoreErrors(NamedTuple):
    """The errors e that were found on recomputing some scores in float64, as sums that add up over
    parts of the rows. c is a row's coefficient."""

    n_checked: int
    error_squares: float  # the sum of e^2
    products: float  # the sum of e c
    checked_squares: float  # the sum of c^2 over the recomputed rows
    unchecked_squares: float  # and over the others

    @classmethod
    def measure(cls, coef: Array, checked: Array, errors: Array) -> ScoreErrors:
        """`coef` is of all the rows, and `errors` of those at the places `checked`."""
        own, others = coef[checked], coef.copy()
        others[checked] = 0
        return cls(
            len(checked),
            np.square(errors).sum(),
            (errors * own).sum(),
            np.square(own).sum(),
            np.square(others).sum(),
        )

    def spoil(self, objective: float) -> bool:
        """Whether like errors in the unchecked scores would show in the objective.

        An error is taken to be slope * c, plus a random part of typical size. Over the unchecked
        rows, the sum of e c is then about slope * sum(c^2) + typical * sqrt(sum(c^2)).
        """
        if not (self.unchecked_squares and self.checked_squares):
            return False
        norm = math.sqrt(self.checked_squares)
        typical = math.sqrt(self.error_squares / self.n_checked)
        # This is the least-squares slope, less what the random part alone would give.
        slope = max(abs(self.products) / norm - typical, 0) / norm
        error = slope * self.unchecked_squares + typical * math.sqrt(self.unchecked_squares)
        return error > _OBJECTIVE_TOLERANCE * abs(objective)
