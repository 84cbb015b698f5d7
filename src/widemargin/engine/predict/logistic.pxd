cdef struct Sigmoid:
    double slope, offset


cdef struct Observations:
    # Row i counts for pro[i] observations of the positive class, and con[i] of the other.
    Py_ssize_t size
    const double* values
    const double* pro
    const double* con


cdef Sigmoid best_sigmoid(Observations seen, double* scratch) noexcept nogil
