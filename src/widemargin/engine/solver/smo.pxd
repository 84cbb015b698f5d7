from widemargin.engine.gram.blocks cimport Block
from widemargin.engine.runtime.jobs cimport Stop
from widemargin.engine.runtime.simd cimport wm_extremes, wm_leaves


cdef struct Group:
    # Gradients of the variables first:last that can rise, and that can fall, less `shift` and
    # over `unit`. The rest of start:start + count, whole vectors, is infinite.
    Py_ssize_t first, last, start, count
    void* rise
    void* fall
    double shift
    wm_extremes found


cdef class WorkingSet:
    cdef readonly Py_ssize_t steps
    cdef Py_ssize_t size, n_groups, n_free, slack
    cdef Group[2] groups
    cdef const wm_leaves* leaf
    cdef bint precise
    cdef object arrays
    cdef double[:, ::1] state
    cdef double* beta
    cdef double* lo
    cdef double* hi
    cdef Py_ssize_t[::1] free
    cdef Block block
    cdef void* diagonal
    cdef double unit, typical, least, ridge, cost, extent, crumb

    cdef int reserve(self, Block block) except -1
    cdef void begin(self, Py_ssize_t split, double level, double gap) noexcept nogil
    cdef void add_group(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil
    cdef int descend(self, double target, Py_ssize_t max_steps, double max_cost, double relax,
                     double spare_bytes, Stop stop) except -1 nogil
    cdef const void* line(self, Py_ssize_t i) noexcept nogil
