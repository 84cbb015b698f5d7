"""Optimises a working set whose kernel block is in memory.

It maximises g.d - d'Kd / 2 over lo <= beta + d <= hi, keeping each group's sum. Pairs are chosen
by second-order gain (Fan, Chen and Lin, JMLR 2005). When SMO is on course to take longer
than a Newton step on the free variables would, one is tried.

A regularised bias, K + 1 with no sum, is the same problem with one more variable: it is
unbounded, takes up the sum, and has a kernel row of zeros but for a 1 on the diagonal. Its
gradient is the bias, and a pair that includes it is the one-variable step.
"""

from cython cimport floating
from libc.math cimport INFINITY, fabs, frexp, isnan, ldexp, log
from libc.string cimport memcpy, memset

import numpy as np

from widemargin.engine.runtime.jobs cimport POLL_COST, allocate, release
from widemargin.engine.runtime.simd cimport leaves, round_up
from .newton cimport Face, climb, face_bytes, face_in, factor_cost, hold_cost

# Once SMO has shown itself slow, it overshoots by this factor. That cuts the zigzag.
cdef double OVERSHOOT = 1.4


cdef class WorkingSet:
    """Variables in group order, `split` of them in group 0. `level` is NaN for a free bias."""

    def __init__(self, Block block not None, const double[:, ::1] variables, Py_ssize_t split,
                 double level, double gap):
        """`variables` has four rows: gradient, beta, lo and hi."""
        cdef Py_ssize_t i
        self.reserve(block)
        for i in range(4):
            memcpy(&self.state[i, 0], &variables[i, 0], block.size * sizeof(double))
        self.begin(split, level, gap)

    cdef int reserve(self, Block block) except -1:
        self.block, self.precise, self.leaf = block, block.precise, leaves(block.precise)
        self.state = self.arrays = np.zeros((10, block.stride))
        self.beta, self.lo, self.hi = &self.state[1, 0], &self.state[2, 0], &self.state[3, 0]
        self.diagonal = &self.state[5, 0]
        self.free = np.empty(block.size + 1, np.intp)
        return 0

    cdef void begin(self, Py_ssize_t split, double level, double gap) noexcept nogil:
        """Take up the block's present rows, whose variables are in the first rows of `state`."""
        cdef Py_ssize_t count = self.block.size
        self.slack = -1 if isnan(level) else count
        self.size, self.unit = count + (self.slack >= 0), gap
        self.steps = self.n_groups = self.n_free = 0
        self.cost = self.extent = self.crumb = 0
        if self.slack >= 0:
            self.state[0, count], self.lo[count], self.hi[count] = level, -INFINITY, INFINITY
            split = self.size
        self.add_group(0, split)
        self.add_group(split, self.size)
        if self.precise:
            load(self, <double*>self.diagonal)
        else:
            load(self, <float*>self.diagonal)

    cdef void add_group(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        if first == last:
            return
        cdef Group* group = &self.groups[self.n_groups]
        cdef Py_ssize_t pair = 2 * self.leaf.lanes
        group.first, group.last, group.start = first, last, first // pair * pair
        group.count = round_up(last, pair) - group.start
        group.rise = &self.state[6 + 2 * self.n_groups, 0]
        group.fall = &self.state[7 + 2 * self.n_groups, 0]
        self.n_groups += 1

    def optimise(self, double target, Py_ssize_t max_steps, double max_cost, double relax,
                 double spare_bytes, Stop stop not None):
        """Step until the gap is at most `target`, or a limit is reached.

        Returns beta, which later calls update, and whether the gap is that narrow.
        """
        cdef bint reached
        with nogil:
            reached = self.descend(target, max_steps, max_cost, relax, spare_bytes, stop)
        return self.arrays[1], reached

    cdef int descend(self, double target, Py_ssize_t max_steps, double max_cost, double relax,
                     double spare_bytes, Stop stop) except -1 nogil:
        target /= self.unit
        if self.precise:
            return iterate(self, <double*>self.diagonal, target, max_steps, max_cost, relax,
                           spare_bytes, stop)
        return iterate(self, <float*>self.diagonal, target, max_steps, max_cost, relax,
                       spare_bytes, stop)

    cdef const void* line(self, Py_ssize_t i) noexcept nogil:
        if self.block.lines[i] == NULL:
            return self.block.fill(i)
        return self.block.lines[i]


cdef void load(WorkingSet work, floating* diagonal) noexcept nogil:
    cdef Py_ssize_t i, g
    cdef Group* group
    cdef double top, bottom, exponents = 0, count = 0
    cdef int exponent
    for i in range(work.size):
        diagonal[i] = <floating>work.block.diagonal[i]
        work.extent = max(work.extent, fabs(work.beta[i]))
        if i != work.slack and diagonal[i] != 0:
            frexp(diagonal[i], &exponent)
            exponents, count = exponents + exponent, count + 1
    # About the geometric mean of the diagonal.
    work.typical = max(ldexp(0.5, <int>(exponents / count)), 1e-100) if count else 1e-30
    # Curvature below a row's rounding, or below zero, is taken to be this share of its size.
    work.least = 1e-15 if work.precise else 2e-7
    work.ridge = 1e-14 if work.precise else 4e-6
    for g in range(work.n_groups):
        group = &work.groups[g]
        top, bottom = -INFINITY, INFINITY
        for i in range(group.start, group.start + group.count):
            (<floating*>group.rise)[i], (<floating*>group.fall)[i] = -INFINITY, INFINITY
        for i in range(group.first, group.last):
            if work.beta[i] < work.hi[i]:
                top = max(top, work.state[0, i])
            if work.beta[i] > work.lo[i]:
                bottom = min(bottom, work.state[0, i])
        group.shift = (top + bottom) / 2 if fabs(top + bottom) < INFINITY else 0
        for i in range(group.first, group.last):
            work.n_free += is_free(work, i)
            post(work, group, i, <floating>((work.state[0, i] - group.shift) / work.unit))


cdef inline double size_of(WorkingSet work, Py_ssize_t i) noexcept nogil:
    """The scale of a variable's kernel values. One huge row must not set that of the rest."""
    return max(fabs(work.block.diagonal[i]) if i != work.slack else 0, work.typical)


cdef inline bint is_free(WorkingSet work, Py_ssize_t i) noexcept nogil:
    return (work.lo[i] < work.beta[i]) & (work.beta[i] < work.hi[i])


cdef inline void post(WorkingSet work, Group* group, Py_ssize_t i,
                      floating gradient) noexcept nogil:
    (<floating*>group.rise)[i] = gradient if work.beta[i] < work.hi[i] else -INFINITY
    (<floating*>group.fall)[i] = gradient if work.beta[i] > work.lo[i] else INFINITY


cdef inline void move(WorkingSet work, Group* group, Py_ssize_t i, double beta,
                      floating gradient) noexcept nogil:
    # A variable that would stop within rounding of its bound is put on it, since one crumb would
    # count as a free support vector and pin the bias.
    cdef double bound = work.hi[i] if beta > work.beta[i] else work.lo[i]
    work.extent = max(work.extent, fabs(beta))
    if not is_free(work, i) and fabs(beta - work.beta[i]) <= 5e-16 * fabs(beta):
        bound = work.beta[i]  # Nor does it leave a bound to take up another variable's rounding.
    if fabs(bound - beta) <= 1e-12 * work.extent and beta != work.beta[i] and (
        fabs((bound - beta) * work.block.diagonal[i]) <= work.crumb
    ):
        beta = bound
    work.n_free -= is_free(work, i)
    work.beta[i] = beta
    work.n_free += is_free(work, i)
    post(work, group, i, gradient)


cdef inline Group* spread(WorkingSet work, const floating* first, const floating* second,
                          double step) noexcept nogil:
    """Update the gradients after a step, and return the group with the widest gap."""
    cdef Group* group
    cdef Group* widest = &work.groups[0]
    cdef Py_ssize_t g, start
    for g in range(work.n_groups):
        group, start = &work.groups[g], work.groups[g].start
        work.leaf.step(<floating*>group.rise + start, <floating*>group.fall + start, first + start,
                       second + start, step / work.unit, group.count, &group.found)
        if group.found.top - group.found.bottom > widest.found.top - widest.found.bottom:
            widest = group
    return widest


cdef struct Trend:
    # SMO's progress since its cost was `since`: its gain and least gap, and how it began.
    double since, gain, gap, first_gap
    Py_ssize_t first_free
    double patience


cdef bint newton_pays(WorkingSet work, const Trend* trend, double target) noexcept nogil:
    """Whether SMO, at its present rate, needs longer than a Newton step would.

    That step slows with each variable that meets a bound, and those that SMO has just put on
    theirs tell how many will.
    """
    cdef double to_hold = 4.0 * max(trend.first_free - work.n_free, 0)
    cdef double cost = factor_cost(work.n_free) + to_hold * hold_cost(work.n_free)
    cdef double spent = work.cost - trend.since
    if work.n_free < 3 or cost > 4 * spent + 1e6:
        return False
    return spent * log(trend.gap / target) > cost * log(trend.first_gap / trend.gap)


cdef int iterate(WorkingSet work, const floating* diagonal, double target, Py_ssize_t max_steps,
                 double max_cost, double relax, double spare_bytes, Stop stop) except -1 nogil:
    cdef Group* group = spread(work, diagonal, diagonal, 0)
    cdef double step_cost = 150 + 7.0 * work.size / work.leaf.lanes
    cdef double polled = work.cost, top, gap, least, curvature, step, rising, falling
    cdef Trend trend = Trend(work.cost, 0, INFINITY, 1, work.n_free, 1)
    cdef const floating* row
    cdef Py_ssize_t i, j
    max_cost += work.cost
    work.crumb = max(work.crumb, 1e-4 * target * work.unit)  # each one upsets the sum
    while (group.found.top - group.found.bottom > target and work.steps < max_steps
           and work.cost < max_cost):
        if work.cost > polled + POLL_COST:
            polled = work.cost
            stop.poll()
        trend.gap = min(trend.gap, group.found.top - group.found.bottom)
        if work.cost - trend.since > trend.patience * factor_cost(work.n_free) / 2:
            if newton_pays(work, &trend, target) and face_bytes(work.n_free) <= spare_bytes:
                trend.patience *= 0.5 if newton_step(work, diagonal, stop) > trend.gain / 4 else 2
                trend.patience = max(trend.patience, 1)
                group = spread(work, diagonal, diagonal, 0)
            trend = Trend(work.cost, 0, INFINITY, trend.gap, work.n_free, trend.patience)
            if group.found.top - group.found.bottom <= target or work.steps >= max_steps:
                break
        i, top = group.start + group.found.top_index, group.found.top
        row, least = <const floating*>work.line(i), work.least * size_of(work, i)
        j = group.start + work.leaf.partner(
            <floating*>group.fall + group.start, row + group.start, diagonal + group.start, top,
            diagonal[i], least, group.count)
        gap = (top - (<floating*>group.fall)[j]) * work.unit
        if not gap > 0:
            break
        curvature = max(<double>diagonal[i] + diagonal[j] - 2.0 * row[j], least)
        step = gap / curvature
        if work.slack == i or work.slack == j:
            step *= relax
        elif work.steps > work.size + 300:
            step *= OVERSHOOT
        rising, falling = work.hi[i] - work.beta[i], work.beta[j] - work.lo[j]
        step = min(step, rising, falling)
        rising = work.hi[i] if step == rising else min(work.beta[i] + step, work.hi[i])
        falling = work.lo[j] if step == falling else max(work.beta[j] - step, work.lo[j])
        if ((rising == work.beta[i] and falling != work.lo[j])
                or (falling == work.beta[j] and rising != work.hi[i])):
            break
        move(work, group, i, rising, <floating>top)
        move(work, group, j, falling, (<floating*>group.fall)[j])
        group = spread(work, row, <const floating*>work.line(j), step)
        trend.gain += step * (gap - curvature * step / 2)
        work.cost += step_cost
        work.steps += 1
    return group.found.top - group.found.bottom <= target


cdef double newton_step(WorkingSet work, const floating* row, Stop stop) except -1 nogil:
    """Try a Newton step, and return what it gained."""
    cdef void* memory = allocate(face_bytes(work.n_free))
    cdef Face face = face_in(memory, work.n_free)
    cdef Py_ssize_t g, i, a = 0, b
    cdef double value
    for g in range(work.n_groups):
        for i in range(work.groups[g].first, work.groups[g].last):
            if is_free(work, i):
                work.free[a] = i
                face.gradient[a] = (<floating*>work.groups[g].rise)[i] * work.unit
                face.beta[a], face.lo[a], face.hi[a] = work.beta[i], work.lo[i], work.hi[i]
                a += 1
        if g == 0:
            face.split = a
    for a in range(face.size):
        row = <const floating*>work.line(work.free[a])
        for b in range(a, face.size):
            # Values this small would only breed denormals.
            value = row[work.free[b]]
            face.hessian[a * face.stride + b] = value if fabs(value) > 1e-20 * work.typical else 0
        value = size_of(work, work.free[a]) - work.typical
        face.hessian[a * face.stride + a] += work.ridge * value
    try:
        work.cost += climb(&face, work.ridge * work.typical, stop) + face.size * work.size
        return take(work, row, &face)
    finally:
        release(memory)


cdef double take(WorkingSet work, const floating* row, Face* face) noexcept nogil:
    """Move to the face's beta if the true objective is higher there. Returns the gain."""
    cdef double* change = &work.state[4, 0]
    cdef Group* group
    cdef Py_ssize_t a, g, i
    cdef double step, gain = 0
    memset(change, 0, work.size * sizeof(double))
    for a in range(face.size):
        row = <const floating*>work.line(work.free[a])
        step = face.beta[a] - work.beta[work.free[a]]
        for i in range(work.size if step != 0 else 0):
            change[i] += step * row[i]
    for a in range(face.size):
        i = work.free[a]
        gain += (face.beta[a] - work.beta[i]) * (face.gradient[a] - change[i] / 2)
    if not gain > 0:
        # The likely cause is rounding that outweighs the ridge.
        work.ridge = min(work.ridge * 8, 1)
        return 0
    for a in range(face.size):
        group, i = &work.groups[0 if a < face.split else 1], work.free[a]
        move(work, group, i, face.beta[a], (<floating*>group.rise)[i])
    for g in range(work.n_groups):
        group = &work.groups[g]
        for i in range(group.first, group.last):
            (<floating*>group.rise)[i] -= change[i] / work.unit
            (<floating*>group.fall)[i] -= change[i] / work.unit
    work.steps += 1
    return gain
