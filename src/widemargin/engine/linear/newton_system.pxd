from widemargin.engine.solver.newton cimport Face
from .primal_rows cimport ExtendedRows


cdef class NewtonSystem:
    cdef ExtendedRows rows
    cdef const double[::1] lift, weights
    cdef bint regularized, uneven, fits, stale
    cdef readonly bint factored, wide
    cdef double sigma, ridge, row_square
    cdef double spent  # the cycles of conjugate gradients since the last factorisation
    cdef const Py_ssize_t* free
    cdef Py_ssize_t n_free
    cdef double[::1] rates  # sigma * weight, for each free variable
    # `moments` is the sum of weight a a' over the variables `counted`. It has had `n_updates` rows
    # added or taken away since it was last summed afresh.
    cdef double[:, ::1] moments
    cdef Py_ssize_t[::1] counted
    cdef Py_ssize_t n_counted, n_updates
    # Dense rows that wait to join `moments`, and room for their weighted transpose.
    cdef double[:, ::1] batch, transposed_batch
    # The vectors of conjugate gradients. `remainder` is residual - H step.
    cdef double[::1] remainder, product, direction, diagonal
    cdef void* memory
    cdef Face face

    cdef void add_penalty(self, const double* point, double amount, double* vector) noexcept nogil
    cdef int solve(self, const Py_ssize_t* free, Py_ssize_t n_free, double sigma,
                   const double* residual, double* step) except -1 nogil
