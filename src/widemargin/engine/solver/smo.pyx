"""Optimises a working set whose kernel block is in memory.

With g the gradient and d the change in beta, it maximises g.d - d'Kd / 2 over lo <= beta + d <= hi,
keeping each group's sum. Pairs are chosen by second-order gain (Fan, Chen and Lin, JMLR 2005).
When SMO is on course to take longer than a Newton step on the free variables would, one is tried.
Those variables span a face of the box, hence `Face`. Read `iterate` first.

A regularised bias, K + 1 with no sum, is the same problem with one more variable: it is
unbounded, takes up the sum, and has a kernel row of zeros but for a 1 on the diagonal. Its
gradient is the bias, and a pair that includes it is the one-variable step.

Functions over `floating` are compiled for float32 and for float64 blocks. Their argument of that
type chooses between the two, even where they do not read it.
"""

from cython cimport floating
from libc.math cimport INFINITY, NAN, fabs, frexp, isfinite, isnan, ldexp
from libc.string cimport memset

import numpy as np

from widemargin.engine.gram.blocks cimport LASTING_LINES
from widemargin.engine.runtime.costs cimport POLL_COST, factor_cost, smo_step_cost
from widemargin.engine.runtime.jobs cimport allocate, release
from widemargin.engine.runtime.simd cimport leaves, round_up
from .newton cimport Face, Trend, climb, face_bytes, face_in, newton_pays
from .optimality cimport (
    BETA, HI, LO, P, GroupSurvey, empty_survey, objective_of_bias, objective_of_variable, observe,
    observe_worst_case, settle, violation_of,
)

# Once SMO has taken this many steps more than it has variables, it has shown itself slow, and
# overshoots each pair's optimum by this factor. That cuts the zigzag, and under 2 it still gains.
cdef Py_ssize_t STEPS_BEFORE_OVERSHOOT = 300
cdef double OVERSHOOT = 1.4
# A variable snaps to a bound that is nearer than this share of the largest variable, if that
# changes its gradient by less than this share of the target. Each snap upsets its group's sum.
cdef double SNAP_DISTANCE = 1e-12, SNAP_SHARE_OF_TARGET = 1e-4
cdef double TWO_ULPS = 5e-16
# Kernel values below this share of the typical one would only breed denormals in a Newton step.
cdef double NEGLIGIBLE_VALUE = 1e-20
cdef Py_ssize_t N_ARRAYS = 10  # that `reserve` lays out


cdef class WorkingSet:
    """The variables of a block's rows, in group order. smo.pxd describes the state."""

    def __init__(self, Block block not None, const double[:, ::1] variables, Py_ssize_t split,
                 double bias, double gap):
        """`variables` has four rows: gradient, beta, lo and hi. The rest is as in `begin`."""
        cdef Py_ssize_t i
        self.reserve(block)
        for i in range(block.size):
            self.set_variable(
                i, variables[P, i], variables[BETA, i], variables[LO, i], variables[HI, i])
        self.begin(split, bias, gap)

    def optimise(self, double target, Py_ssize_t max_steps, double max_cost, double relax,
                 double spare_bytes, Stop stop not None):
        """`run`, for Python. Returns beta, which later calls update, and what `run` does."""
        cdef bint reached
        with nogil:
            reached = self.run(Limits(target, max_steps, max_cost, relax, spare_bytes), stop)
        return self.memory[:self.size], reached

    def gap(self):
        """By its own gradients, as the last run ended."""
        return self.unit * max([gap_of(&self.groups[g]) for g in range(self.n_groups)])

    def certificate(self, const double[::1] p, const double[::1] errors):
        """`certify`, for Python. Returns the fields of a `Certificate` as a dict."""
        cdef double[::1] scores = np.empty(self.size)
        self.score(&scores[0])
        return self.certify(&p[0], &errors[0], &scores[0])

    cdef int reserve(self, Block block) except -1:
        """Allocate for as many variables as the block can have."""
        self.block, self.precise, self.leaf = block, block.precise, leaves(block.precise)
        self.memory = aligned_zeros(N_ARRAYS * block.stride)
        cdef double[::1] memory = self.memory
        cdef double* unused = &memory[0]
        self.beta = carve(&unused, block.stride)  # `optimise` relies on its being first.
        self.lo = carve(&unused, block.stride)
        self.hi = carve(&unused, block.stride)
        self.start_gradient = carve(&unused, block.stride)
        self.score_change = carve(&unused, block.stride)
        self.diagonal = carve(&unused, block.stride)
        cdef Py_ssize_t g
        for g in range(2):
            self.groups[g].rise = carve(&unused, block.stride)
            self.groups[g].fall = carve(&unused, block.stride)
        self.free = np.empty(block.size + 1, np.intp)
        return 0

    cdef void set_variable(self, Py_ssize_t i, double gradient, double beta, double lo,
                           double hi) noexcept nogil:
        """`gradient` is p - (K beta)[i], with no part for a regularised bias."""
        self.start_gradient[i], self.beta[i] = gradient, beta
        self.lo[i], self.hi[i] = lo, hi

    cdef void begin(self, Py_ssize_t split, double bias, double gap) noexcept nogil:
        """Start from the variables that were set, of which the first `split` are in group 0.

        `bias` is a regularised bias, which is the sum of all beta, or else NaN. `gap` need only be
        positive and of about the size of the present gap.
        """
        self.size, self.split, self.bias_variable = self.block.size, split, -1
        if not isnan(bias):
            self.bias_variable = self.size
            self.set_variable(self.bias_variable, bias, 0, -INFINITY, INFINITY)
            self.size += 1
            self.split = self.size
        self.unit = gap
        self.steps = self.n_groups = self.n_free = 0
        self.cost = self.largest_beta = self.snap_tolerance = 0
        # Both are a little above the rounding of the block's values.
        self.least_curvature = 1e-15 if self.precise else 2e-7
        self.ridge = 1e-14 if self.precise else 4e-6
        if self.precise:
            load(self, <double*>self.diagonal)
        else:
            load(self, <float*>self.diagonal)

    cdef int run(self, Limits limits, Stop stop) except -1 nogil:
        """Step until the gap is at most the target, or a limit is met. Returns whether it is."""
        if self.precise:
            return iterate(self, <double*>self.diagonal, limits, stop)
        return iterate(self, <float*>self.diagonal, limits, stop)

    cdef void score(self, double* scores) noexcept nogil:
        """Write K beta to `scores`, from a float64 block."""
        cdef Py_ssize_t i, count = self.block.size
        memset(scores, 0, count * sizeof(double))
        for i in range(count):
            if self.beta[i] != 0:
                self.leaf.axpy(self.beta[i], self.line(i), scores, count)

    cdef void score_float32(self, const double* weights, double* scores,
                            double* squares) noexcept nogil:
        """Write K beta to `scores`, and K^2 weights, entry by entry, to `squares`. Both are summed
        in float64 from a float32 block, and need room for its stride."""
        cdef const float* lines[LASTING_LINES]
        cdef double[LASTING_LINES] coef, line_weights
        cdef Py_ssize_t i, n_lines = 0, count = self.block.size
        cdef Py_ssize_t padded = round_up(count, 4 * leaves(True).lanes)
        memset(scores, 0, padded * sizeof(double))
        memset(squares, 0, padded * sizeof(double))
        for i in range(count):
            if self.beta[i] != 0:
                lines[n_lines] = <const float*>self.line(i)
                coef[n_lines], line_weights[n_lines] = self.beta[i], weights[i]
                n_lines += 1
            if n_lines == LASTING_LINES or (n_lines and i == count - 1):
                leaves(True).accumulate(lines, n_lines, padded, coef, line_weights, scores, squares)
                n_lines = 0

    cdef Certificate certify(self, const double* p, const double* errors,
                             const double* scores) noexcept nogil:
        """Judge the variables of a whole problem by the gradients p - scores.

        `errors` bounds the error of each score, or is NULL for none. If a score is not finite, the
        violation is infinite.
        """
        cdef Py_ssize_t i, g, count = self.block.size
        cdef double rise, fall, error, total = 0
        cdef GroupSurvey[2] seen, worst
        cdef Certificate result
        cdef bint finite = True
        for i in range(count):
            total += self.beta[i]
        cdef double bias = total if self.bias_variable >= 0 else NAN
        result.objective = objective_of_bias(bias)
        seen[0] = seen[1] = worst[0] = worst[1] = empty_survey()
        for i in range(count):
            g = i >= self.split
            error = errors[i] if errors != NULL else 0
            rise = p[i] - scores[i] if self.beta[i] < self.hi[i] else -INFINITY
            fall = p[i] - scores[i] if self.beta[i] > self.lo[i] else INFINITY
            observe(&seen[g], rise, fall, error)
            observe_worst_case(&worst[g], rise, fall, error)
            result.objective += objective_of_variable(p[i], self.beta[i], scores[i])
            finite &= isfinite(scores[i] + error) != 0
        result.gap = -INFINITY
        result.violation = 0 if finite else INFINITY
        for g in range(2):
            result.multipliers[g] = settle(&seen[g], bias)
            result.top[g], result.bottom[g] = worst[g].top, worst[g].bottom
            result.gap = max(result.gap, seen[g].top - seen[g].bottom)
            result.violation = max(
                result.violation, violation_of(worst[g].top, worst[g].bottom, bias))
        return result

    cdef const void* line(self, Py_ssize_t i) noexcept nogil:
        """Row i of the block, which is computed now if it has not been yet."""
        if self.block.lines[i] == NULL:
            return self.block.fill(i)
        return self.block.lines[i]


# The loop


cdef int iterate(WorkingSet work, const floating* diagonal, Limits limits,
                 Stop stop) except -1 nogil:
    """The body of `WorkingSet.run`. The groups hold their gradients in units of the gap at `begin`,
    so here the gap starts near 1, and the target is divided by that unit."""
    cdef double target = limits.target / work.unit
    cdef double max_cost = work.cost + limits.max_cost, polled_at = work.cost
    cdef double step_cost = smo_step_cost(work.size, work.precise)
    cdef Trend trend = Trend(start_cost=work.cost, start_gap=1, start_free=work.n_free,
                             least_gap=INFINITY, gain=0, patience=1)
    cdef Group* group = widest_group(work, diagonal)
    work.snap_tolerance = max(work.snap_tolerance, SNAP_SHARE_OF_TARGET * target * work.unit)

    while gap_of(group) > target and work.steps < limits.max_steps and work.cost < max_cost:
        if work.cost > polled_at + POLL_COST:
            polled_at = work.cost
            stop.poll()
        trend.least_gap = min(trend.least_gap, gap_of(group))
        if work.cost - trend.start_cost > trend.patience * factor_cost(work.n_free) / 2:
            if consider_newton(work, diagonal, &trend, target, limits.spare_bytes, stop):
                group = widest_group(work, diagonal)
            if gap_of(group) <= target or work.steps >= limits.max_steps:
                break
        if not step_pair(work, diagonal, &group, limits.relax, &trend.gain):
            break
        work.cost += step_cost
        work.steps += 1
    return gap_of(group) <= target


cdef inline bint step_pair(WorkingSet work, const floating* diagonal, Group** widest, double relax,
                           double* gain) noexcept nogil:
    """One step of SMO in the group whose gap is `widest`, which it updates, as it does `gain`.
    Returns False if rounding leaves no step to take.

    Raising beta[i] by t and lowering beta[j] by t keeps the sum, and gains
        t * slope - t^2 * curvature / 2,
    where slope = gradient[i] - gradient[j] and curvature = K[i, i] + K[j, j] - 2 K[i, j]. That is
    largest at t = slope / curvature. i has the largest gradient that can rise, and j is its
    partner of largest gain, slope^2 / (2 curvature).
    """
    cdef Group* group = widest[0]
    cdef const floating* fall = <floating*>group.fall
    cdef Py_ssize_t start = group.start
    cdef Py_ssize_t i = start + group.extremes.top_index
    cdef double top = group.extremes.top
    cdef const floating* row = <const floating*>work.line(i)
    # Curvature below the row's rounding, or below zero, is taken to be this much.
    cdef double least_curvature = work.least_curvature * row_scale(work, i)
    cdef Py_ssize_t j = start + work.leaf.partner(
        fall + start, row + start, diagonal + start, top, diagonal[i], least_curvature, group.count)

    cdef double slope = (top - fall[j]) * work.unit
    if not slope > 0:
        return False
    cdef double curvature = max(<double>diagonal[i] + diagonal[j] - 2.0 * row[j], least_curvature)
    cdef double step = slope / curvature
    if work.bias_variable == i or work.bias_variable == j:
        step *= relax
    elif work.steps > work.size + STEPS_BEFORE_OVERSHOOT:
        step *= OVERSHOOT

    # The step ends at the first bound that it meets, and puts that variable exactly on it.
    cdef double room_i = work.hi[i] - work.beta[i], room_j = work.beta[j] - work.lo[j]
    step = min(step, room_i, room_j)
    cdef double beta_i = work.hi[i] if step == room_i else min(work.beta[i] + step, work.hi[i])
    cdef double beta_j = work.lo[j] if step == room_j else max(work.beta[j] - step, work.lo[j])
    # A step too small to change one variable is worth taking only to put the other on its bound.
    if beta_i == work.beta[i] and beta_j != work.lo[j]:
        return False
    if beta_j == work.beta[j] and beta_i != work.hi[i]:
        return False

    move(work, group, i, beta_i, <floating>top)
    move(work, group, j, beta_j, fall[j])
    widest[0] = update_gradients(work, row, <const floating*>work.line(j), step)
    gain[0] += step * (slope - curvature * step / 2)
    return True


cdef inline void move(WorkingSet work, Group* group, Py_ssize_t i, double beta,
                      floating gradient) noexcept nogil:
    """Set variable i, whose entry in its group is `gradient`.

    A variable that would stop within rounding of its bound snaps to it. Otherwise it would count
    as a free support vector, and pin the bias.
    """
    cdef double bound = work.hi[i] if beta > work.beta[i] else work.lo[i]
    work.largest_beta = max(work.largest_beta, fabs(beta))
    if not is_free(work, i) and fabs(beta - work.beta[i]) <= TWO_ULPS * fabs(beta):
        bound = work.beta[i]  # Nor does it leave a bound to take up another variable's rounding.
    if (fabs(bound - beta) <= SNAP_DISTANCE * work.largest_beta and beta != work.beta[i]
            and fabs((bound - beta) * work.block.diagonal[i]) <= work.snap_tolerance):
        beta = bound
    work.n_free -= is_free(work, i)
    work.beta[i] = beta
    work.n_free += is_free(work, i)
    store_gradient(work, group, i, gradient)


cdef inline Group* update_gradients(WorkingSet work, const floating* row_i, const floating* row_j,
                                    double step) noexcept nogil:
    """gradient -= step * (K[i] - K[j]). Returns the group whose gap is then the widest."""
    cdef Group* group
    cdef Group* widest = &work.groups[0]
    cdef Py_ssize_t g, start
    for g in range(work.n_groups):
        group, start = &work.groups[g], work.groups[g].start
        work.leaf.step(<floating*>group.rise + start, <floating*>group.fall + start, row_i + start,
                       row_j + start, step / work.unit, group.count, &group.extremes)
        if gap_of(group) > gap_of(widest):
            widest = group
    return widest


cdef inline Group* widest_group(WorkingSet work, const floating* diagonal) noexcept nogil:
    """A step of zero changes nothing, and finds each group's extremes."""
    return update_gradients(work, diagonal, diagonal, 0)


cdef inline double gap_of(const Group* group) noexcept nogil:
    return group.extremes.top - group.extremes.bottom


cdef inline bint is_free(WorkingSet work, Py_ssize_t i) noexcept nogil:
    return (work.lo[i] < work.beta[i]) & (work.beta[i] < work.hi[i])


cdef inline void store_gradient(WorkingSet work, Group* group, Py_ssize_t i,
                                floating gradient) noexcept nogil:
    (<floating*>group.rise)[i] = gradient if work.beta[i] < work.hi[i] else -INFINITY
    (<floating*>group.fall)[i] = gradient if work.beta[i] > work.lo[i] else INFINITY


cdef inline double row_scale(WorkingSet work, Py_ssize_t i) noexcept nogil:
    """The size of a variable's kernel values. One huge row must not set that of the rest."""
    return max(fabs(work.block.diagonal[i]) if i != work.bias_variable else 0,
               work.typical_diagonal)


# Newton steps


cdef int consider_newton(WorkingSet work, const floating* diagonal, Trend* trend, double target,
                         double spare_bytes, Stop stop) except -1 nogil:
    """Try a Newton step if it should beat SMO, and start a new trend. Returns whether it tried."""
    cdef bint tried = (newton_pays(trend, work.cost, work.n_free, target)
                       and face_bytes(work.n_free) <= spare_bytes)
    cdef double patience = trend.patience
    if tried:
        # A step that gains little beside SMO's last stretch doubles the wait for the next.
        if newton_step(work, diagonal, stop) > trend.gain / 4:
            patience = max(patience / 2, 1)
        else:
            patience *= 2
    cdef double gap = trend.least_gap
    trend[0] = Trend(start_cost=work.cost, start_gap=gap, start_free=work.n_free,
                     least_gap=INFINITY, gain=0, patience=patience)
    return tried


cdef double newton_step(WorkingSet work, const floating* diagonal, Stop stop) except -1 nogil:
    """Try a Newton step on the free variables, and return what it gained."""
    cdef void* memory = allocate(face_bytes(work.n_free))
    cdef Face face = face_in(memory, work.n_free)
    try:
        gather_face(work, diagonal, &face)
        work.cost += climb(&face, work.ridge * work.typical_diagonal, stop) + face.size * work.size
        return accept_face(work, diagonal, &face)
    finally:
        release(memory)


cdef void gather_face(WorkingSet work, const floating* diagonal, Face* face) noexcept nogil:
    """Copy out the free variables, and the upper triangle of their kernel values."""
    cdef Py_ssize_t g, i, a = 0, b
    cdef const floating* row
    cdef double* hessian_row
    cdef double value, negligible = NEGLIGIBLE_VALUE * work.typical_diagonal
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
        hessian_row = face.hessian + a * face.stride
        for b in range(a, face.size):
            value = row[work.free[b]]
            hessian_row[b] = value if fabs(value) > negligible else 0
        # `climb` adds the ridge of a typical row. A larger row rounds more, and needs the rest.
        hessian_row[a] += work.ridge * (row_scale(work, work.free[a]) - work.typical_diagonal)


cdef double accept_face(WorkingSet work, const floating* diagonal, Face* face) noexcept nogil:
    """Move by d to the face's beta, if the gain without the ridge, d.(g - Kd / 2), is positive.
    Returns that gain, or else zero."""
    cdef double* change = work.score_change
    cdef const floating* row
    cdef Group* group
    cdef Py_ssize_t a, g, i
    cdef double step, gain = 0
    memset(change, 0, work.size * sizeof(double))
    for a in range(face.size):
        row = <const floating*>work.line(work.free[a])
        step = face.beta[a] - work.beta[work.free[a]]
        if step != 0:
            for i in range(work.size):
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


# Setting up


cdef aligned_zeros(Py_ssize_t count):
    """They start on a cache line, so that no vector straddles two."""
    cdef double[::1] memory = (zeros := np.zeros(count + 8))
    return zeros[(64 - <size_t>&memory[0] % 64) // sizeof(double):]


cdef inline double* carve(double** unused, Py_ssize_t count) noexcept nogil:
    """Take an array from the front of some unused memory."""
    unused[0] += count
    return unused[0] - count


cdef void load(WorkingSet work, floating* diagonal) noexcept nogil:
    """Put the diagonal and the gradients in the block's precision, and measure their scales."""
    cdef Py_ssize_t i
    cdef double exponents = 0, count = 0
    cdef int exponent
    for i in range(work.size):
        diagonal[i] = <floating>work.block.diagonal[i]
        work.largest_beta = max(work.largest_beta, fabs(work.beta[i]))
        if i != work.bias_variable and diagonal[i] != 0:
            frexp(diagonal[i], &exponent)
            exponents += exponent
            count += 1
    # This is about the geometric mean of the diagonal. The constants only keep it above zero.
    work.typical_diagonal = max(ldexp(0.5, <int>(exponents / count)), 1e-100) if count else 1e-30
    add_group(work, diagonal, 0, work.split)
    add_group(work, diagonal, work.split, work.size)


cdef void add_group(WorkingSet work, const floating* diagonal, Py_ssize_t first,
                    Py_ssize_t last) noexcept nogil:
    if first == last:
        return
    cdef Group* group = &work.groups[work.n_groups]
    cdef Py_ssize_t i, width = 2 * work.leaf.lanes  # The leaves take two vectors at a time.
    cdef double top = -INFINITY, bottom = INFINITY
    work.n_groups += 1
    group.first, group.last = first, last
    group.start = first // width * width
    group.count = round_up(last, width) - group.start
    for i in range(group.start, group.start + group.count):
        (<floating*>group.rise)[i], (<floating*>group.fall)[i] = -INFINITY, INFINITY
    for i in range(first, last):
        if work.beta[i] < work.hi[i]:
            top = max(top, work.start_gradient[i])
        if work.beta[i] > work.lo[i]:
            bottom = min(bottom, work.start_gradient[i])
    group.shift = (top + bottom) / 2 if isfinite(top + bottom) else 0
    for i in range(first, last):
        work.n_free += is_free(work, i)
        store_gradient(
            work, group, i, <floating>((work.start_gradient[i] - group.shift) / work.unit))
