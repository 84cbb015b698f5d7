# Without the GIL, a working set is used in these steps. Only `reserve` needs it, and after that
# one `WorkingSet` serves any number of problems, each after its own `block.cover`:
#
#     work = WorkingSet.__new__(WorkingSet); work.reserve(block)
#     work.set_variable(i, gradient, beta, lo, hi)    for each of the block's rows, group 0 first
#     work.begin(split, bias, gap)
#     work.run(limits, stop)                          as often as wanted
#     work.beta[i], work.steps, work.score(scores), work.certify(p, errors, scores)

from widemargin.engine.gram.blocks cimport Block
from widemargin.engine.runtime.jobs cimport Stop
from widemargin.engine.runtime.simd cimport wm_extremes, wm_leaves


cdef struct Limits:
    double target  # the gap to reach
    Py_ssize_t max_steps  # counted from `begin`
    double max_cost  # in cycles, counted from this run's start
    double relax  # the factor on the one-variable steps of a regularised bias
    double spare_bytes  # the memory that a Newton step may take


cdef struct Certificate:
    # What gradients that are worked out afresh say of the variables. As in `ActiveSet`, `top`,
    # `bottom` and `violation` are the worst that the errors allow, and `gap` ignores them.
    double[2] multipliers
    double[2] top
    double[2] bottom
    double gap, violation, objective


cdef struct Group:
    Py_ssize_t first, last  # its variables are first <= i < last
    Py_ssize_t start, count  # those, padded at both ends to whole vectors for the leaves
    # Each variable's (gradient - shift) / unit, in the block's precision. `rise` has -inf where
    # the variable cannot rise and `fall` has +inf where it cannot fall, as does the padding.
    void* rise
    void* fall
    double shift  # the middle of the gradients, so that float32's digits go on their differences
    wm_extremes extremes  # the largest of `rise` and the smallest of `fall`


cdef class WorkingSet:
    cdef readonly Py_ssize_t steps
    cdef double cost  # the estimated cycles since `begin`
    cdef Block block
    cdef const wm_leaves* leaf
    cdef bint precise  # whether the block is float64

    cdef Py_ssize_t size  # the variables, with that of a regularised bias
    cdef Py_ssize_t bias_variable  # its place, or -1
    cdef Py_ssize_t split, n_groups, n_free
    cdef Group[2] groups

    # Arrays with an entry for each variable. They lie in `memory`.
    cdef object memory
    cdef double* beta
    cdef double* lo
    cdef double* hi
    cdef double* start_gradient  # as it was set; the groups hold the present one
    cdef double* score_change  # K d, for a Newton step d
    cdef void* diagonal  # of the block, in its precision
    cdef Py_ssize_t[::1] free  # the variables of a Newton step

    cdef double unit  # of the groups' gradients: the gap at `begin`
    cdef double typical_diagonal
    cdef double least_curvature, ridge  # as shares of a row's kernel values
    cdef double largest_beta  # in size, since `begin`
    cdef double snap_tolerance  # the most that a snap to a bound may change a gradient

    cdef int reserve(self, Block block) except -1
    cdef void set_variable(self, Py_ssize_t i, double gradient, double beta, double lo,
                           double hi) noexcept nogil
    cdef void begin(self, Py_ssize_t split, double bias, double gap) noexcept nogil
    cdef int run(self, Limits limits, Stop stop) except -1 nogil
    cdef void score(self, double* scores) noexcept nogil
    cdef void score_float32(self, const double* weights, double* scores,
                            double* squares) noexcept nogil
    cdef Certificate certify(self, const double* p, const double* errors,
                             const double* scores) noexcept nogil
    cdef const void* line(self, Py_ssize_t i) noexcept nogil
