from libc.stdint cimport int32_t

from widemargin.engine.rows.rows cimport Rows


cdef enum:
    # A line that `fill` gives stays valid until this many more have been asked for.
    LASTING_LINES = 8


cdef class Block:
    cdef readonly Py_ssize_t size, stride, n_filled
    cdef readonly bint precise
    cdef double[::1] diagonal
    cdef void** lines
    cdef char* memory
    cdef object owner
    cdef Py_ssize_t[::1] index

    cdef void cover(self, const Py_ssize_t* index, Py_ssize_t size) noexcept nogil
    cdef char* next_line(self) noexcept nogil
    cdef const void* fill(self, Py_ssize_t row) noexcept nogil


cdef class LazyBlock(Block):
    cdef Rows rows
    cdef void* panels
    cdef void* offsets
    # Room to map the diagonal in, padded to whole panels.
    cdef double[::1] own_values
    cdef int32_t* slots
    # Room for one row: as it is read, and then rounded to the block's precision.
    cdef double[::1] row_read, row_rounded


cdef class StoredBlock(Block):
    cdef const float[:, :] narrow
    cdef const double[:, :] wide
    cdef bint is_wide, keeps_lines
    cdef size_t n_bytes
    # Where each run of consecutive rows starts in `index`, and where the last ends.
    cdef Py_ssize_t[::1] run_starts
    cdef Py_ssize_t n_runs
