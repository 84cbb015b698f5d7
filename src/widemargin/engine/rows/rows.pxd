from libc.stdint cimport int32_t

from .table cimport Table


cdef class Rows:
    cdef readonly Py_ssize_t n_rows, n_features
    cdef readonly bint sparse
    cdef readonly object spec
    # Whether offsets are -|a|^2 / 2, and whether far rows are redone from their raw differences.
    cdef readonly bint by_distance, redoes_far_rows
    cdef bint unit_diagonal
    cdef Py_ssize_t map_index
    # The least squared norm of a row that is not all zeros. 0 unless the kernel is scale-free.
    cdef double least_square
    cdef readonly unsigned degree
    cdef readonly double mean_length, largest_size
    cdef readonly object offsets, sizes
    cdef Table table, raw
    cdef const Py_ssize_t[::1] order
    cdef const double[::1] centre, scale
    cdef double[::1] offset, size
    cdef double[:, ::1] copy
    cdef bint copied

    cdef Py_ssize_t length(self, Py_ssize_t row) noexcept nogil
    cdef Py_ssize_t read(self, Py_ssize_t row, double* buffer, const double** values,
                         const int32_t** features) noexcept nogil
    cdef void write(self, Py_ssize_t row, Py_ssize_t start, Py_ssize_t count, void* out,
                    bint precise) noexcept nogil
    cdef void fetch(self, Py_ssize_t row) noexcept nogil
    cdef void apply_map(self, void* values, Py_ssize_t n_rows, Py_ssize_t n_columns,
                        const void* row_offsets, const void* column_offsets,
                        bint precise) noexcept nogil
    cdef double exponent(self, Py_ssize_t row, const double* other, const int32_t* features,
                         Py_ssize_t count, double* buffer) noexcept nogil
    cdef double dot(self, Py_ssize_t row, const double* vector, double* buffer) noexcept nogil
    cdef void add_to(self, Py_ssize_t row, double factor, double* vector,
                     double* buffer) noexcept nogil
