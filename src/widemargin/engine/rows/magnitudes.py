"""Rows of any magnitude, for a kernel that a common factor does not change.

The squares of 1e-200 and 1e200 are beyond float64. So all rows are multiplied by one power of two,
the *unit*, which rounds nothing and brings their largest entries to either side of 1.
"""

import math

import numpy as np

from widemargin.core.arrays import Array, Csr, Matrix

SMALLEST_SQUARE, LARGEST_SQUARE = 1e-240, 1e240
"""The range of a training row's squared norm, after the unit, unless the row is all zeros."""
LEAST_NONZERO_SQUARE = 1e-280
"""The least squared norm of any row with a nonzero entry, so that underflow cannot make it a row
of zeros. A query this short is 1e20 times shorter than any training row but those of zeros."""
LARGEST_QUERY_ENTRY = 1e140
"""Exports clip a query's entries to this. It is still 1e20 times longer than any training row."""
_LARGEST_EXPONENT = 1000  # The unit and its reciprocal must be ordinary numbers.


def unit_of(matrix: Matrix, rows: Array) -> float:
    """The unit for these rows of `matrix`."""
    if isinstance(matrix, Csr):
        peaks, filled = np.zeros(len(matrix)), np.diff(matrix.indptr) > 0
        peaks[filled] = np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[:-1][filled])
    else:
        # Two passes cost less than a copy of a large matrix.
        peaks = np.maximum(matrix.max(axis=1, initial=0), -matrix.min(axis=1, initial=0))
    peaks = peaks[rows]
    peaks = peaks[peaks > 0]
    if not len(peaks):
        return 1.0
    middle = round((math.log2(peaks.min()) + math.log2(peaks.max())) / 2)
    return math.ldexp(1.0, -max(-_LARGEST_EXPONENT, min(middle, _LARGEST_EXPONENT)))


def require_in_range(squares: Array, kernel_name: str) -> None:
    """`squares` are the training rows' squared norms, after the unit."""
    squares = squares[squares != 0]
    if not ((squares >= SMALLEST_SQUARE) & (squares <= LARGEST_SQUARE)).all():
        raise ValueError(
            f"Some rows of X are too large beside others for the {kernel_name} kernel: their "
            "lengths differ by a factor that float64 cannot square. Rescale or drop those rows."
        )
