"""The kernel values among a working set's variables, a line for each."""

from cython cimport floating
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

import numpy as np

from widemargin.engine.rows.entries cimport put_in_panel
from widemargin.engine.runtime.jobs cimport allocate, release
from widemargin.engine.runtime.simd cimport leaves, round_up, wm_leaves
from .packs cimport item_size

cdef enum:
    LEAST_RUN = 16  # Shorter runs of values are copied more quickly one by one.
    # Lines that would outgrow the caches are read as quickly from a matrix as from a copy.
    MOST_COPIED_BYTES = 8_000_000


cdef inline Py_ssize_t stride_of(Py_ssize_t size, bint precise) noexcept nogil:
    # One spare column, for a regularised bias, and zeros to the end of a panel.
    return round_up(size + 1, leaves(precise).width)


def block_bytes(Py_ssize_t size, bint precise):
    return (size + 1) * stride_of(size, precise) * item_size(precise) + 64


cdef class Block:
    """The block of the rows `index`, in `memory`, an array of `block_bytes`. Write `values()`,
    then call `seal()`. The spare line and column are zero but for a 1 where they cross.
    """

    def __init__(self, const Py_ssize_t[::1] index, bint precise, memory):
        cdef unsigned char[::1] view = memory
        cdef Py_ssize_t size = index.shape[0]
        self.precise, self.owner = precise, memory
        self.memory = <char*>&view[(64 - <size_t>&view[0] % 64) % 64]
        self.diagonal, self.index = np.empty(size + 1), np.empty(size, np.intp)
        self.lines = <void**>allocate((size + 1) * sizeof(void*))
        self.cover(&index[0], size)

    def __dealloc__(self):
        release(self.lines)

    def values(self):
        cdef unsigned char[::1] view = self.owner
        start = self.memory - <char*>&view[0] + self.stride * item_size(self.precise)
        dtype = np.float64 if self.precise else np.float32
        return np.ndarray((self.size, self.stride), dtype, self.owner, start)

    def seal(self):
        cdef Py_ssize_t row
        cdef const void* line
        for row in range(self.size):
            line = self.fill(row)
            self.diagonal[row] = (<double*>line)[row] if self.precise else (<float*>line)[row]

    cdef void cover(self, const Py_ssize_t* index, Py_ssize_t size) noexcept nogil:
        """Start afresh on other rows, no more than at first."""
        self.size, self.stride, self.n_filled = size, stride_of(size, self.precise), 0
        memcpy(&self.index[0], index, size * sizeof(Py_ssize_t))
        memset(self.lines, 0, size * sizeof(void*))
        self.lines[size] = memset(self.memory, 0, self.stride * item_size(self.precise))
        self.diagonal[size] = 1
        if self.precise:
            (<double*>self.memory)[size] = 1
        else:
            (<float*>self.memory)[size] = 1

    cdef char* next_line(self) noexcept nogil:
        return self.memory + (self.n_filled + 1) * self.stride * item_size(self.precise)

    cdef const void* fill(self, Py_ssize_t row) noexcept nogil:
        """Give `row` the next line of the memory, and clear that line's padding."""
        cdef size_t item = item_size(self.precise)
        cdef char* line = self.next_line()
        memset(line + self.size * item, 0, (self.stride - self.size) * item)
        self.lines[row] = line
        self.n_filled += 1
        return line


cdef class LazyBlock(Block):
    """Computes each line when it is first wanted, from short rows of which none is far."""

    def __init__(self, Rows rows not None, index, bint precise, memory):
        cdef Py_ssize_t feature
        self.rows = rows
        self.row_read, self.row_rounded = np.empty((2, rows.n_features + 1))
        self.slots = <int32_t*>allocate(rows.n_features * sizeof(int32_t))
        for feature in range(rows.n_features):
            self.slots[feature] = feature
        cdef size_t line_bytes = stride_of(len(index), precise) * item_size(precise)
        self.panels, self.offsets = allocate(rows.n_features * line_bytes), allocate(line_bytes)
        self.own_values = np.zeros(stride_of(len(index), True))
        Block.__init__(self, index, precise, memory)

    def __dealloc__(self):
        release(self.panels)
        release(self.offsets)
        release(self.slots)

    cdef void cover(self, const Py_ssize_t* index, Py_ssize_t size) noexcept nogil:
        Block.cover(self, index, size)
        if self.precise:
            transpose(self, <double*>self.panels)
        else:
            transpose(self, <float*>self.panels)

    cdef const void* fill(self, Py_ssize_t row) noexcept nogil:
        if self.precise:
            multiply(self, self.index[row], <double*>self.next_line())
        else:
            multiply(self, self.index[row], <float*>self.next_line())
        return Block.fill(self, row)


cdef void transpose(LazyBlock block, floating* panels) noexcept nogil:
    """Lay the rows out in panels, list their offsets, and find the diagonal."""
    cdef Py_ssize_t i, count, row, width = leaves(block.precise).width
    cdef Py_ssize_t n_lines = block.rows.n_features
    cdef const double* values
    cdef const int32_t* features
    cdef floating* column
    cdef floating* offsets = <floating*>block.offsets
    cdef double* own = &block.own_values[0]
    memset(panels, 0, n_lines * block.stride * sizeof(floating))
    memset(offsets, 0, block.stride * sizeof(floating))
    for i in range(block.size):
        row = block.index[i]
        offsets[i] = <floating>block.rows.offset[row]
        count = block.rows.read(row, &block.row_read[0], &values, &features)
        column = panels + i // width * n_lines * width + i % width
        put_in_panel(values, features, count, block.slots, column, width)
        if block.rows.unit_diagonal:
            own[i] = 1
        else:
            own[i] = leaves(True).dot(values, values, count) + 2 * block.rows.offset[row]
    if not block.rows.unit_diagonal:
        # These are the arguments of each row with itself. A product's map reads no offsets.
        block.rows.apply_map(own, 1, round_up(block.size, leaves(True).width), NULL, NULL, True)
    memcpy(&block.diagonal[0], own, block.size * sizeof(double))


cdef void multiply(LazyBlock block, Py_ssize_t row, floating* line) noexcept nogil:
    """Write the kernel values of `row` with each row of the block."""
    cdef const wm_leaves* leaf = leaves(block.precise)
    cdef const double* values
    cdef const int32_t* features
    cdef Py_ssize_t e, start = 0, width = leaf.width
    cdef Py_ssize_t count = block.rows.read(row, &block.row_read[0], &values, &features)
    cdef int64_t[2] bounds = [0, count]
    cdef floating offset = <floating>block.rows.offset[row]
    cdef floating* rounded = <floating*>&block.row_rounded[0]
    cdef floating* panel = <floating*>block.panels
    cdef floating* offsets = <floating*>block.offsets
    for e in range(count):
        rounded[e] = <floating>values[e]
    while start < block.stride:
        if features == NULL:
            leaf.dense_product(rounded, count, 1, count, panel, width, &offset, offsets + start,
                               line + start, width)
        else:
            leaf.sparse_product(rounded, features, bounds, 1, block.slots, panel, &offset,
                                offsets + start, line + start)
        panel += block.rows.n_features * width
        start += width
    block.rows.apply_map(line, 1, block.stride, &offset, offsets, block.precise)


cdef class StoredBlock(Block):
    """Copies lines from a matrix. A small block keeps each. A large one has room for only the last
    few, and copies a line each time that it is wanted."""

    def __init__(self, matrix, index, bint precise):
        self.is_wide = matrix.dtype == np.float64
        if self.is_wide:
            self.wide = matrix
        else:
            self.narrow = matrix
        self.run_starts = np.empty(len(index) + 1, np.intp)
        few_lines = (LASTING_LINES + 2) * stride_of(len(index), precise) * item_size(precise)
        self.n_bytes = max(few_lines, min(block_bytes(len(index), precise), MOST_COPIED_BYTES))
        Block.__init__(self, index, precise, np.empty(self.n_bytes + 64, np.uint8))

    cdef void cover(self, const Py_ssize_t* index, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i, row
        Block.cover(self, index, size)
        self.keeps_lines = (size + 1) * self.stride * item_size(self.precise) <= self.n_bytes
        self.n_runs = 0
        for i in range(size):
            row = index[i]
            self.diagonal[i] = self.wide[row, row] if self.is_wide else self.narrow[row, row]
            self.run_starts[self.n_runs] = i
            self.n_runs += i == 0 or row != index[i - 1] + 1
        self.run_starts[self.n_runs] = size

    cdef const void* fill(self, Py_ssize_t row) noexcept nogil:
        if not self.keeps_lines and self.n_filled > LASTING_LINES:
            self.n_filled = 0
        if self.is_wide:
            copy_line(self, &self.wide[self.index[row], 0], <double*>self.next_line())
        elif self.precise:
            copy_line(self, &self.narrow[self.index[row], 0], <double*>self.next_line())
        else:
            copy_line(self, &self.narrow[self.index[row], 0], <float*>self.next_line())
        cdef const void* line = Block.fill(self, row)
        if not self.keeps_lines:
            self.lines[row] = NULL
        return line


ctypedef fused stored_value:
    float
    double


cdef inline void copy_line(StoredBlock block, const stored_value* stored,
                           floating* line) noexcept nogil:
    """Rows are in order of class, so a class pair's line is just two runs of the stored one."""
    cdef const Py_ssize_t* index = &block.index[0]
    cdef Py_ssize_t j, run, first, count
    if block.size < LEAST_RUN * block.n_runs:
        for j in range(block.size):
            line[j] = <floating>stored[index[j]]
        return
    for run in range(block.n_runs):
        first = block.run_starts[run]
        count = block.run_starts[run + 1] - first
        if sizeof(stored_value) == sizeof(floating):
            memcpy(line + first, stored + index[first], count * sizeof(floating))
        else:
            for j in range(count):
                line[first + j] = <floating>stored[index[first] + j]
