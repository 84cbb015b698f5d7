"""One row's sums over the support vectors, with the very bits that tiles.pyx gives a batch."""

from libc.math cimport fabs, isfinite
from libc.stdint cimport int32_t, int64_t

from widemargin.embedding cimport WM_NOT_FINITE, WM_OK, wm_row, wm_status
from widemargin.engine.gram.packs cimport Terms
from widemargin.engine.rows.entries cimport Query, negligible_exponent
from widemargin.engine.rows.products cimport Products, products_of
from widemargin.engine.rows.rows cimport Rows
from widemargin.engine.runtime.costs cimport given_sums_cost
from widemargin.engine.runtime.simd cimport WM_CHAINS, leaves, round_up
from .evaluator cimport Evaluator, check_layout, entry, is_finite
from .query_row cimport QueryTransform, search

import numpy as np

from widemargin.engine.gram.packs import FAR_SIZE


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
        self.cost += given_sums_cost(len(columns), self.chains.coef.shape[0], self.chains.n_groups)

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


cdef class KernelSums(Weighing):
    """A built-in kernel over the support vectors `rows`."""

    cdef Rows rows
    cdef QueryTransform transform
    cdef Products products
    cdef const Py_ssize_t[::1] far
    cdef size_t query_at, buffer_at

    def __init__(self, shape, QueryTransform transform not None, Rows rows not None, list slabs,
                 double cost):
        Weighing.__init__(self, shape, rows.n_rows, slabs)
        self.rows, self.transform, self.products = rows, transform, products_of(rows, True)
        self.far = np.flatnonzero((rows.sizes > FAR_SIZE[True]) & rows.redoes_far_rows)
        self.query_at = self.reserve(transform.scratch_bytes)
        self.buffer_at = self.reserve(rows.raw.longest * sizeof(double))
        self.cost = cost

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        cdef double* kernel = <double*>(scratch + self.kernel_at)
        cdef Query query = self.transform.apply(row, scratch + self.query_at)
        cdef double offset = self.transform.offset(&query)
        if not isfinite(offset) and not is_finite(row):
            return WM_NOT_FINITE
        self.products.multiply(&query, offset, kernel)
        if self.rows.redoes_far_rows:
            self.redo_far(&query, <double*>(scratch + self.buffer_at), kernel)
        self.rows.apply_map(kernel, 1, self.n_padded, &offset, self.products.offsets, True)
        return self.weigh(scratch, sums)

    cdef void redo_far(self, const Query* query, double* buffer,
                       double* exponents) noexcept nogil:
        """Where cancellation could matter, work from the differences."""
        cdef Py_ssize_t i, row, longest = self.rows.table.longest
        for i in range(self.far.shape[0]):
            row = self.far[i]
            if not exponents[row] < negligible_exponent(self.rows.size[row], longest, True):
                exponents[row] = self.rows.exponent(
                    row, query.raw, query.raw_features, query.raw_count, buffer)


cdef class Screen(Evaluator):
    """Chooses in float32 for one sum with a relative error bound, and leaves the rest to `exact`.

    The sum is off by at most max(1, size / typical) * (noise . kernel values + floor), as
    gram/rounding.pyx shows.
    """

    cdef KernelSums exact
    cdef Products products
    cdef const float[::1] coef, noise
    cdef double typical, floor, largest_size
    cdef size_t kernel_at, query_at

    def __init__(self, KernelSums exact not None, coef, noise, double typical, double floor,
                 double cost):
        Evaluator.__init__(self, exact.n_features, exact.n_classes, exact.intercept)
        self.exact, self.products = exact, products_of(exact.rows, False)
        self.typical, self.floor, self.cost = typical, floor, cost
        # Up to this size, a row is too far from any far support vector for it to matter.
        self.largest_size = FAR_SIZE[False] / 4
        padded = np.zeros((2, self.products.n_padded), np.float32)
        padded[:, :len(coef)] = coef, noise
        self.coef, self.noise = padded
        self.kernel_at = self.reserve(self.products.n_padded * sizeof(float))
        self.query_at = self.reserve(exact.transform.scratch_bytes)
        self.scratch_bytes = max(self.scratch_bytes, exact.scratch_bytes)

    cdef wm_status add_sums(self, const wm_row* row, char* scratch, double* sums) noexcept nogil:
        return self.exact.add_sums(row, scratch, sums)

    cdef wm_status choose(self, const wm_row* row, char* scratch,
                          Py_ssize_t* winner) noexcept nogil:
        if check_layout(row, self.n_features) == WM_OK:
            winner[0] = self.sure_winner(row, scratch)
            if winner[0] >= 0:
                return WM_OK
        return self.exact.choose(row, scratch, winner)

    cdef Py_ssize_t sure_winner(self, const wm_row* row, char* scratch) noexcept nogil:
        cdef Query query = self.exact.transform.apply(row, scratch + self.query_at)
        cdef double offset = self.exact.transform.offset(&query), size = -2 * offset
        if not size <= self.largest_size:
            return -1
        cdef float* kernel = <float*>(scratch + self.kernel_at)
        self.products.multiply(&query, offset, kernel)
        cdef double value = self.intercept[0], noise = self.floor
        cdef float narrow_offset = <float>offset
        cdef Py_ssize_t start = 0, count
        while start < self.products.n_padded:
            # This gives each of the dot product's running sums 32 terms, which the bound allows.
            count = min(16 * <Py_ssize_t>leaves(False).width, self.products.n_padded - start)
            self.exact.rows.apply_map(kernel + start, 1, count, &narrow_offset,
                                      <float*>self.products.offsets + start, False)
            value += leaves(False).dot(&self.coef[start], kernel + start, count)
            noise += leaves(False).dot(&self.noise[start], kernel + start, count)
            start += count
        return value > 0 if fabs(value) > max(size / self.typical, 1.0) * noise else -1
