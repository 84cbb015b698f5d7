"""Counts the votes of class pairs."""

from libc.math cimport fabs

import numpy as np


def winners(const double[:, :] values, const double[::1] errors, Py_ssize_t n_classes):
    """For each column of pair values, the first class with most votes; or -1, if values that
    are off by `errors` could change that."""
    result = np.empty(values.shape[1], np.intp)
    cdef Py_ssize_t[::1] winner = result
    cdef int[:, ::1] sure = np.zeros((n_classes, values.shape[1]), np.intc)
    cdef int[:, ::1] unsure = np.zeros_like(sure)
    cdef Py_ssize_t first, second, j, best, pair = 0
    cdef bint clear
    with nogil:
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                for j in range(values.shape[1]):
                    clear = fabs(values[pair, j]) >= errors[j]
                    sure[first, j] += clear & (values[pair, j] > 0)
                    sure[second, j] += clear & (values[pair, j] <= 0)
                    unsure[first, j] += not clear
                    unsure[second, j] += not clear
                pair += 1
        for j in range(values.shape[1]):
            best = 0
            for first in range(n_classes):
                if sure[first, j] > sure[best, j]:
                    best = first
            winner[j] = best
            for first in range(n_classes):
                if first != best and (
                    sure[first, j] + unsure[first, j] + (first < best) > sure[best, j]
                ):
                    winner[j] = -1
    return result
