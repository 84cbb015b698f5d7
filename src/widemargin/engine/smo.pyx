"""Optimises a working set whose kernel block is in memory.

It maximises g.d - d'Kd / 2 over lo <= beta + d <= hi, keeping each group's sum. Pairs are chosen
by second-order gain (Fan, Chen and Lin, JMLR 2005). When SMO has spent what a Newton step on the
free variables would cost, one is tried.

A regularised bias, K + 1 with no sum, is the same problem with one more variable: it is
unbounded, takes up the sum, and has a kernel row of zeros but for a 1 on the diagonal. Its
gradient is the bias, and a pair that includes it is the one-variable step.
"""

from cython cimport floating
from libc.math cimport INFINITY, fabs, isnan
from libc.string cimport memcpy, memset

import numpy as np

from .jobs cimport POLL_COST, Stop, allocate, release
from .newton cimport Face, climb, face_bytes, face_in, factor_cost
from .simd cimport leaves, round_up, wm_extremes, wm_leaves

cdef enum:
    # The widest vector pair, in values.
    PADDING = 32


def block_shape(Py_ssize_t n_variables):
    """The shape that `WorkingSet` needs its block to have."""
    return n_variables + 1, round_up(n_variables + 1, PADDING)


cdef struct Group:
    # Gradients of the variables first:last that can rise, and that can fall, less `shift` and
    # over `unit`. The rest of start:start + count, whole vectors, is infinite.
    Py_ssize_t first, last, start, count
    void* rise
    void* fall
    double shift
    wm_extremes found


cdef class WorkingSet:
    """Variables in group order, `split` of them in group 0. `level` is NaN for a free bias."""

    cdef readonly Py_ssize_t steps
    cdef Py_ssize_t size, stride, n_groups, n_free, slack
    cdef Group[2] groups
    cdef const wm_leaves* leaf
    cdef bint precise
    cdef double[:, ::1] state
    cdef double[::1] beta, lo, hi, change
    cdef Py_ssize_t[::1] free
    cdef float[:, ::1] block32
    cdef double[:, ::1] block64
    cdef void* diagonal
    cdef double unit, largest, least, ridge, cost

    def __init__(self, block, const double[:, ::1] variables, Py_ssize_t split, double level,
                 double gap):
        """`variables` has four rows: gradient, beta, lo and hi."""
        cdef Py_ssize_t count = variables.shape[1], i
        self.precise = block.dtype == np.float64
        self.leaf = leaves(self.precise)
        self.slack = -1 if isnan(level) else count
        self.size, self.stride, self.unit = count + (self.slack >= 0), block.shape[1], gap
        self.state = np.zeros((10, self.stride))
        self.beta, self.lo, self.hi, self.change = (
            self.state[1], self.state[2], self.state[3], self.state[4])
        self.free = np.empty(self.size, np.intp)
        for i in range(4):
            memcpy(&self.state[i, 0], &variables[i, 0], count * sizeof(double))
        if self.slack >= 0:
            self.state[0, count], self.lo[count], self.hi[count] = level, -INFINITY, INFINITY
            split = self.size
        self.add_group(0, split)
        self.add_group(split, self.size)
        self.diagonal = &self.state[5, 0]
        if self.precise:
            self.block64 = block
            load(self, &self.block64[0, 0], count)
        else:
            self.block32 = block
            load(self, &self.block32[0, 0], count)

    cdef void add_group(self, Py_ssize_t first, Py_ssize_t last) noexcept:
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
        """Step until the gap is at most `target`, or a limit is reached. Returns beta."""
        with nogil:
            if self.precise:
                iterate(self, &self.block64[0, 0], target / self.unit, max_steps, max_cost, relax,
                        spare_bytes, stop)
            else:
                iterate(self, &self.block32[0, 0], target / self.unit, max_steps, max_cost, relax,
                        spare_bytes, stop)
        return self.beta


cdef void load(WorkingSet work, floating* block, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, g
    cdef Group* group
    cdef double top, bottom
    memset(block + count * work.stride, 0, work.stride * sizeof(floating))
    for i in range(count):
        memset(block + i * work.stride + count, 0, (work.stride - count) * sizeof(floating))
        work.largest = max(work.largest, fabs(block[i * work.stride + i]))
    block[count * work.stride + count] = 1
    for i in range(work.size):
        (<floating*>work.diagonal)[i] = block[i * work.stride + i]
    # Curvature below the rounding of the block, or below zero, is taken to be this.
    work.least = max(work.largest, 1e-100) * (1e-15 if work.precise else 2e-7)
    work.ridge = max(work.largest, 1e-100) * (1e-14 if work.precise else 4e-6)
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


cdef inline bint is_free(WorkingSet work, Py_ssize_t i) noexcept nogil:
    return (work.lo[i] < work.beta[i]) & (work.beta[i] < work.hi[i])


cdef inline void post(WorkingSet work, Group* group, Py_ssize_t i,
                      floating gradient) noexcept nogil:
    (<floating*>group.rise)[i] = gradient if work.beta[i] < work.hi[i] else -INFINITY
    (<floating*>group.fall)[i] = gradient if work.beta[i] > work.lo[i] else INFINITY


cdef inline void move(WorkingSet work, Group* group, Py_ssize_t i, double beta,
                      floating gradient) noexcept nogil:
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


cdef int iterate(WorkingSet work, const floating* block, double target, Py_ssize_t max_steps,
                 double max_cost, double relax, double spare_bytes, Stop stop) except -1 nogil:
    cdef const floating* diagonal = <floating*>work.diagonal
    cdef Group* group = spread(work, block, block, 0)
    cdef double step_cost = 150 + 7.0 * work.size / work.leaf.lanes
    cdef double polled = work.cost, since = work.cost, patience = 1, gain = 0
    cdef double top, gap, curvature, step, rising, falling, rate
    cdef const floating* row
    cdef Py_ssize_t i, j
    max_cost += work.cost
    while (group.found.top - group.found.bottom > target and work.steps < max_steps
           and work.cost < max_cost):
        if work.cost > polled + POLL_COST:
            polled = work.cost
            stop.poll()
        if (work.cost - since > patience * factor_cost(work.n_free) and work.n_free > 2
                and face_bytes(work.n_free) <= spare_bytes):
            rate, since = gain / (work.cost - since), work.cost
            gain = newton_step(work, block, stop)
            patience = 0.5 if gain > rate * (work.cost - since) else 2 * patience + 1
            since, gain = work.cost, 0
            group = spread(work, block, block, 0)
            continue
        i, top = group.start + group.found.top_index, group.found.top
        row = block + i * work.stride
        j = group.start + work.leaf.partner(
            <floating*>group.fall + group.start, row + group.start, diagonal + group.start, top,
            diagonal[i], work.least, group.count)
        gap = (top - (<floating*>group.fall)[j]) * work.unit
        if not gap > 0:
            break
        curvature = max(<double>diagonal[i] + diagonal[j] - 2.0 * row[j], work.least)
        step = gap / curvature * (relax if work.slack == i or work.slack == j else 1)
        rising, falling = work.hi[i] - work.beta[i], work.beta[j] - work.lo[j]
        step = min(step, rising, falling)
        # A variable that would stop within rounding of its bound is put on it.
        rising = work.hi[i] if step >= rising * (1 - 1e-13) else work.beta[i] + step
        falling = work.lo[j] if step >= falling * (1 - 1e-13) else work.beta[j] - step
        if rising == work.beta[i] and falling == work.beta[j]:
            break
        move(work, group, i, rising, <floating>top)
        move(work, group, j, falling, (<floating*>group.fall)[j])
        group = spread(work, row, block + j * work.stride, step)
        gain += step * (gap - curvature * step / 2)
        work.cost += step_cost
        work.steps += 1
    return 0


cdef double newton_step(WorkingSet work, const floating* block, Stop stop) except -1 nogil:
    """Try a Newton step, and return what it gained."""
    cdef void* memory = allocate(face_bytes(work.n_free))
    cdef Face face = face_in(memory, work.n_free)
    cdef Py_ssize_t g, i, a = 0, b
    cdef const floating* row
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
        row = block + work.free[a] * work.stride
        for b in range(a, face.size):
            # Values this small would only breed denormals.
            value = row[work.free[b]]
            face.hessian[a * face.stride + b] = value if fabs(value) > 1e-20 * work.largest else 0
    try:
        work.cost += climb(&face, work.ridge, stop) + face.size * work.size
        return take(work, block, &face)
    finally:
        release(memory)


cdef double take(WorkingSet work, const floating* block, Face* face) noexcept nogil:
    """Move to the face's beta if the true objective is higher there. Returns the gain."""
    cdef double* change = &work.change[0]
    cdef const floating* row
    cdef Group* group
    cdef Py_ssize_t a, g, i
    cdef double step, gain = 0
    memset(change, 0, work.size * sizeof(double))
    for a in range(face.size):
        row, step = block + work.free[a] * work.stride, face.beta[a] - work.beta[work.free[a]]
        for i in range(work.size if step != 0 else 0):
            change[i] += step * row[i]
    for a in range(face.size):
        i = work.free[a]
        gain += (face.beta[a] - work.beta[i]) * (face.gradient[a] - change[i] / 2)
    if not gain > 0:
        # The likely cause is rounding that outweighs the ridge.
        work.ridge = min(work.ridge * 8, work.largest)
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
