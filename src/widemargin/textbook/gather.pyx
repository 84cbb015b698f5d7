"""Checks svmPredict's arguments and picks out the support vectors, in one pass.

Scripts call it once for each query, and a dozen NumPy calls would cost more than the kernel.
"""

from libc.math cimport INFINITY, fabs

import numpy as np


def gather_support(const double[:, :] rows, const double[:] labels, const double[:] supports):
    """The rows whose support is above 0, their supports times their labels, and the sum of those.

    Raises ValueError unless the lengths agree, all is finite, and the labels are +1 and -1.
    """
    cdef Py_ssize_t n_rows = rows.shape[0], n_features = rows.shape[1], count = 0, row, feature
    if not (n_rows == labels.shape[0] == supports.shape[0] and n_rows and n_features):
        raise ValueError("There must be rows, and a label and a support for each.")
    all_vectors, all_coef = np.empty((n_rows, n_features)), np.empty(n_rows)
    cdef double[:, ::1] vectors = all_vectors
    cdef double[::1] coef = all_coef
    cdef double value, total = 0
    cdef bint valid = True
    with nogil:
        # Every row is written and only a support vector is kept, which needs no branch.
        for row in range(n_rows):
            for feature in range(n_features):
                value = vectors[count, feature] = rows[row, feature]
                valid &= fabs(value) < INFINITY
            value = supports[row]
            valid &= (fabs(value) < INFINITY) & (fabs(labels[row]) == 1)
            coef[count] = value * labels[row]
            count += value > 0
        for row in range(count):
            total += coef[row]
    if not valid:
        raise ValueError("The values must be finite, and the labels +1 and -1.")
    return all_vectors[:count], all_coef[:count], total
