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

from widemargin.engine.runtime.costs cimport LINE_SEARCH_COST
from widemargin.engine.runtime.simd cimport leaves, wm_leaves
from widemargin.engine.solver.optimality cimport BETA, HI, LO
from .newton_system cimport NewtonSystem
from .primal_rows cimport ExtendedRows, spend

cdef enum:
    # A proximal step fails after this many Newton steps, since another method is then quicker.
    MOST_STEPS = 60
    # A line search turns to bisection after NEWTON_TRIES lengths, and gives up after MOST_TRIES.
    NEWTON_TRIES = 10
    MOST_TRIES = 100

# A line search ends once the rate of fall is within this share of its first. A closer search would
# save few Newton steps.
cdef double FLAT_SHARE = 0.1
# Until a length is too long, each is at most this many times the last.
cdef double MOST_GROWTH = 8
# Until a length is too short, bisection has no lower end, and multiplies the length by this.
cdef double BLIND_CUT = 1e-8
# Newton's guess gives way to the secant's if it is within this share of the bracket's short end.
cdef double LEAST_NEWTON_SHARE = 0.01
# Either guess is kept between these shares of the bracket, so that the bracket always shrinks.
cdef double LEAST_SHARE = 0.05, MOST_SHARE = 0.9


cdef struct Term:
    # One chosen variable, in the terms of the formula above. Its `rate` is sigma * weight.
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
    cdef double[::1] point, residual, step
    cdef double[::1] penalty_change  # R step, which the step adds to the penalty's gradient
    cdef double[::1] slopes  # a . step, which the step adds to each chosen variable's score
    cdef const double[::1] noise
    cdef double[:, ::1] term_memory
    # The variables that are free, and those that the last move changed. A line search borrows both.
    cdef Py_ssize_t[::1] free, changed
    cdef const Py_ssize_t[::1] chosen
    cdef Term* terms
    cdef Py_ssize_t n_free
    cdef double sigma
    cdef double distance  # sum (beta - centre)^2 / rate, a measure of what the step has gained
    cdef public bint predicts

    def __init__(self, NewtonSystem system not None, variables, point, residual, noise):
        self.system, self.rows, self.variables = system, system.rows, variables
        self.point, self.residual, self.noise = point, residual, noise
        self.step, self.penalty_change = np.empty((2, self.rows.size))
        self.slopes = np.zeros(self.rows.n_variables)
        self.free, self.changed = np.empty((2, self.rows.n_variables + 1), np.intp)
        self.term_memory = np.empty((self.rows.n_variables, sizeof(Term) // sizeof(double)))
        self.terms = <Term*>&self.term_memory[0, 0]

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
                term.centre = term.beta = self.variables[BETA, v]
                term.lo, term.hi = self.variables[LO, v], self.variables[HI, v]
                term.rate = sigma * self.system.weights[v]
                term.trial, self.slopes[i] = term.beta + term.rate * gradient[v], 0
            if self.predicts:
                self.predict()
            self.advance(self.predicts)
            done = self.minimise(share, least, least_sum, min(max_steps - self.n_steps, MOST_STEPS))
            for i in range(chosen.shape[0]):
                self.variables[BETA, chosen[i]] = self.terms[i].beta
        return done

    cdef int predict(self) except -1 nogil:
        """Move the point as if the variables that are free at the centre stayed so, and leave
        the slopes. A greater sigma would throw many of them onto a bound, from where Newton steps
        fetch them back only a few at a time."""
        cdef Py_ssize_t i, n_free = 0, size = self.rows.size
        cdef Term* term
        # The step solves H step = sum (trial - beta) a, over those variables. Two arrays that are
        # not yet in use hold the factors and that sum.
        cdef double* factors = &self.slopes[0]
        cdef double* right_side = &self.penalty_change[0]
        memset(right_side, 0, size * sizeof(double))
        for i in range(self.chosen.shape[0]):
            term = self.terms + i
            if term.lo < term.centre < term.hi:
                self.free[n_free], factors[n_free] = self.chosen[i], term.trial - term.beta
                n_free += 1
        self.rows.accumulate(&self.free[0], n_free, factors, NULL, right_side)
        self.system.solve(&self.free[0], n_free, self.sigma, right_side, &self.step[0])
        self.rows.project(&self.chosen[0], self.chosen.shape[0], &self.step[0], &self.slopes[0])
        leaves(True).axpy(1, &self.step[0], &self.point[0], size)
        self.system.add_penalty(&self.step[0], -1, &self.residual[0])
        return 0

    cdef bint is_settled(self, double least, double least_sum) noexcept nogil:
        """Whether the residual, beyond its noise, is within the limits that `take` describes."""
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
        """Take Newton steps, H step = residual. The decrement, residual . step, is twice what a
        whole step would gain if no variable met a bound. Returns whether the work is done."""
        cdef const wm_leaves* leaf = leaves(True)
        cdef double* step = &self.step[0]
        cdef double* residual = &self.residual[0]
        cdef double* penalty_change = &self.penalty_change[0]
        cdef Py_ssize_t size = self.rows.size
        cdef double decrement, length
        for _ in range(most_steps):
            if self.is_settled(least, least_sum):
                return True
            self.n_steps += 1
            self.system.solve(&self.free[0], self.n_free, self.sigma, residual, step)
            decrement = leaf.dot(residual, step, size)
            if not 0 < decrement < INFINITY:
                break
            self.rows.project(&self.chosen[0], self.chosen.shape[0], step, &self.slopes[0])
            memset(penalty_change, 0, size * sizeof(double))
            self.system.add_penalty(step, 1, penalty_change)
            length = self.search(decrement, leaf.dot(penalty_change, step, size))
            leaf.axpy(length, step, &self.point[0], size)
            leaf.axpy(-length, penalty_change, residual, size)
            self.advance(length)
            if decrement <= share * self.distance:
                if not self.system.stale:
                    return True
                # An old factor can understate what is left to gain, so a new one has to agree.
                self.system.spent = INFINITY
        return False

    cdef double search(self, double decrement, double stiffness) except -1 nogil:
        """A length at which the function nearly stops falling along the step.

        Its rate of fall is piecewise linear, from `decrement` at 0, and the penalty takes
        `stiffness` off it for each unit of length. Newton's method finds the root, in a bracket.
        A huge row makes the fall drop like a cliff, which only bisection can find.
        """
        cdef double short = 0, long = INFINITY, at_short = decrement, at_long = 0, length = 1
        cdef double fall, curvature, speed, trial, beta, share
        cdef Py_ssize_t* movers = &self.free[0]
        cdef Py_ssize_t* moved = &self.changed[0]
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
            spend(self.rows, <double>LINE_SEARCH_COST * n_movers)
            if fabs(fall) <= FLAT_SHARE * decrement:
                return length
            if fall > 0:
                short, at_short = length, fall
            else:
                # What this length does not move, no shorter one will.
                long, at_long, movers, moved, n_movers = length, fall, moved, movers, n_moved
            length += fall / curvature
            if long == INFINITY:
                length = min(MOST_GROWTH * short, length)
                continue
            if attempt >= NEWTON_TRIES:
                length = sqrt(short) * sqrt(long) if short > 0 else long * BLIND_CUT
                if not short < length < long:
                    break
                continue
            share = (length - short) / (long - short)
            if not LEAST_NEWTON_SHARE < share < 1:
                share = at_short / (at_short - at_long)
            length = short + (long - short) * min(max(share, LEAST_SHARE), MOST_SHARE)
        return short

    cdef int advance(self, double length) except -1 nogil:
        """Move the variables with the point, and list the free ones."""
        cdef Py_ssize_t* free = &self.free[0]
        cdef Py_ssize_t* changed = &self.changed[0]
        cdef double* changes = &self.slopes[0]
        cdef Py_ssize_t i, n_free = 0, n_changed = 0
        cdef double beta, distance = 0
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
            distance += (beta - term.centre) * (beta - term.centre) / term.rate
        self.n_free, self.distance = n_free, distance
        return self.rows.accumulate(changed, n_changed, changes, NULL, &self.residual[0])
