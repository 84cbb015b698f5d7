"""Many small two-sided problems, solved without the GIL.

The general solver would spend most of such a problem in Python. Here each is one working set,
whose lines then give its gradients afresh. One that this does not prove solved is left to it.
"""

from libc.math cimport INFINITY, NAN, fabs
from libc.string cimport memset

import numpy as np

from .active_set cimport multiplier
from .blocks cimport Block
from .jobs cimport Job, Stop
from .rounding cimport Rounding
from .simd cimport leaves
from .smo cimport WorkingSet

cdef struct Result:
    double level, objective, violation
    Py_ssize_t start, count, steps, n_values

RESULT = np.dtype(
    [(name, np.float64) for name in ("level", "objective", "violation")]
    + [(name, np.intp) for name in ("start", "count", "steps", "n_values")]
)


cdef class Pairs(Job):
    """Problem k has the rows `starts[s]:starts[s + 1]` of the two segments s in `pairs[k]`, with
    p = +1 and 0 <= beta <= `bounds` in the first, and the opposite in the second.

    Each result points to its nonzero coefficients in `rows` and `coef`. `stages` holds a target
    gap and a cost for each go of SMO, and `new_block(rows)` makes a float64 block on demand.
    """

    cdef readonly object results, rows, coef
    cdef Result[::1] result
    cdef Py_ssize_t[::1] row
    cdef double[::1] coefficient
    cdef const Py_ssize_t[::1] starts
    cdef const Py_ssize_t[:, ::1] pairs
    cdef const double[::1] bounds
    cdef const double[:, ::1] stages
    cdef Rounding rounding
    cdef object new_block
    cdef Py_ssize_t largest

    def __init__(self, starts, pairs, bounds, stages, Rounding rounding not None, new_block):
        self.starts, self.pairs, self.bounds, self.stages = starts, pairs, bounds, stages
        self.rounding, self.new_block = rounding, new_block
        self.result = self.results = np.empty(len(pairs), RESULT)
        cdef Py_ssize_t k, size, total = 0
        for k in range(self.pairs.shape[0]):
            size = self.size_of(self.pairs[k, 0]) + self.size_of(self.pairs[k, 1])
            self.result[k].start, self.largest = total, max(self.largest, size)
            total += size
        self.row = self.rows = np.empty(total, np.intp)
        self.coefficient = self.coef = np.empty(total)
        self.divide(len(pairs), 3000 + 8.0 * self.largest * self.largest, 1)

    cdef inline Py_ssize_t size_of(self, Py_ssize_t segment) noexcept nogil:
        return self.starts[segment + 1] - self.starts[segment]

    def finish(self, Stop stop not None):
        self.work(stop)

    def work(self, Stop stop not None):
        cdef Block block = self.new_block(np.zeros(self.largest, np.intp))
        cdef WorkingSet work = WorkingSet.__new__(WorkingSet)
        cdef double[::1] scores = np.empty(self.largest)
        cdef Py_ssize_t k, start
        cdef double unpolled = 0
        work.reserve(block)
        with nogil:
            start = self.claim()
            while start < self.n_items:
                for k in range(start, min(start + self.items_per_task, self.n_items)):
                    self.solve(k, work, stop)
                    self.certify(&self.result[k], work, &scores[0])
                    unpolled = stop.poll_after(unpolled + work.cost + 3000)
                start = self.claim()

    cdef int solve(self, Py_ssize_t k, WorkingSet work, Stop stop) except -1 nogil:
        cdef Py_ssize_t* rows = &self.row[self.result[k].start]
        cdef Py_ssize_t side, segment, row, go, size = 0
        cdef double sign
        for side in range(2):
            segment, sign = self.pairs[k, side], 1 - 2 * side
            for row in range(self.starts[segment], self.starts[segment + 1]):
                rows[size], work.state[0, size], work.beta[size] = row, sign, 0
                work.lo[size] = min(sign * self.bounds[row], 0)
                work.hi[size] = max(sign * self.bounds[row], 0)
                size += 1
        work.block.cover(rows, size)
        work.begin(size, NAN, 2)
        for go in range(self.stages.shape[0]):
            work.descend(self.stages[go, 0], 1 << 30, self.stages[go, 1], 1, INFINITY, stop)
        return 0

    cdef void certify(self, Result* result, WorkingSet work, double* scores) noexcept nogil:
        cdef Py_ssize_t i, size = work.size, n_free = 0
        cdef Py_ssize_t* rows = &self.row[result.start]
        cdef double top = -INFINITY, bottom = INFINITY, free = 0, noise = 0, error = 0, gradient
        memset(scores, 0, size * sizeof(double))
        for i in range(size):
            if work.beta[i] != 0:
                leaves(True).axpy(work.beta[i], work.line(i), scores, size)
                noise += fabs(work.beta[i]) * self.rounding.noises[rows[i]]
        result.objective = result.count = 0
        for i in range(size):
            gradient = work.state[0, i] - scores[i]
            error = max(error, noise * self.rounding.factors[rows[i]])
            top = max(top, gradient) if work.beta[i] < work.hi[i] else top
            bottom = min(bottom, gradient) if work.beta[i] > work.lo[i] else bottom
            if work.lo[i] < work.beta[i] < work.hi[i]:
                free, n_free = free + gradient, n_free + 1
            result.objective += work.beta[i] * (work.state[0, i] - scores[i] / 2)
            rows[result.count] = rows[i]
            self.coefficient[result.start + result.count] = work.beta[i]
            result.count += work.beta[i] != 0
        result.level = multiplier(top, bottom, free, n_free)
        # The objective is NaN if any gradient is, and then so is this.
        result.violation = max(top - bottom + 2 * error, 0) + 0 * result.objective
        result.steps, result.n_values = work.steps, work.block.n_filled * size
