"""Prediction a row at a time, straight from the caller's memory.

Nothing is set up for a call, and all that it writes goes to scratch memory that the caller owns.
"""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset, strchr

from widemargin.embedding cimport WM_BAD_FEATURES, WM_NOT_FINITE, WM_OK, WM_OVERFLOW, WM_WRONG_WIDTH
from widemargin.engine.runtime.costs cimport (
    PREDICTION_ALONE_COST, PREDICTION_KEEPS_GIL_COST, answer_cost, reading_cost,
)
from widemargin.engine.runtime.jobs cimport Job, allocate, release
from widemargin.engine.runtime.simd cimport round_up
from .votes cimport Ballot, elect

from numpy import empty, intp, ndarray

from widemargin.core.arrays import Csr


cdef inline bint all_finite(const double* values, Py_ssize_t count) noexcept nogil:
    # Adding 1 to an exponent carries into the sign only if it is all ones. This vectorises.
    cdef uint64_t bits, carries = 0
    cdef Py_ssize_t e
    for e in range(count):
        memcpy(&bits, values + e, sizeof(bits))
        carries |= (bits & 0x7FF0000000000000ULL) + 0x0010000000000000ULL
    return not carries >> 63


cdef bint is_finite(const wm_row* row) noexcept nogil:
    if row.stride == 1 and not row.is_float32:
        return all_finite(<const double*>row.values, row.count)
    cdef Py_ssize_t e
    cdef bint finite = True
    for e in range(<Py_ssize_t>row.count):
        finite &= isfinite(entry(row, e)) != 0
    return finite


cdef wm_status check_layout(const wm_row* row, Py_ssize_t n_features) noexcept nogil:
    if not row.is_sparse:
        return WM_OK if row.count == <size_t>n_features else WM_WRONG_WIDTH
    cdef int32_t last = -1
    cdef size_t e
    for e in range(row.count):
        if row.features[e] <= last:
            return WM_BAD_FEATURES
        last = row.features[e]
    return WM_OK if last < n_features else WM_BAD_FEATURES


cdef class Evaluator:
    """A model, ready for single rows. Subclasses give the sums, and their `cost` in cycles."""

    def __init__(self, Py_ssize_t n_features, Py_ssize_t n_classes, intercept):
        self.n_features, self.n_classes, self.n_values = n_features, n_classes, len(intercept)
        self.intercept = intercept
        self.cost = answer_cost(self.n_values)
        self.sums_at = self.reserve(self.n_values * sizeof(double))
        self.counts_at = self.reserve(2 * n_classes * sizeof(int))

    cdef size_t reserve(self, size_t n_bytes) noexcept:
        """Add a part to the scratch memory, and return where it starts."""
        cdef size_t start = self.scratch_bytes
        self.scratch_bytes += round_up(n_bytes, CACHE_LINE)
        return start

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        """Add the decision values less the intercept. A row that is not finite must either be
        refused or leave a sum that is not finite."""
        return WM_OK

    cdef wm_status evaluate(self, const wm_row* row, char* scratch, double* values) noexcept nogil:
        cdef wm_status status = check_layout(row, self.n_features)
        if status == WM_OK:
            memset(values, 0, self.n_values * sizeof(double))
            status = self.add_sums(row, scratch, values)
        if status != WM_OK:
            return status
        cdef const double* intercept = &self.intercept[0]
        cdef Py_ssize_t pair, count = self.n_values
        for pair in range(count):
            values[pair] += intercept[pair]
        if all_finite(values, count):
            return WM_OK
        return WM_OVERFLOW if is_finite(row) else WM_NOT_FINITE

    cdef wm_status choose(self, const wm_row* row, char* scratch,
                          Py_ssize_t* winner) noexcept nogil:
        cdef double* values = <double*>(scratch + self.sums_at)
        cdef wm_status status = self.evaluate(row, scratch, values)
        cdef Ballot ballot = Ballot(values, 1, 0, self.n_classes)
        if status == WM_OK:
            winner[0] = elect(&ballot, <int*>(scratch + self.counts_at))
        return status

    def answer(self, queries, bint choosing, run, threads):
        """Each row's winner if `choosing`, or else its values. `run(job, threads)` does long jobs.

        `queries` may be anything. The result is None unless they are a float array or CSR matrix
        of this model's width, in which every row is valid.
        """
        cdef Answering job = Answering.__new__(Answering)
        job.evaluator, job.choosing, job.scratch_bytes = self, choosing, self.scratch_bytes
        if not job.open(queries):
            return None
        out = empty(job.n_items, intp) if choosing else empty((job.n_items, self.n_values))
        PyObject_GetBuffer(out, &job.out, PyBUF_WRITABLE)
        job.divide(job.n_items, self.cost + reading_cost(job.data.len) / job.n_items, 1)
        if job.cost > PREDICTION_ALONE_COST:
            run(job, threads)
            return None if job.failed else out
        cdef char* scratch = <char*>allocate(self.scratch_bytes)
        if job.cost < PREDICTION_KEEPS_GIL_COST:
            job.run(0, job.n_items, scratch)
        else:
            with nogil:
                job.run(0, job.n_items, scratch)
        release(scratch)
        return None if job.failed else out


cdef bint view(array, Py_buffer* buffer, int ndim, const char* formats) except -1:
    """Open an aligned array of one of these native types."""
    if type(array) is not ndarray:
        return False
    try:
        PyObject_GetBuffer(array, buffer, PyBUF_RECORDS_RO)
    except (ValueError, TypeError):  # a type that has no buffer format
        return False
    if buffer.ndim != ndim or strchr(formats, buffer.format[0]) == NULL:
        return False
    return ndim == 2 or buffer.strides[0] == buffer.itemsize


cdef bint is_scipy_csr(queries) except -1:
    return hasattr(queries, "indptr") and getattr(queries, "format", None) == "csr"


cdef class Answering(Job):
    cdef Evaluator evaluator
    cdef Py_buffer data, indices, indptr, out
    cdef bint choosing, sparse, failed

    def __dealloc__(self):
        PyBuffer_Release(&self.data)
        PyBuffer_Release(&self.indices)
        PyBuffer_Release(&self.indptr)
        PyBuffer_Release(&self.out)

    cdef bint open(self, queries) except -1:
        if type(queries) is ndarray:
            if not view(queries, &self.data, 2, "df"):
                return False
            self.n_items = self.data.shape[0]
            return self.n_items > 0
        self.sparse = type(queries) is Csr or is_scipy_csr(queries)
        if not (
            self.sparse
            and view(queries.data, &self.data, 1, "df")
            and view(queries.indices, &self.indices, 1, "il")
            and view(queries.indptr, &self.indptr, 1, "ilq")
        ):
            return False
        self.n_items = self.indptr.shape[0] - 1
        return (
            self.n_items > 0
            and queries.shape == (self.n_items, self.evaluator.n_features)
            and self.indices.itemsize == sizeof(int32_t)
            and self.indices.shape[0] == self.data.shape[0]
        )

    cdef int64_t bound(self, Py_ssize_t index) noexcept nogil:
        if self.indptr.itemsize == sizeof(int32_t):
            return (<int32_t*>self.indptr.buf)[index]
        return (<int64_t*>self.indptr.buf)[index]

    cdef wm_status answer(self, Py_ssize_t index, wm_row* row, char* scratch) noexcept nogil:
        cdef int64_t start, stop
        if self.sparse:
            start, stop = self.bound(index), self.bound(index + 1)
            if not 0 <= start <= stop <= self.data.shape[0]:
                return WM_BAD_FEATURES
            row.values = <char*>self.data.buf + start * self.data.itemsize
            row.features, row.count = <int32_t*>self.indices.buf + start, stop - start
        else:
            row.values = <char*>self.data.buf + index * self.data.strides[0]
        if self.choosing:
            return self.evaluator.choose(row, scratch, <Py_ssize_t*>self.out.buf + index)
        return self.evaluator.evaluate(
            row, scratch, <double*>self.out.buf + index * self.evaluator.n_values)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef wm_row row = wm_row(NULL, NULL, 0, 1, self.data.itemsize == sizeof(float), self.sparse)
        cdef Py_ssize_t index
        if not self.sparse:
            row.count, row.stride = self.data.shape[1], self.data.strides[1] // self.data.itemsize
        for index in range(start, stop):
            if self.failed or self.answer(index, &row, scratch) != WM_OK:
                self.failed = True
                return
