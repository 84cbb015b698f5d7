"""A kernel sum for one query, straight from the rows: centring and packing them would cost more."""

from widemargin.engine.runtime.simd cimport leaves, round_up, wm_leaves

cdef enum:
    CHUNK = 256  # a multiple of every target's panel width

cdef double LOG2_E = 1.4426950408889634


def direct_sum(const double[:, ::1] vectors, const double[::1] coef, const double[::1] query,
               bint is_rbf, double gamma):
    """sum_i coef[i] k(vectors[i], query) in float64, for the RBF or else the linear kernel."""
    cdef Py_ssize_t n_vectors = vectors.shape[0], n_features = vectors.shape[1]
    if coef.shape[0] != n_vectors or not 0 < query.shape[0] == n_features:
        raise ValueError("The vectors, their coefficients and the query differ in size.")
    cdef const wm_leaves *leaf = leaves(True)
    cdef double values[CHUNK]
    cdef double total = 0, factor = -gamma * LOG2_E
    cdef Py_ssize_t start = 0, count, padded, i
    with nogil:
        while start < n_vectors:
            count = min(<Py_ssize_t>CHUNK, n_vectors - start)
            if is_rbf:
                padded = round_up(count, leaf.width)
                for i in range(count):
                    values[i] = squared_distance(&vectors[start + i, 0], &query[0], n_features)
                    values[i] *= factor
                for i in range(count, padded):
                    values[i] = 0
                leaf.exp2(values, padded)
            else:
                for i in range(count):
                    values[i] = leaf.dot(&vectors[start + i, 0], &query[0], n_features)
            total += leaf.dot(values, &coef[start], count)
            start += count
    return total


# From differences, which no offset can spoil.
cdef inline double squared_distance(const double *x, const double *z, Py_ssize_t n) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t feature
    for feature in range(n):
        total += (x[feature] - z[feature]) * (x[feature] - z[feature])
    return total
