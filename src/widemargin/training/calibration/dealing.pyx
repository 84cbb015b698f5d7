"""Which rows of each class pair take part in its folds, and the fold that holds each one out.

Pair k has the entries `starts[k]:starts[k + 1]` of each array.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, uint8_t

import numpy as np

cdef enum:
    LEAST_RESERVES = 16  # rows of each class that stand ready to replace a support vector


def near_the_margin(const Py_ssize_t[::1] starts, const double[::1] margins,
                    const double[::1] signs, const double[::1] coef):
    """A mask of the support vectors, and of as many rows of each class next in line."""
    result = np.ones(coef.shape[0], bool)
    cdef uint8_t[::1] near = result
    cdef double[::1] others = np.empty(coef.shape[0])
    cdef Py_ssize_t k, i, count, n_others
    cdef int sign
    cdef double reach
    with nogil:
        for k in range(starts.shape[0] - 1):
            count = 0
            for i in range(starts[k], starts[k + 1]):
                count += coef[i] != 0
            count = max(count, <Py_ssize_t>LEAST_RESERVES)
            for sign in range(-1, 2, 2):
                n_others = 0
                for i in range(starts[k], starts[k + 1]):
                    others[n_others] = margins[i]
                    n_others += coef[i] == 0 and signs[i] == sign
                reach = select(&others[0], n_others, count - 1) if n_others > count else INFINITY
                for i in range(starts[k], starts[k + 1]):
                    if coef[i] == 0 and signs[i] == sign and margins[i] > reach:
                        near[i] = False
    return result


cdef double select(double* values, Py_ssize_t size, Py_ssize_t rank) noexcept nogil:
    """The value that sorting would put at `rank`, by Hoare's method. It reorders `values`."""
    cdef Py_ssize_t left = 0, right = size - 1, i, j
    cdef double pivot
    while left < right:
        pivot, i, j = values[rank], left, right
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < rank:
            left = i
        if rank < i:
            right = j
    return values[rank]


def deal(const Py_ssize_t[::1] starts, const Py_ssize_t[::1] shuffled, const double[::1] signs,
         const double[::1] coef, const uint8_t[::1] crowded, int n_folds):
    """Each row's fold, or -1 for none. `shuffled` has each pair's places in the order to deal them.

    The support vectors are dealt class by class, so that each fold gets its share of either. In a
    pair that is `crowded`, so are the other rows.
    """
    result = np.full(coef.shape[0], -1, np.int8)
    cdef int8_t[::1] folds = result
    cdef Py_ssize_t k, i, place, dealt
    cdef int unused, sign
    with nogil:
        for k in range(starts.shape[0] - 1):
            dealt = 0
            for unused in range(1 + crowded[k]):
                for sign in range(-1, 2, 2):
                    for place in range(starts[k], starts[k + 1]):
                        i = shuffled[place]
                        if (coef[i] == 0) == unused and signs[i] == sign:
                            folds[i] = dealt % n_folds
                            dealt += 1
    return result


def fold_rows(const Py_ssize_t[::1] starts, const int8_t[::1] folds, int first, int count):
    """A copy of each pair's entries for each of `count` folds from `first`: where each copy starts,
    the place that each entry is copied from, and whether that fold holds it out."""
    cdef Py_ssize_t k, i, at = 0, n_pairs = starts.shape[0] - 1, size = count * folds.shape[0]
    result = np.zeros(count * n_pairs + 1, np.intp), np.empty(size, np.intp), np.empty(size, bool)
    cdef Py_ssize_t[::1] fold_starts = result[0], places = result[1]
    cdef uint8_t[::1] held = result[2]
    cdef int fold
    for k in range(n_pairs):
        for fold in range(count):
            for i in range(starts[k], starts[k + 1]):
                places[at], held[at] = i, folds[i] == first + fold
                at += 1
            fold_starts[k * count + fold + 1] = at
    return result
