"""Passes over the input: hashes, equal rows, column moments and compression."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from widemargin.engine.runtime.costs cimport scan_cost
from widemargin.engine.runtime.jobs cimport Job
from .entries cimport centre_and_scale, keep_off_centre
from .table cimport Table

from widemargin.core.arrays import Csr


cdef inline uint64_t mix(uint64_t bits) noexcept nogil:
    # The SplitMix64 finaliser.
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t hashable_bits(double value) noexcept nogil:
    cdef uint64_t bits
    value += 0.0  # turns -0.0 into 0.0
    memcpy(&bits, &value, sizeof(bits))
    return bits ^ (bits >> 32)


cdef inline uint64_t salt(Py_ssize_t feature) noexcept nogil:
    return mix(feature + 0x9E3779B97F4A7C15ULL) | 1


cdef class Scan(Job):
    """A job over the rows of a table."""

    cdef Table table

    cdef void cover(self, Table table, Py_ssize_t n_items, Py_ssize_t multiple) noexcept:
        self.table = table
        self.scratch_bytes = table.longest * sizeof(double)
        self.divide(n_items, scan_cost(<double>table.n_entries / max(table.n_rows, 1)), multiple)


cdef class Hashing(Scan):
    cdef const double[::1] targets
    cdef uint64_t[::1] salts, hashes

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t row, e, count
        cdef uint64_t total
        for row in range(start, stop):
            count = self.table.read(row, <double*>scratch, &values, &features)
            total = mix(hashable_bits(self.targets[row]))
            if features == NULL:
                for e in range(count):
                    total += hashable_bits(values[e]) * self.salts[e]
            else:
                for e in range(count):
                    total += hashable_bits(values[e]) * salt(features[e])
            self.hashes[row] = mix(total)


def hash_rows(Table table not None, targets, team):
    """A hash of each row with its target. Zeros add nothing, so the layout does not matter."""
    cdef Hashing job = Hashing()
    cdef Py_ssize_t feature
    job.cover(table, table.n_rows, 1)
    job.targets = targets
    job.hashes = hashes = np.empty(table.n_rows, np.uint64)
    if not table.sparse:
        job.salts = np.empty(table.n_features, np.uint64)
        for feature in range(table.n_features):
            job.salts[feature] = salt(feature)
    team.run(job)
    return hashes


def first_of_equals(Table table not None, const double[::1] targets, const uint64_t[::1] hashes,
                    const Py_ssize_t[::1] order):
    """For each row in `order`, whether it or its target differs from the one before."""
    result = np.ones(order.shape[0], np.bool_)
    cdef uint8_t[::1] differs = result.view(np.uint8)
    cdef double[:, ::1] buffers = np.empty((2, table.longest + 1))
    cdef const double* values[2]
    cdef const int32_t* features[2]
    cdef Py_ssize_t place, e, count, row, before
    cdef bint same
    with nogil:
        for place in range(1, order.shape[0]):
            row, before = order[place], order[place - 1]
            if hashes[row] != hashes[before] or targets[row] != targets[before]:
                continue
            count = table.read(row, &buffers[0, 0], &values[0], &features[0])
            same = count == table.read(before, &buffers[1, 0], &values[1], &features[1])
            for e in range(count if same else 0):
                same &= values[0][e] == values[1][e]
                if table.sparse:
                    same &= features[0][e] == features[1][e]
            differs[place] = not same
    return result


cdef class Moments(Scan):
    cdef const Py_ssize_t[::1] order
    cdef const double[::1] weights, centre
    cdef double[:, :, ::1] sums

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t task = start // self.items_per_task, place, e, count, feature
        cdef double* first = &self.sums[task, 0, 0]
        cdef double* second = &self.sums[task, 1, 0]
        cdef double* present = &self.sums[task, 2, 0]
        cdef const double* centre = &self.centre[0]
        cdef const double* values
        cdef const int32_t* features
        cdef double weight, value
        for place in range(start, stop):
            count = self.table.read(self.order[place], <double*>scratch, &values, &features)
            weight = self.weights[place]
            if features == NULL:
                for e in range(count):
                    value = values[e] - centre[e]
                    first[e] += weight * value
                    second[e] += weight * value * value
            else:
                for e in range(count):
                    feature = features[e]
                    value = values[e] - centre[feature]
                    first[feature] += weight * value
                    second[feature] += weight * value * value
                    present[feature] += weight


def column_moments(Table table not None, order, weights, centre, team):
    """The weighted mean and variance of each column over the rows in `order`.

    `centre` holds a value near the middle of each column, which keeps the sums from cancelling.
    """
    cdef Moments job = Moments()
    # Each part has sums of its own, so it needs enough entries in each column to be worth them.
    cdef Py_ssize_t most_parts = 64, part_entries = 4096 * table.n_features
    cdef Py_ssize_t n_parts = max(1, min(most_parts, table.n_entries // part_entries))
    job.cover(table, len(order), len(order) // n_parts + 1)
    job.order, job.weights, job.centre = order, weights, centre
    job.sums = sums = np.zeros((job.n_tasks, 3, table.n_features))
    team.run(job)
    total = weights.sum()
    first, second, present = sums.sum(axis=0) / total
    if table.sparse:
        absent = np.where(present < 1 - 1e-12, 1 - present, 0.0)
        first -= absent * centre
        second += absent * centre * centre
    return centre + first, np.maximum(second - first * first, 0)


cdef class Compressing(Scan):
    """Counts each row's entries off the centre into `indptr`, or, once `filling`, stores them."""

    cdef const Py_ssize_t[::1] order
    cdef const Py_ssize_t[::1] places  # in `order`, as the rows lie in memory
    cdef const int32_t[::1] shifted
    cdef const double[::1] centre, scale
    cdef int64_t[::1] indptr
    cdef int32_t[::1] indices
    cdef double[::1] data
    cdef bint filling

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t room = self.table.longest + self.shifted.shape[0] + 1
        cdef double* kept_values = <double*>scratch + self.table.longest
        cdef int32_t* kept_features = <int32_t*>(kept_values + room)
        cdef const double* centre = &self.centre[0]
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t item, place, e, count, kept, at
        for item in range(start, stop):
            place = self.places[item]
            count = self.table.read(self.order[place], <double*>scratch, &values, &features)
            kept = 0
            if features == NULL and not self.filling:
                for e in range(count):
                    kept += values[e] != centre[e]
            else:
                kept = keep_off_centre(values, features, count, centre, &self.shifted[0],
                                       self.table.n_features, kept_values, kept_features)
            if not self.filling:
                self.indptr[place + 1] = kept
                continue
            at = self.indptr[place]
            kept = min(kept, self.indptr[place + 1] - at)
            if kept:
                memcpy(&self.indices[at], kept_features, kept * sizeof(int32_t))
                centre_and_scale(
                    kept_values, kept_features, kept, centre, &self.scale[0], &self.data[at])


def compress(Table table not None, order, centre, scale, team):
    """(rows[order] - centre) * scale, as a float64 `Csr`."""
    cdef Compressing job = Compressing()
    job.cover(table, len(order), 1)
    job.order, job.centre, job.scale = order, centre, scale
    job.places = np.arange(len(order)) if table.sparse else np.argsort(order)
    job.shifted = np.append(np.flatnonzero(centre), table.n_features).astype(np.int32)
    job.scratch_bytes += (table.longest + job.shifted.shape[0] + 1) * 2 * sizeof(double)
    job.indptr = indptr = np.zeros(len(order) + 1, np.int64)
    team.run(job)
    np.cumsum(indptr, out=indptr)
    job.indices = indices = np.zeros(indptr[len(order)], np.int32)
    job.data = data = np.zeros(len(indices))
    job.filling, job.next_task = True, 0
    team.run(job)
    return Csr(data, indices, indptr, (len(order), table.n_features))
