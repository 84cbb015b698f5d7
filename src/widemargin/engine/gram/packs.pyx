"""The fixed side of a sweep over tiles: its rows in one precision, and their coefficients."""

from cython cimport floating
from libc.string cimport memcpy

import numpy as np

from widemargin.engine.runtime.costs cimport avx2_value_cost, scan_cost
from widemargin.engine.runtime.jobs cimport Job, allocate, release
from widemargin.engine.runtime.simd cimport WM_SLICE, leaves, wm_leaves

FAR_SIZE = far_size(False), far_size(True)

# A line for every feature spares the work of assigning slots, but all must be cleared for each
# panel, of about PANEL_ROWS rows. More than MOST_LINES would not stay in cache.
cdef double MOST_LINES = 4096, PANEL_ROWS = 64
# Slices keep a panel's lines in the first-level cache, but each reloads the tile. That pays only
# if a row has more entries in a slice than this.
cdef double LEAST_SLICE_ENTRIES = 6


cdef bint fills_panel(Rows rows) noexcept nogil:
    """Whether a panel of these rows uses enough features to hold a line for every one."""
    return rows.n_features <= min(MOST_LINES, PANEL_ROWS * (rows.mean_length + 2))


cpdef double value_cost(Rows rows, bint precise) noexcept:
    """Roughly the cycles that one kernel value takes on AVX2.

    The thresholds for caching and storing values are in these units on every target. Scaled to
    AVX-512, they would recompute values of sparse text that are quicker to read. Multiply by
    `vector_scale` for the cycles on this target.
    """
    return avx2_value_cost(rows.mean_length, rows.sparse, not fills_panel(rows), precise)


cdef class Pack:
    """The rows `index`, side by side in one precision.

    Long rows are cut into slices of their features, and stored a slice at a time.
    """

    def __init__(self, Rows rows not None, const Py_ssize_t[::1] index, bint precise, team):
        self.rows, self.index, self.precise, self.n_rows = rows, index, precise, index.shape[0]
        self.n_slices = 1
        cdef double entries_per_slice = rows.mean_length * WM_SLICE / rows.n_features
        if rows.n_features > 2 * WM_SLICE and entries_per_slice > LEAST_SLICE_ENTRIES:
            self.n_slices = (rows.n_features + WM_SLICE - 1) // WM_SLICE
        cdef Py_ssize_t i, n_entries = self.n_rows * rows.n_features
        for i in range(self.n_rows):
            self.any_far |= rows.redoes_far_rows and rows.size[index[i]] > far_size(precise)
        if rows.sparse:
            self.bounds = <int64_t*>allocate((self.n_slices * self.n_rows + 2) * sizeof(int64_t))
            n_entries = count_entries(self)
            self.features = <int32_t*>allocate(n_entries * sizeof(int32_t))
        # NumPy asks for huge pages, which a large pack fills several times faster.
        cdef unsigned char[::1] memory = np.empty(n_entries * item_size(precise) + 1, np.uint8)
        self.memory, self.values = memory, &memory[0]
        self.offsets = allocate(self.n_rows * item_size(precise))
        team.run(Packing(self))

    def __dealloc__(self):
        release(self.offsets)
        release(self.features)
        release(self.bounds)

    cdef void multiply(self, Py_ssize_t start, Py_ssize_t stop, const int32_t* slots,
                       const void* lines, const void* offsets, void* tile) noexcept nogil:
        """The kernel's arguments for the packed rows start:stop against a panel."""
        cdef const wm_leaves* leaf = leaves(self.precise)
        cdef size_t item = item_size(self.precise), depth
        cdef const char* own = <char*>self.offsets + start * item
        cdef Py_ssize_t part
        for part in range(self.n_slices):
            if self.rows.sparse:
                leaf.sparse_product(
                    self.values, self.features, self.bounds + part * self.n_rows + start,
                    stop - start, slots, lines, own, offsets, tile)
            else:
                depth = slice_depth(self, part)
                leaf.dense_product(
                    <char*>self.values + (part * WM_SLICE * self.n_rows + start * depth) * item,
                    depth, stop - start, depth, <char*>lines + part * WM_SLICE * leaf.width * item,
                    leaf.width, own, offsets, tile, leaf.width)
            own = NULL  # The later slices add to the tile, which already has the offsets.


cdef inline Py_ssize_t slice_depth(Pack pack, Py_ssize_t part) noexcept nogil:
    return WM_SLICE if part + 1 < pack.n_slices else pack.rows.n_features - part * WM_SLICE


cdef inline Py_ssize_t slice_end(Pack pack, Py_ssize_t part, const int32_t* features,
                                 Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    if part == pack.n_slices - 1:
        return count
    while start < count and features[start] < (part + 1) * WM_SLICE:
        start += 1
    return start


cdef Py_ssize_t count_entries(Pack pack) noexcept nogil:
    cdef Py_ssize_t i, part, start, stop, first, count
    pack.bounds[0] = 0
    for i in range(pack.n_rows):
        first = pack.rows.table.indptr[pack.index[i]]
        count, stop = pack.rows.table.indptr[pack.index[i] + 1] - first, 0
        for part in range(pack.n_slices):
            start = stop
            if start < count:
                stop = slice_end(pack, part, &pack.rows.table.indices[first], start, count)
            pack.bounds[part * pack.n_rows + i + 1] = stop - start
    for i in range(pack.n_slices * pack.n_rows):
        pack.bounds[i + 1] += pack.bounds[i]
    return pack.bounds[pack.n_slices * pack.n_rows]


cdef class Packing(Job):
    """Fills a pack."""

    cdef Pack pack

    def __init__(self, Pack pack not None):
        self.pack, self.scratch_bytes = pack, pack.rows.table.longest * sizeof(double)
        self.divide(pack.n_rows, scan_cost(pack.rows.mean_length), 1)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(start, stop):
            self.pack.rows.fetch(self.pack.index[min(i + 1, stop - 1)])
            if self.pack.precise:
                pack_row(self.pack, i, <double*>self.pack.values, <double*>scratch)
            else:
                pack_row(self.pack, i, <float*>self.pack.values, <double*>scratch)


cdef void pack_row(Pack pack, Py_ssize_t i, floating* packed, double* buffer) noexcept nogil:
    cdef const double* values
    cdef const int32_t* features
    cdef Py_ssize_t e, part, count, first, row = pack.index[i]
    (<floating*>pack.offsets)[i] = <floating>pack.rows.offset[row]
    if not pack.rows.sparse:
        for part in range(pack.n_slices):
            first, count = part * WM_SLICE, slice_depth(pack, part)
            pack.rows.write(
                row, first, count, packed + first * pack.n_rows + i * count, pack.precise)
        return
    pack.rows.read(row, buffer, &values, &features)
    for part in range(pack.n_slices):
        first = pack.bounds[part * pack.n_rows + i]
        count = pack.bounds[part * pack.n_rows + i + 1] - first
        memcpy(pack.features + first, features, count * sizeof(int32_t))
        for e in range(count):
            packed[first + e] = <floating>values[e]
        values += count
        features += count


cdef class Terms:
    """The nonzero coefficients of sums over a pack, grouped by tile and by the sum they join.

    The pack's rows `segments[s]:segments[s + 1]` join sum `outputs[s, r]` with `coef[r]`.
    """

    def __init__(self, const double[:, :] coef, const Py_ssize_t[::1] segments,
                 const Py_ssize_t[:, ::1] outputs, bint precise):
        cdef Py_ssize_t most_tiles = coef.shape[1] // TILE_ROWS + segments.shape[0]
        cdef Py_ssize_t s, r, i, start, stop, n_groups = 0, n_terms = 0
        for r in range(coef.shape[0]):
            for i in range(coef.shape[1]):
                n_terms += coef[r, i] != 0
        cdef Py_ssize_t most_groups = min(most_tiles * coef.shape[0], n_terms)
        self.tile_starts = <Py_ssize_t*>allocate((most_tiles + 1) * sizeof(Py_ssize_t))
        self.tile_groups = <Py_ssize_t*>allocate((most_tiles + 1) * sizeof(Py_ssize_t))
        self.group_starts = <Py_ssize_t*>allocate((most_groups + 1) * sizeof(Py_ssize_t))
        self.group_outputs = <Py_ssize_t*>allocate(most_groups * sizeof(Py_ssize_t))
        self.places = <int32_t*>allocate(n_terms * sizeof(int32_t))
        self.coef = allocate(n_terms * item_size(precise))
        self.tile_starts[0] = self.tile_groups[0] = self.group_starts[0] = stop = 0
        for s in range(segments.shape[0] - 1):
            while stop < segments[s + 1]:
                start, stop = stop, min(stop + TILE_ROWS, segments[s + 1])
                for r in range(coef.shape[0]):
                    for i in range(start, stop):
                        if coef[r, i] != 0:
                            if precise:
                                (<double*>self.coef)[self.n_terms] = coef[r, i]
                            else:
                                (<float*>self.coef)[self.n_terms] = <float>coef[r, i]
                            self.places[self.n_terms] = i - start
                            self.n_terms += 1
                    if self.n_terms > self.group_starts[n_groups]:
                        self.group_outputs[n_groups] = outputs[s, r]
                        n_groups += 1
                        self.group_starts[n_groups] = self.n_terms
                self.n_tiles += 1
                self.tile_starts[self.n_tiles], self.tile_groups[self.n_tiles] = stop, n_groups

    def __dealloc__(self):
        release(self.tile_starts)
        release(self.tile_groups)
        release(self.group_starts)
        release(self.group_outputs)
        release(self.places)
        release(self.coef)
