from widemargin.engine.runtime.jobs cimport Job


cdef class Reading(Job):
    cdef const float[:, :] narrow
    cdef const double[:, :] wide
    cdef bint is_wide
    cdef const Py_ssize_t[::1] rows, columns

    cdef int open(self, matrix, rows, columns) except -1
