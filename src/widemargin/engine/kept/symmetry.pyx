"""Compares a user's kernel matrix with its transpose."""

from cython cimport floating
from libc.math cimport fabs

import numpy as np

from widemargin.engine.runtime.costs cimport STORED_COPY_COST
from widemargin.engine.runtime.simd cimport leaves
from .reading cimport Reading

cdef enum:
    BAND = 128  # the rows that are compared with their columns at a time


cdef class Inspecting(Reading):
    cdef double[:, ::1] out

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        while start < stop:
            if self.is_wide:
                inspect_band(self, &self.wide[0, 0], self.wide.strides[0] // 8, start, scratch)
            else:
                inspect_band(self, &self.narrow[0, 0], self.narrow.strides[0] // 4, start, scratch)
            start += BAND


cdef void inspect_band(Inspecting job, const floating* matrix, Py_ssize_t stride, Py_ssize_t start,
                       char* scratch) noexcept nogil:
    cdef Py_ssize_t i, first = 0, count, size = job.n_items, height = min(BAND, size - start)
    cdef floating* mirrored = <floating*>scratch
    cdef const floating* line
    while first < size:
        count = min(BAND, size - first)
        if first >= start:
            for i in range(count):
                line = matrix + (first + i) * stride + start
                leaves(False).fetch(line, height * sizeof(floating))
            leaves(floating is double).transpose(
                matrix + first * stride + start, stride, count, height, mirrored, BAND, False)
        for i in range(height):
            line = matrix + (start + i) * stride + first
            job.out[0, start + i] = farthest(line, <floating*>NULL, count, job.out[0, start + i])
            if first >= start:
                job.out[1, start + i] = farthest(
                    line, mirrored + i * BAND, count, job.out[1, start + i])
        first += BAND


cdef inline double farthest(const floating* values, const floating* others, Py_ssize_t count,
                            double least) noexcept nogil:
    """The largest of `least` and |values - others|. NULL stands for zeros."""
    cdef Py_ssize_t j
    cdef double distance
    for j in range(count):
        distance = fabs(values[j] - (others[j] if others != NULL else 0))
        if distance > least:  # This is seldom so, and the CPU runs ahead.
            least = distance
    return least


def inspect(matrix, team):
    """Two numbers for each row of a square matrix: the size of its largest value, and the most
    that it differs from its column. A difference may be listed under only one of its two rows."""
    cdef Inspecting job = Inspecting()
    job.open(matrix, None, None)
    job.out = out = np.zeros((2, len(matrix)))
    job.scratch_bytes = BAND * BAND * sizeof(double)
    job.divide(len(matrix), STORED_COPY_COST * len(matrix), BAND)
    team.run(job)
    return out
