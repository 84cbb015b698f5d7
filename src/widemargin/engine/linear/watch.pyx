"""Watches every variable's gradient between proximal steps, and picks those for the next."""

from libc.math cimport INFINITY, fabs, isfinite
from libc.stdlib cimport qsort

import numpy as np

from widemargin.engine.solver.optimality cimport BETA, HI, LO, P
from .primal_rows cimport ExtendedRows

cdef enum:
    # A quantile's sample has about this many values below it. More would take longer to sort.
    SAMPLE_RANK = 32
    # A step takes at least this many variables for each weight. With fewer, some weight may be
    # stopped only by held variables, and the step has to be taken back.
    LEAST_PER_WEIGHT = 128

# That rule takes no more than this share of the variables, or steps would cost nearly whole passes.
cdef double MOST_EXTRA_SHARE = 1.0 / 16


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
    cdef double[::1] gradients, sample
    cdef double[::1] pull  # |gradient|, negated if the variable cannot follow it
    cdef double[::1] reach  # how far its score is expected to move in the next step
    # These three are needed one after another, and so share their memory.
    cdef double[::1] scores
    cdef double[::1] change  # how far its gradient moved in the last step
    cdef double[::1] clearance  # -pull - reach: how far it would still be from violating
    cdef Py_ssize_t[::1] places
    cdef Py_ssize_t n_chosen

    def __init__(self, ExtendedRows rows not None, variables, stretch):
        self.rows, self.variables, self.stretch = rows, variables, stretch
        self.n_chosen, self.violation = rows.n_variables, INFINITY
        self.gradients = self.gradient = variables[P].copy()
        self.places = self.chosen = np.arange(rows.n_variables)
        self.pull, self.change, self.reach, self.sample = np.empty((4, rows.n_variables))
        self.scores = self.clearance = self.change

    def update(self, const double[::1] point, bint setback):
        """After a `setback`, or a rise in the violation, no variable's reach gets shorter."""
        cdef double before = self.violation
        with nogil:
            self.rows.project(NULL, self.rows.n_variables, &point[0], &self.scores[0])
            self.measure()
            if isfinite(self.violation):
                self.choose(setback or self.violation > before)
        self.chosen = np.asarray(self.places)[:self.n_chosen]

    cdef void measure(self) noexcept nogil:
        """Turn the scores into gradients, pulls and violations."""
        cdef Py_ssize_t i, v
        cdef double gradient, beta, pull, worst = 0, total = 0
        cdef bint moves
        for v in range(self.rows.n_variables):
            gradient, beta = self.variables[P, v] - self.scores[v], self.variables[BETA, v]
            moves = (((gradient > 0) & (beta < self.variables[HI, v]))
                     | ((gradient < 0) & (beta > self.variables[LO, v])))
            self.pull[v] = pull = (2 * moves - 1) * fabs(gradient)
            self.change[v], self.gradients[v] = fabs(gradient - self.gradients[v]), gradient
            worst, total = max(worst, pull), total + pull
        # The total shows a NaN, which `max` may pass over.
        self.violation = worst if isfinite(total) else INFINITY
        worst = 0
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
            self.clearance[v] = -self.pull[v] - self.reach[v]
        cdef double share = min(MOST_EXTRA_SHARE, <double>LEAST_PER_WEIGHT * self.rows.size / count)
        cut = max(self.quantile(self.clearance, share), 0.0)
        for v in range(count):
            self.places[n_chosen] = v
            n_chosen += self.clearance[v] <= cut
        self.n_chosen = n_chosen

    cdef double quantile(self, const double[::1] values, double share) noexcept nogil:
        """Estimate the value with this share below it. Rows are in the order of their hashes, so
        any sample is fair, and an odd stride takes both variables of a regression's rows."""
        cdef Py_ssize_t i, stride = (<Py_ssize_t>(values.shape[0] * share) // SAMPLE_RANK + 2) | 1
        cdef Py_ssize_t count = (values.shape[0] - 1) // stride + 1
        for i in range(count):
            self.sample[i] = values[i * stride]
        qsort(&self.sample[0], count, sizeof(double), compare)
        return self.sample[<Py_ssize_t>(count * share)]


cdef int compare(const void* first, const void* second) noexcept nogil:
    cdef double a = (<const double*>first)[0], b = (<const double*>second)[0]
    return (a > b) - (a < b)
