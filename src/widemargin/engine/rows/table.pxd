from libc.stdint cimport int32_t, int64_t


cdef class Table:
    cdef readonly Py_ssize_t n_rows, n_features, n_entries, longest
    cdef readonly bint sparse
    cdef bint narrow
    cdef const float[:, :] dense32
    cdef const double[:, :] dense64
    cdef const float[::1] data32
    cdef const double[::1] data64
    cdef const int32_t[::1] indices
    cdef const int64_t[::1] indptr

    cdef Py_ssize_t read(self, Py_ssize_t row, double* buffer, const double** values,
                         const int32_t** features) noexcept nogil
    cdef void fetch(self, Py_ssize_t row) noexcept nogil
