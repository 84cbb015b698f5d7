"""A linear model's weights."""

from __future__ import annotations

from dataclasses import dataclass, replace

from widemargin.core.arrays import Array, Csr, Matrix, pad_columns
from widemargin.engine.rows.rows import Rows

_MANY_WEIGHTS = 2**22


@dataclass(frozen=True, eq=False)
class Hyperplanes:
    """Decision values are `weights @ (x - centre) + at_centre`, in the input's units.

    The centre is a typical row. Taking it away first keeps an offset, such as a timestamp's, from
    eating the digits of the sum. Both matrices are sparse if the training rows were.
    """

    weights: Matrix
    """A row for each decision value."""
    centre: Matrix
    """One row."""
    at_centre: Array

    def widened(self, width: int) -> Hyperplanes:
        """With further features, whose weights are zero."""
        weights, centre = pad_columns(self.weights, width), pad_columns(self.centre, width)
        return Hyperplanes(weights, centre, self.at_centre)

    def reordered(self, places: Array, signs: Array) -> Hyperplanes:
        """The decision values at `places`, each times its sign."""
        weights = self.weights[places]
        if isinstance(weights, Csr):
            weights = replace(weights, data=weights.data * signs[weights.entry_rows()])
        else:
            weights = weights * signs[:, None]
        return Hyperplanes(weights, self.centre, signs * self.at_centre[places])


def too_many_weights(n_values: int, rows: Rows) -> bool:
    """Whether a dense row of weights for each decision value would dwarf these rows."""
    return n_values * rows.n_features >= _MANY_WEIGHTS + rows.n_rows * rows.mean_length
