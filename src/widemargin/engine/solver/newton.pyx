"""Newton steps on the free variables, for problems on which SMO crawls.

With the other variables held, the optimum is at beta + d, where A d = g less a multiple of each
constraint, and A is the Hessian plus a small ridge. Write A = U'U and r = U'^-1 g. Then
d = U^-1 r, and a constraint c.d = 0 takes out of r its component along U'^-1 c. The step goes as
far as the first bound; that variable is then held, as one more constraint, and the step goes on.
Where the Hessian is singular the ridge makes d long, and it runs to a bound.
"""

from libc.math cimport fabs, sqrt
from libc.string cimport memcpy, memset

from widemargin.engine.runtime.jobs cimport POLL_COST
from widemargin.engine.runtime.simd cimport leaves, round_up, wm_leaves

cdef enum:
    BAND = 48  # rows of U that are brought up to date together
    VECTORS = 7


cdef inline Py_ssize_t stride_of(Py_ssize_t size) noexcept nogil:
    # The odd cache line keeps a column from falling into few cache sets.
    return round_up(size, leaves(True).width) + 8


cdef inline Py_ssize_t most_held(Py_ssize_t size) noexcept nogil:
    return min(size, 64 + size // 2)


cdef size_t face_bytes(Py_ssize_t size) noexcept nogil:
    return (size + max(most_held(size) + 2, BAND) + VECTORS) * stride_of(size) * sizeof(double)


cdef double factor_cost(Py_ssize_t size) noexcept nogil:
    return 2000 + <double>size * size * (8 + size / 30.0)


cdef double hold_cost(Py_ssize_t size) noexcept nogil:
    return size * (60 + 0.5 * size)


cdef Face face_in(void* memory, Py_ssize_t size) noexcept nogil:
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
    """Turn the upper triangle into U. Returns 0 if the matrix is not positive definite."""
    cdef Py_ssize_t i, j, band = 0, six = 0
    cdef double* row
    cdef double pivot, unpolled = 0
    for i in range(face.size):
        if i % BAND == 0:
            band = i
            eliminate(face, i, min(i + BAND, face.size), 0, i, scratch)
            unpolled += <double>BAND * i * (face.size - i) / 4
            if unpolled > POLL_COST:
                unpolled = 0
                stop.poll()
        if i % 6 == 0:
            six = i
            eliminate(face, i, min(i + 6, face.size), band, i, scratch)
        eliminate(face, i, i + 1, six, i, scratch)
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
        if length > 1e-3 * before:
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
    cdef double* residual = face.hi + face.stride
    cdef double* direction = residual + face.stride
    cdef double* moving = direction + face.stride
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
        if cost > 3 * factor_cost(size) + 3e7:
            break
        if not constrain(face, basis, n_basis, blocking, blocking + 1, residual):
            break
        n_basis += 1
        if cost > polled + POLL_COST:
            polled = cost
            stop.poll()
    return cost
