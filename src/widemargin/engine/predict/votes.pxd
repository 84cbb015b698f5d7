cdef struct Ballot:
    # One row's decision values: pair p has values[p * stride], give or take `error`.
    const double* values
    Py_ssize_t stride
    double error
    Py_ssize_t n_classes  # 0 for a model of outliers


# The first class with most votes, or 1 for an inlier and 0 for an outlier; or -1, if the error
# could change that. `counts` has room for 2 * n_classes.
cdef Py_ssize_t elect(const Ballot* ballot, int* counts) noexcept nogil
