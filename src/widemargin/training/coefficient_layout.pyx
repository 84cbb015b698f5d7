"""Hands the coefficients of merged rows back to the input rows, in a Model's layout."""

from libc.math cimport copysign, fabs

import numpy as np

# Within this share of its bound, a coefficient is on it.
cdef double NEAR = 1e-13


cdef class Layout:
    cdef const Py_ssize_t[::1] firsts, class_starts
    cdef const double[::1] member_weights, weights, class_weights
    cdef Py_ssize_t[::1] columns
    cdef double[:, ::1] coef
    cdef bint filling

    cdef int place(self, machine, Py_ssize_t first, Py_ssize_t second) except -1:
        """Equal rows take a merged coefficient in turn, each up to its own bound."""
        cdef const Py_ssize_t[::1] rows = machine.rows
        cdef const double[::1] coef = machine.coef
        cdef double unit = machine.unit, bound, left, share
        cdef Py_ssize_t i, row, member, stop, line
        cdef bint in_first, full
        for i in range(rows.shape[0]):
            row, left = rows[i], fabs(coef[i])
            # Against class `other`, the rows of class `own` use line other - (other > own).
            in_first = row < self.class_starts[first + 1]
            line = max(second - 1, 0) if in_first else first
            bound = unit * self.class_weights[first if in_first else second]
            full = left >= bound * self.weights[row] * (1 - NEAR)
            stop = self.member_weights.shape[0]
            if row + 1 < self.firsts.shape[0]:
                stop = self.firsts[row + 1]
            for member in range(self.firsts[row], stop):
                share = bound * self.member_weights[member]
                if not full and left < share * (1 - NEAR):
                    share = left
                if self.filling:
                    self.coef[line, self.columns[member]] = copysign(share, coef[i])
                else:
                    self.columns[member] = 1 + (first if in_first else second)
                left -= share
                if not full and left <= NEAR * fabs(coef[i]):
                    break
        return 0


def lay_out(data, pairs, machines):
    """The support's input rows, by class and in order; `dual_coef`; and each row's class."""
    cdef Layout layout = Layout()
    layout.firsts, layout.class_starts = data.firsts, data.class_starts
    layout.member_weights, layout.weights = data.member_weights, data.weights
    layout.class_weights = data.class_weights
    layout.columns = columns = np.zeros(len(data.members), np.intp)
    for (first, second), machine in zip(pairs, machines):
        layout.place(machine, first, second)
    members = columns.nonzero()[0]
    codes, support = columns[members] - 1, data.members[members]
    order = (codes * len(data.matrix) + support).argsort()
    columns[members[order]] = np.arange(len(order))
    layout.coef = coef = np.zeros((max(len(data.class_weights) - 1, 1), len(order)))
    layout.filling = True
    for (first, second), machine in zip(pairs, machines):
        layout.place(machine, first, second)
    return support[order], coef, codes
