"""Solves the small problems of a batch without the GIL.

`Solver` would spend most of such a problem in Python. Here each is one working set, whose kernel
lines then give its gradients afresh. One that this does not prove solved is left. With float32
lines the proof rests on likely error bounds, which the caller must audit.
"""

from libc.math cimport INFINITY, NAN, fabs, isfinite, sqrt
from libc.stdint cimport uint8_t
from libc.string cimport memcmp

import numpy as np

from widemargin.engine.gram.blocks cimport Block
from widemargin.engine.gram.rounding cimport Rounding
from widemargin.engine.runtime.costs cimport small_problem_cost
from widemargin.engine.runtime.jobs cimport Job, Stop, allocate, release
from .optimality cimport BETA, HI, LO, P
from .smo cimport Certificate, Limits, WorkingSet

from .policy import FLOAT32_DEPTH, LEAST_LIKELY_SHARE, LEAST_ROOM, SHARE_OF_ROOM

# The rows of `Solutions.figures`.
cdef enum:
    STATUS, FIRST_MULTIPLIER, LAST_MULTIPLIER, TOP, BOTTOM, VIOLATION, OBJECTIVE
    STEPS, ROUNDS, KERNEL_VALUES, FIGURE_COUNT

# The values of STATUS.
cdef enum:
    LEFT, PROVED, OUT_OF_STEPS

N_FIGURES, SOLVED = FIGURE_COUNT, PROVED

cdef enum:
    MOST_PASSES = 12  # of SMO and fresh gradients, which is enough for the share below

# Where `tol` is in units of the margin, a pass leaves this share of the gap, since the margin is
# known only as well as the gap is. A smaller share would solve beyond what is asked.
cdef double PASS_SHARE = 0.01
# A margin that has vanished leaves nothing to refine, so a gap of this many least margins will do.
cdef double VANISHED_TOL = 4
cdef double float32_depth = FLOAT32_DEPTH, least_room = LEAST_ROOM, share_of_room = SHARE_OF_ROOM
cdef double least_likely_share = LEAST_LIKELY_SHARE


cdef struct Arranged:
    # One problem in the order of its working set, which has the `split` variables of group 0 first.
    Py_ssize_t size, split
    Py_ssize_t* variables  # their places in the batch
    Py_ssize_t* rows  # their rows in the source of lines
    double* p
    double* scores
    double* errors
    double* weights  # of the likely bound, for float32 lines
    double largest_error  # of the likely bounds
    double least_error  # to which each of them is raised
    Py_ssize_t n_support


cdef class SmallProblems(Job):
    """Solves the problems of a `Batch` with up to `most_variables`, and writes to `solutions`.

    `lines` is a `LineSource`. `max_steps` is one limit, or one for each problem. With 0 it is left.
    `stages` has a share of the tolerance to aim for and a cost to give up at, for each go of SMO.

    With float32 lines, `risks` has for each solved problem the most that its gap could be off by
    the strict bound, over the room that the gap leaves. Up to 1, it needs no audit.
    """

    cdef readonly Py_ssize_t largest
    cdef readonly object risks
    cdef double[::1] risk
    cdef Rounding rounding
    cdef Py_ssize_t most_variables, side_bits, n_groups
    cdef bint regularized, computes
    cdef double relax
    cdef const Py_ssize_t[::1] starts, rows, gram_rows
    cdef const uint8_t[::1] groups
    cdef const double[::1] tol, least_margin, max_steps, noise, factors
    cdef const double[:, ::1] variables
    cdef double[2] aims, most_costs
    cdef Py_ssize_t n_stages
    cdef double most_steps
    cdef bint steps_vary
    cdef double[::1] beta, coef
    cdef double[:, ::1] bounded_scores, figures
    cdef object new_block

    def __init__(self, batch, solutions, lines, Py_ssize_t most_variables, max_steps, stages,
                 double relax):
        self.starts, self.variables, self.groups = batch.starts, batch.variables, batch.groups
        self.tol, self.least_margin = batch.tol, batch.least_margin
        self.n_groups, self.regularized = batch.n_groups, batch.regularized
        self.rows = batch.rows if lines.order is None else lines.order[batch.rows]
        self.gram_rows, self.rounding = batch.rows, lines.rounding
        if self.rounding is not None:
            self.risk = self.risks = np.zeros(len(batch.tol))
        self.side_bits = self.groups.shape[0] > self.rows.shape[0]
        self.beta, self.figures = solutions.beta, solutions.figures
        self.bounded_scores = solutions.bounded_scores
        self.coef = self.beta
        if self.side_bits:
            self.coef = solutions.coef
        self.new_block, self.computes = lines.new_block, lines.computes
        self.noise, self.factors = lines.noise, lines.factors
        self.most_variables, self.relax, self.n_stages = most_variables, relax, len(stages)
        self.steps_vary = not isinstance(max_steps, int)
        if self.steps_vary:
            self.max_steps = max_steps
        else:
            self.most_steps = max_steps
        cdef Py_ssize_t k, count = self.tol.shape[0]
        for k in range(self.n_stages):
            self.aims[k], self.most_costs[k] = stages[k]
        cdef double cost = 0
        for k in range(count):
            if self.takes(k):
                self.largest = max(self.largest, self.size_of(k))
                cost += small_problem_cost(<double>self.size_of(k) * self.size_of(k))
        self.divide(count, cost / count, 1)

    def left(self):
        """The problems that need another method."""
        cdef Py_ssize_t k
        return [k for k in range(self.n_items) if self.figures[STATUS, k] == LEFT]

    cdef inline Py_ssize_t size_of(self, Py_ssize_t k) noexcept nogil:
        return (self.starts[k + 1] - self.starts[k]) << self.side_bits

    cdef inline double steps_of(self, Py_ssize_t k) noexcept nogil:
        return self.max_steps[k] if self.steps_vary else self.most_steps

    cdef inline bint takes(self, Py_ssize_t k) noexcept nogil:
        return self.size_of(k) <= self.most_variables and self.steps_of(k) > 0

    def finish(self, Stop stop not None):
        self.work(stop)

    def work(self, Stop stop not None):
        if self.largest == 0:
            return
        cdef Block block = self.new_block(self.largest)
        cdef WorkingSet work = WorkingSet.__new__(WorkingSet)
        cdef Py_ssize_t k, start
        cdef double unpolled = 0
        cdef Arranged problem
        work.reserve(block)
        cdef Py_ssize_t room = block.stride
        problem.p = <double*>allocate(room * (4 * sizeof(double) + 2 * sizeof(Py_ssize_t)))
        problem.scores, problem.errors = problem.p + room, problem.p + 2 * room
        problem.weights = problem.p + 3 * room
        problem.variables = <Py_ssize_t*>(problem.p + 4 * room)
        problem.rows = problem.variables + room
        try:
            with nogil:
                start = self.claim()
                while start < self.n_items:
                    for k in range(start, min(start + self.items_per_task, self.n_items)):
                        if self.takes(k):
                            self.arrange(k, &problem, work)
                            unpolled += self.solve(k, &problem, work, stop)
                            unpolled = stop.poll_after(unpolled)
                    start = self.claim()
        finally:
            release(problem.p)

    cdef void arrange(self, Py_ssize_t k, Arranged* problem, WorkingSet work) noexcept nogil:
        """Make problem k the working set."""
        cdef Py_ssize_t group, v, i = 0, first = self.starts[k] << self.side_bits
        for group in range(self.n_groups):
            for v in range(first, first + self.size_of(k)):
                if self.groups[v] == group:
                    problem.variables[i], problem.rows[i] = v, self.rows[v >> self.side_bits]
                    problem.p[i] = self.variables[P, v]
                    work.set_variable(i, problem.p[i], self.variables[BETA, v],
                                      self.variables[LO, v], self.variables[HI, v])
                    i += 1
            if group == 0:
                problem.split = i
        problem.size = i
        # The folds of one problem have the same rows, and so the same lines.
        if i != work.block.size or memcmp(problem.rows, &work.block.index[0], i * sizeof(i)):
            work.block.cover(problem.rows, i)
        work.begin(problem.split, self.bias_of(work), 1)

    cdef double bias_of(self, WorkingSet work) noexcept nogil:
        """A regularised bias, or NaN for a free one."""
        cdef double total = 0
        cdef Py_ssize_t i
        if not self.regularized:
            return NAN
        for i in range(work.block.size):
            total += work.beta[i]
        return total

    cdef double solve(self, Py_ssize_t k, Arranged* problem, WorkingSet work,
                      Stop stop) except -1 nogil:
        """Run SMO until fresh gradients look optimal, or it gives up. Returns the cost."""
        problem.least_error = 0
        cdef Certificate found = self.certify(problem, work)
        cdef double target, room, cost = 0, steps = 0
        cdef Py_ssize_t i, go, steps_left
        for _ in range(MOST_PASSES):
            target = self.tolerance(k, &found)
            problem.least_error = least_likely_share * target
            if not work.precise and found.violation > target:
                # The two gradients that set the gap may both be off by the largest error.
                room = 1 - 2 * problem.largest_error / target
                if room > least_room:
                    target *= min(1, share_of_room * room / self.aims[0])
            if not self.aims[0] * target < found.gap < INFINITY:
                break
            if steps >= self.steps_of(k) or cost >= self.most_costs[0]:
                break
            if self.least_margin[k]:
                target = max(target, PASS_SHARE * found.gap)
            if not work.precise:
                target = max(target, float32_depth * found.gap)
            steps_left = <Py_ssize_t>min(self.steps_of(k) - steps, 1 << 30)
            for i in range(problem.size):
                work.start_gradient[i] = problem.p[i] - problem.scores[i]
            work.begin(problem.split, self.bias_of(work), found.gap)
            for go in range(self.n_stages):
                work.run(Limits(self.aims[go] * target, steps_left, self.most_costs[go],
                                self.relax, INFINITY), stop)
            steps, cost = steps + work.steps, cost + work.cost
            found = self.certify(problem, work)
        self.write(k, problem, work, &found, steps)
        return cost + small_problem_cost(<double>work.block.n_filled * problem.size)

    cdef Certificate certify(self, Arranged* problem, WorkingSet work) noexcept nogil:
        if work.precise:
            self.score(problem, work)
        else:
            self.score_float32(problem, work)
        return work.certify(problem.p, problem.errors, problem.scores)

    cdef void score(self, Arranged* problem, WorkingSet work) noexcept nogil:
        cdef double noise = 0
        cdef Py_ssize_t i
        work.score(problem.scores)
        for i in range(problem.size):
            noise += fabs(work.beta[i]) * self.noise[problem.rows[i]]
        for i in range(problem.size):
            problem.errors[i] = noise * self.factors[problem.rows[i]]

    cdef void score_float32(self, Arranged* problem, WorkingSet work) noexcept nogil:
        cdef double weight, squares = 0
        cdef Py_ssize_t i, row
        problem.n_support, problem.largest_error = 0, 0
        for i in range(problem.size):
            row = self.gram_rows[problem.variables[i] >> self.side_bits]
            weight = work.beta[i] * self.rounding.likely_noises[row]
            problem.weights[i] = weight * weight
            squares += weight * weight
            problem.n_support += work.beta[i] != 0
        work.score_float32(problem.weights, problem.scores, problem.errors)
        for i in range(problem.size if problem.n_support else 0):
            row = self.gram_rows[problem.variables[i] >> self.side_bits]
            problem.errors[i] = self.rounding.likely_error(
                row, problem.scores[i], problem.errors[i], squares)
            problem.largest_error = max(problem.largest_error, problem.errors[i])
            problem.errors[i] = max(problem.errors[i], problem.least_error)

    cdef inline double tolerance(self, Py_ssize_t k, const Certificate* found) noexcept nogil:
        if not self.least_margin[k]:
            return self.tol[k]
        return margin_tolerance(self.tol[k], self.least_margin[k], found.top[0], found.bottom[0],
                                found.top[1], found.bottom[1])

    cdef void write(self, Py_ssize_t k, const Arranged* problem, WorkingSet work,
                    const Certificate* found, double steps) noexcept nogil:
        cdef Py_ssize_t i, row
        for i in range(problem.size):
            self.beta[problem.variables[i]] = work.beta[i]
            row = problem.variables[i] >> self.side_bits
            self.bounded_scores[0, row] = problem.scores[i]
            self.bounded_scores[1, row] = problem.errors[i]
        if self.side_bits:
            for row in range(self.starts[k], self.starts[k + 1]):
                self.coef[row] = self.beta[2 * row] + self.beta[2 * row + 1]
        cdef double strict
        cdef double[FIGURE_COUNT] figures
        figures[STATUS] = LEFT
        if found.violation <= self.tolerance(k, found) and isfinite(found.objective):
            figures[STATUS] = PROVED
        elif steps >= self.steps_of(k) and isfinite(found.objective):
            figures[STATUS] = OUT_OF_STEPS
        if not work.precise and figures[STATUS] != LEFT:
            # By Cauchy and Schwarz, a sum of n sizes is at most sqrt(n) times their 2-norm.
            strict = problem.largest_error * self.rounding.strict_ratio * sqrt(problem.n_support)
            self.risk[k] = 2 * strict / fabs(self.tolerance(k, found) - found.gap)
        figures[FIRST_MULTIPLIER] = found.multipliers[0]
        figures[LAST_MULTIPLIER] = found.multipliers[self.n_groups - 1]
        figures[TOP], figures[BOTTOM] = found.top[0], found.bottom[0]
        figures[VIOLATION], figures[OBJECTIVE] = found.violation, found.objective
        figures[STEPS], figures[ROUNDS] = steps, steps > 0
        figures[KERNEL_VALUES] = self.computes * work.block.n_filled * problem.size
        for i in range(self.figures.shape[0]):
            self.figures[i, k] = figures[i]


cpdef double margin_tolerance(double tol, double least_margin, double top_0, double bottom_0,
                              double top_1, double bottom_1) noexcept nogil:
    """`tol` times the least that the margin can be, given the two groups' extreme gradients."""
    # Each multiplier lies between its group's top and bottom, which bounds the margin.
    cdef double widest_margin = (max(top_1, bottom_1) - min(top_0, bottom_0)) / 2
    if widest_margin <= least_margin:
        return max(tol, VANISHED_TOL) * least_margin
    cdef double upper_multiplier = min(top_1, bottom_1) if isfinite(top_1) else bottom_1
    cdef double lower_multiplier = max(top_0, bottom_0) if isfinite(bottom_0) else top_0
    return tol * max((upper_multiplier - lower_multiplier) / 2, least_margin)


def summarise(const double[:, ::1] figures):
    """Of `Solutions.figures`: the problems that are not solved, the total objective, the worst
    violation, and the total rounds and kernel values."""
    cdef double violation = 0, objective = 0, rounds = 0, kernel_values = 0
    cdef Py_ssize_t k
    unsolved = []
    for k in range(figures.shape[1]):
        if figures[STATUS, k] != PROVED:
            unsolved.append(k)
        if not figures[VIOLATION, k] <= violation and violation == violation:  # NaN is the worst.
            violation = figures[VIOLATION, k]
        objective += figures[OBJECTIVE, k]
        rounds += figures[ROUNDS, k]
        kernel_values += figures[KERNEL_VALUES, k]
    return unsolved, objective, violation, int(rounds), int(kernel_values)
