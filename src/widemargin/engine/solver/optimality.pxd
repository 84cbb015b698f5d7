# The KKT conditions, as the active set, the working set and a cluster all judge them.
#
# A variable's gradient is p - (K beta). At the optimum each group has a multiplier: no variable
# that can rise has a gradient above it, and none that can fall has one below it. So with `top` the
# largest gradient that can rise and `bottom` the smallest that can fall, the gap top - bottom is
# at most zero. A regularised bias is its group's multiplier, and `bias` is NaN where it is free.

from libc.math cimport INFINITY, isfinite, isnan


cdef enum:
    # The rows of a table of variables. A working set's table has the gradient in place of p.
    P, BETA, LO, HI


cdef struct GroupSurvey:
    double top, bottom
    double top_error, bottom_error  # the error bounds of those two gradients
    double free_total, n_free  # the sum of the free variables' gradients, and their number


cdef inline GroupSurvey empty_survey() noexcept nogil:
    return GroupSurvey(-INFINITY, INFINITY, 0, 0, 0, 0)


cdef inline void observe(GroupSurvey* group, double rise, double fall,
                         double error) noexcept nogil:
    """Count one variable in. `rise` is its gradient, or -inf if it is on its upper bound, and
    `fall` is its gradient, or +inf if it is on its lower bound."""
    if rise > group.top:
        group.top, group.top_error = rise, error
    if rise == fall:
        group.free_total += rise
        group.n_free += 1
    if fall < group.bottom:
        group.bottom, group.bottom_error = fall, error


cdef inline void observe_worst_case(GroupSurvey* group, double rise, double fall,
                                    double error) noexcept nogil:
    """Widen `top` and `bottom` to the worst that this variable's error allows."""
    group.top = max(group.top, rise + error)
    group.bottom = min(group.bottom, fall - error)


cdef inline double multiplier(double top, double bottom, double free_total,
                              double n_free) noexcept nogil:
    """The mean gradient of a group's free variables, or else the middle of its range."""
    if n_free:
        return min(max(free_total / n_free, bottom), top)
    if isfinite(top + bottom):
        return (top + bottom) / 2
    return top if isfinite(top) else bottom


cdef inline double settle(GroupSurvey* group, double bias) noexcept nogil:
    """End a group's survey, and return its multiplier. A regularised bias counts as the gradient
    of one more variable, which can move either way."""
    if isnan(bias):
        return multiplier(group.top, group.bottom, group.free_total, group.n_free)
    group.top, group.bottom = max(group.top, bias), min(group.bottom, bias)
    return bias


cdef inline double violation_of(double top, double bottom, double bias) noexcept nogil:
    """How far a group with these extreme gradients is from meeting the KKT conditions."""
    if isnan(bias):
        return max(0.0, top - bottom)
    return max(top - bias, bias - bottom, 0.0)


cdef inline double objective_of_bias(double bias) noexcept nogil:
    """What the 1 of a regularised bias's kernel, K + 1, adds to the dual objective."""
    return 0 if isnan(bias) else -bias * bias / 2


cdef inline double objective_of_variable(double p, double beta, double score) noexcept nogil:
    """One variable's term of p.beta - beta'K beta / 2. Its score is its entry of K beta."""
    return beta * (p - score / 2)
