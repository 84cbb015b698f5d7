from libc.stdint cimport int32_t, int64_t

from widemargin.engine.rows.rows cimport Rows
from widemargin.engine.runtime.simd cimport WM_TILE_ROWS


cdef enum:
    # The rows of a tile. Float32 sums run over no more terms than this.
    TILE_ROWS = WM_TILE_ROWS


cdef inline size_t item_size(bint precise) noexcept nogil:
    return sizeof(double) if precise else sizeof(float)


# An RBF exponent loses about size * u to cancellation, where the size is that of `Rows.sizes` and u
# is the unit roundoff. A row larger than this is "far" from the centre, and the few of its
# exponents that matter are worked out again from differences.
cdef inline double far_size(bint precise) noexcept nogil:
    return 2.0**20 if precise else 2.0**12


cdef bint fills_panel(Rows rows) noexcept nogil
cpdef double value_cost(Rows rows, bint precise) noexcept


cdef class Pack:
    cdef readonly Py_ssize_t n_rows
    cdef readonly bint precise
    cdef bint any_far
    cdef Rows rows
    cdef const Py_ssize_t[::1] index
    cdef Py_ssize_t n_slices
    cdef object memory
    cdef void* values
    cdef void* offsets
    cdef int32_t* features
    cdef int64_t* bounds

    cdef void multiply(self, Py_ssize_t start, Py_ssize_t stop, const int32_t* slots,
                       const void* lines, const void* offsets, void* tile) noexcept nogil


cdef class Terms:
    cdef Py_ssize_t n_tiles, n_terms
    cdef Py_ssize_t* tile_starts
    cdef Py_ssize_t* tile_groups
    cdef Py_ssize_t* group_starts
    cdef Py_ssize_t* group_outputs
    cdef int32_t* places
    cdef void* coef
