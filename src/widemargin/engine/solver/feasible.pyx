"""Moves the variables of many problems to points that meet their sums."""

from libc.math cimport copysign, fabs
from libc.stdint cimport uint8_t

# A sum may miss by this share of its terms' sizes, and a variable stop this share of the shortfall
# from its bound. Any less is rounding, and mending it would leave a variable barely free.
cdef double SUM_ROUNDING = 1e-15, STEP_ROUNDING = 1e-14

# The order in which variables make up a sum, which changes the support vectors least.
cdef enum:
    FREE, AT_BOUND, ZERO, N_KINDS


cdef struct Total:
    # A sum, and what rounding has taken from it (Neumaier 1974).
    double value, lost


cdef inline void add(Total* total, double term) noexcept nogil:
    cdef double value = total.value + term
    if fabs(total.value) >= fabs(term):
        total.lost += (total.value - value) + term
    else:
        total.lost += (term - value) + total.value
    total.value = value


def meet_sums(const Py_ssize_t[::1] starts, double[:, ::1] variables, const uint8_t[::1] groups,
              const double[:, :] sums):
    """Move beta within its bounds until group g of problem k adds up to `sums[k, g]`.

    Problem k has the variables `starts[k]:starts[k + 1]`, whose four rows are p, beta, lo and hi.
    """
    cdef Py_ssize_t k, first
    cdef uint8_t group
    with nogil:
        for k in range(sums.shape[0]):
            first = starts[k]
            for group in range(sums.shape[1]):
                meet_sum(starts[k + 1] - first, &variables[1, first], &variables[2, first],
                         &variables[3, first], &groups[first], group, sums[k, group])


cdef void meet_sum(Py_ssize_t size, double* beta, const double* lo, const double* hi,
                   const uint8_t* groups, uint8_t group, double wanted) noexcept nogil:
    cdef Total missing = Total(wanted, 0)
    cdef double magnitude = 0, shortfall, left, slack, limit
    cdef Py_ssize_t v
    cdef int kind
    for v in range(size):
        if groups[v] == group and beta[v] != 0:
            add(&missing, -beta[v])
            magnitude += fabs(beta[v])
    shortfall = missing.value + missing.lost
    if not fabs(shortfall) > SUM_ROUNDING * magnitude:
        return
    left, slack = fabs(shortfall), STEP_ROUNDING * fabs(shortfall)
    for kind in range(N_KINDS):
        for v in range(size):
            if groups[v] != group or kind_of(beta[v], lo[v], hi[v]) != kind:
                continue
            limit = hi[v] if shortfall > 0 else lo[v]
            if fabs(limit - beta[v]) > left + slack:
                beta[v] += copysign(left, shortfall)
                return
            add(&missing, beta[v] - limit)
            beta[v] = limit
            left = copysign(1, shortfall) * (missing.value + missing.lost)
            if left <= slack:
                return


cdef inline int kind_of(double beta, double lo, double hi) noexcept nogil:
    if beta == 0:
        return ZERO
    return AT_BOUND if beta == lo or beta == hi else FREE
