"""The decision values that class pairs' sigmoids are fitted to."""

from typing import NamedTuple

from widemargin.core.arrays import Array


class PairValues(NamedTuple):
    """Pair k has the entries `starts[k]:starts[k + 1]` of the arrays from `rows` to `held_out`."""

    starts: Array
    rows: Array
    positive: Array
    """Whether the row is of the +1 class."""
    coef: Array
    trained: Array
    """The model's own decision values."""
    held_out: Array
    """The value that each row gets while it is held out, or NaN if its fold was not solved."""
    unit: Array
    """Each pair's bound on a coefficient, for a weight of 1."""
    term_size: Array
    """Each pair's sum_i |coef[i] K[i, i]|, roughly. A value's rounding is in proportion to it."""

    def of_pair(self, k: int) -> "PairValues":
        part, pair = slice(self.starts[k], self.starts[k + 1]), slice(k, k + 1)
        by_row = self.rows, self.positive, self.coef, self.trained, self.held_out
        rows, positive, coef, trained, held_out = (values[part] for values in by_row)
        starts, unit, term_size = self.starts[k : k + 2] - part.start, self.unit, self.term_size
        return PairValues(
            starts, rows, positive, coef, trained, held_out, unit[pair], term_size[pair]
        )
