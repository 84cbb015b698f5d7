# One row's probabilities. `work` holds 4 * n_classes values and one more for each pair.
cdef void couple(Py_ssize_t n_classes, const double *values, const double *slope,
                 const double *offset, double floor, double *out, double *work) noexcept nogil
