from widemargin.engine.runtime.jobs cimport Stop


cdef struct Face:
    # The free variables of a working set, those of group 0 first, and the Hessian among them.
    Py_ssize_t size, split, stride
    double* hessian
    double* gradient
    double* beta
    double* lo
    double* hi


cdef struct Trend:
    # SMO's progress over a stretch of steps, by which a Newton step is judged.
    double start_cost, start_gap
    Py_ssize_t start_free
    double least_gap, gain
    double patience  # the stretch's length, in halves of the cost of a factorisation


cdef bint newton_pays(const Trend* trend, double cost_now, Py_ssize_t n_free,
                      double target) noexcept nogil
cdef size_t face_bytes(Py_ssize_t size) noexcept nogil
cdef Face face_in(void* memory, Py_ssize_t size) noexcept nogil
cdef double climb(Face* face, double ridge, Stop stop) except -1 nogil
cdef int factor(Face* face, double ridge, double* scratch, Stop stop) except -1 nogil
cdef void solve_lower(Face* face, double* x, Py_ssize_t first) noexcept nogil
cdef void solve_upper(Face* face, double* x) noexcept nogil
