# Arithmetic on one row's entries, which a batch and a single row must do alike, to the bit.
# `features` is NULL for a dense row.

from cython cimport floating
from libc.stdint cimport INT32_MAX, int32_t

from widemargin.engine.runtime.simd cimport leaves


cdef struct Query:
    # A row as `Rows.read` gives it. `features` is NULL if the transform is dense.
    double* values
    int32_t* features
    Py_ssize_t count
    # The same row before it was centred and scaled.
    const double* raw
    const int32_t* raw_features
    Py_ssize_t raw_count


ctypedef fused given:
    float
    double


cdef inline void centre_dense(const given* raw, Py_ssize_t step, Py_ssize_t count,
                              const double* centre, const double* scale,
                              floating* out) noexcept nogil:
    """out = (raw[::step] - centre) * scale, worked out in float64."""
    cdef Py_ssize_t e
    if step == 1:  # The compiler vectorises this loop.
        for e in range(count):
            out[e] = <floating>((raw[e] - centre[e]) * scale[e])
    else:
        for e in range(count):
            out[e] = <floating>((raw[e * step] - centre[e]) * scale[e])


cdef inline void centre_and_scale(const double* raw, const int32_t* features, Py_ssize_t count,
                                  const double* centre, const double* scale,
                                  double* out) noexcept nogil:
    """out = (raw - centre) * scale, for each entry. `out` may be `raw` itself."""
    cdef Py_ssize_t e
    if features == NULL:
        centre_dense(raw, 1, count, centre, scale, out)
    else:
        for e in range(count):
            out[e] = (raw[e] - centre[features[e]]) * scale[features[e]]


cdef inline void put_in_panel(const double* values, const int32_t* features, Py_ssize_t count,
                              const int32_t* slots, floating* column,
                              Py_ssize_t width) noexcept nogil:
    """Write a row down one column of a panel, whose lines are `width` values long.

    Feature f of a dense row goes to line f. That of a sparse row goes to line slots[f], and the
    other lines are left as they are.
    """
    cdef Py_ssize_t e
    if features == NULL:
        for e in range(count):
            column[e * width] = <floating>values[e]
    else:
        for e in range(count):
            column[slots[features[e]] * width] = <floating>values[e]


cdef inline double dot_entries(const double* values, const int32_t* features, Py_ssize_t count,
                               const double* vector) noexcept nogil:
    if features == NULL:
        return leaves(True).dot(values, vector, count)
    cdef double total = 0
    cdef Py_ssize_t e
    for e in range(count):
        total += values[e] * vector[features[e]]
    return total


cdef inline double nonzero_square(const double* raw, Py_ssize_t count, double least) noexcept nogil:
    """The squared norm to use where a row's own came out under `least`: 0 only if it is zeros."""
    cdef Py_ssize_t e
    for e in range(count):
        if raw[e] != 0:
            return least
    return 0


cdef inline double squared_distance(
    const double* a, const int32_t* a_features, Py_ssize_t n_a,
    const double* b, const int32_t* b_features, Py_ssize_t n_b, const double* scale,
) noexcept nogil:
    """Of two raw rows, in any layouts. Subtracting before scaling keeps every digit."""
    cdef Py_ssize_t i = 0, j = 0, in_a, in_b, feature
    cdef double total = 0, difference
    while i < n_a or j < n_b:
        in_a = INT32_MAX if i == n_a else i if a_features == NULL else a_features[i]
        in_b = INT32_MAX if j == n_b else j if b_features == NULL else b_features[j]
        feature = min(in_a, in_b)
        difference = (a[i] if in_a == feature else 0) - (b[j] if in_b == feature else 0)
        difference *= scale[feature]
        total += difference * difference
        i, j = i + (in_a == feature), j + (in_b == feature)
    return total


cdef inline double negligible_exponent(double size, Py_ssize_t longest,
                                       bint precise) noexcept nogil:
    """An RBF exponent of a row of this size that comes out lower than this is not worth redoing.
    A row over four times this size is far away, however its exponent was rounded."""
    cdef double slack = (longest + 3) * (2.0**-53 if precise else 2.0**-24)
    return (-100 if precise else -64) - slack * 5 * size


cdef inline Py_ssize_t keep_off_centre(
    const double* values, const int32_t* features, Py_ssize_t count, const double* centre,
    const int32_t* shifted, Py_ssize_t n_features, double* kept_values, int32_t* kept_features,
) noexcept nogil:
    """List and count the entries that differ from the centre. The lists need room for one more.

    `shifted` holds the features whose centre is not zero, and then `n_features`.
    """
    cdef Py_ssize_t e, feature, kept = 0
    if features == NULL:
        for e in range(count):
            kept_values[kept], kept_features[kept] = values[e], e
            kept += values[e] != centre[e]
        return kept
    for e in range(count + 1):
        feature = features[e] if e < count else n_features
        # An entry that is left out is off any centre but zero.
        while shifted[0] < feature:
            kept_values[kept], kept_features[kept] = 0, shifted[0]
            kept += 1
            shifted += 1
        if e < count:
            shifted += shifted[0] == feature
            kept_values[kept], kept_features[kept] = values[e], feature
            kept += values[e] != centre[feature]
    return kept
