"""A bound on the rounding error of a kernel sum.

The argument t of k(a, b) sums m terms whose magnitudes total at most s_a + s_b (`Rows.sizes`).
With the rounding of its inputs, it is off by at most (m + 3) u (s_a + s_b). So by the error
model that the table of kernels gives, k is off by

    EXPONENTIAL     ln 2 (m + 3) u (s_a + s_b) k
    BOUNDED_SLOPE   (m + 3) u (s_a + s_b)
    POWER, of p     p (m + 4) u 2^(p - 1) (s_a^p + s_b^p)
    RATIO           4 (m + 3) u

and the map and the running sum add a few dozen u of k. For any typical size S,
s_a + s_b <= (s_a + S) max(1, s_b / S), which separates the two rows:

    error of sum_a c_a k(a, b)  <=  factor_b * sum_a |c_a| noise_a * (k if EXPONENTIAL, else 1)

Values of a far RBF row a are worked out from raw differences, so however large it is, only
the exponent's own size counts. If b is far and a is not, k vanishes unless s_b < 1.7 s_a.

RATIO is k = (h + t) / (h - t), with t <= 0 and h = (s_a + s_b) / 2. Its slope in t is
2h / (h - t)^2 <= 2 / h, which cancels the sizes. That needs the squared norms to be in range, so in
float32 a row whose own is not has an infinite factor.

Dense float32 rows are summed a slice at a time, so m is only the roundings that a term meets. For
a kernel of the distance, those within a slice count half, since |a| |b| <= (s_a + s_b) / 2.
In float32 this is a strict bound, to first order in u. In float64 it only has to say when `tol`
is out of reach, so it is divided by 16: independent errors grow as the root of their count.
There a polynomial's two sizes are also combined by their geometric mean, as a.b <= |a| |b|
suggests, since one huge row would otherwise put `tol` out of reach.

With thousands of terms, the strict float32 bound is far above `tol`, and some thousand times the
true error. The *likely* bound takes the roundings to be independent (Higham and Mary, SIAM J. Sci.
Comput. 2019). Then sqrt(m) stands for m, and the terms of a sum that is added up in float64 join as

    factor_b * sqrt(sum_a (c_a likely_noise_a * (k if EXPONENTIAL, else 1))^2)

Row b's own rounding is common to all its terms, so a share of the sum itself is added. Rows that
are nearly equal do round alike, so this bound stands only once `audit` has tested it.
"""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, pow, sqrt

import numpy as np

from widemargin.engine.runtime.simd cimport WM_SLICE
from .packs cimport TILE_ROWS, far_size

from widemargin.core.kernels import ErrorModel

# The two rows of the arrays that `with_error_weights` makes and `bound` completes.
cdef enum:
    VALUE = 0
    ERROR = 1

cdef enum:
    EXPONENTIAL
    BOUNDED_SLOPE
    POWER
    RATIO

# A model that is not listed here is a KeyError. Each one that is has a case in every method below.
cdef dict MODELS = {
    ErrorModel.EXPONENTIAL: EXPONENTIAL,
    ErrorModel.BOUNDED_SLOPE: BOUNDED_SLOPE,
    ErrorModel.POWER: POWER,
    ErrorModel.RATIO: RATIO,
}

# The unit u, in float32 and then in float64, where it is 2^-53 divided by 16 as explained above.
ROUNDOFF = (2.0**-24, 2.0**-57)
# The roundings of the map, and of a tile's running sum.
cdef double MAP_AND_SUM = TILE_ROWS + 12
# A rounding's standard deviation is about a quarter of its strict bound, and the likely bound is
# six deviations. The map's roundings count as LIKELY_MAP. The joining of a slice rounds at full
# size, so its variance counts JOIN_WEIGHT. The roundings within a slice are of small partial sums,
# and each counts SLICE_WEIGHT.
cdef double LIKELY_SHARE = 6 * 0.25, LIKELY_MAP = 6, JOIN_WEIGHT = 6, SLICE_WEIGHT = 0.25
# Row b's offset and the map's own bias put a whole sum off by this many u, times s_b + 1.
cdef double COMMON_ROUNDINGS = 6
# Float32 RBF values are never computed below half of this.
cdef double LEAST_VALUE = 2.0**-63
# A far row's size and factor. The size is above any exponent whose value matters.
cdef double FAR_EXPONENT = 128, FAR_FACTOR = 3
# With a larger share of far rows, float64 is quicker: it has far fewer to redo one by one.
cdef double MOST_FAR_SHARE = 1.0 / 32
# A polynomial's values must leave float32 room to be squared and multiplied by coefficients.
cdef double LEAST_POWER = 1e-9, LARGEST_POWER = 1e15
# Under LEAST_SIZE, a kernel's values differ only in float32's last digits. Over LARGEST_SIZE, the
# sum of two sizes nears overflow.
cdef double LEAST_SIZE = 1e-3, LARGEST_SIZE = 1e30
# Between this and its reciprocal, float32's underflow and overflow add under 2^-24 to a ratio.
cdef double LARGEST_RATIO_SIZE = 2.0**60


@cython.final
cdef class Rounding:
    """The error bound for sums over `rows`, in one precision.

    It is `relative` if its terms are weighted by the kernel's values. In float32, `strict_ratio` is
    the most by which a row's `noise` exceeds its `likely_noise`.
    """

    def __init__(self, Rows rows not None, bint precise):
        self.rows, self.precise, self.model = rows, precise, MODELS[rows.spec.error_model]
        self.relative = self.model == EXPONENTIAL
        self.geometric = precise and self.model == POWER
        self.noises = self.noise = np.empty(rows.n_rows)
        if not precise:
            self.likely_noises = self.likely_noise = np.empty(rows.n_rows)
        self.factors = self.own_factors = np.empty(rows.n_rows)
        cdef Py_ssize_t i
        cdef double size, terms, variance, likely, length = 0, unit = ROUNDOFF[precise]
        for i in range(rows.n_rows):
            self.factors[i] = size = self.size_of(rows.size[i])
            self.typical += size / rows.n_rows
            self.far_share += self.is_far(rows.size[i]) / <double>rows.n_rows
            length += sqrt(2 * rows.size[i]) / rows.n_rows if self.geometric else 0
            self.largest = max(self.largest, rows.size[i] if self.relative else size)
        if self.geometric:
            self.typical = pow(length, 2.0 * rows.degree)
        self.typical = max(self.typical, 1e-300)
        cdef bint sliced = not (rows.sparse or precise)
        # The last slice may be a quarter longer than the others.
        cdef double in_slice = min(rows.n_features, 1.25 * WM_SLICE)
        cdef double joins = 1 + rows.n_features // WM_SLICE
        cdef double sliced_terms = 4 + joins + in_slice * (0.5 if rows.by_distance else 1)
        for i in range(rows.n_rows):
            size = self.factors[i] + self.typical
            size = sqrt(size) if self.geometric else size
            terms = sliced_terms if sliced else 4 + rows.length(i)
            self.noises[i] = unit * self.noise_of(size, terms, MAP_AND_SUM)
            if not precise:
                variance = JOIN_WEIGHT * joins + SLICE_WEIGHT * in_slice if sliced else terms
                likely = unit * LIKELY_SHARE * self.noise_of(size, sqrt(variance), LIKELY_MAP)
                self.likely_noises[i] = likely
                self.strict_ratio = max(self.strict_ratio, self.noises[i] / likely)
            self.factors[i] = self.factor(rows.size[i])

    cdef bint is_far(self, double size) noexcept:
        return self.relative and size > far_size(self.precise)

    cdef double factor(self, double size) noexcept:
        """For a row of this size in `Rows.sizes`."""
        if self.is_far(size):
            return FAR_FACTOR
        if self.model == RATIO and not self.precise and size != 0:
            return 1 if 1.0 / LARGEST_RATIO_SIZE <= size <= LARGEST_RATIO_SIZE else INFINITY
        size = self.size_of(size)
        return sqrt(size + self.typical) if self.geometric else max(size / self.typical, 1)

    cdef double size_of(self, double size) noexcept:
        """What a row of this size in `Rows.sizes` adds to the bracket in its model's formula."""
        if self.model == EXPONENTIAL:
            return FAR_EXPONENT if self.is_far(size) else size
        if self.model == BOUNDED_SLOPE:
            return size
        if self.model == POWER:
            return pow(2 * size, self.rows.degree)
        if self.model == RATIO:
            return 1
        return NAN

    cdef double noise_of(self, double size, double terms, double others) noexcept:
        """noise_a in units of u, where `size` is the bracket with S, `terms` is m + 4, and `others`
        are the roundings after the product."""
        if self.model == EXPONENTIAL:
            return 0.7 * terms * size + others  # ln 2 < 0.7
        if self.model == BOUNDED_SLOPE:
            return terms * size + others
        if self.model == POWER:
            return (self.rows.degree * terms + others) / 2 * size
        if self.model == RATIO:
            return 4 * terms + others
        return NAN

    cdef double likely_error(self, Py_ssize_t column, double total, double weighted_squares,
                             double squares) noexcept nogil:
        """The likely bound on `total`, the sum for row `column`. With w = (c_a likely_noise_a)^2,
        `weighted_squares` is sum_a w k^2, and `squares` is sum_a w."""
        cdef double own_size = self.rows.size[column] if self.relative else 0
        cdef double common = COMMON_ROUNDINGS * 2.0**-24 * (1 + own_size) * fabs(total)
        return common + self.factors[column] * sqrt(weighted_squares if self.relative else squares)

    def suits_float32(self):
        """Whether float32 has the range for these rows, and the digits to tell them apart."""
        if self.model == POWER and "degree" in self.rows.spec.parameters:
            return self.typical > LEAST_POWER and self.largest < LARGEST_POWER
        if self.model in (EXPONENTIAL, BOUNDED_SLOPE, POWER):
            return (self.far_share <= MOST_FAR_SHARE and self.largest < LARGEST_SIZE
                    and LEAST_SIZE < self.typical < far_size(False) / 8)
        if self.model == RATIO:
            return bool(np.isfinite(self.own_factors).all())
        raise NotImplementedError(self.rows.spec.error_model)

    def variation(self):
        """A typical size of the differences between the kernel's values."""
        typical = max(self.typical, 1e-100)
        if self.model == EXPONENTIAL:
            # Its values are all near 1 at a small gamma, so their rounding does not shrink with
            # their variation. A margin must stand clear of both.
            return min(16 * sqrt(typical), 1.0)
        if self.model == BOUNDED_SLOPE:
            return min(typical, 1.0)
        if self.model == POWER:
            return typical
        if self.model == RATIO:
            return 1.0  # Its rounding is that of values near 1, however alike the rows are.
        raise NotImplementedError(self.rows.spec.error_model)

    def factor_of(self, Rows others not None):
        result = np.empty(others.n_rows)
        cdef double[::1] factors = result
        cdef Py_ssize_t i
        for i in range(others.n_rows):
            factors[i] = self.factor(others.size[i])
        return result

    def floor(self, coef):
        """What the clamped exponent adds to the error of an RBF sum."""
        return 0.0 if self.precise else LEAST_VALUE * float(np.abs(coef).sum())

    def with_error_weights(self, const Py_ssize_t[::1] rows, const double[::1] coef):
        """Two rows: the coefficients c_a, and the weights of their errors, |c_a| noise_a."""
        result = np.empty((2, rows.shape[0]))
        cdef double[:, ::1] weighted = result
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            weighted[VALUE, i] = coef[i]
            weighted[ERROR, i] = fabs(coef[i]) * self.noises[rows[i]]
        return result

    def bound(self, sums, const double[:, ::1] weighted, const Py_ssize_t[::1] columns):
        """Fill the second row of `sums` with a bound on the error of each sum in the first.

        If the bound is `relative`, that row must already hold sum_a |c_a| noise_a k(a, b).
        """
        cdef double[:, ::1] out = sums
        cdef double own, shared = 0
        cdef Py_ssize_t i
        for i in range(weighted.shape[1]):
            if not self.relative:
                shared += weighted[ERROR, i]
            elif not self.precise:
                shared += LEAST_VALUE * fabs(weighted[VALUE, i])
        for i in range(columns.shape[0]):
            own = out[ERROR, i] if self.relative else 0
            out[ERROR, i] = self.factors[columns[i]] * (shared + own)
        return sums

    def likely_weights(self, rows, coef):
        """The weights (c_a likely_noise_a)^2."""
        return np.square(coef * self.likely_noise[rows])

    def likely_bound(self, sums, weights, const Py_ssize_t[::1] columns):
        """Turn the second row of `sums`, which holds sum_a weights[a] k^2, into likely bounds."""
        cdef double[:, ::1] out = sums
        cdef double squares = weights.sum()
        cdef Py_ssize_t i
        for i in range(columns.shape[0]):
            out[ERROR, i] = self.likely_error(columns[i], out[VALUE, i], out[ERROR, i], squares)
        return sums
