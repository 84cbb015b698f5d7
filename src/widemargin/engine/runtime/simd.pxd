from libc.stdint cimport int32_t, int64_t


cdef extern from "leaves.h" nogil:
    enum: WM_SLICE

    ctypedef struct wm_extremes:
        double top
        double bottom
        size_t top_index

    ctypedef struct wm_leaves:
        size_t lanes
        size_t width
        void (*dense_product)(const void*, size_t, size_t, size_t, const void*, size_t,
                              const void*, const void*, void*, size_t) noexcept nogil
        void (*sparse_product)(const void*, const int32_t*, const int64_t*, size_t, const int32_t*,
                               const void*, const void*, const void*, void*) noexcept nogil
        void (*weigh)(const void*, const int32_t*, size_t, const void*, double*,
                      size_t) noexcept nogil
        void (*exp2)(void*, size_t) noexcept nogil
        void (*tanh)(void*, size_t) noexcept nogil
        void (*power)(void*, size_t, unsigned) noexcept nogil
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

    enum: WM_CHAINS


# The chosen target's leaves, in float64 if `precise`.
cdef const wm_leaves* leaves(bint precise) noexcept nogil


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t multiple) noexcept nogil:
    return (count + multiple - 1) // multiple * multiple
