from widemargin.embedding cimport wm_row, wm_status


cdef enum:
    CACHE_LINE = 64


cdef class Evaluator:
    cdef readonly Py_ssize_t n_features, n_classes, n_values
    cdef readonly double cost
    cdef size_t scratch_bytes, sums_at, counts_at
    cdef const double[::1] intercept

    cdef size_t reserve(self, size_t n_bytes) noexcept
    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil
    cdef wm_status evaluate(self, const wm_row* row, char* scratch, double* values) noexcept nogil
    cdef wm_status choose(self, const wm_row* row, char* scratch, Py_ssize_t* winner) noexcept nogil


cdef inline double entry(const wm_row* row, Py_ssize_t e) noexcept nogil:
    if row.is_float32:
        return (<const float*>row.values)[e * row.stride]
    return (<const double*>row.values)[e * row.stride]


cdef wm_status check_layout(const wm_row* row, Py_ssize_t n_features) noexcept nogil
cdef bint is_finite(const wm_row* row) noexcept nogil
