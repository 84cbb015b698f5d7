from libc.math cimport isfinite


cdef inline double multiplier(double top, double bottom, double free_total,
                              double n_free) noexcept nogil:
    """The mean gradient of a group's free variables, or else the middle of its range."""
    if n_free:
        return min(max(free_total / n_free, bottom), top)
    if isfinite(top + bottom):
        return (top + bottom) / 2
    return top if isfinite(top) else bottom
