cimport cython

from widemargin.engine.rows.rows cimport Rows


@cython.final
cdef class Rounding:
    cdef readonly bint relative
    cdef readonly double typical, largest, far_share, strict_ratio
    cdef readonly object noise, likely_noise, own_factors
    cdef double[::1] noises, likely_noises, factors
    cdef Rows rows
    cdef int model
    cdef bint precise, geometric

    cdef bint is_far(self, double size) noexcept
    cdef double factor(self, double size) noexcept
    cdef double noise_of(self, double size, double terms, double others) noexcept
    cdef double size_of(self, double size) noexcept
    cdef double likely_error(self, Py_ssize_t column, double total, double weighted_squares,
                             double squares) noexcept nogil
