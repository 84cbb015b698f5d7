"""Newton steps on the free variables, for problems on which SMO crawls.

With the other variables held, the optimum is at beta + d, where A d = g less a multiple of each
constraint, and A is the Hessian plus a small ridge. Write A = U'U and r = U'^-1 g. Then
d = U^-1 r, and a constraint c.d = 0 takes out of r its component along U'^-1 c. The step goes as
far as the first bound; that variable is then held, as one more constraint, and the step goes on.
Where the Hessian is singular the ridge makes d long, and it runs to a bound.

The free variables span a face of the box of bounds, whence the name `Face`.
"""

from libc.math cimport fabs, log, sqrt
from libc.string cimport memcpy, memset

from widemargin.engine.runtime.costs cimport (
    AFFORDABLE_NEWTON_COST, EXTRA_HOLDING_COST, POLL_COST, elimination_cost, factor_cost, hold_cost,
)
from widemargin.engine.runtime.simd cimport leaves, round_up, wm_leaves

cdef enum:
    BAND = 48  # rows of U that are brought up to date together
    STRIP = 6  # rows of a band that are, which is what the product's leaf takes at once
    VECTORS = 7  # before the Hessian: the face's four, and the three that `climb` works in

# Each variable that SMO has just put on a bound foretells this many that a Newton step will hold.
cdef double HELD_PER_BOUNDED = 4
# A step is not tried if it would cost more than this many times SMO's last stretch, plus a fixed
# allowance. So a trend that misleads wastes a bounded share of the time.
cdef double MOST_COST_OVER_SMO = 4
# A step stops holding variables after the cost of this many factorisations, plus an allowance.
cdef double MOST_FACTORISATIONS = 3
# A vector that keeps less than this share of its squared length when the basis is taken out of it
# has lost digits, and is orthogonalised again. If that happens twice, it lay in the basis's span.
cdef double LEAST_SHARE_KEPT = 1e-3


cdef inline Py_ssize_t stride_of(Py_ssize_t size) noexcept nogil:
    # The odd cache line keeps a column from falling into few cache sets.
    return round_up(size, leaves(True).width) + 8


cdef inline Py_ssize_t most_held(Py_ssize_t size) noexcept nogil:
    """The variables that one step may hold. Each takes a row of memory."""
    return min(size, 64 + size // 2)


cdef size_t face_bytes(Py_ssize_t size) noexcept nogil:
    """The vectors, the Hessian, and a basis of constraints that is also `factor`'s scratch."""
    return (size + max(most_held(size) + 2, BAND) + VECTORS) * stride_of(size) * sizeof(double)


cdef bint newton_pays(const Trend* trend, double cost_now, Py_ssize_t n_free,
                      double target) noexcept nogil:
    """Whether SMO, at its present rate, needs longer than a Newton step would.

    SMO narrows the gap geometrically. It spent `spent` to go from `start_gap` to `least_gap`, so
    it needs spent * log(least_gap / target) / log(start_gap / least_gap) more.
    """
    cdef double to_hold = HELD_PER_BOUNDED * max(trend.start_free - n_free, 0)
    cdef double cost = factor_cost(n_free) + to_hold * hold_cost(n_free)
    cdef double spent = cost_now - trend.start_cost
    if n_free < 3 or cost > MOST_COST_OVER_SMO * spent + AFFORDABLE_NEWTON_COST:
        return False
    return spent * log(trend.least_gap / target) > cost * log(trend.start_gap / trend.least_gap)


cdef Face face_in(void* memory, Py_ssize_t size) noexcept nogil:
    """Lay out a face of zeros in `face_bytes(size)` of memory."""
    cdef Face face
    face.size, face.split, face.stride = size, size, stride_of(size)
    face.gradient = <double*>memory
    face.beta = face.gradient + face.stride
    face.lo = face.beta + face.stride
    face.hi = face.lo + face.stride
    face.hessian = face.gradient + VECTORS * face.stride
    memset(memory, 0, (size + VECTORS) * face.stride * sizeof(double))
    return face


cdef void eliminate(Face* face, Py_ssize_t first, Py_ssize_t last, Py_ssize_t start,
                    Py_ssize_t stop, double* factors) noexcept nogil:
    """Rows first:last of U lose their products with the finished rows start:stop."""
    cdef const wm_leaves* leaf = leaves(True)
    cdef Py_ssize_t i, k, depth = stop - start, stride = face.stride, width = leaf.width
    cdef Py_ssize_t column = first // width * width
    for k in range(depth):
        for i in range(last - first):
            factors[i * depth + k] = -face.hessian[(start + k) * stride + first + i]
    while column < face.size and depth > 0:
        leaf.dense_product(factors, depth, last - first, depth,
                           face.hessian + start * stride + column, stride, NULL, NULL,
                           face.hessian + first * stride + column, stride)
        column += width


cdef int factor(Face* face, double ridge, double* scratch, Stop stop) except -1 nogil:
    """Turn the upper triangle into the Cholesky factor U of the Hessian plus the ridge. Returns 0
    if that is not positive definite.

    Row i of U is (A[i] - sum over k < i of U[k, i] U[k]) / sqrt(pivot). The sum is taken in three
    parts, so that most of it is matrix products: earlier bands, earlier strips, and earlier rows.
    """
    cdef Py_ssize_t i, j, band = 0, strip = 0
    cdef double* row
    cdef double pivot, unpolled = 0
    for i in range(face.size):
        if i % BAND == 0:
            band = i
            eliminate(face, i, min(i + BAND, face.size), 0, i, scratch)
            unpolled += elimination_cost(<double>BAND * i * (face.size - i))
            if unpolled > POLL_COST:
                unpolled = 0
                stop.poll()
        if i % STRIP == 0:
            strip = i
            eliminate(face, i, min(i + STRIP, face.size), band, i, scratch)
        eliminate(face, i, i + 1, strip, i, scratch)
        row = face.hessian + i * face.stride
        pivot = row[i] + ridge
        if not pivot > ridge / 8:
            return 0
        memset(row, 0, i * sizeof(double))
        row[i] = pivot
        pivot = 1 / sqrt(pivot)
        for j in range(i, face.size):
            row[j] *= pivot
    return 1


cdef void solve_lower(Face* face, double* x, Py_ssize_t first) noexcept nogil:
    """x = U'^-1 x, where x is zero before `first`."""
    cdef Py_ssize_t i
    cdef double* row
    for i in range(first, face.size):
        row = face.hessian + i * face.stride + i
        x[i] /= row[0]
        leaves(True).axpy(-x[i], row + 1, x + i + 1, face.size - i - 1)


cdef void solve_upper(Face* face, double* x) noexcept nogil:
    """x = U^-1 x."""
    cdef Py_ssize_t i
    cdef double* row
    for i in range(face.size - 1, -1, -1):
        row = face.hessian + i * face.stride + i
        x[i] = (x[i] - leaves(True).dot(row + 1, x + i + 1, face.size - i - 1)) / row[0]


cdef bint constrain(Face* face, double* basis, Py_ssize_t n_basis, Py_ssize_t first,
                    Py_ssize_t last, double* residual) noexcept nogil:
    """Add the constraint sum(d[first:last]) = 0 to the orthonormal `basis`, if it is new."""
    cdef const wm_leaves* leaf = leaves(True)
    cdef Py_ssize_t i, size = face.size
    cdef double* added = basis + n_basis * face.stride
    cdef double* known
    cdef double length, before
    for i in range(size):
        added[i] = first <= i < last
    solve_lower(face, added, first)
    length = leaf.dot(added, added, size)
    for _ in range(2):
        before = length
        for i in range(n_basis):
            known = basis + i * face.stride
            leaf.axpy(-leaf.dot(known, added, size), known, added, size)
        length = leaf.dot(added, added, size)
        if length > LEAST_SHARE_KEPT * before:
            length = 1 / sqrt(length)
            for i in range(size):
                added[i] *= length
            leaf.axpy(-leaf.dot(added, residual, size), added, residual, size)
            return True
    return False


cdef void balance(double* direction, const double* moving, Py_ssize_t first,
                  Py_ssize_t last) noexcept nogil:
    """Clear what rounding left on held variables, and in the group's sum."""
    cdef Py_ssize_t i
    cdef double total = 0, count = 0
    for i in range(first, last):
        total += direction[i] * moving[i]
        count += moving[i]
    for i in range(first, last):
        direction[i] = (direction[i] - total / count) if moving[i] else 0


cdef double climb(Face* face, double ridge, Stop stop) except -1 nogil:
    """Move `face.beta` uphill, within its bounds and group sums. Returns the cost."""
    cdef Py_ssize_t size = face.size, i, held, blocking, n_basis = 0
    cdef double* residual = face.hi + face.stride  # r
    cdef double* direction = residual + face.stride  # d
    cdef double* moving = direction + face.stride  # 1 for each variable, until it is held
    cdef double* basis = face.hessian + size * face.stride
    cdef double cost = factor_cost(size), polled = cost, reach, room
    if not factor(face, ridge, basis, stop):
        return cost
    memcpy(residual, face.gradient, size * sizeof(double))
    solve_lower(face, residual, 0)
    if face.split > 0:
        n_basis += constrain(face, basis, n_basis, 0, face.split, residual)
    if face.split < size:
        n_basis += constrain(face, basis, n_basis, face.split, size, residual)
    for i in range(size):
        moving[i] = 1
    for held in range(most_held(size)):
        memcpy(direction, residual, size * sizeof(double))
        solve_upper(face, direction)
        balance(direction, moving, 0, face.split)
        balance(direction, moving, face.split, size)
        # Go the whole way, or the share `reach` of it at which the variable `blocking` is stopped.
        reach, blocking = 1, -1
        for i in range(size):
            room = (face.hi[i] if direction[i] > 0 else face.lo[i]) - face.beta[i]
            if fabs(room) < reach * fabs(direction[i]):
                reach, blocking = room / direction[i], i
        for i in range(size):
            face.beta[i] = min(max(face.beta[i] + reach * direction[i], face.lo[i]), face.hi[i])
            residual[i] *= 1 - reach
        cost += hold_cost(size) + size * held
        if blocking < 0:
            break
        face.beta[blocking] = face.hi[blocking] if direction[blocking] > 0 else face.lo[blocking]
        moving[blocking] = 0
        if cost > MOST_FACTORISATIONS * factor_cost(size) + EXTRA_HOLDING_COST:
            break
        if not constrain(face, basis, n_basis, blocking, blocking + 1, residual):
            break
        n_basis += 1
        if cost > polled + POLL_COST:
            polled = cost
            stop.poll()
    return cost
