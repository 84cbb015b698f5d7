from cpython.pythread cimport PyThread_type_lock


cdef class Stop:
    cdef bint raised
    cdef int poll(self) except -1 nogil
    cdef double poll_after(self, double cost) except -1 nogil


cdef class Job:
    cdef readonly Py_ssize_t n_tasks
    cdef readonly double cost
    cdef Py_ssize_t n_items, items_per_task, next_task
    cdef size_t scratch_bytes
    cdef PyThread_type_lock lock

    cdef void divide(self, Py_ssize_t n_items, double item_cost, Py_ssize_t multiple) noexcept
    cdef Py_ssize_t claim(self) noexcept nogil
    cdef void prepare(self, char* scratch) noexcept nogil
    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil


cdef void* allocate(size_t n_bytes) except NULL nogil
cdef void release(void* memory) noexcept nogil
