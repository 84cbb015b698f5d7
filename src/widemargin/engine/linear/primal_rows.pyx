"""The rows of a linear problem, as its primal sees them.

A point holds the weight vector and then a bias for each group. A variable's row is extended with a
1 in the place of its group's bias, so that its score is one product with the point.
"""

from libc.math cimport frexp
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

import numpy as np

from widemargin.engine.runtime.costs cimport (
    PARTIAL_SUM_COST, SHARED_PASS_COST, SLOW_PASS_PRODUCTS, primal_row_cost,
)
from widemargin.engine.runtime.jobs cimport Job
from widemargin.engine.runtime.simd cimport leaves

cdef enum:
    SHORT = 24  # dense rows no longer than this are not worth a call to a leaf
    # A sum is cut into at most this many parts. More could use more threads, but each takes memory.
    MOST_PARTS = 64
    # Among more rows each waits for memory, and a pass takes this many times its estimate. A job's
    # cost sets how often it looks for Ctrl-C, so it must allow for that.
    MOST_CACHED_ROWS = 500_000
    UNCACHED_FACTOR = 8
    # Wider rows are read from the input nearly as quickly, so a copy is not worth its memory.
    PACKED_WIDTH = 128
    # This many values between two parts' sums keep their threads off each other's cache lines.
    PADDING = 16
    # Float32 input is not doubled beyond this size.
    PACKED_FLOAT32_BYTES = 16_000_000


cdef struct CarefulSum:
    double total
    double lost  # what rounding has taken from the total
    double squares  # the sum of the squared terms


cdef class ExtendedRows:
    """Reading a short dense row from the input costs several times its product, so such rows are
    packed in order if they fit in `n_bytes`. That changes no result."""

    def __init__(self, Rows rows not None, problem, double n_bytes, team):
        self.rows, self.index, self.group = rows, problem.rows, problem.groups
        self.team, self.stop = team, team.stop
        self.n_features, self.size = rows.n_features, rows.n_features + problem.n_groups
        self.n_variables = self.group.shape[0]
        self.shift = self.n_variables > self.index.shape[0]
        self.row_cost = primal_row_cost(rows.mean_length, rows.sparse)
        self.buffer, self.partial = np.empty(rows.table.longest + 1), np.empty((0, 1))
        cdef double needed = 8.0 * self.index.shape[0] * self.n_features
        if rows.table.narrow:
            n_bytes = min(n_bytes, <double>PACKED_FLOAT32_BYTES)
        if rows.sparse or self.n_features > PACKED_WIDTH or needed > n_bytes:
            return
        self.packed = np.empty((self.index.shape[0], self.n_features))
        cdef Packing job = Packing()
        job.cover(self, self.index.shape[0], SLOW_PASS_PRODUCTS * self.row_cost, 1)
        team.run(job)
        self.is_packed, self.n_bytes = True, needed

    def scores(self, const double[::1] point):
        """Every variable's score."""
        result = np.empty(self.n_variables)
        cdef double[::1] out = result
        self.project(NULL, self.n_variables, &point[0], &out[0])
        return result

    def combine(self, const double[::1] beta):
        """The sum of each variable's row times its `beta`."""
        result = np.zeros(self.size)
        cdef double[::1] vector = result
        self.accumulate(NULL, self.n_variables, &beta[0], NULL, &vector[0])
        return result

    def combine_carefully(self, const double[::1] beta):
        """As `combine`, but only the products are rounded, and not their running sums (Knuth's
        two-sum). Gives those sums, and the root of each column's summed squared products."""
        cdef double[:, ::1] fields = np.zeros((self.size, sizeof(CarefulSum) // sizeof(double)))
        cdef CarefulSum* sums = <CarefulSum*>&fields[0, 0]
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t v, e, count, feature
        with nogil:
            for v in range(self.n_variables):
                if beta[v] == 0:
                    continue
                count = read(self, v, &self.buffer[0], &values, &features)
                add_carefully(&sums[bias_of(self, v)], beta[v])
                for e in range(count):
                    feature = e if features == NULL else features[e]
                    add_carefully(&sums[feature], beta[v] * values[e])
                spend(self, SLOW_PASS_PRODUCTS * self.row_cost)
        total, lost, squares = np.asarray(fields).T
        return np.array([total + lost, np.sqrt(squares)])

    cdef int add_squares(self, const Py_ssize_t* variables, Py_ssize_t count, const double* factors,
                         double* vector) except -1 nogil:
        """Add the squared entries of each of the variables' rows, times its entry of `factors`."""
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t i, e, length
        for i in range(count):
            length = read(self, variables[i], &self.buffer[0], &values, &features)
            vector[bias_of(self, variables[i])] += factors[i]
            for e in range(length):
                vector[e if features == NULL else features[e]] += factors[i] * values[e] * values[e]
            spend(self, self.row_cost)
        return 0

    cdef int project(self, const Py_ssize_t* variables, Py_ssize_t count, const double* point,
                     double* out) except -1 nogil:
        """out[i] = the score of variables[i]. Here and below, NULL stands for 0, 1, 2..."""
        cdef Py_ssize_t i
        cdef double cost = count * self.row_cost
        if cost < SHARED_PASS_COST:
            for i in range(count):
                out[i] = score(self, member(variables, i), point, &self.buffer[0])
            return spend(self, cost)
        with gil:
            job = Scoring()
            job.cover(self, count, self.row_cost, 1)
            job.variables, job.point, job.out = variables, point, out
            self.team.run(job)
        return spend(self, cost)

    cdef int accumulate(self, const Py_ssize_t* variables, Py_ssize_t count, const double* factors,
                        const double* point, double* vector) except -1 nogil:
        """Add each of the variables' rows to `vector`, times its entry of `factors` and, if there
        is a `point`, times its score there."""
        cdef double cost = count * self.row_cost * (1 if point == NULL else 2)
        cdef double part_cost = SHARED_PASS_COST + <double>PARTIAL_SUM_COST * self.size
        # Each part has a sum of its own, so their number must not depend on the threads.
        cdef Py_ssize_t part, n_parts = 1
        while n_parts < MOST_PARTS and cost > n_parts * part_cost:
            n_parts *= 2
        if n_parts == 1:
            add_run(self, variables, 0, count, factors, point, vector, &self.buffer[0])
            return spend(self, cost)
        with gil:
            if self.partial.shape[0] < n_parts:
                self.partial = np.empty((n_parts, self.size + PADDING))
            job = Accumulating()
            job.cover(self, count, cost / count, count // n_parts + 1)
            job.variables, job.factors, job.point = variables, factors, point
            n_parts = job.n_tasks
            self.team.run(job)
        for part in range(n_parts):
            leaves(True).axpy(1, &self.partial[part, 0], vector, self.size)
        return spend(self, cost)


def column_sizes(Rows rows not None, const Py_ssize_t[::1] sample):
    """Among the rows `sample`: each column's count of entries off its centre, and the sum of the
    binary exponents of those entries."""
    result = np.zeros((2, rows.n_features))
    cdef double[::1] counts = result[0], exponents = result[1]
    cdef double[::1] buffer = np.empty(rows.table.longest + 1)
    cdef const double* values
    cdef const int32_t* features
    cdef Py_ssize_t i, e, feature
    cdef int exponent
    for i in range(sample.shape[0]):
        for e in range(rows.read(sample[i], &buffer[0], &values, &features)):
            feature = e if features == NULL else features[e]
            frexp(values[e], &exponent)  # which is 0 for an entry of 0
            counts[feature] += values[e] != 0
            exponents[feature] += exponent
    return result


cdef inline void add_carefully(CarefulSum* running, double term) noexcept nogil:
    cdef double total = running.total + term, added = total - running.total
    running.lost += (running.total - (total - added)) + (term - added)
    running.total = total
    running.squares += term * term


cdef inline Py_ssize_t member(const Py_ssize_t* variables, Py_ssize_t i) noexcept nogil:
    return i if variables == NULL else variables[i]


cdef inline double score(ExtendedRows rows, Py_ssize_t variable, const double* point,
                         double* buffer) noexcept nogil:
    cdef const double* values
    cdef const int32_t* features
    cdef Py_ssize_t e, count = read(rows, variable, buffer, &values, &features)
    # Two sums halve the chain of additions that each must wait for.
    cdef double even = point[bias_of(rows, variable)], odd = 0
    if features != NULL:
        for e in range(1, count, 2):
            even += values[e - 1] * point[features[e - 1]]
            odd += values[e] * point[features[e]]
        if count & 1:
            even += values[count - 1] * point[features[count - 1]]
    elif count > SHORT:
        odd = leaves(True).dot(values, point, count)
    else:
        for e in range(1, count, 2):
            even += values[e - 1] * point[e - 1]
            odd += values[e] * point[e]
        if count & 1:
            even += values[count - 1] * point[count - 1]
    return even + odd


cdef inline void add(ExtendedRows rows, Py_ssize_t variable, double factor, double* vector,
                     double* buffer) noexcept nogil:
    cdef const double* values
    cdef const int32_t* features
    cdef Py_ssize_t e, count = read(rows, variable, buffer, &values, &features)
    vector[bias_of(rows, variable)] += factor
    if features != NULL:
        for e in range(count):
            vector[features[e]] += factor * values[e]
    elif count > SHORT:
        leaves(True).axpy(factor, values, vector, count)
    else:
        for e in range(count):
            vector[e] += factor * values[e]


cdef void add_run(ExtendedRows rows, const Py_ssize_t* variables, Py_ssize_t start,
                  Py_ssize_t stop, const double* factors, const double* point, double* vector,
                  double* buffer) noexcept nogil:
    cdef Py_ssize_t i, variable
    for i in range(start, stop):
        variable = member(variables, i)
        if point != NULL:
            add(rows, variable, factors[i] * score(rows, variable, point, buffer), vector, buffer)
        elif factors[i] != 0:
            add(rows, variable, factors[i], vector, buffer)


cdef class Pass(Job):
    cdef ExtendedRows rows
    cdef const Py_ssize_t* variables
    cdef const double* point

    cdef void cover(self, ExtendedRows rows, Py_ssize_t n_items, double item_cost,
                    Py_ssize_t multiple) noexcept:
        self.rows, self.scratch_bytes = rows, rows.buffer.shape[0] * sizeof(double)
        self.divide(n_items, item_cost, multiple)
        if rows.n_variables > MOST_CACHED_ROWS:
            self.cost *= UNCACHED_FACTOR


cdef class Packing(Pass):
    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t row, count
        for row in range(start, stop):
            count = read(self.rows, row << self.rows.shift, <double*>scratch, &values, &features)
            memcpy(&self.rows.packed[row, 0], values, count * sizeof(double))


cdef class Scoring(Pass):
    cdef double* out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            self.out[i] = score(self.rows, member(self.variables, i), self.point, <double*>scratch)


cdef class Accumulating(Pass):
    cdef const double* factors

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef double* vector = &self.rows.partial[start // self.items_per_task, 0]
        memset(vector, 0, self.rows.size * sizeof(double))
        add_run(self.rows, self.variables, start, stop, self.factors, self.point, vector,
                <double*>scratch)
