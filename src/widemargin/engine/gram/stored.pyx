"""Blocks and sums from kernel values that are already in a matrix."""

from cython cimport floating
from libc.math cimport fabs
from libc.stdint cimport int32_t

import numpy as np

from widemargin.engine.runtime.costs cimport STORED_COPY_COST, STORED_STREAM_COST, STORED_SUM_COST
from widemargin.engine.runtime.jobs cimport Job
from widemargin.engine.runtime.simd cimport leaves

cdef enum:
    # A task takes a multiple of these many columns. Longer runs of a row are fetched ahead better,
    # and shorter ones share out among more threads.
    SUMMED_COLUMNS = 512
    STREAMED_COLUMNS = 2048
    LINE_VALUES = 16  # the float32 values in a cache line


cdef class Reading(Job):
    """A job over matrix[rows][:, columns]. The matrix's own rows are contiguous."""

    cdef const float[:, :] narrow
    cdef const double[:, :] wide
    cdef bint is_wide
    cdef const Py_ssize_t[::1] rows, columns

    cdef int open(self, matrix, rows, columns) except -1:
        self.rows, self.columns, self.is_wide = rows, columns, matrix.dtype == np.float64
        if self.is_wide:
            self.wide = matrix
        else:
            self.narrow = matrix
        return 0


cdef class Gathering(Reading):
    """out[places[i], j] = matrix[rows[i], columns[j]]."""

    cdef const Py_ssize_t[::1] places
    cdef float[:, :] out32
    cdef double[:, :] out64
    cdef bint precise

    def __init__(self, matrix, rows, columns, out, places):
        self.open(matrix, rows, columns)
        self.places, self.precise = places, out.dtype == np.float64
        if self.precise:
            self.out64 = out
        else:
            self.out32 = out
        self.divide(len(rows), STORED_COPY_COST * len(columns), 1)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            if self.precise:
                gather_row(self, self.rows[i], &self.out64[self.places[i], 0])
            else:
                gather_row(self, self.rows[i], &self.out32[self.places[i], 0])


cdef void gather_row(Gathering job, Py_ssize_t row, floating* out) noexcept nogil:
    cdef const Py_ssize_t* columns = &job.columns[0]
    cdef const double* wide
    cdef const float* narrow
    cdef Py_ssize_t j
    if job.is_wide:
        wide = &job.wide[row, 0]
        for j in range(job.columns.shape[0]):
            out[j] = <floating>wide[columns[j]]
    else:
        narrow = &job.narrow[row, 0]
        for j in range(job.columns.shape[0]):
            out[j] = narrow[columns[j]]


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


cdef enum:
    STREAMS = 16  # rows that are read side by side, which the CPU can still fetch ahead
    STRIP = 128  # columns. The rows of an `aligned_matrix` are padded to whole strips.

STRIP_COLUMNS = STRIP


cdef class Streaming(Job):
    """A job over some `rows` of an `aligned_matrix` of float32, and over the strips of its columns
    that have the numbers `strips`. `out` has two rows, with those strips side by side."""

    cdef const float[:, :] matrix
    cdef const Py_ssize_t[::1] rows, strips
    cdef double[:, ::1] out

    cdef int open(self, matrix, rows, strips, out) except -1:
        self.matrix, self.rows, self.strips, self.out = matrix, rows, strips, out
        self.divide(len(strips), STORED_STREAM_COST * STRIP * len(rows), STREAMED_COLUMNS // STRIP)
        return 0

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t first = 0, strip, n_rows = self.rows.shape[0]
        while first < n_rows:
            for strip in range(start, stop):
                self.add(first, min(STREAMS, n_rows - first), self.strips[strip] * STRIP,
                         strip * STRIP)
            first += STREAMS

    cdef void add(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column,
                  Py_ssize_t place) noexcept nogil:
        """Add `count` of the rows, from `first`, in the strip at `column`, to out[:, place:]."""
        pass


cdef class Combining(Streaming):
    """out[s] += sum_i coef[s, i] * matrix[rows[i]]. The sums round no worse than a tile's."""

    cdef const int32_t[::1] places
    cdef const float[:, ::1] coef

    def __init__(self, matrix, rows, coef, strips, out):
        self.open(matrix, rows, strips, out)
        self.coef = coef.astype(np.float32, order="C")
        self.places = (rows * (matrix.strides[0] // (4 * leaves(False).width))).astype(np.int32)

    cdef void add(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column,
                  Py_ssize_t place) noexcept nogil:
        cdef Py_ssize_t panel, s, width = leaves(False).width
        cdef const float* strip = &self.matrix[0, 0] + column
        for panel in range(STRIP // width):
            for s in range(2):
                leaves(False).weigh(&self.coef[s, first], &self.places[first], count,
                                    strip + panel * width, &self.out[s, place + panel * width],
                                    width)


cdef class StoredAccumulating(Streaming):
    """With k = matrix[rows[i]], and in float64 arithmetic:
    out[0] += sum_i coef[i] * k, and out[1] += sum_i weights[i] * k^2."""

    cdef const double[::1] coef, weights

    def __init__(self, matrix, rows, coef, weights, strips, out):
        self.open(matrix, rows, strips, out)
        self.coef, self.weights = coef, weights

    cdef void add(self, Py_ssize_t first, Py_ssize_t count, Py_ssize_t column,
                  Py_ssize_t place) noexcept nogil:
        cdef const float* lines[STREAMS]
        cdef Py_ssize_t i
        for i in range(count):
            lines[i] = &self.matrix[self.rows[first + i], 0] + column
        leaves(True).accumulate(lines, count, STRIP, &self.coef[first], &self.weights[first],
                                &self.out[0, place], &self.out[1, place])


cdef class Completing(Job):
    """Fills the rows `missing` of a symmetric matrix from its rows `known`, and from `square`,
    which holds the values among the missing."""

    cdef float[:, :] matrix
    cdef const float[:, :] square
    cdef const Py_ssize_t[::1] known, missing

    def __init__(self, matrix, known, missing, square):
        self.matrix, self.known, self.missing, self.square = matrix, known, missing, square
        self.divide(len(missing), STORED_COPY_COST * (len(known) + len(missing)), LINE_VALUES)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i, j, row
        for j in range(self.known.shape[0]):
            row = self.known[j]
            for i in range(start, stop):
                self.matrix[self.missing[i], row] = self.matrix[row, self.missing[i]]
        for i in range(start, stop):
            row = self.missing[i]
            for j in range(self.missing.shape[0]):
                self.matrix[row, self.missing[j]] = self.square[i, j]
