"""The Newton system of the smoothed primal problem: H step = residual.

H = R + sigma * sum weight a a', over the extended rows a of the free variables. The penalty's
Hessian R is the identity on the weights, plus (lift, -1)(lift, -1)' for a regularised bias.

Conjugate gradients solve it without forming H. Whenever they have spent what a Cholesky factor of
H would cost, one is made, and it preconditions them from then on. So narrow data is factored at
every step, whatever its scale, and very wide data never is.
"""

from libc.math cimport INFINITY, hypot
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

import numpy as np

from widemargin.engine.runtime.costs cimport factor_cost, iteration_cost, outer_product_cost
from widemargin.engine.runtime.jobs cimport allocate, release
from widemargin.engine.runtime.simd cimport leaves, wm_leaves
from widemargin.engine.solver.newton cimport face_bytes, face_in, factor, solve_lower, solve_upper
from .primal_rows cimport bias_of, read, spend

cdef enum:
    BATCH = 64  # dense rows whose products are summed together
    # Conjugate gradients usually need this many products with H. If a new factor costs less than
    # that, they are not tried.
    USUAL_PRODUCTS = 12
    # They stop after this many, since the step that they have by then still goes downhill.
    MOST_PRODUCTS = 200

# They also stop once r' M^-1 r, for the remainder r and the preconditioner M, has fallen to this
# share. A closer solve saves Newton steps, and is cheap with a factor. On uneven rows a loose one
# would ignore the small columns.
cdef double PLAIN_GOAL = 0.1, FACTORED_GOAL = 0.01, UNEVEN_GOAL = 1e-4
# H's diagonal is raised by this share, a few dozen roundings, so that it can be factored. The share
# grows by this factor at each failure: faster would damp the step more than is needed.
cdef double FIRST_RIDGE = 1e-14, RIDGE_GROWTH = 30
# A bias gets this share of the curvature that would otherwise be the least. More would slow it.
cdef double BIAS_CURVATURE_SHARE = 1e-3


cdef class NewtonSystem:
    """Holds at most `n_bytes` in matrices. It is `wide` if a factor is unlikely to pay.

    `row_square` is a typical row's squared length. If the rows are `uneven`, some entries are far
    larger than that, and conjugate gradients without a factor scale their columns down.
    """

    def __init__(self, ExtendedRows rows not None, lift, weights, bint regularized,
                 double row_square, double n_bytes, bint uneven=False):
        self.rows, self.lift, self.weights, self.regularized = rows, lift, weights, regularized
        self.fits = 2.0 * face_bytes(rows.size + BATCH) <= n_bytes
        cdef double product_cost = 2 * rows.row_cost * rows.n_variables
        self.wide = not self.fits or factor_cost(rows.size) > MOST_PRODUCTS * product_cost
        self.remainder, self.product, self.direction = np.empty((3, rows.size))
        self.rates = np.empty(rows.n_variables)
        self.ridge, self.row_square = FIRST_RIDGE, row_square
        self.uneven, self.diagonal = uneven, np.empty(rows.size if uneven else 0)

    def __dealloc__(self):
        release(self.memory)

    def factor_all(self, const double[::1] weights, double sigma):
        """Factor H for `solved`, with every variable free and these weights. Says if it could."""
        cdef const Py_ssize_t[::1] free = np.arange(self.rows.n_variables)
        cdef const double[::1] own_weights = self.weights
        self.free, self.n_free, self.sigma, self.weights = &free[0], free.shape[0], sigma, weights
        try:
            with nogil:
                refactor(self, True)
        finally:
            # The moments are of other weights, so the next step must sum them afresh.
            self.weights, self.n_updates, self.spent = own_weights, self.n_free, INFINITY
        return self.factored

    def solved(self, const double[::1] residual):
        result = np.empty(self.rows.size)
        cdef double[::1] step = result
        precondition(self, &residual[0], &step[0])
        return result

    cdef void add_penalty(self, const double* point, double amount, double* vector) noexcept nogil:
        """vector += amount * R point."""
        cdef const wm_leaves* leaf = leaves(True)
        cdef Py_ssize_t width = self.rows.n_features
        leaf.axpy(amount, point, vector, width)
        if self.regularized:
            amount *= point[width] - leaf.dot(&self.lift[0], point, width)
            leaf.axpy(-amount, &self.lift[0], vector, width)
            vector[width] += amount

    cdef int solve(self, const Py_ssize_t* free, Py_ssize_t n_free, double sigma,
                   const double* residual, double* step) except -1 nogil:
        """Find a step that takes most of the residual away. `free` is sorted.

        Afterwards, `stale` says that the step rests on the factor of an earlier H.
        """
        self.free, self.n_free, self.sigma = free, n_free, sigma
        cdef Py_ssize_t size = self.rows.size, n_changed = changes(self)
        # Updates that cancel lose precision, so the sum is redone once they outnumber its terms.
        # Taking a huge row out would leave nothing but its rounding.
        cdef bint afresh = self.uneven or self.n_updates + n_changed >= n_free
        cdef double price = factor_cost(size) + outer_cost(self) * (n_free if afresh else n_changed)
        cdef double cost = 2 * self.rows.row_cost * n_free + iteration_cost(size, self.factored)
        cdef Py_ssize_t most = MOST_PRODUCTS, used
        if self.fits:
            most = <Py_ssize_t>min(max(price - self.spent, 0.0) / cost, <double>most)
        if self.uneven:
            # An old factor is no guide, since it may lack a huge row or hold one that has gone.
            self.factored, most = False, MOST_PRODUCTS if self.wide else 0
        if most >= USUAL_PRODUCTS:
            self.stale = self.factored
            used = iterate(self, residual, most, step)
            self.spent += used * cost
            if used < most or most == MOST_PRODUCTS:
                return 0
        self.spent, self.stale = 0, False
        refactor(self, afresh)
        if self.factored and self.uneven:
            # H holds squares, so its factor cannot tell two close timestamps apart. Products
            # with the rows themselves can.
            iterate(self, residual, USUAL_PRODUCTS, step)
        elif self.factored:
            precondition(self, residual, step)
        else:
            self.fits = False
            iterate(self, residual, MOST_PRODUCTS, step)
        return 0


cdef Py_ssize_t iterate(NewtonSystem system, const double* residual, Py_ssize_t most,
                        double* step) except -1 nogil:
    """Solve H step = residual by conjugate gradients. Returns their products with H."""
    cdef const wm_leaves* leaf = leaves(True)
    cdef double* remainder = &system.remainder[0]
    cdef double* direction = &system.direction[0]
    cdef double* product = &system.product[0]  # H direction
    cdef double* preconditioned = product  # M^-1 remainder, once the product has been used
    cdef Py_ssize_t i, used, size = system.rows.size
    cdef double norm, previous, goal, length
    for i in range(system.n_free):
        system.rates[i] = system.sigma * system.weights[system.free[i]]
    if system.uneven and not system.factored:
        measure_diagonal(system)
    memset(step, 0, size * sizeof(double))
    memcpy(remainder, residual, size * sizeof(double))
    precondition(system, remainder, direction)
    norm = leaf.dot(remainder, direction, size)
    goal = UNEVEN_GOAL if system.uneven else FACTORED_GOAL if system.factored else PLAIN_GOAL
    goal *= norm
    for used in range(most):
        if not norm > goal:
            return used
        multiply(system, direction, product)
        length = norm / leaf.dot(direction, product, size)
        leaf.axpy(length, direction, step, size)
        leaf.axpy(-length, product, remainder, size)
        precondition(system, remainder, preconditioned)
        previous, norm = norm, leaf.dot(remainder, preconditioned, size)
        length = norm / previous
        for i in range(size):
            direction[i] = preconditioned[i] + length * direction[i]
        spend(system.rows, iteration_cost(size, system.factored))
    return most


cdef int multiply(NewtonSystem system, const double* vector, double* out) except -1 nogil:
    """out = H vector."""
    cdef Py_ssize_t i
    memset(out, 0, system.rows.size * sizeof(double))
    system.add_penalty(vector, 1, out)
    for i in range(system.rows.n_features, system.rows.size):
        out[i] += bias_curvature(system) * vector[i]
    return system.rows.accumulate(system.free, system.n_free, &system.rates[0], vector, out)


cdef int measure_diagonal(NewtonSystem system) except -1 nogil:
    """H's diagonal over the curvature that one typical row gives, or 1 where that is more."""
    cdef double* diagonal = &system.diagonal[0]
    cdef double usual = 1 + system.sigma * system.row_square
    cdef Py_ssize_t i
    memset(diagonal, 0, system.rows.size * sizeof(double))
    system.rows.add_squares(system.free, system.n_free, &system.rates[0], diagonal)
    for i in range(system.rows.n_features if system.regularized else 0):
        diagonal[i] += system.lift[i] * system.lift[i]
    for i in range(system.rows.size):
        diagonal[i] = max(diagonal[i] / usual, 1)
    return 0


cdef void precondition(NewtonSystem system, const double* vector, double* out) noexcept nogil:
    """out = M^-1 vector, where M is the factored matrix, or else the diagonal or the identity."""
    cdef Py_ssize_t i
    memcpy(out, vector, system.rows.size * sizeof(double))
    if system.factored:
        solve_lower(&system.face, out, 0)
        solve_upper(&system.face, out)
    elif system.uneven:
        for i in range(system.rows.size):
            out[i] /= system.diagonal[i]


cdef int refactor(NewtonSystem system, bint afresh) except -1 nogil:
    """Form H = R + sigma * moments and factor it as U'U, with a larger ridge after each failure."""
    cdef Py_ssize_t i, j, size = system.rows.size, width = system.rows.n_features
    cdef Face* face = &system.face
    cdef double* line
    if system.memory == NULL:
        system.memory = allocate(face_bytes(size))
        system.face = face_in(system.memory, size)
        with gil:
            system.moments = np.zeros((size, face.stride))
            system.batch, system.transposed_batch = np.zeros((2, BATCH, face.stride))
            system.counted = np.empty(system.rows.n_variables, np.intp)
    system.factored = False
    while not system.factored and system.ridge < 1:
        update_moments(system, afresh)
        for i in range(size):
            line = face.hessian + i * face.stride
            for j in range(i, size):
                line[j] = system.sigma * system.moments[i, j]
            line[i] += 1 if i < width else bias_curvature(system)
            line[i] *= 1 + system.ridge
            spend(system.rows, size)
        system.factored = factor(face, 0, face.hessian + size * face.stride, system.rows.stop)
        spend(system.rows, factor_cost(size))
        if not system.factored:
            system.ridge *= RIDGE_GROWTH
            afresh = True
    if system.factored and system.regularized:
        add_bias_penalty(system)
    return 0


cdef void add_bias_penalty(NewtonSystem system) noexcept nogil:
    """Turn U into the factor of U'U + v v', for v = (lift, -1), by Givens rotations.

    Two timestamps make v v' so large that adding it to H would round the rest of H away.
    """
    cdef Py_ssize_t i, j, size = system.rows.size
    cdef double* v = &system.remainder[0]  # which is not in use now
    cdef double* line
    cdef double length, cosine, sine, entry
    memcpy(v, &system.lift[0], (size - 1) * sizeof(double))
    v[size - 1] = -1
    for i in range(size):
        line = system.face.hessian + i * system.face.stride
        length = hypot(line[i], v[i])
        cosine, sine = line[i] / length, v[i] / length
        for j in range(i, size):
            entry = line[j]
            line[j], v[j] = cosine * entry + sine * v[j], cosine * v[j] - sine * entry


cdef inline double bias_curvature(NewtonSystem system) noexcept nogil:
    """A group with no free variable has a flat bias. So each is given a little curvature: far less
    than one free variable adds, and than the penalty on weights that would shift scores as much."""
    return BIAS_CURVATURE_SHARE * system.sigma / (1 + system.sigma * system.row_square)


cdef inline double outer_cost(NewtonSystem system) noexcept nogil:
    return outer_product_cost(system.rows.rows.mean_length, system.rows.rows.sparse)


cdef Py_ssize_t changes(NewtonSystem system) noexcept nogil:
    """How many variables are free or counted in `moments`, but not both."""
    cdef Py_ssize_t i = 0, j = 0, both = 0, free, counted
    while i < system.n_free and j < system.n_counted:
        free, counted = system.free[i], system.counted[j]
        i, j, both = i + (free <= counted), j + (counted <= free), both + (free == counted)
    return system.n_free + system.n_counted - 2 * both


cdef int update_moments(NewtonSystem system, bint afresh) except -1 nogil:
    """Bring the upper triangle of `moments` to the free variables' sum of weight a a'."""
    cdef Py_ssize_t i = 0, j = 0, depth = 0, free, counted, end = system.rows.n_variables
    cdef double cost = outer_cost(system)
    if afresh:
        memset(&system.moments[0, 0], 0, system.rows.size * system.face.stride * sizeof(double))
        system.n_counted, system.n_updates = 0, -system.n_free
    while i < system.n_free or j < system.n_counted:
        free = system.free[i] if i < system.n_free else end
        counted = system.counted[j] if j < system.n_counted else end
        i, j = i + (free <= counted), j + (counted <= free)
        if free != counted:
            depth = add_outer(system, min(free, counted), 1 if free < counted else -1, depth)
            system.n_updates += 1
            spend(system.rows, cost)
    flush(system, depth)
    system.n_counted = system.n_free
    memcpy(&system.counted[0], system.free, system.n_free * sizeof(Py_ssize_t))
    return 0


cdef Py_ssize_t add_outer(NewtonSystem system, Py_ssize_t variable, double sign,
                          Py_ssize_t depth) noexcept nogil:
    """Add a sparse row's product to `moments`, or put a dense row in the batch, which is `depth`
    deep. Returns the new depth."""
    cdef const double* values
    cdef const int32_t* features
    cdef Py_ssize_t length = read(system.rows, variable, &system.rows.buffer[0], &values, &features)
    cdef Py_ssize_t e, f, bias = bias_of(system.rows, variable)
    cdef double weight = sign * system.weights[variable], value
    cdef double* line
    if features != NULL:
        for e in range(length):
            line, value = &system.moments[features[e], 0], weight * values[e]
            for f in range(e, length):
                line[features[f]] += value * values[f]
            line[bias] += value
        system.moments[bias, bias] += weight
        return 0
    # The transpose has a line of BATCH entries for each feature.
    cdef double* transposed = &system.transposed_batch[0, 0] + depth
    line = &system.batch[depth, 0]
    for f in range(length):
        line[f], transposed[f * BATCH] = values[f], weight * values[f]
    for f in range(length, system.rows.size):
        line[f], transposed[f * BATCH] = f == bias, weight * (f == bias)
    if depth + 1 < BATCH:
        return depth + 1
    flush(system, BATCH)
    return 0


cdef void flush(NewtonSystem system, Py_ssize_t depth) noexcept nogil:
    """Add the products of the batch's first `depth` rows to `moments`."""
    cdef const wm_leaves* leaf = leaves(True)
    cdef Py_ssize_t column = 0, width = leaf.width, size = system.rows.size
    while column < size and depth > 0:
        leaf.dense_product(&system.transposed_batch[0, 0], BATCH, min(column + width, size), depth,
                           &system.batch[0, column], system.face.stride, NULL, NULL,
                           &system.moments[0, column], system.face.stride)
        column += width
