from libc.stdint cimport uint8_t


cdef class ActiveSet:
    cdef readonly object rows, variables, bounded_scores, groups
    cdef readonly Py_ssize_t n_rows, n_variables, sides, n_groups, n_free, n_support
    cdef readonly double bias, gap, gap_error
    cdef readonly double[2] top, bottom, multipliers, free_totals, free_counts

    # Views of those arrays. Variable v belongs to the row at place v >> side_bits.
    cdef const Py_ssize_t[::1] _rows
    cdef const uint8_t[::1] _groups
    cdef double[::1] _p, _beta, _lo, _hi, _scores, _errors
    cdef int side_bits
    # p where the variable can move that way, and otherwise an infinity that is never an extreme.
    cdef double[::1] p_if_rising, p_if_falling

    cdef inline bint is_free(self, Py_ssize_t v) noexcept nogil:
        return (self._lo[v] < self._beta[v]) & (self._beta[v] < self._hi[v])
