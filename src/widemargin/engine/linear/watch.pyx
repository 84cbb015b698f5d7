"""Watches every variable's gradient between proximal steps, and picks those for the next."""

from libc.math cimport INFINITY, fabs, isfinite
from libc.stdlib cimport qsort

import numpy as np

from .primal_rows cimport ExtendedRows

cdef enum:
    SAMPLE_RANK = 32
    LEAST_PER_WEIGHT = 128


cdef class Watch:
    """`gradient` is p less the score. `violation` is the most that it pulls a variable in a way
    that it can move, and `chosen_violation` the same among those that took part in the last step.
    `stretch` says how far each score tends to move, against the usual.
    """

    cdef readonly object gradient, chosen
    cdef readonly double violation, chosen_violation
    cdef ExtendedRows rows
    cdef const double[:, ::1] variables
    cdef const double[::1] stretch
    cdef double[::1] gradients, pull, change, reach, sample
    cdef Py_ssize_t[::1] places
    cdef Py_ssize_t n_chosen

    def __init__(self, ExtendedRows rows not None, variables, stretch):
        self.rows, self.variables, self.stretch = rows, variables, stretch
        self.n_chosen, self.violation = rows.n_variables, INFINITY
        self.gradients = self.gradient = variables[0].copy()
        self.places = self.chosen = np.arange(rows.n_variables)
        self.pull, self.change, self.reach, self.sample = np.empty((4, rows.n_variables))

    def update(self, const double[::1] point, bint setback):
        """After a `setback`, or a rise in the violation, no variable's reach gets shorter."""
        cdef double before = self.violation
        with nogil:
            self.rows.project(NULL, self.rows.n_variables, &point[0], &self.change[0])
            self.measure()
            if isfinite(self.violation):
                self.choose(setback or self.violation > before)
        self.chosen = np.asarray(self.places)[:self.n_chosen]

    cdef void measure(self) noexcept nogil:
        """From the scores in `change`. A negative pull is how far a variable is from violating."""
        cdef Py_ssize_t i, v
        cdef double gradient, beta, pull, worst = 0, total = 0
        cdef bint moves
        for v in range(self.rows.n_variables):
            gradient, beta = self.variables[0, v] - self.change[v], self.variables[1, v]
            moves = (((gradient > 0) & (beta < self.variables[3, v]))
                     | ((gradient < 0) & (beta > self.variables[2, v])))
            self.pull[v] = pull = (2 * moves - 1) * fabs(gradient)
            self.change[v], self.gradients[v] = fabs(gradient - self.gradients[v]), gradient
            worst, total = max(worst, pull), total + pull
        self.violation, worst = worst if isfinite(total) else INFINITY, 0
        for i in range(self.n_chosen):
            worst = max(worst, self.pull[self.places[i]])
        self.chosen_violation = worst

    cdef void choose(self, bint setback) noexcept nogil:
        """Take the variables that would violate if their scores moved as far again, which they
        seldom do; and enough of the next nearest to pin down every weight."""
        cdef Py_ssize_t v, n_chosen = 0, count = self.rows.n_variables
        cdef double reach, cut, usual = self.quantile(self.change, 0.5)
        for v in range(count):
            reach = self.change[v] + usual * self.stretch[v]
            self.reach[v] = max(reach, self.reach[v]) if setback else reach
            self.change[v] = -self.pull[v] - self.reach[v]
        cut = min(1 / 16.0, <double>LEAST_PER_WEIGHT * self.rows.size / count)
        cut = max(self.quantile(self.change, cut), 0.0)
        for v in range(count):
            self.places[n_chosen] = v
            n_chosen += self.change[v] <= cut
        self.n_chosen = n_chosen

    cdef double quantile(self, const double[::1] values, double share) noexcept nogil:
        """An estimate. Rows are in the order of their hashes, so any sample is fair, and an odd
        stride takes both variables of a regression's rows."""
        cdef Py_ssize_t i, stride = (<Py_ssize_t>(values.shape[0] * share) // SAMPLE_RANK + 2) | 1
        cdef Py_ssize_t count = (values.shape[0] - 1) // stride + 1
        for i in range(count):
            self.sample[i] = values[i * stride]
        qsort(&self.sample[0], count, sizeof(double), compare)
        return self.sample[<Py_ssize_t>(count * share)]


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*>first)[0], b = (<const double*>second)[0]
    return (a > b) - (a < b)
