"""The products of one row with many, which are laid out once to lie across the vector lanes.

gram/tiles.pyx puts the queries across the lanes instead. A product has the same terms in the same
order either way, and a term that is zero changes nothing, so the float64 bits are the same.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from widemargin.engine.runtime.jobs cimport Job, allocate, release
from widemargin.engine.runtime.simd cimport leaves, round_up
from .entries cimport put_in_panel

import numpy as np

from widemargin.engine.runtime import costs

cdef enum:
    # A pass over a whole line beats a list of rows by the number of lanes, up to this many. Beyond
    # that it waits for the cache, and more lines would only take memory.
    MOST_LINE_GAIN = 8
    SAMPLED_ENTRIES = 65536  # So many tell how common the features are.


cdef inline void store(void* array, Py_ssize_t index, double value, bint precise) noexcept nogil:
    if precise:
        (<double*>array)[index] = value
    else:
        (<float*>array)[index] = <float>value


cdef char* zeros(size_t n_bytes) except NULL:
    return <char*>memset(allocate(n_bytes), 0, n_bytes)


cdef class Products:
    cdef void lay_out(self, Py_ssize_t n_rows, Py_ssize_t n_lines, bint precise) except *:
        """Make room for the rows' offsets, and for all their values of `n_lines` features."""
        self.leaves, self.precise = leaves(precise), precise
        self.item = sizeof(double) if precise else sizeof(float)
        self.n_padded = round_up(n_rows, self.leaves.width)
        self.offsets = zeros(self.n_padded * self.item)
        self.lines = zeros(self.n_padded * n_lines * self.item)

    def __dealloc__(self):
        release(self.offsets)
        release(self.lines)

    cdef void multiply(self, const Query* query, double offset, void* out) noexcept nogil:
        """out[i] = offset + row i's offset + query . row i, for i < n_padded.

        In float32, the values of `query` may be overwritten.
        """


cdef class Panels(Products):
    """Dense rows, transposed a panel's width at a time."""

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t depth, bint precise):
        self.lay_out(n_rows, depth, precise)
        self.depth = depth

    cdef void put(self, Py_ssize_t row, const double* values, double offset) noexcept nogil:
        cdef Py_ssize_t width = self.leaves.width, lane = row % width
        cdef Py_ssize_t column = (row - lane) * self.depth + lane
        if self.precise:
            put_in_panel(values, NULL, self.depth, NULL, <double*>self.lines + column, width)
        else:
            put_in_panel(values, NULL, self.depth, NULL, <float*>self.lines + column, width)
        store(self.offsets, row, offset, self.precise)

    cdef void multiply(self, const Query* query, double offset, void* out) noexcept nogil:
        cdef Py_ssize_t f, start = 0, width = self.leaves.width
        cdef float narrow_offset = <float>offset, narrow
        cdef const void* row_start = <void*>&offset if self.precise else <void*>&narrow_offset
        for f in range(0 if self.precise else self.depth):
            narrow = <float>query.values[f]
            memcpy(<char*>query.values + f * sizeof(float), &narrow, sizeof(float))
        while start < self.n_padded * self.item:
            self.leaves.dense_product(
                query.values, self.depth, 1, self.depth, self.lines + start * self.depth, width,
                row_start, self.offsets + start, <char*>out + start, width)
            start += width * self.item


cdef object are_common(counts, Py_ssize_t n_rows, bint precise):
    """The features for which a pass over every row is quicker than one over those that have it."""
    return counts * min(<int>leaves(precise).lanes, MOST_LINE_GAIN) > n_rows


cdef class Postings(Products):
    """Sparse rows, listed under each feature that they have. A common feature has a whole line."""

    cdef const int32_t[::1] line_of
    cdef int64_t[::1] starts
    cdef int32_t* owners
    cdef char* values

    def __init__(self, Rows rows not None, const Py_ssize_t[::1] index, bint precise):
        """Of the rows `index`."""
        counts = np.zeros(rows.n_features + 1, np.int64)
        cdef int64_t[::1] counted = counts
        cdef Py_ssize_t place, row, e, feature, line, n_rows = index.shape[0]
        for place in range(n_rows):
            for e in range(rows.table.indptr[index[place]], rows.table.indptr[index[place] + 1]):
                counted[rows.table.indices[e]] += 1
        common = are_common(counts, n_rows, precise)
        self.lay_out(n_rows, np.count_nonzero(common), precise)
        self.line_of = np.where(common, common.cumsum() - 1, -1).astype(np.int32)
        self.starts = np.where(common, 0, counts).cumsum(dtype=np.int64)
        self.owners = <int32_t*>allocate(self.starts[rows.n_features] * sizeof(int32_t))
        self.values = <char*>allocate(self.starts[rows.n_features] * self.item)
        # Each list is filled from its end, which leaves `starts` at its start.
        for place in range(n_rows - 1, -1, -1):
            row = index[place]
            store(self.offsets, place, rows.offset[row], precise)
            for e in range(rows.table.indptr[row], rows.table.indptr[row + 1]):
                feature = rows.table.indices[e]
                line = self.line_of[feature]
                if line >= 0:
                    store(self.lines, line * self.n_padded + place, rows.table.data64[e], precise)
                else:
                    self.starts[feature] -= 1
                    self.owners[self.starts[feature]] = place
                    store(self.values, self.starts[feature], rows.table.data64[e], precise)

    def __dealloc__(self):
        release(self.owners)
        release(self.values)

    cdef void multiply(self, const Query* query, double offset, void* out) noexcept nogil:
        cdef Py_ssize_t e, start, feature, line, count = self.n_padded
        cdef const char* offsets = self.offsets
        if self.precise:
            for e in range(count):
                (<double*>out)[e] = (<double*>offsets)[e] + offset
        else:
            for e in range(count):
                (<float*>out)[e] = (<float*>offsets)[e] + <float>offset
        for e in range(query.count):
            feature = query.features[e]
            line, start = self.line_of[feature], self.starts[feature]
            if line >= 0:
                self.leaves.axpy(
                    query.values[e], self.lines + line * count * self.item, out, count)
            else:
                self.leaves.scatter(query.values[e], self.values + start * self.item,
                                    self.owners + start, self.starts[feature + 1] - start, out)


cdef class StoringLines(Job):
    """out[places[i]] = the kernel values of row index[i] with the rows of float32 `postings`.

    No row may be far, and the rows of `out` must be padded to whole panels.
    """

    cdef Rows rows
    cdef Postings postings
    cdef const Py_ssize_t[::1] index, places
    cdef float[:, :] out

    def __init__(self, Rows rows not None, index, Postings postings not None, out, places,
                 double value_cost):
        self.rows, self.index, self.postings = rows, index, postings
        self.out, self.places = out, places
        self.scratch_bytes = postings.n_padded * sizeof(float)
        self.divide(len(index), value_cost * postings.n_padded, 1)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef Query query
        cdef float offset
        cdef float* line = <float*>scratch
        for i in range(start, stop):
            row = self.index[i]
            query.count = self.rows.read(
                row, NULL, <const double**>&query.values, <const int32_t**>&query.features)
            offset = <float>self.rows.offset[row]
            self.postings.multiply(&query, offset, line)
            self.rows.apply_map(
                line, 1, self.postings.n_padded, &offset, self.postings.offsets, False)
            memcpy(&self.out[self.places[i], 0], line, self.scratch_bytes)


cdef Products products_of(Rows rows, bint precise):
    if rows.sparse:
        return Postings(rows, np.arange(rows.n_rows), precise)
    cdef Panels panels = Panels(rows.n_rows, rows.n_features, precise)
    cdef double[::1] buffer = np.empty(rows.n_features)
    cdef const double* values
    cdef const int32_t* features
    cdef Py_ssize_t row
    for row in range(rows.n_rows):
        rows.read(row, &buffer[0], &values, &features)
        panels.put(row, values, rows.offset[row])
    return panels


def product_cost(Rows rows not None, bint precise):
    """Roughly the cycles for the products of `rows` with a row like them."""
    if not rows.sparse:
        return costs.dense_products_cost(rows.n_rows, rows.n_features, precise)
    step = 1 + rows.table.n_entries // SAMPLED_ENTRIES
    counts = np.bincount(rows.table.indices[::step])
    counts = step * counts[counts > 0]
    line = costs.line_cost(rows.n_rows, precise)
    each = np.where(are_common(counts, rows.n_rows, precise), line, costs.POSTING_COST * counts)
    # The query has each feature with a chance of counts / n_rows. The offsets are one more line.
    return line + float(((each + costs.FEATURE_LOOKUP_COST) * counts).sum()) / max(rows.n_rows, 1)
