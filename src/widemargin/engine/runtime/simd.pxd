from libc.stdint cimport int32_t, int64_t
from libc.string cimport strcmp


cdef extern from "leaves.h" nogil:
    enum: WM_SLICE, WM_TILE_ROWS

    ctypedef struct wm_extremes:
        double top
        double bottom
        size_t top_index

    ctypedef struct wm_tile:
        void* values
        size_t n_rows
        size_t n_columns
        const void* row_offsets
        const void* column_offsets
        unsigned degree

    ctypedef struct wm_map:
        const char* name
        void (*apply)(const wm_tile*) noexcept nogil

    ctypedef struct wm_leaves:
        size_t lanes
        size_t width
        void (*dense_product)(const void*, size_t, size_t, size_t, const void*, size_t,
                              const void*, const void*, void*, size_t) noexcept nogil
        void (*sparse_product)(const void*, const int32_t*, const int64_t*, size_t, const int32_t*,
                               const void*, const void*, const void*, void*) noexcept nogil
        void (*weigh)(const void*, const int32_t*, size_t, const void*, double*,
                      size_t) noexcept nogil
        const wm_map* maps
        void (*stream)(const void*, size_t, const ptrdiff_t*, void*, size_t) noexcept nogil
        void (*step)(void*, void*, const void*, const void*, double, size_t,
                     wm_extremes*) noexcept nogil
        size_t (*partner)(const void*, const void*, const void*, double, double, double,
                          size_t) noexcept nogil
        double (*dot)(const void*, const void*, size_t) noexcept nogil
        void (*axpy)(double, const void*, void*, size_t) noexcept nogil
        void (*scatter)(double, const void*, const int32_t*, size_t, void*) noexcept nogil
        void (*chains)(const void*, const int32_t*, const int64_t*, size_t, const void*,
                       void*) noexcept nogil
        void (*transpose)(const void*, size_t, size_t, size_t, void*, size_t, int) noexcept nogil
        void (*accumulate)(const float**, size_t, size_t, const void*, const void*, void*,
                           void*) noexcept nogil
        void (*fetch)(const void*, size_t) noexcept nogil

    enum: WM_CHAINS


# The chosen target's leaves, in float64 if `precise`.
cdef const wm_leaves* leaves(bint precise) noexcept nogil


cdef inline Py_ssize_t find_map(const char* name) noexcept nogil:
    """The place of a map in the leaves' list, or -1."""
    cdef const wm_map* maps = leaves(True).maps
    cdef Py_ssize_t index = 0
    while maps[index].name != NULL:
        if strcmp(maps[index].name, name) == 0:
            return index
        index += 1
    return -1


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple
