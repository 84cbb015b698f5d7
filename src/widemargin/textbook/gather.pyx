"""Checks svmPredict's arguments and picks out the support vectors.

Scripts call it once for each query, and a dozen NumPy calls would cost more than the kernel.
"""

from libc.math cimport INFINITY, fabs

import numpy as np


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
