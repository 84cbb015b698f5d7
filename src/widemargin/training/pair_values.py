"""The decision values that solving a class pair hands to calibration."""

from typing import NamedTuple

from widemargin.core.arrays import Array


class PairValues(NamedTuple):
    """What a pair's sigmoid is fitted to. Each array has an entry for each of the pair's rows."""

    rows: Array
    positive: Array
    """Whether the row is of the +1 class."""
    coef: Array
    trained: Array
    """The model's own decision values."""
    held_out: Array
    """The value that each row gets while it is held out, or NaN if its fold was not solved."""
    unit: float
    """A coefficient's bound, for a weight of 1."""
    term_size: float
    """About sum_i |coef[i] K[i, i]|, to which a decision value's rounding is in proportion."""
