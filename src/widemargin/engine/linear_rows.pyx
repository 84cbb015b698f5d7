"""The rows of a linear problem, as its primal sees them.

A point holds the weight vector and then a bias for each group. A variable's row is extended with a
1 in the place of its group's bias, so that its score is one product with the point.
"""

from libc.stdint cimport int32_t
from libc.string cimport memcpy

import numpy as np

from .jobs cimport Job

cdef enum:
    SHARED_COST = 500_000  # below which a pass is not worth the GIL and the team
    PACKED_WIDTH = 128
    # Float32 input is not doubled beyond this size.
    PACKED_FLOAT32_BYTES = 16_000_000


cdef class ExtendedRows:
    """Reading a short dense row from the input costs several times its product, so such rows are
    packed in order if they fit in `n_bytes`. That changes no result."""

    def __init__(self, Rows rows not None, problem, double n_bytes, team):
        self.rows, self.index, self.group = rows, problem.rows, problem.groups
        self.team, self.stop = team, team.stop
        self.n_features, self.size = rows.n_features, rows.n_features + problem.n_groups
        self.n_variables = self.group.shape[0]
        self.shift = self.n_variables > self.index.shape[0]
        self.row_cost = 15 + rows.mean_length * (2 if rows.sparse else 1)
        self.buffer = np.empty(rows.table.longest + 1)
        cdef double needed = 8.0 * self.index.shape[0] * self.n_features
        if rows.table.narrow:
            n_bytes = min(n_bytes, <double>PACKED_FLOAT32_BYTES)
        if rows.sparse or self.n_features > PACKED_WIDTH or needed > n_bytes:
            return
        self.packed = np.empty((self.index.shape[0], self.n_features))
        cdef Packing job = Packing()
        job.cover(self, self.index.shape[0], 4 * self.row_cost)
        team.run(job)
        self.is_packed, self.n_bytes = True, needed

    def scores(self, const double[::1] point):
        """Every variable's score."""
        result = np.empty(self.n_variables)
        cdef double[::1] out = result
        self.project(NULL, self.n_variables, &point[0], &out[0])
        return result

    def combine(self, const double[::1] beta):
        """The sum of each variable's row times its `beta`."""
        result = np.zeros(self.size)
        cdef double[::1] vector = result
        cdef Py_ssize_t v
        with nogil:
            for v in range(self.n_variables):
                if beta[v] != 0:
                    add(self, v, beta[v], &vector[0])
                    spend(self, self.row_cost)
        return result

    cdef int project(self, const Py_ssize_t* variables, Py_ssize_t count, const double* point,
                     double* out) except -1 nogil:
        """out[i] = the score of variables[i], or of variable i if `variables` is NULL."""
        cdef Py_ssize_t i
        if variables != NULL and count * self.row_cost < SHARED_COST:
            for i in range(count):
                out[i] = score(self, variables[i], point, &self.buffer[0])
            return spend(self, count * self.row_cost)
        with gil:
            job = Scoring()
            job.cover(self, count, self.row_cost)
            job.variables, job.point, job.out = variables, point, out
            self.team.run(job)
        return spend(self, count * self.row_cost)


cdef class Pass(Job):
    cdef ExtendedRows rows

    cdef void cover(self, ExtendedRows rows, Py_ssize_t n_items, double item_cost) noexcept:
        self.rows, self.scratch_bytes = rows, rows.buffer.shape[0] * sizeof(double)
        self.divide(n_items, item_cost, 1)


cdef class Packing(Pass):
    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t row, count
        for row in range(start, stop):
            count = read(self.rows, row << self.rows.shift, <double*>scratch, &values, &features)
            memcpy(&self.rows.packed[row, 0], values, count * sizeof(double))


cdef class Scoring(Pass):
    cdef const Py_ssize_t* variables
    cdef const double* point
    cdef double* out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            self.out[i] = score(self.rows, i if self.variables == NULL else self.variables[i],
                                self.point, <double*>scratch)
