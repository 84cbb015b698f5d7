"""Compiled work that any number of threads can share, and that Ctrl-C can end."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)
from libc.stdlib cimport free, malloc

from .costs cimport JOB_KEEPS_GIL_COST, POLL_COST, TASK_COST

cdef enum:
    CACHE_LINE = 64


class Stopped(Exception):
    """Another thread of the same team has failed or been interrupted."""


cdef class Stop:
    """Tells the threads of a team to give up."""

    def set(self):
        self.raised = True

    def check(self):
        self.poll()

    cdef int poll(self) except -1 nogil:
        with gil:
            PyErr_CheckSignals()
            if self.raised:
                raise Stopped
        return 0

    cdef double poll_after(self, double cost) except -1 nogil:
        """Poll if `cost`, the work since the last poll, is enough. Returns what then stands."""
        return cost if cost < POLL_COST else self.poll()


cdef class Job:
    """A range of items, in tasks that threads claim in turn.

    An item's result must not depend on which thread ran it, or on what that thread ran before.
    """

    def __cinit__(self):
        self.lock = PyThread_allocate_lock()
        if self.lock == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.lock != NULL:
            PyThread_free_lock(self.lock)

    cdef void divide(self, Py_ssize_t n_items, double item_cost, Py_ssize_t multiple) noexcept:
        self.n_items = n_items
        self.cost = n_items * item_cost
        self.items_per_task = multiple * (1 + <Py_ssize_t>(TASK_COST / (multiple * item_cost + 1)))
        self.n_tasks = (n_items + self.items_per_task - 1) // self.items_per_task

    cdef Py_ssize_t claim(self) noexcept nogil:
        """The first item of a task that no thread has; `n_items` or more if there is none."""
        PyThread_acquire_lock(self.lock, WAIT_LOCK)
        cdef Py_ssize_t start = self.next_task * self.items_per_task
        self.next_task += 1
        PyThread_release_lock(self.lock)
        return start

    cdef void prepare(self, char* scratch) noexcept nogil:
        pass

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        pass

    def finish(self, Stop stop not None):
        """Run every task on this thread."""
        if self.cost > JOB_KEEPS_GIL_COST:
            return self.work(stop)
        # Taking the GIL back from another thread would cost more than this job does.
        cdef char* scratch = <char*>allocate(self.scratch_bytes)
        self.prepare(scratch)
        cdef Py_ssize_t task
        for task in range(self.n_tasks):
            self.run(task * self.items_per_task,
                     min((task + 1) * self.items_per_task, self.n_items), scratch)
        release(scratch)

    def work(self, Stop stop not None):
        """Run tasks until none is left."""
        if self.next_task >= self.n_tasks:
            return
        cdef char* scratch = <char*>allocate(self.scratch_bytes)
        cdef double unpolled = 0
        cdef Py_ssize_t start
        try:
            with nogil:
                self.prepare(scratch)
                start = self.claim()
                while start < self.n_items:
                    self.run(start, min(start + self.items_per_task, self.n_items), scratch)
                    unpolled = stop.poll_after(unpolled + self.cost / self.n_tasks)
                    start = self.claim()
        finally:
            release(scratch)


cdef void* allocate(size_t n_bytes) except NULL nogil:
    """Uninitialised memory that starts on a cache line. The byte before it holds the padding."""
    cdef unsigned char* memory = <unsigned char*>malloc(n_bytes + CACHE_LINE)
    if memory == NULL:
        with gil:
            raise MemoryError(f"Could not allocate {n_bytes:,} bytes. Lower `memory` or `threads`.")
    cdef unsigned char padding = CACHE_LINE - <size_t>memory % CACHE_LINE
    memory[padding - 1] = padding
    return memory + padding


cdef void release(void* memory) noexcept nogil:
    if memory != NULL:
        free(<unsigned char*>memory - (<unsigned char*>memory - 1)[0])
