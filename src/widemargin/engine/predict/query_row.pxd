from libc.stdint cimport int32_t

from widemargin.embedding cimport wm_row
from widemargin.engine.rows.entries cimport Query, dot_entries


cdef class QueryTransform:
    cdef Py_ssize_t width
    cdef size_t scratch_bytes
    cdef bint sparse, narrows, lifted, plain
    cdef const double[::1] centre, scale, lift
    cdef double constant, unit, least_square
    cdef const int32_t[::1] shifted, used

    cdef Query apply(self, const wm_row* row, char* scratch) noexcept nogil
    cdef double offset(self, const Query* query) noexcept nogil
    cdef Py_ssize_t narrow(self, const wm_row* row, double* values, int32_t* columns) noexcept nogil


cdef inline double dot(const Query* query, const double* vector) noexcept nogil:
    return dot_entries(query.values, query.features, query.count, vector)


cdef inline Py_ssize_t search(const int32_t* ordered, Py_ssize_t low, Py_ssize_t high,
                              Py_ssize_t wanted) noexcept nogil:
    """The first place from `low` whose value is not below `wanted`, or `high`."""
    cdef Py_ssize_t middle
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low
