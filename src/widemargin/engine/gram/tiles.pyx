"""Kernel values, a tile at a time.

The rows on one side are packed once. Each task transposes a few rows of the other side into a
panel and sweeps the pack past it. A tile lives in the first-level cache, from its products to its
kernel values to the sums that use them, so a sum stores no kernel value.
"""

from cython cimport floating
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from widemargin.engine.rows.entries cimport negligible_exponent, put_in_panel
from widemargin.engine.rows.rows cimport Rows
from widemargin.engine.runtime.costs cimport (
    panel_row_cost, tile_sums_cost, value_write_cost, vector_scale,
)
from widemargin.engine.runtime.jobs cimport Job
from widemargin.engine.runtime.simd cimport leaves, round_up, wm_leaves
from .packs cimport TILE_ROWS, Pack, Terms, fills_panel, item_size, far_size, value_cost

cdef enum:
    # A larger matrix of values would not stay in any cache.
    STREAMED_BYTES = 12_000_000
    # Dense rows with fewer features are transposed as quickly without vectors.
    LEAST_STAGED_FEATURES = 16


cdef struct Panel:
    # Up to `width` rows, transposed, so that a line here holds one feature of them all.
    # Of very sparse rows it holds a line only for each feature
    # that they use: `slots` gives it, and gives line 0, all zeros, for the rest.
    void* lines
    void* offsets
    void* tile
    void* staged  # a vector's worth of dense rows, on their way to being transposed
    int32_t* slots
    int32_t* used
    double* buffer
    Py_ssize_t n_used, start, count


cdef class Sweep(Job):
    """A job over the tiles of a pack against the rows `index` of `others`."""

    cdef Pack pack
    cdef Rows others
    cdef const Py_ssize_t[::1] index
    cdef const wm_leaves* leaves
    cdef Py_ssize_t width, n_lines, n_slots, n_buffered, line_bytes, staged_bytes
    cdef bint compact

    cdef void cover(self, Pack pack, Rows others, const Py_ssize_t[::1] index,
                    double row_cost) noexcept:
        self.pack, self.others, self.index = pack, others, index
        self.leaves = leaves(pack.precise)
        self.width = self.leaves.width
        self.line_bytes = round_up(self.width * item_size(pack.precise), 8)
        self.n_lines = others.n_features
        self.n_slots = round_up(others.n_features, 2) if others.sparse else 0
        self.compact = others.sparse and not fills_panel(pack.rows)
        if self.compact:
            self.n_lines = 2 + round_up(min(self.n_slots, self.width * others.table.longest), 2)
        self.n_buffered = pack.rows.raw.longest + max(others.raw.longest, others.table.longest)
        if not others.sparse and others.n_features >= LEAST_STAGED_FEATURES:
            self.staged_bytes = round_up(
                self.leaves.lanes * others.n_features * item_size(pack.precise), 8)
        self.scratch_bytes = (
            (TILE_ROWS + 1 + self.n_lines) * self.line_bytes
            + self.staged_bytes
            + self.n_buffered * sizeof(double)
            + (self.n_slots + self.n_lines) * sizeof(int32_t)
        )
        self.divide(index.shape[0], row_cost + panel_row_cost(others.mean_length), self.width)

    cdef Panel panel_in(self, char* scratch) noexcept nogil:
        cdef Panel panel
        panel.tile = scratch
        panel.offsets = scratch + TILE_ROWS * self.line_bytes
        panel.lines = scratch + (TILE_ROWS + 1) * self.line_bytes
        panel.staged = <char*>panel.lines + self.n_lines * self.line_bytes
        panel.buffer = <double*>(<char*>panel.staged + self.staged_bytes)
        panel.slots = <int32_t*>(panel.buffer + self.n_buffered)
        panel.used = panel.slots + self.n_slots
        panel.n_used = panel.start = panel.count = 0
        return panel

    cdef void prepare(self, char* scratch) noexcept nogil:
        cdef int32_t* slots = self.panel_in(scratch).slots
        cdef Py_ssize_t feature
        for feature in range(self.n_slots):
            slots[feature] = 0 if self.compact else feature

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Panel panel = self.panel_in(scratch)
        cdef Py_ssize_t line
        panel.start = start
        while panel.start < stop:
            panel.count = min(self.width, stop - panel.start)
            if self.pack.precise:
                fill_panel(self, &panel, <double*>panel.lines)
            else:
                fill_panel(self, &panel, <float*>panel.lines)
            self.sweep(&panel)
            for line in range(panel.n_used):
                panel.slots[panel.used[line]] = 0
            panel.start += self.width

    cdef void sweep(self, Panel* panel) noexcept nogil:
        """A subclass fills each tile of this panel, and sums or stores it."""
        pass

    cdef void fill_tile(self, Panel* panel, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Put in `panel.tile` the kernel values of the packed rows start:stop with the panel."""
        self.pack.multiply(start, stop, panel.slots, panel.lines, panel.offsets, panel.tile)
        if self.pack.any_far and self.pack.precise:
            redo_far(self, panel, start, stop, <double*>panel.tile)
        elif self.pack.any_far:
            redo_far(self, panel, start, stop, <float*>panel.tile)
        self.others.apply_map(
            panel.tile, stop - start, self.width,
            <char*>self.pack.offsets + start * item_size(self.pack.precise), panel.offsets,
            self.pack.precise)


cdef void assign_slots(Sweep job, Panel* panel) noexcept nogil:
    cdef Py_ssize_t j, e, count
    cdef const double* values
    cdef const int32_t* features
    cdef int32_t* slots = panel.slots
    cdef int32_t* used = panel.used
    cdef int32_t slot, new, n_used = 0
    for j in range(panel.count):
        count = job.others.read(job.index[panel.start + j], panel.buffer, &values, &features)
        for e in range(count):
            # No branch, since no CPU could foresee it.
            slot, used[n_used] = slots[features[e]], features[e]
            new = slot == 0
            n_used += new
            slots[features[e]] = slot + new * n_used
    panel.n_used = n_used


cdef void fill_panel(Sweep job, Panel* panel, floating* lines) noexcept nogil:
    cdef Py_ssize_t j, count, row, width = job.width
    cdef const double* values
    cdef const int32_t* features
    memset(panel.offsets, 0, job.line_bytes)
    if job.compact:
        assign_slots(job, panel)
        memset(lines, 0, (panel.n_used + 1) * job.line_bytes)
    elif job.others.sparse or panel.count < width:
        memset(lines, 0, job.n_lines * job.line_bytes)
    for j in range(panel.count):
        row = job.index[panel.start + j]
        (<floating*>panel.offsets)[j] = <floating>job.others.offset[row]
        if job.staged_bytes:
            job.others.fetch(job.index[panel.start + min(j + 1, panel.count - 1)])
            stage(job, panel, j, lines)
        else:
            count = job.others.read(row, panel.buffer, &values, &features)
            put_in_panel(values, features, count, panel.slots, lines + j, width)


cdef inline void stage(Sweep job, Panel* panel, Py_ssize_t j, floating* lines) noexcept nogil:
    """Add the panel's row j to those staged, and transpose them once they fill a vector."""
    cdef Py_ssize_t depth = job.n_lines, lanes = job.leaves.lanes, lane = j % lanes
    cdef floating* staged = <floating*>panel.staged
    job.others.write(job.index[panel.start + j], 0, depth, staged + lane * depth, job.pack.precise)
    if lane + 1 == lanes or j + 1 == panel.count:
        job.leaves.transpose(staged, depth, lane + 1, depth, lines + j - lane, job.width, False)


cdef void redo_far(Sweep job, Panel* panel, Py_ssize_t start, Py_ssize_t stop,
                   floating* tile) noexcept nogil:
    """Work out a far row's exponents again from raw differences, unless they are negligible."""
    cdef bint precise = floating is double
    cdef double size, least
    cdef Py_ssize_t i, j, row, count
    cdef const double* values
    cdef const int32_t* features
    cdef double* spare = panel.buffer + job.others.raw.longest
    for i in range(start, stop):
        row = job.pack.index[i]
        size = job.pack.rows.size[row]
        least = negligible_exponent(size, job.pack.rows.table.longest, precise)
        for j in range(panel.count if size > far_size(precise) else 0):
            if not tile[j] < least:
                count = job.others.raw.read(
                    job.others.order[job.index[panel.start + j]], panel.buffer, &values, &features)
                tile[j] = <floating>job.pack.rows.exponent(row, values, features, count, spare)
        tile += job.width


cdef class Summing(Sweep):
    """out[o, j] += the sum over `terms` that join o, of coef * k(packed row, row index[j])."""

    cdef Terms terms
    cdef double[:, :] out

    def __init__(self, Pack pack not None, Terms terms not None, Rows others not None, index, out):
        self.terms, self.out = terms, out
        cdef double per_value = vector_scale(pack.precise) * value_cost(pack.rows, pack.precise)
        self.cover(pack, others, index,
                   pack.n_rows * per_value + tile_sums_cost(terms.n_terms, pack.precise))

    cdef void sweep(self, Panel* panel) noexcept nogil:
        cdef Py_ssize_t tile, group, first
        for tile in range(self.terms.n_tiles):
            self.fill_tile(panel, self.terms.tile_starts[tile], self.terms.tile_starts[tile + 1])
            for group in range(self.terms.tile_groups[tile], self.terms.tile_groups[tile + 1]):
                first = self.terms.group_starts[group]
                self.leaves.weigh(
                    <char*>self.terms.coef + first * item_size(self.pack.precise),
                    self.terms.places + first, self.terms.group_starts[group + 1] - first,
                    panel.tile, &self.out[self.terms.group_outputs[group], panel.start],
                    panel.count)


cdef class Accumulating(Sweep):
    """With k = k(packed row i, row index[j]) in float32, and in float64 arithmetic:
    out[0, j] += sum_i coef[i] * k, and out[1, j] += sum_i weights[i] * k^2.

    The rows of `out` must be padded to whole panels.
    """

    cdef const double[::1] coef, weights
    cdef double[:, ::1] out

    def __init__(self, Pack pack not None, coef, weights, Rows others not None, index, out):
        self.coef, self.weights, self.out = coef, weights, out
        cdef double per_value = vector_scale(False) * value_cost(pack.rows, False)
        self.cover(pack, others, index, pack.n_rows * (per_value + tile_sums_cost(2, True)))

    cdef void sweep(self, Panel* panel) noexcept nogil:
        cdef const float* lines[TILE_ROWS]
        cdef Py_ssize_t i, start = 0, stop
        for i in range(TILE_ROWS):
            lines[i] = <float*>panel.tile + i * self.width
        while start < self.pack.n_rows:
            stop = min(start + TILE_ROWS, self.pack.n_rows)
            self.fill_tile(panel, start, stop)
            leaves(True).accumulate(
                lines, stop - start, self.width, &self.coef[start], &self.weights[start],
                &self.out[0, panel.start], &self.out[1, panel.start])
            start = stop


cdef class Storing(Sweep):
    """out[places[i], j] = k(packed row i, row index[j]), in the pack's precision.

    Given `mirror_from`, the pack holds the rows `index[mirror_from:]`, at the same places, and
    each value is computed once and stored on both sides of the diagonal.
    """

    cdef const Py_ssize_t[::1] places
    cdef float[:, :] out32
    cdef double[:, :] out64
    cdef Py_ssize_t mirror_from
    cdef bint large

    def __init__(self, Pack pack not None, places, Rows others not None, index, out,
                 Py_ssize_t mirror_from=-1):
        self.places, self.mirror_from = places, mirror_from
        self.large = out.nbytes > STREAMED_BYTES
        if pack.precise:
            self.out64 = out
        else:
            self.out32 = out
        cdef double per_value = vector_scale(pack.precise) * value_cost(pack.rows, pack.precise)
        self.cover(pack, others, index, pack.n_rows * (per_value + value_write_cost()))

    cdef void sweep(self, Panel* panel) noexcept nogil:
        cdef Py_ssize_t start = 0, stop, last = self.pack.n_rows
        if self.mirror_from >= 0:
            start = max(0, panel.start - self.mirror_from)
        while start < last:
            stop = min(start + TILE_ROWS, last)
            self.fill_tile(panel, start, stop)
            if self.pack.precise:
                store_tile(self, panel, start, stop, &self.out64[0, 0], self.out64.strides[0])
            else:
                store_tile(self, panel, start, stop, &self.out32[0, 0], self.out32.strides[0])
            start = stop


cdef void store_tile(Storing job, Panel* panel, Py_ssize_t start, Py_ssize_t stop, floating* out,
                     Py_ssize_t stride_bytes) noexcept nogil:
    cdef Py_ssize_t i, width = job.width, stride = stride_bytes // sizeof(floating)
    cdef const floating* tile = <floating*>panel.tile
    cdef floating* mirrored
    cdef bint aligned = (<size_t>(out + panel.start) | stride_bytes) % 64 == 0
    if job.large and aligned and panel.count == width:
        job.leaves.stream(tile, stop - start, <const ptrdiff_t*>&job.places[start],
                          out + panel.start, stride)
    else:
        for i in range(start, stop):
            memcpy(out + job.places[i] * stride + panel.start, tile + (i - start) * width,
                   panel.count * sizeof(floating))
    if job.mirror_from >= 0:
        mirrored = out + panel.start * stride + job.mirror_from + start
        aligned = (<size_t>mirrored | stride_bytes) % 64 == 0
        job.leaves.transpose(
            tile, width, stop - start, panel.count, mirrored, stride, job.large and aligned)
