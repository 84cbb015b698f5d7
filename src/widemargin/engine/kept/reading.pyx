"""Copies kernel values out of a matrix, into blocks."""

from cython cimport floating

import numpy as np

from widemargin.engine.runtime.costs cimport STORED_COPY_COST

cdef enum:
    MIRRORED_ROWS = 32  # So many gathered rows are still in cache when their columns are read.


cdef class Reading(Job):
    """A job over matrix[rows][:, columns]. The matrix's own rows are contiguous."""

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


cdef class Completing(Gathering):
    """Fills the float32 symmetric matrix `out`. Its rows `places` are gathered, which also gives
    the rows `missing` their values in those columns. `square` has the values among the missing."""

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
