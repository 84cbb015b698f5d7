"""Many small two-sided problems, solved without the GIL.

The general solver would spend most of such a problem in Python. Here each is one working set,
whose lines then give its gradients afresh. One that this does not prove solved is left to it.
"""

from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memset

import numpy as np

from widemargin.engine.gram.blocks cimport Block
from widemargin.engine.gram.rounding cimport Rounding
from widemargin.engine.runtime.jobs cimport Job, Stop
from widemargin.engine.runtime.simd cimport leaves
from .alignment cimport Fitted, score_shift
from .optimality cimport multiplier
from .smo cimport Limits, WorkingSet

cdef struct Result:
    double level, objective, violation, term_size
    Py_ssize_t start, count, steps, n_values

RESULT = np.dtype(
    [(name, np.float64) for name in ("level", "objective", "violation", "term_size")]
    + [(name, np.intp) for name in ("start", "count", "steps", "n_values")]
)


cdef class Pairs(Job):
    """Problem k has the rows `starts[s]:starts[s + 1]` of the two segments s in `pairs[k]`, with
    p = +1 and 0 <= beta <= `bounds` in the first, and the opposite in the second.

    Each result points to its nonzero coefficients in `rows` and `coef`. `stages` holds a target
    gap and a cost for each go of SMO, and `new_block(rows)` makes a float64 block on demand.

    Given `folds`, each problem also leaves three figures for each of its rows, from its result's
    start: its coefficient in `all_coef`, its decision value in `trained`, and in `held_out` the
    value that it gets while it is held out, or NaN if its fold was not solved.
    """

    cdef readonly object results, rows, coef, all_coef, trained, held_out
    cdef Result[::1] result
    cdef Py_ssize_t[::1] row
    cdef double[::1] coefficient, every_coefficient, trained_value, held_out_value
    cdef const Py_ssize_t[::1] shuffled
    cdef Py_ssize_t n_folds, least_rows
    cdef double roughness, crowded_share
    cdef const Py_ssize_t[::1] starts
    cdef const Py_ssize_t[:, ::1] pairs
    cdef const double[::1] bounds
    cdef const double[:, ::1] stages
    cdef Rounding rounding
    cdef object new_block
    cdef Py_ssize_t largest

    def __init__(self, starts, pairs, bounds, stages, Rounding rounding not None, new_block,
                 folds):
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
        if folds is not None:
            self.shuffled, self.n_folds = folds.shuffled, folds.count
            self.least_rows, self.roughness = folds.least_rows, folds.roughness
            self.crowded_share = folds.crowded_share
            self.every_coefficient = self.all_coef = np.empty(total)
            self.trained_value = self.trained = np.empty(total)
            self.held_out_value = self.held_out = np.empty(total)
        self.divide(len(pairs), 3000 + 8.0 * self.largest * self.largest, 1)

    cdef inline Py_ssize_t size_of(self, Py_ssize_t segment) noexcept nogil:
        return self.starts[segment + 1] - self.starts[segment]

    def finish(self, Stop stop not None):
        self.work(stop)

    def work(self, Stop stop not None):
        cdef Block block = self.new_block(np.zeros(self.largest, np.intp))
        cdef WorkingSet work = WorkingSet.__new__(WorkingSet)
        cdef double[::1] scores = np.empty(self.largest), fold_scores = np.empty(self.largest)
        cdef Py_ssize_t[::1] folds = np.empty(self.largest, np.intp)
        cdef Py_ssize_t k, start
        cdef double unpolled = 0
        work.reserve(block)
        with nogil:
            start = self.claim()
            while start < self.n_items:
                for k in range(start, min(start + self.items_per_task, self.n_items)):
                    self.solve(k, work, stop)
                    self.certify(&self.result[k], work, &scores[0])
                    if self.n_folds:
                        self.hold_out(k, work, &scores[0], &fold_scores[0], &folds[0], stop)
                    unpolled = stop.poll_after(unpolled + work.cost + 3000)
                start = self.claim()

    cdef Py_ssize_t pose(self, Py_ssize_t k, WorkingSet work, double boost,
                         Py_ssize_t* rows) noexcept nogil:
        """Write the variables of problem k, and its rows unless NULL. Returns how many."""
        cdef Py_ssize_t side, segment, row, size = 0
        cdef double sign
        for side in range(2):
            segment, sign = self.pairs[k, side], 1 - 2 * side
            for row in range(self.starts[segment], self.starts[segment + 1]):
                work.start_gradient[size], work.beta[size] = sign, 0
                work.lo[size] = min(sign * boost * self.bounds[row], 0)
                work.hi[size] = max(sign * boost * self.bounds[row], 0)
                if rows != NULL:
                    rows[size] = row
                size += 1
        return size

    cdef int descend(self, WorkingSet work, double least, Stop stop) except -1 nogil:
        cdef Py_ssize_t go
        work.begin(work.block.size, NAN, 2)
        for go in range(self.stages.shape[0]):
            work.run(Limits(max(self.stages[go, 0], least), 1 << 30, self.stages[go, 1], 1,
                            INFINITY), stop)
        return 0

    cdef int solve(self, Py_ssize_t k, WorkingSet work, Stop stop) except -1 nogil:
        cdef Py_ssize_t* rows = &self.row[self.result[k].start]
        work.block.cover(rows, self.pose(k, work, 1, rows))
        return self.descend(work, 0, stop)

    cdef void certify(self, Result* result, WorkingSet work, double* scores) noexcept nogil:
        cdef Py_ssize_t* rows = &self.row[result.start]
        cdef double gap = 0, noise = 0, factor = 0
        cdef Py_ssize_t i
        result.level = survey(work, scores, &gap)
        result.objective = result.term_size = result.count = 0
        for i in range(work.size):
            noise += fabs(work.beta[i]) * self.rounding.noises[rows[i]]
            factor = max(factor, self.rounding.factors[rows[i]])
            result.objective += work.beta[i] * (work.start_gradient[i] - scores[i] / 2)
            result.term_size += fabs(work.beta[i] * work.block.diagonal[i])
            rows[result.count] = rows[i]
            self.coefficient[result.start + result.count] = work.beta[i]
            result.count += work.beta[i] != 0
        # The objective is NaN if any gradient is, and then so is this.
        result.violation = max(gap + 2 * noise * factor, 0) + 0 * result.objective
        result.steps, result.n_values = work.steps, work.block.n_filled * work.size

    cdef int hold_out(self, Py_ssize_t k, WorkingSet work, const double* scores,
                      double* fold_scores, Py_ssize_t* folds, Stop stop) except -1 nogil:
        """Solve the problem again without each fold. `scores` are those of its own solution."""
        cdef Py_ssize_t start = self.result[k].start, size = work.size
        cdef double* coef = &self.every_coefficient[start]
        cdef double* values = &self.held_out_value[start]
        cdef double intercept = self.result[k].level, tolerance, shift, gap = 0
        cdef Py_ssize_t i, fold, n_dealt = self.result[k].count
        cdef Py_ssize_t split = self.size_of(self.pairs[k, 0])
        for i in range(size):
            coef[i] = work.beta[i]
            values[i] = self.trained_value[start + i] = scores[i] + intercept
        if min(split, size - split) < self.least_rows or n_dealt == 0:
            return 0
        if n_dealt > self.crowded_share * size:
            n_dealt = size
        self.deal(k, coef, n_dealt, folds)
        tolerance = self.roughness * min(deviation(scores, size), 1)
        for fold in range(min(self.n_folds, n_dealt)):
            self.pose(k, work, size / (size - n_dealt / <double>self.n_folds), NULL)
            for i in range(size):
                if folds[i] == fold:
                    work.lo[i] = work.hi[i] = 0
            self.descend(work, tolerance, stop)
            survey(work, fold_scores, &gap)
            shift = NAN
            if gap <= 2 * max(tolerance, self.stages[0, 0]):  # with room for rounding
                shift = score_shift(size, &work.block.diagonal[0], Fitted(coef, scores),
                                    Fitted(work.beta, fold_scores))
            for i in range(size):
                if folds[i] == fold:
                    values[i] = fold_scores[i] + shift + intercept
        return 0

    cdef void deal(self, Py_ssize_t k, const double* coef, Py_ssize_t n_dealt,
                   Py_ssize_t* folds) noexcept nogil:
        """Give `n_dealt` rows a fold, support vectors first and class by class. The rest get -1."""
        cdef Py_ssize_t i, side, segment, place, dealt = 0, split = self.size_of(self.pairs[k, 0])
        cdef int unused
        for unused in range(2):
            for side in range(1, -1, -1):
                segment = self.pairs[k, side]
                for place in range(self.starts[segment], self.starts[segment + 1]):
                    i = self.shuffled[place] - self.starts[segment] + side * split
                    if (coef[i] == 0) == unused:
                        folds[i] = dealt % self.n_folds if dealt < n_dealt else -1
                        dealt += 1


cdef double deviation(const double* values, Py_ssize_t size) noexcept nogil:
    cdef double mean = 0, squares = 0
    cdef Py_ssize_t i
    for i in range(size):
        mean += values[i] / size
    for i in range(size):
        squares += (values[i] - mean) * (values[i] - mean)
    return sqrt(squares / size)


cdef double survey(WorkingSet work, double* scores, double* gap) noexcept nogil:
    """Work out the scores afresh, and the gap. Returns the multiplier."""
    cdef double top = -INFINITY, bottom = INFINITY, free = 0, n_free = 0, gradient
    cdef Py_ssize_t i
    memset(scores, 0, work.size * sizeof(double))
    for i in range(work.size):
        if work.beta[i] != 0:
            leaves(True).axpy(work.beta[i], work.line(i), scores, work.size)
    for i in range(work.size):
        gradient = work.start_gradient[i] - scores[i]
        top = max(top, gradient) if work.beta[i] < work.hi[i] else top
        bottom = min(bottom, gradient) if work.beta[i] > work.lo[i] else bottom
        if work.lo[i] < work.beta[i] < work.hi[i]:
            free, n_free = free + gradient, n_free + 1
    gap[0] = top - bottom
    return multiplier(top, bottom, free, n_free)
