"""One row's sums over the support vectors, with the very bits that tiles.pyx gives a batch.

There, the queries lie across the vector lanes. Here the support vectors do. A product has the
same terms in the same order either way, and a term that is zero changes nothing.
"""

from libc.math cimport isfinite
from libc.stdint cimport int32_t, int64_t

from ..embedding cimport WM_NOT_FINITE, WM_OK, wm_row, wm_status
from .evaluator cimport CACHE_LINE, Evaluator, entry, is_finite
from .placement cimport Placed, Placement, dot, search
from .rows cimport POLY, RBF, SIGMOID, Rows
from .simd cimport WM_CHAINS, leaves, round_up
from .tiles cimport Terms

import numpy as np

from .tiles import REMOTE_SIZE


cdef object aligned_zeros(Py_ssize_t count):
    """At least `count` float64 zeros that start on a cache line."""
    array = np.zeros(count + CACHE_LINE)
    cdef double[::1] view = array
    return array[(CACHE_LINE - <size_t>&view[0] % CACHE_LINE) // sizeof(double):]


cdef class Chains:
    """The groups of some `Terms`, each a chain of multiply-adds, in bundles of equal length.

    `slabs` holds each Terms after the first row that it covers.
    """

    cdef Py_ssize_t n_groups, n_bundles
    cdef double[::1] coef
    cdef int32_t[::1] places
    cdef const int64_t[::1] bounds
    cdef const Py_ssize_t[::1] ranks, outputs

    def __init__(self, list slabs):
        cdef Terms terms
        cdef Py_ssize_t origin, tile, group, e, at, first, count = 0
        for _, terms in slabs:
            self.n_groups += terms.tile_groups[terms.n_tiles]
        self.n_bundles = self.n_groups // WM_CHAINS + 1
        cdef unsigned char[::1] lengths = np.zeros(self.n_bundles * WM_CHAINS, np.uint8)
        cdef Py_ssize_t[::1] outputs = np.empty(self.n_groups, np.intp)
        for _, terms in slabs:
            for group in range(terms.tile_groups[terms.n_tiles]):
                lengths[count] = terms.group_starts[group + 1] - terms.group_starts[group]
                outputs[count] = terms.group_outputs[group]
                count += 1
        order = np.argsort(np.asarray(lengths), kind="stable")
        ranks, bounds = np.empty_like(order), np.zeros(self.n_bundles + 1, np.int64)
        ranks[order] = np.arange(len(order))
        bounds[1:] = np.asarray(lengths)[order[WM_CHAINS - 1::WM_CHAINS]]
        self.ranks, self.outputs, self.bounds = ranks, outputs, bounds.cumsum() * WM_CHAINS
        self.coef = np.zeros(self.bounds[self.n_bundles] + 1)
        self.places = np.zeros(self.coef.shape[0], np.int32)
        count = 0
        for origin, terms in slabs:
            for tile in range(terms.n_tiles):
                first = origin + terms.tile_starts[tile]
                for group in range(terms.tile_groups[tile], terms.tile_groups[tile + 1]):
                    at = self.bounds[self.ranks[count] // WM_CHAINS] + self.ranks[count] % WM_CHAINS
                    for e in range(terms.group_starts[group], terms.group_starts[group + 1]):
                        self.coef[at] = (<double*>terms.coef)[e]
                        self.places[at] = first + terms.places[e]
                        at += WM_CHAINS
                    count += 1

    cdef void add(self, const double* kernel, double* totals, double* sums) noexcept nogil:
        cdef Py_ssize_t group
        leaves(True).chains(
            &self.coef[0], &self.places[0], &self.bounds[0], self.n_bundles, kernel, totals)
        for group in range(self.n_groups):
            sums[self.outputs[group]] += totals[self.ranks[group]]


cdef class Panels:
    """Dense rows, transposed `width` at a time."""

    cdef Py_ssize_t n_rows, depth, width
    cdef double[::1] lines, offsets

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t depth):
        self.n_rows, self.depth, self.width = n_rows, depth, leaves(True).width
        self.lines = aligned_zeros(round_up(n_rows, self.width) * depth)
        self.offsets = aligned_zeros(round_up(n_rows, self.width))

    cdef void put(self, Py_ssize_t row, const double* values, double offset) noexcept nogil:
        cdef Py_ssize_t f, lane = row % self.width
        for f in range(self.depth):
            self.lines[(row - lane) * self.depth + f * self.width + lane] = values[f]
        self.offsets[row] = offset

    cdef void multiply(self, const double* values, double offset, double* out) noexcept nogil:
        """out[i] = offset + row i's offset + values . row i, up to a multiple of `width`."""
        cdef Py_ssize_t start = 0
        while start < self.n_rows:
            leaves(True).dense_product(
                values, self.depth, 1, self.depth, &self.lines[start * self.depth], self.width,
                &offset, &self.offsets[start], out + start, self.width)
            start += self.width


cdef class Postings:
    """Sparse rows, listed under each feature that they have."""

    cdef Py_ssize_t n_padded
    cdef int64_t[::1] starts
    cdef int32_t[::1] owners
    cdef double[::1] values, offsets

    def __init__(self, Rows rows not None):
        cdef Py_ssize_t row, e, at
        self.n_padded = round_up(rows.n_rows, leaves(True).width)
        self.offsets = np.append(rows.offsets, np.zeros(self.n_padded - rows.n_rows))
        counts = np.zeros(rows.n_features + 1, np.int64)
        self.starts = counts
        for e in range(rows.table.n_entries):
            self.starts[rows.table.indices[e]] += 1
        counts.cumsum(out=counts)
        self.owners = np.empty(rows.table.n_entries + 1, np.int32)
        self.values = np.empty(rows.table.n_entries + 1)
        # Each list is filled from its end, which leaves `starts` at its start.
        for row in range(rows.n_rows - 1, -1, -1):
            for e in range(rows.table.indptr[row], rows.table.indptr[row + 1]):
                at = self.starts[rows.table.indices[e]] - 1
                self.starts[rows.table.indices[e]] = at
                self.owners[at], self.values[at] = row, rows.table.data64[e]

    cdef void multiply(self, const Placed* placed, double offset, double* out) noexcept nogil:
        cdef Py_ssize_t e, start
        for e in range(self.n_padded):
            out[e] = self.offsets[e] + offset
        for e in range(placed.count):
            start = self.starts[placed.features[e]]
            leaves(True).scatter(placed.values[e], &self.values[start], &self.owners[start],
                                 self.starts[placed.features[e] + 1] - start, out)


cdef class Weighing(Evaluator):
    """Sums of coefficients times kernel values, which a subclass writes at `kernel_at`."""

    cdef Chains chains
    cdef Py_ssize_t n_padded
    cdef size_t kernel_at, totals_at

    def __init__(self, shape, Py_ssize_t n_rows, list slabs):
        Evaluator.__init__(self, *shape)
        self.chains, self.n_padded = Chains(slabs), round_up(n_rows, leaves(True).width)
        self.kernel_at = self.reserve(self.n_padded * sizeof(double))
        self.totals_at = self.reserve(self.chains.n_bundles * WM_CHAINS * sizeof(double))
        self.cost += self.chains.coef.shape[0] + 3 * self.chains.n_groups

    cdef wm_status weigh(self, char* scratch, double* sums) noexcept nogil:
        self.chains.add(
            <double*>(scratch + self.kernel_at), <double*>(scratch + self.totals_at), sums)
        return WM_OK


cdef class GivenSums(Weighing):
    """A row holds kernel values: that of support vector i is its feature `columns[i]`."""

    cdef const Py_ssize_t[::1] columns

    def __init__(self, shape, columns, list slabs):
        Weighing.__init__(self, shape, len(columns), slabs)
        self.columns = columns
        self.cost += 2 * len(columns)

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        cdef double* kernel = <double*>(scratch + self.kernel_at)
        cdef Py_ssize_t i, e, count = row.count
        if not is_finite(row):
            return WM_NOT_FINITE
        for i in range(self.columns.shape[0]):
            if row.is_sparse:
                e = search(row.features, 0, count, self.columns[i])
                kernel[i] = entry(row, e) if e < count and row.features[e] == self.columns[i] else 0
            else:
                kernel[i] = entry(row, self.columns[i])
        return self.weigh(scratch, sums)


cpdef double product_cost(Rows rows):
    """Roughly the cycles for the products of `rows` with one row that is like them."""
    if not rows.sparse:
        return rows.n_rows * (1 + rows.n_features * (0.25 if rows.table.n_entries < 2**15 else 0.4))
    counts = np.bincount(rows.table.indices).astype(np.float64)
    return rows.n_rows + 20 * rows.mean_length + 1.7 * (counts * counts).sum() / max(rows.n_rows, 1)


cdef class KernelSums(Weighing):
    """A built-in kernel over the support vectors `rows`."""

    cdef Rows rows
    cdef Placement placement
    cdef Panels panels
    cdef Postings postings
    cdef const Py_ssize_t[::1] remote
    cdef size_t placed_at, buffer_at

    def __init__(self, shape, Placement placement not None, Rows rows not None, list slabs):
        Weighing.__init__(self, shape, rows.n_rows, slabs)
        self.rows, self.placement = rows, placement
        self.remote = np.flatnonzero((rows.sizes > REMOTE_SIZE[True]) & (rows.form == RBF))
        self.placed_at = self.reserve(placement.scratch_bytes)
        self.buffer_at = self.reserve(rows.table.longest * sizeof(double))
        self.cost += product_cost(rows) + 2 * rows.n_rows
        if rows.sparse:
            self.postings = Postings(rows)
            return
        self.panels = Panels(rows.n_rows, rows.n_features)
        cdef double[::1] buffer = np.empty(rows.n_features)
        cdef const double* values
        cdef const int32_t* features
        cdef Py_ssize_t row
        for row in range(rows.n_rows):
            rows.read(row, &buffer[0], &values, &features)
            self.panels.put(row, values, rows.offset[row])

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        cdef double* kernel = <double*>(scratch + self.kernel_at)
        cdef Placed placed = self.placement.place(row, scratch + self.placed_at)
        cdef double offset = self.placement.offset(&placed)
        if not isfinite(offset) and not is_finite(row):
            return WM_NOT_FINITE
        if self.rows.sparse:
            self.postings.multiply(&placed, offset, kernel)
        else:
            self.panels.multiply(placed.values, offset, kernel)
        if self.rows.form == RBF:
            self.redo_remote(&placed, <double*>(scratch + self.buffer_at), kernel)
            leaves(True).exp2(kernel, self.n_padded)
        elif self.rows.form == POLY:
            leaves(True).power(kernel, self.n_padded, self.rows.degree)
        elif self.rows.form == SIGMOID:
            leaves(True).tanh(kernel, self.n_padded)
        return self.weigh(scratch, sums)

    cdef void redo_remote(self, const Placed* placed, double* buffer,
                          double* exponents) noexcept nogil:
        """As in tiles.pyx: where cancellation could matter, work from the differences."""
        cdef double slack = (self.rows.table.longest + 3) * 2.0**-53
        cdef Placed own
        cdef Py_ssize_t i, row
        for i in range(self.remote.shape[0]):
            row = self.remote[i]
            if not exponents[row] < -100 - slack * 5 * self.rows.size[row]:
                own.count = self.rows.read(
                    row, buffer, <const double**>&own.values, <const int32_t**>&own.features)
                exponents[row] = -squared_distance(&own, placed) / 2


cdef double squared_distance(const Placed* a, const Placed* b) noexcept nogil:
    cdef Py_ssize_t i = 0, j = 0
    cdef double total = 0, difference
    while i < a.count or j < b.count:
        if a.features == NULL or (i < a.count and j < b.count and a.features[i] == b.features[j]):
            difference, i, j = a.values[i] - b.values[j], i + 1, j + 1
        elif j == b.count or (i < a.count and a.features[i] < b.features[j]):
            difference, i = a.values[i], i + 1
        else:
            difference, j = b.values[j], j + 1
        total += difference * difference
    return total


cdef class Hyperplanes(Evaluator):
    """The linear kernel: sum p is weights[p] . the placed row + constants[p]."""

    cdef Placement placement
    cdef Panels panels
    cdef const double[:, ::1] weights
    cdef const double[::1] constants
    cdef bint few
    cdef size_t placed_at, products_at

    def __init__(self, shape, Placement placement not None, weights, constants, double length):
        Evaluator.__init__(self, *shape)
        self.placement, self.constants = placement, constants
        self.placed_at = self.reserve(placement.scratch_bytes)
        self.cost += length * (2 + self.n_values / 4.0)
        # With more, the sums lie across the vector lanes.
        self.few = self.n_values <= 3
        self.weights = np.ascontiguousarray(
            weights.T if placement.sparse and not self.few else weights)
        cdef Py_ssize_t pair
        if not (self.few or placement.sparse):
            self.panels = Panels(self.n_values, placement.width)
            self.products_at = self.reserve(self.panels.offsets.shape[0] * sizeof(double))
            for pair in range(self.n_values):
                self.panels.put(pair, &self.weights[pair, 0], 0)

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        cdef Placed placed = self.placement.place(row, scratch + self.placed_at)
        cdef const double* products = sums
        cdef Py_ssize_t pair, e
        if self.few:
            for pair in range(self.n_values):
                sums[pair] = dot(&placed, &self.weights[pair, 0])
        elif self.placement.sparse:
            for e in range(placed.count):
                leaves(True).axpy(
                    placed.values[e], &self.weights[placed.features[e], 0], sums, self.n_values)
        else:
            products = <double*>(scratch + self.products_at)
            self.panels.multiply(placed.values, 0, <double*>products)
        for pair in range(self.n_values):
            sums[pair] = products[pair] + self.constants[pair]
        return WM_OK


def fold(Rows rows not None, const double[:, :] coef, const Py_ssize_t[::1] segments,
         const Py_ssize_t[:, ::1] outputs, Py_ssize_t n_outputs):
    """For each sum of an `Expansion`: its rows times their coefficients, added up; the total of
    those coefficients; and the total of their magnitudes."""
    arrays = np.zeros((n_outputs, rows.n_features)), np.zeros(n_outputs), np.zeros(n_outputs)
    cdef double[:, ::1] weights = arrays[0]
    cdef double[::1] totals = arrays[1], sizes = arrays[2]
    cdef double[::1] buffer = np.empty(rows.table.longest + 1)
    cdef Py_ssize_t segment, line, row, output
    with nogil:
        for segment in range(outputs.shape[0]):
            for line in range(outputs.shape[1]):
                output = outputs[segment, line]
                for row in range(segments[segment], segments[segment + 1]):
                    if coef[line, row] != 0:
                        rows.add_to(row, coef[line, row], &weights[output, 0], &buffer[0])
                        totals[output] += coef[line, row]
                        sizes[output] += abs(coef[line, row])
    return arrays
