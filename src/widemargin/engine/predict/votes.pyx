"""Counts the votes of class pairs."""

from libc.math cimport fabs, sqrt
from libc.string cimport memset

import numpy as np


cdef inline double margin(const Ballot* ballot, Py_ssize_t first, Py_ssize_t second) noexcept nogil:
    """Above 0 if class `first` beats the later class `second`."""
    cdef Py_ssize_t pair = first * (2 * ballot.n_classes - first - 1) // 2 + second - first - 1
    return ballot.values[pair * ballot.stride]


cdef Py_ssize_t unbeaten(const Ballot* ballot) noexcept nogil:
    """The class that surely beats every other, or -1. Only the survivor of a knockout can."""
    cdef Py_ssize_t other, best = 0
    for other in range(1, ballot.n_classes):
        if not margin(ballot, best, other) > 0:
            best = other
    for other in range(best):
        if not margin(ballot, other, best) <= -ballot.error:
            return -1
    for other in range(best + 1, ballot.n_classes):
        if not margin(ballot, best, other) > ballot.error:
            return -1
    return best


cdef Py_ssize_t elect(const Ballot* ballot, int* counts) noexcept nogil:
    cdef Py_ssize_t first, second, best, n_classes = ballot.n_classes
    cdef double value = ballot.values[0]
    if n_classes <= 2:
        if not fabs(value) >= ballot.error:
            return -1
        return value >= 0 if n_classes else value > 0
    best = unbeaten(ballot)
    if best >= 0:
        return best
    cdef int* sure = counts
    cdef int* unsure = counts + n_classes
    cdef bint clear
    memset(counts, 0, 2 * n_classes * sizeof(int))
    best = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            value = margin(ballot, first, second)
            clear = fabs(value) >= ballot.error
            sure[first] += clear & (value > 0)
            sure[second] += clear & (value <= 0)
            unsure[first] += not clear
            unsure[second] += not clear
        if sure[first] > sure[best]:
            best = first
    for first in range(n_classes):
        if first != best and sure[first] + unsure[first] + (first < best) > sure[best]:
            return -1
    return best


def winners(const double[:, :] values, const double[::1] errors, Py_ssize_t n_classes):
    """`elect` for each column of `values`."""
    result = np.empty(values.shape[1], np.intp)
    cdef Py_ssize_t[::1] winner = result
    cdef int[::1] counts = np.empty(2 * n_classes + 1, np.intc)
    cdef Ballot ballot = Ballot(NULL, values.strides[0] // <Py_ssize_t>sizeof(double), 0, n_classes)
    cdef Py_ssize_t row
    with nogil:
        for row in range(values.shape[1]):
            ballot.values, ballot.error = &values[0, row], errors[row]
            winner[row] = elect(&ballot, &counts[0])
    return result


def one_against_rest(const double[:, ::1] values):
    """From a column for each pair to one for each class: its votes, plus its summed values
    squeezed into (-1/3, 1/3), which breaks ties and can overturn no vote. As in scikit-learn,
    a value of exactly 0 counts here for the first class of its pair."""
    cdef Py_ssize_t n_classes = <Py_ssize_t>sqrt(2.0 * values.shape[1]) + 1
    result = np.zeros((values.shape[0], n_classes))
    cdef double[:, ::1] scores = result
    cdef double[::1] total = np.zeros(n_classes)
    cdef Py_ssize_t row, pair, first, second
    cdef double value
    with nogil:
        for row in range(values.shape[0]):
            pair = 0
            for first in range(n_classes):
                for second in range(first + 1, n_classes):
                    value = values[row, pair]
                    total[first] += value
                    total[second] -= value
                    scores[row, first] += value >= 0
                    scores[row, second] += value < 0
                    pair += 1
                scores[row, first] += total[first] / (3 * (fabs(total[first]) + 1))
                total[first] = 0
    return result
