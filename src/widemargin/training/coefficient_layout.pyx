"""Where each class pair's rows and coefficients lie.

Coefficients are kept as in a Model's `dual_coef`: against class `other`, the rows of class `own`
use line other - (other > own). Without classes there is one line, and one pair, (0, 0).
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport copysign, fabs
from libc.stdint cimport int32_t

import numpy as np

# Within this share of its bound, a coefficient is on it.
cdef double NEAR = 1e-13


def all_pairs(Py_ssize_t n_classes):
    """The two classes of each pair, in the order of a Model's intercepts."""
    result = np.zeros((max(n_classes * (n_classes - 1) // 2, 1), 2), np.int32)
    cdef int32_t[:, ::1] pairs = result
    cdef Py_ssize_t first, second, index = 0
    for first in range(n_classes):
        for second in range(first + 1, n_classes):
            pairs[index, 0], pairs[index, 1] = first, second
            index += 1
    return result


def pair_rows(const Py_ssize_t[::1] class_starts, const int32_t[:, ::1] pairs):
    """The rows of these pairs, end to end: where each pair starts, the rows, their places in the
    flattened lines, and their signs. Of two classes the second is +1, and of more the first."""
    cdef Py_ssize_t k, side, own, other, row, place = 0, n_classes = class_starts.shape[0] - 1
    cdef Py_ssize_t n_sides = min(n_classes, 2), n_rows = class_starts[n_classes]
    starts_array = np.empty(pairs.shape[0] + 1, np.intp)
    cdef Py_ssize_t[::1] starts = starts_array
    starts[0] = 0
    for k in range(pairs.shape[0]):
        starts[k + 1] = starts[k]
        for side in range(n_sides):
            starts[k + 1] += class_starts[pairs[k, side] + 1] - class_starts[pairs[k, side]]
    size = starts[pairs.shape[0]]
    result = starts_array, np.empty(size, np.intp), np.empty(size, np.intp), np.empty(size)
    cdef Py_ssize_t[::1] rows = result[1], cells = result[2]
    cdef double[::1] signs = result[3]
    for k in range(pairs.shape[0]):
        for side in range(n_sides):
            own, other = pairs[k, side], pairs[k, 1 - side]
            for row in range(class_starts[own], class_starts[own + 1]):
                rows[place], cells[place] = row, (other - (other > own)) * n_rows + row
                signs[place] = 1 if side == (n_classes == 2) else -1
                place += 1
    return result


cdef class Layout:
    """Hands the coefficients of merged rows back to the input rows."""

    cdef const Py_ssize_t[::1] firsts, class_starts
    cdef const double[::1] member_weights, weights, class_weights, units
    cdef const double[:, ::1] merged
    cdef Py_ssize_t[::1] columns
    cdef double[:, ::1] coef
    cdef bint filling

    cdef int place_all(self) except -1:
        cdef Py_ssize_t line, own, first, second, row, n_classes = self.class_weights.shape[0]
        cdef double unit
        for line in range(self.merged.shape[0]):
            PyErr_CheckSignals()
            for own in range(n_classes):
                first, second = min(own, line), max(own, line + 1)
                unit = self.units[first * (2 * n_classes - first - 1) // 2 + second - first - 1]
                for row in range(self.class_starts[own], self.class_starts[own + 1]):
                    if self.merged[line, row] != 0:
                        self.place(line, row, own, unit * self.class_weights[own])
        return 0

    cdef void place(self, Py_ssize_t line, Py_ssize_t row, Py_ssize_t own, double bound) noexcept:
        """Equal rows take a merged coefficient in turn, each up to its own bound."""
        cdef double coef = self.merged[line, row], left = fabs(coef), share
        cdef bint full = left >= bound * self.weights[row] * (1 - NEAR)
        cdef Py_ssize_t member, stop = self.member_weights.shape[0]
        if row + 1 < self.firsts.shape[0]:
            stop = self.firsts[row + 1]
        for member in range(self.firsts[row], stop):
            share = bound * self.member_weights[member]
            if not full and left < share * (1 - NEAR):
                share = left
            if self.filling:
                self.coef[line, self.columns[member]] = copysign(share, coef)
            else:
                self.columns[member] = 1 + own
            left -= share
            if not full and left <= NEAR * fabs(coef):
                break

    cdef number_columns(self, const Py_ssize_t[::1] members, Py_ssize_t n_input_rows):
        """Each member in use has 1 + its class in `columns`. Put its column there instead, and
        return the input row of each column and the number in each class."""
        cdef Py_ssize_t member, row, own, total = 0, n_classes = self.class_weights.shape[0]
        counts_array = np.zeros(n_classes, np.intp)
        cdef Py_ssize_t[::1] counts = counts_array
        cdef Py_ssize_t[::1] scratch = np.zeros(n_classes + n_input_rows, np.intp)
        cdef Py_ssize_t* next_column = &scratch[0]
        cdef Py_ssize_t* member_of = &scratch[n_classes]  # 1 + each input row's member, if in use
        for member in range(members.shape[0]):
            if self.columns[member]:
                counts[self.columns[member] - 1] += 1
                member_of[members[member]] = 1 + member
        for own in range(n_classes):
            next_column[own], total = total, total + counts[own]
        support_array = np.empty(total, np.intp)
        cdef Py_ssize_t[::1] support = support_array
        for row in range(n_input_rows):
            if member_of[row]:
                member = member_of[row] - 1
                own = self.columns[member] - 1
                self.columns[member], support[next_column[own]] = next_column[own], row
                next_column[own] += 1
        return support_array, counts_array


def lay_out(data, merged, units):
    """The support's input rows, by class and in order; `dual_coef`; and `n_support`.

    `merged` has the lines of the merged rows, and `units` each pair's bound for a weight of 1.
    """
    cdef Layout layout = Layout()
    layout.firsts, layout.class_starts = data.firsts, data.class_starts
    layout.member_weights, layout.weights = data.member_weights, data.weights
    layout.class_weights, layout.merged, layout.units = data.class_weights, merged, units
    layout.columns = np.zeros(len(data.members), np.intp)
    layout.place_all()
    support, counts = layout.number_columns(data.members, len(data.matrix))
    layout.coef = coef = np.zeros((len(merged), len(support)))
    layout.filling = True
    layout.place_all()
    return support, coef, counts
