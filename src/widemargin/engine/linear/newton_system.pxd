from widemargin.engine.solver.newton cimport Face
from .primal_rows cimport ExtendedRows


cdef class NewtonSystem:
    cdef ExtendedRows rows
    cdef const double[::1] lift, weights
    cdef bint regularized, uneven, fits, stale
    cdef readonly bint factored, wide
    cdef double sigma, debt, ridge, row_square
    cdef Py_ssize_t n_free, n_counted, n_updates
    cdef const Py_ssize_t* free
    cdef Py_ssize_t[::1] counted
    cdef double[::1] rates, diagonal
    cdef double[:, ::1] vectors, moments, batch
    cdef void* memory
    cdef Face face

    cdef void add_penalty(self, const double* point, double amount, double* vector) noexcept nogil
    cdef int solve(self, const Py_ssize_t* free, Py_ssize_t n_free, double sigma,
                   const double* residual, double* step) except -1 nogil
