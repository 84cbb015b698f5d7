"""svmPredict for one query: picks out the support vectors, and sums their kernel values.

Scripts call it once for each query. A dozen NumPy calls would cost more than the kernel, and so
would centring and packing the rows as the engine does.
"""

from libc.math cimport INFINITY, fabs

import numpy as np

from widemargin.engine.runtime.simd cimport find_map, leaves, round_up, wm_leaves, wm_tile

cdef enum:
    CHUNK = 256  # a multiple of every target's panel width

cdef double LOG2_E = 1.4426950408889634


def gather_support(const double[:, :] rows, const double[:] labels, const double[:] supports):
    """The rows whose support is above 0, their supports times their labels, and the sum of those.

    Raises ValueError unless the lengths agree, the labels are +1 and -1, and the supports and the
    chosen rows are finite.
    """
    cdef Py_ssize_t n_rows = rows.shape[0], n_features = rows.shape[1], count = 0, row, feature, i
    if not (n_rows == labels.shape[0] == supports.shape[0] and n_rows and n_features):
        raise ValueError("There must be rows, and a label and a support for each.")
    cdef Py_ssize_t[::1] chosen = np.empty(n_rows, np.intp)
    cdef bint valid = True
    # Every row is noted and only a support vector is kept, which needs no branch.
    for row in range(n_rows):
        valid &= (fabs(supports[row]) < INFINITY) & (fabs(labels[row]) == 1)
        chosen[count] = row
        count += supports[row] > 0

    vectors, coef = np.empty((count, n_features)), np.empty(count)
    cdef double[:, ::1] vectors_out = vectors
    cdef double[::1] coef_out = coef
    cdef double total = 0
    for i in range(count):
        row = chosen[i]
        coef_out[i] = supports[row] * labels[row]
        total += coef_out[i]
        for feature in range(n_features):
            if not fabs(rows[row, feature]) < INFINITY:
                valid = False
                break
            vectors_out[i, feature] = rows[row, feature]
    if not valid:
        raise ValueError("The values must be finite, and the labels +1 and -1.")
    return vectors, coef, total


def direct_sum(const double[:, ::1] vectors, const double[::1] coef, const double[::1] query,
               bint is_rbf, double gamma):
    """sum_i coef[i] k(vectors[i], query) in float64, for the RBF or else the linear kernel."""
    cdef Py_ssize_t n_vectors = vectors.shape[0], n_features = vectors.shape[1]
    if coef.shape[0] != n_vectors or not 0 < query.shape[0] == n_features:
        raise ValueError("The vectors, their coefficients and the query differ in size.")
    cdef const wm_leaves *leaf = leaves(True)
    cdef double values[CHUNK]
    cdef double total = 0, factor = -gamma * LOG2_E
    cdef Py_ssize_t start = 0, count, padded, i, exp2 = find_map("exp2")
    cdef wm_tile tile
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
                tile = wm_tile(&values[0], 1, padded, NULL, NULL, 1)
                leaf.maps[exp2].apply(&tile)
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
