from widemargin.engine.runtime.simd cimport wm_leaves
from .entries cimport Query
from .rows cimport Rows


cdef class Products:
    cdef const wm_leaves* leaves
    cdef bint precise
    cdef Py_ssize_t n_padded, item
    cdef char* lines
    cdef char* offsets

    cdef void lay_out(self, Py_ssize_t n_rows, Py_ssize_t n_lines, bint precise) except *
    cdef void multiply(self, const Query* query, double offset, void* out) noexcept nogil


cdef class Panels(Products):
    cdef Py_ssize_t depth

    cdef void put(self, Py_ssize_t row, const double* values, double offset) noexcept nogil


cdef Products products_of(Rows rows, bint precise)
