from libc.stdint cimport int32_t, uint8_t

from widemargin.engine.rows.rows cimport Rows
from widemargin.engine.runtime.costs cimport POLL_COST
from widemargin.engine.runtime.jobs cimport Stop


cdef class ExtendedRows:
    cdef readonly Py_ssize_t n_features, size, n_variables
    cdef readonly double n_bytes, cost
    cdef Rows rows
    cdef const Py_ssize_t[::1] index
    cdef const uint8_t[::1] group
    cdef double[:, ::1] packed  # a copy of the rows in order, if `is_packed`
    cdef double[:, ::1] partial  # the sum of each part of a pass that threads share
    cdef double[::1] buffer
    cdef bint is_packed
    cdef int shift  # variable >> shift is its row: 1 where rows have two variables, or else 0
    cdef object team
    cdef Stop stop
    cdef double row_cost
    cdef double polled  # what `cost` was at the last check for Ctrl-C

    cdef int add_squares(self, const Py_ssize_t* variables, Py_ssize_t count, const double* factors,
                         double* vector) except -1 nogil
    cdef int project(self, const Py_ssize_t* variables, Py_ssize_t count, const double* point,
                     double* out) except -1 nogil
    cdef int accumulate(self, const Py_ssize_t* variables, Py_ssize_t count, const double* factors,
                        const double* point, double* vector) except -1 nogil


cdef inline int spend(ExtendedRows rows, double cost) except -1 nogil:
    """Count work, and poll for Ctrl-C when enough has been done."""
    rows.cost += cost
    if rows.cost > rows.polled + POLL_COST:
        rows.polled = rows.cost
        rows.stop.poll()
    return 0


cdef inline Py_ssize_t read(ExtendedRows rows, Py_ssize_t variable, double* buffer,
                            const double** values, const int32_t** features) noexcept nogil:
    """As `Table.read`, for the row of a variable, without its 1."""
    if rows.is_packed:
        values[0], features[0] = &rows.packed[variable >> rows.shift, 0], NULL
        return rows.n_features
    return rows.rows.read(rows.index[variable >> rows.shift], buffer, values, features)


cdef inline Py_ssize_t bias_of(ExtendedRows rows, Py_ssize_t variable) noexcept nogil:
    return rows.n_features + rows.group[variable]
