"""One proximal step on the linear kernel's dual, by Newton's method on its primal.

The step maximises the dual less sum (beta - centre)^2 / (2 sigma weight). Given a point of the
primal, each variable is then known:

    beta = clip(trial, lo, hi),   trial = centre + sigma * weight * (p - score)

and the point is right when the residual, sum beta a less the penalty's gradient, is zero. That
is the minimum of a convex, piecewise quadratic function: the primal with each hinge rounded off.

Trials and the residual are updated by each step's changes and never recomputed from the point,
whose rounding sigma would magnify.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

import numpy as np

from widemargin.engine.runtime.simd cimport leaves, wm_leaves
from .newton_system cimport NewtonSystem
from .primal_rows cimport ExtendedRows, spend

cdef enum:
    MOST_STEPS = 60
    NEWTON_TRIES = 10
    MOST_TRIES = 100


cdef struct Term:
    # `rate` is sigma * weight.
    double trial, beta, lo, hi, rate, centre


cdef class ProximalStep:
    """Moves the variables, `point` and `residual` in place, and counts its Newton steps.

    A residual within `noise`, entry by entry, counts as zero. If it `predicts`, a step begins
    with a guess from the variables that are free, which no line search checks.
    """

    cdef NewtonSystem system
    cdef ExtendedRows rows
    cdef double[:, ::1] variables
    cdef public Py_ssize_t n_steps
    cdef double[::1] point, residual, step, bent, slopes
    cdef const double[::1] noise
    cdef double[:, ::1] table
    cdef Py_ssize_t[:, ::1] lists
    cdef const Py_ssize_t[::1] chosen
    cdef Term* terms
    cdef Py_ssize_t n_free
    cdef double sigma, moved
    cdef public bint predicts

    def __init__(self, NewtonSystem system not None, variables, point, residual, noise):
        self.system, self.rows, self.variables = system, system.rows, variables
        self.point, self.residual, self.noise = point, residual, noise
        self.step, self.bent = np.empty((2, self.rows.size))
        self.slopes = np.zeros(self.rows.n_variables)
        self.lists = np.empty((2, self.rows.n_variables + 1), np.intp)
        self.table = np.empty((self.rows.n_variables, sizeof(Term) // sizeof(double)))
        self.terms = <Term*>&self.table[0, 0]

    def take(self, const Py_ssize_t[::1] chosen, const double[::1] gradient, double sigma,
             double share, double least, double least_sum, Py_ssize_t max_steps):
        """Solve for the sorted variables `chosen`, centred where they are, with the rest held.

        It is done once a Newton step promises under `share` of what the proximal step has gained,
        or once the residual is within `least` on the weights and `least_sum` on the biases.
        Returns whether it was, before `n_steps` came to `max_steps`.
        """
        self.chosen, self.sigma = chosen, sigma
        cdef Py_ssize_t i, v
        cdef Term* term
        cdef bint done
        with nogil:
            for i in range(chosen.shape[0]):
                term, v = self.terms + i, chosen[i]
                term.centre = term.beta = self.variables[1, v]
                term.lo, term.hi = self.variables[2, v], self.variables[3, v]
                term.rate = sigma * self.system.weights[v]
                term.trial, self.slopes[i] = term.beta + term.rate * gradient[v], 0
            if self.predicts:
                self.predict()
            self.advance(self.predicts)
            done = self.minimise(share, least, least_sum, min(max_steps - self.n_steps, MOST_STEPS))
            for i in range(chosen.shape[0]):
                self.variables[1, chosen[i]] = self.terms[i].beta
        return done

    cdef int predict(self) except -1 nogil:
        """Move the point as if the variables that are free at the centre stayed so, and leave
        the slopes. A greater sigma would throw many of them onto a bound, from where Newton steps
        fetch them back only a few at a time."""
        cdef Py_ssize_t i, n_free = 0, size = self.rows.size
        cdef Term* term
        memset(&self.bent[0], 0, size * sizeof(double))
        for i in range(self.chosen.shape[0]):
            term = self.terms + i
            if term.lo < term.centre < term.hi:
                self.lists[0, n_free], self.slopes[n_free] = self.chosen[i], term.trial - term.beta
                n_free += 1
        self.rows.accumulate(&self.lists[0, 0], n_free, &self.slopes[0], NULL, &self.bent[0])
        self.system.solve(&self.lists[0, 0], n_free, self.sigma, &self.bent[0], &self.step[0])
        self.rows.project(&self.chosen[0], self.chosen.shape[0], &self.step[0], &self.slopes[0])
        leaves(True).axpy(1, &self.step[0], &self.point[0], size)
        self.system.add_penalty(&self.step[0], -1, &self.residual[0])
        return 0

    cdef bint is_settled(self, double least, double least_sum) noexcept nogil:
        cdef double excess, square = 0
        cdef Py_ssize_t i
        for i in range(self.rows.n_features):
            excess = max(fabs(self.residual[i]) - self.noise[i], 0)
            square += excess * excess
        for i in range(self.rows.n_features, self.rows.size):
            if not fabs(self.residual[i]) - self.noise[i] <= least_sum:
                return False
        return sqrt(square) <= least

    cdef int minimise(self, double share, double least, double least_sum,
                      Py_ssize_t most_steps) except -1 nogil:
        cdef const wm_leaves* leaf = leaves(True)
        cdef double* step = &self.step[0]
        cdef double* residual = &self.residual[0]
        cdef double* bent = &self.bent[0]
        cdef Py_ssize_t size = self.rows.size
        cdef double decrement, length
        for _ in range(most_steps):
            if self.is_settled(least, least_sum):
                return True
            self.n_steps += 1
            self.system.solve(&self.lists[0, 0], self.n_free, self.sigma, residual, step)
            decrement = leaf.dot(residual, step, size)
            if not 0 < decrement < INFINITY:
                break
            self.rows.project(&self.chosen[0], self.chosen.shape[0], step, &self.slopes[0])
            memset(bent, 0, size * sizeof(double))
            self.system.add_penalty(step, 1, bent)
            length = self.search(decrement, leaf.dot(bent, step, size))
            leaf.axpy(length, step, &self.point[0], size)
            leaf.axpy(-length, bent, residual, size)
            self.advance(length)
            if decrement <= share * self.moved:
                if not self.system.stale:
                    return True
                # An old factor can understate what is left to gain, so a new one has to agree.
                self.system.debt = INFINITY
        return False

    cdef double search(self, double decrement, double stiffness) except -1 nogil:
        """A length at which the function nearly stops falling along the step.

        Its rate of fall is piecewise linear, from `decrement` at 0, and the penalty takes
        `stiffness` off it for each unit of length. Newton's method finds the root, in a bracket.
        A huge row makes the fall drop like a cliff, which only bisection can find.
        """
        cdef double short = 0, long = INFINITY, at_short = decrement, at_long = 0, length = 1
        cdef double fall, curvature, speed, trial, beta, share
        cdef Py_ssize_t* movers = &self.lists[0, 0]
        cdef Py_ssize_t* moved = &self.lists[1, 0]
        cdef const double* slopes = &self.slopes[0]
        cdef Py_ssize_t i, k, attempt, n_moved, n_movers = self.chosen.shape[0]
        cdef Term* term
        for attempt in range(MOST_TRIES):
            fall, curvature, n_moved = decrement - length * stiffness, stiffness, 0
            for k in range(n_movers):
                i = k if long == INFINITY else movers[k]
                term = self.terms + i
                speed = term.rate * slopes[i]
                trial = term.trial - length * speed
                beta = min(max(trial, term.lo), term.hi)
                fall += slopes[i] * (beta - term.beta)
                curvature += (beta == trial) * speed * slopes[i]
                moved[n_moved] = i
                n_moved += beta != term.beta
            spend(self.rows, 8.0 * n_movers)
            if fabs(fall) <= 0.1 * decrement:
                return length
            if fall > 0:
                short, at_short = length, fall
            else:
                # What this length does not move, no shorter one will.
                long, at_long, movers, moved, n_movers = length, fall, moved, movers, n_moved
            length += fall / curvature
            if long == INFINITY:
                length = min(8 * short, length)
                continue
            if attempt >= NEWTON_TRIES:
                length = sqrt(short) * sqrt(long) if short > 0 else long * 1e-8
                if not short < length < long:
                    break
                continue
            share = (length - short) / (long - short)
            if not 0.01 < share < 1:
                share = at_short / (at_short - at_long)
            length = short + (long - short) * min(max(share, 0.05), 0.9)
        return short

    cdef int advance(self, double length) except -1 nogil:
        """Move the variables with the point, and list the free ones."""
        cdef Py_ssize_t* free = &self.lists[0, 0]
        cdef Py_ssize_t* changed = &self.lists[1, 0]
        cdef double* changes = &self.slopes[0]
        cdef Py_ssize_t i, n_free = 0, n_changed = 0
        cdef double beta, moved = 0
        cdef Term* term
        for i in range(self.chosen.shape[0]):
            term = self.terms + i
            term.trial -= length * (term.rate * self.slopes[i])
            beta = min(max(term.trial, term.lo), term.hi)
            free[n_free] = changed[n_changed] = self.chosen[i]
            changes[n_changed] = beta - term.beta
            n_free += beta == term.trial
            n_changed += beta != term.beta
            term.beta = beta
            moved += (beta - term.centre) * (beta - term.centre) / term.rate
        self.n_free, self.moved = n_free, moved
        return self.rows.accumulate(changed, n_changed, changes, NULL, &self.residual[0])
