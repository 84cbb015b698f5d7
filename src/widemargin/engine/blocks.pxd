from libc.stdint cimport int32_t

from .tiles cimport Pack


cdef class Block:
    cdef readonly Py_ssize_t size, stride
    cdef readonly bint precise
    cdef readonly Py_ssize_t n_filled
    cdef double[::1] diagonal
    cdef void** lines
    cdef char* memory
    cdef object owner

    cdef const void* fill(self, Py_ssize_t row) noexcept nogil


cdef class LazyBlock(Block):
    cdef Pack pack
    cdef void* panels
    cdef int32_t* slots
