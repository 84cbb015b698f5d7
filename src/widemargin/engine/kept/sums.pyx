"""Sums of kernel values that are already in a matrix."""

from cython cimport floating
from libc.math cimport fabs
from libc.stdint cimport int32_t

import numpy as np

from widemargin.engine.runtime.costs cimport STORED_STREAM_COST, STORED_SUM_COST
from widemargin.engine.runtime.jobs cimport Job
from widemargin.engine.runtime.simd cimport leaves
from .reading cimport Reading

from widemargin.engine.gram.matrices import STRIP_COLUMNS

cdef Py_ssize_t STRIP = STRIP_COLUMNS

cdef enum:
    # A task takes a multiple of these many columns. Longer runs of a row are fetched ahead better,
    # and shorter ones share out among more threads.
    SUMMED_COLUMNS = 512
    STREAMED_COLUMNS = 2048
    # Rows are read side by side, so that their cache misses overlap: so many where columns are
    # picked, and so many where they come in order, which the CPU can still fetch ahead.
    SIDE_BY_SIDE = 4
    STREAMS = 16


cdef class Adding(Reading):
    """With k = matrix[rows[i], columns[j]]:
    out[0, j] += sum_i coef[0, i] * k, and out[1, j] += sum_i coef[1, i] * |k|, in float64.
    """

    cdef const double[:, :] coef
    cdef double[:, ::1] out

    def __init__(self, matrix, rows, coef, columns, out):
        self.open(matrix, rows, columns)
        self.coef, self.out = coef, out
        self.divide(len(columns), STORED_SUM_COST * len(rows), SUMMED_COLUMNS)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        if self.is_wide:
            add_rows(self, &self.wide[0, 0], self.wide.strides[0], start, stop)
        else:
            add_rows(self, &self.narrow[0, 0], self.narrow.strides[0], start, stop)


cdef void add_rows(Adding job, const floating* matrix, Py_ssize_t stride_bytes, Py_ssize_t start,
                   Py_ssize_t stop) noexcept nogil:
    # Four rows at a time, so that their cache misses overlap.
    cdef const floating* lines[4]
    cdef double[4] coef, weight
    cdef double total, magnitude, value
    cdef double* sums = &job.out[0, 0]
    cdef double* magnitudes = &job.out[1, 0]
    cdef const Py_ssize_t* columns = &job.columns[0]
    cdef Py_ssize_t first, i, j, r, n_rows = job.rows.shape[0]
    for first in range(0, n_rows, 4):
        for r in range(4):
            i = min(first + r, n_rows - 1)
            lines[r] = <const floating*>(<const char*>matrix + job.rows[i] * stride_bytes)
            coef[r] = job.coef[0, i] if first + r < n_rows else 0
            weight[r] = job.coef[1, i] if first + r < n_rows else 0
        for j in range(start, stop):
            total = magnitude = 0
            for r in range(4):
                value = lines[r][columns[j]]
                total += coef[r] * value
                magnitude += weight[r] * fabs(value)
            sums[j] += total
            magnitudes[j] += magnitude


cdef class Combining(Job):
    """out[s] += sum_i coef[s, i] * matrix[rows[i]], for an `aligned_matrix` of float32, and for the
    strips of its columns that have the numbers `strips`. `out` has those strips side by side.

    The sums round no worse than a tile's.
    """

    cdef const float[:, :] matrix
    cdef const Py_ssize_t[::1] strips
    cdef const int32_t[::1] places
    cdef const float[:, ::1] coef
    cdef double[:, ::1] out

    def __init__(self, matrix, rows, coef, strips, out):
        self.matrix, self.strips, self.out = matrix, strips, out
        self.coef = coef.astype(np.float32, order="C")
        self.places = (rows * (matrix.strides[0] // (4 * leaves(False).width))).astype(np.int32)
        self.divide(len(strips), STORED_STREAM_COST * STRIP * len(rows), STREAMED_COLUMNS // STRIP)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t first = 0, strip, n_rows = self.places.shape[0]
        while first < n_rows:
            for strip in range(start, stop):
                self.add(first, min(STREAMS, n_rows - first), strip)
            first += STREAMS

    cdef inline void add(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t strip) noexcept nogil:
        cdef Py_ssize_t panel, s, width = leaves(False).width
        cdef const float* values = &self.matrix[0, 0] + self.strips[strip] * STRIP
        for panel in range(STRIP // width):
            for s in range(2):
                leaves(False).weigh(
                    &self.coef[s, first], &self.places[first], count, values + panel * width,
                    &self.out[s, strip * STRIP + panel * width], width)


cdef class Weighing(Reading):
    """With k = matrix[rows[i], columns[j]] in float32, and in float64 arithmetic:
    sums[0, i] = sum_j coef[j] * k, and sums[1, i] = sum_j weights[j] * k^2."""

    cdef readonly object sums
    cdef double[:, ::1] out
    cdef const double[::1] coef, weights

    def __init__(self, matrix, rows, columns, coef, weights):
        self.open(matrix, rows, columns)
        self.coef, self.weights = coef, weights
        self.out = self.sums = np.empty((2, len(rows)))
        self.divide(len(rows), STORED_SUM_COST * len(columns), SIDE_BY_SIDE)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef const float* lines[SIDE_BY_SIDE]
        cdef double[SIDE_BY_SIDE] totals, squares
        cdef const Py_ssize_t* columns = &self.columns[0]
        cdef const double* coef = &self.coef[0]
        cdef const double* weights = &self.weights[0]
        cdef Py_ssize_t first = start, j, r
        cdef double value
        while first < stop:
            for r in range(SIDE_BY_SIDE):
                lines[r] = &self.narrow[self.rows[min(first + r, stop - 1)], 0]
                totals[r] = squares[r] = 0
            for j in range(self.columns.shape[0]):
                for r in range(SIDE_BY_SIDE):
                    value = lines[r][columns[j]]
                    totals[r] += coef[j] * value
                    squares[r] += weights[j] * (value * value)
            for r in range(min(SIDE_BY_SIDE, stop - first)):
                self.out[0, first + r], self.out[1, first + r] = totals[r], squares[r]
            first += SIDE_BY_SIDE
