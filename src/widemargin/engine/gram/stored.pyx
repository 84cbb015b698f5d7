"""Blocks and sums from kernel values that are already in a matrix."""

from cython cimport floating
from libc.math cimport fabs
from libc.stdint cimport int32_t

import numpy as np

from widemargin.engine.runtime.costs cimport (
    PAGE_BYTE_COST, STORED_COPY_COST, STORED_STREAM_COST, STORED_SUM_COST,
)
from widemargin.engine.runtime.jobs cimport Job
from widemargin.engine.runtime.simd cimport leaves

cdef enum:
    # A task takes a multiple of these many columns. Longer runs of a row are fetched ahead better,
    # and shorter ones share out among more threads.
    SUMMED_COLUMNS = 512
    STREAMED_COLUMNS = 2048
    BAND = 128  # the rows that are compared with their columns at a time
    LARGE_PAGE = 1 << 21  # bytes
    MIRRORED_ROWS = 32  # So many gathered rows are still in cache when their columns are read.
    SIDE_BY_SIDE = 4  # rows that are read together, so that their cache misses overlap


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


cdef class Completing(Gathering):
    """Fills the float32 symmetric matrix `out`. Its rows `places` are gathered, which also gives the
    rows `missing` their values in those columns. `square` holds the values among the missing."""

    cdef const float[:, :] square
    cdef const Py_ssize_t[::1] missing

    def __init__(self, matrix, rows, columns, out, places, missing, square):
        Gathering.__init__(self, matrix, rows, columns, out, places)
        self.missing, self.square = missing, square
        self.divide(len(columns), STORED_COPY_COST * len(columns), MIRRORED_ROWS)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i, j, last, n_known = self.rows.shape[0]
        cdef float* line
        while start < min(stop, n_known):
            last = min(start + MIRRORED_ROWS, stop, n_known)
            Gathering.run(self, start, last, scratch)
            self.mirror(start, last)
            start = last
        for i in range(start - n_known, stop - n_known):
            line = &self.out32[self.missing[i], 0]
            for j in range(self.missing.shape[0]):
                line[self.missing[j]] = self.square[i, j]

    cdef void mirror(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef const Py_ssize_t* places = &self.places[0]
        cdef Py_ssize_t i, j, stride = self.out32.strides[0] // sizeof(float)
        cdef const float* column
        cdef float* line
        for i in range(self.missing.shape[0]):
            column, line = &self.out32[0, self.missing[i]], &self.out32[self.missing[i], 0]
            for j in range(start, stop):
                line[places[j]] = column[places[j] * stride]


cdef class Touching(Job):
    """Has the system supply the pages of some unused rows of a matrix. Threads that went on to write
    one page together would each wait for it to be cleared."""

    cdef object matrix
    cdef char* first_page

    def __init__(self, matrix):
        start, end = matrix.ctypes.data, matrix.ctypes.data + len(matrix) * matrix.strides[0]
        first_page = start + -start % LARGE_PAGE
        self.matrix, self.first_page = matrix, <char*><size_t>first_page
        self.divide(len(range(first_page, end, LARGE_PAGE)), PAGE_BYTE_COST * LARGE_PAGE, 1)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t page
        for page in range(start, stop):
            self.first_page[page * LARGE_PAGE] = 0


cdef class Inspecting(Reading):
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        while start < stop:
            if self.is_wide:
                inspect_band(self, &self.wide[0, 0], self.wide.strides[0] // 8, start, scratch)
            else:
                inspect_band(self, &self.narrow[0, 0], self.narrow.strides[0] // 4, start, scratch)
            start += BAND


cdef void inspect_band(Inspecting job, const floating* matrix, Py_ssize_t stride, Py_ssize_t start,
                       char* scratch) noexcept nogil:
    cdef Py_ssize_t i, first = 0, count, size = job.n_items, height = min(BAND, size - start)
    cdef floating* mirrored = <floating*>scratch
    cdef const floating* line
    while first < size:
        count = min(BAND, size - first)
        if first >= start:
            for i in range(count):
                leaves(False).fetch(matrix + (first + i) * stride + start, height * sizeof(floating))
            leaves(floating is double).transpose(
                matrix + first * stride + start, stride, count, height, mirrored, BAND, False)
        for i in range(height):
            line = matrix + (start + i) * stride + first
            job.out[0, start + i] = farthest(line, <floating*>NULL, count, job.out[0, start + i])
            if first >= start:
                job.out[1, start + i] = farthest(
                    line, mirrored + i * BAND, count, job.out[1, start + i])
        first += BAND


cdef inline double farthest(const floating* values, const floating* others, Py_ssize_t count,
                            double least) noexcept nogil:
    """The largest of `least` and |values - others|. NULL stands for zeros."""
    cdef Py_ssize_t j
    cdef double distance
    for j in range(count):
        distance = fabs(values[j] - (others[j] if others != NULL else 0))
        if distance > least:  # This is seldom so, and the CPU runs ahead.
            least = distance
    return least


def inspect(matrix, team):
    """Two numbers for each row of a square matrix: the size of its largest value, and the most
    that it differs from its column. A difference may be listed under only one of its two rows."""
    cdef Inspecting job = Inspecting()
    job.open(matrix, None, None)
    job.out = out = np.zeros((2, len(matrix)))
    job.scratch_bytes = BAND * BAND * sizeof(double)
    job.divide(len(matrix), STORED_COPY_COST * len(matrix), BAND)
    team.run(job)
    return out
