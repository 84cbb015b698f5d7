"""A bound on the rounding error of a kernel sum.

The argument t of k(a, b) sums m terms whose magnitudes total at most s_a + s_b (`Rows.sizes`).
With the rounding of its inputs, it is off by at most (m + 3) u (s_a + s_b). So k is off by

    RBF        ln 2 (m + 3) u (s_a + s_b) k
    sigmoid    (m + 3) u (s_a + s_b)
    degree p   p (m + 4) u 2^(p - 1) (s_a^p + s_b^p)

and the map and the running sum add a few dozen u of k. For any typical size S,
s_a + s_b <= (s_a + S) max(1, s_b / S), which separates the two rows:

    error of sum_a c_a k(a, b)  <=  factor_b * sum_a |c_a| noise_a * (k for RBF, else 1)

In float32 this is a strict bound, to first order in u. In float64 it only has to say when `tol`
is out of reach, so it is divided by 16: independent errors grow as the root of their count.
"""

import numpy as np

from .csr import Array
from .rows import Form, Rows
from .tiles import REMOTE_SIZE, TERMS_PER_SUM

ROUNDOFF = (2.0**-24, 2.0**-57)
_MAP_AND_SUM = TERMS_PER_SUM + 12
# Float32 RBF values are never computed below this.
_LEAST_VALUE = 2.0**-63


class Rounding:
    """The error bound for sums over `rows`, in one precision."""

    def __init__(self, rows: Rows, precise: bool) -> None:
        self._form, self._precise, self._degree = rows.form, precise, rows.degree
        self.relative = rows.form == Form.RBF
        sizes = self._sizes(rows)
        self.typical = max(float(sizes.sum()) / max(len(sizes), 1), 1e-300)
        terms = rows.lengths + 4
        if self.relative:
            noise = 0.7 * terms * (sizes + self.typical) + _MAP_AND_SUM
        elif rows.form == Form.SIGMOID:
            noise = terms * (sizes + self.typical) + _MAP_AND_SUM
        else:
            noise = (rows.degree * terms + _MAP_AND_SUM) / 2 * (sizes + self.typical)
        self.noise: Array = noise * ROUNDOFF[precise]
        self.factor = np.maximum(sizes / self.typical, 1.0)

    def factor_of(self, others: Rows) -> Array:
        return np.maximum(self._sizes(others) / self.typical, 1.0)

    def floor(self, coef: Array) -> float:
        """What the clamped exponent adds to the error of an RBF sum."""
        return 0.0 if self._precise else _LEAST_VALUE * float(np.abs(coef).sum())

    def _sizes(self, rows: Rows) -> Array:
        if self._form == Form.RBF:
            # Remote rows are redone from differences, which lose only the root of the size.
            capped = np.minimum(rows.sizes, 4 * REMOTE_SIZE[self._precise])
            return np.maximum(capped, np.sqrt(rows.sizes) * (16 if self._precise else 2.0**-25))
        if self._form == Form.SIGMOID:
            return rows.sizes
        with np.errstate(over="ignore"):
            return (2 * rows.sizes) ** self._degree
