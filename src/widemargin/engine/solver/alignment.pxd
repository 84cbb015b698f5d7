cdef struct Fitted:
    # A decision function on some rows. scores = K @ coef, which leaves out the intercept.
    const double* coef
    const double* scores


cdef double score_shift(Py_ssize_t size, const double* diagonal, Fitted model,
                        Fitted fold) noexcept nogil
