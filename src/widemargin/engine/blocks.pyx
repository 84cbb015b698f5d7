"""The kernel values among a working set's variables, a line for each."""

from cython cimport floating
from libc.math cimport pow, tanh
from libc.string cimport memset

import numpy as np

from .jobs cimport allocate, release
from .rows cimport RBF, SIGMOID, Rows
from .simd cimport leaves, round_up
from .tiles cimport item_size


cdef inline Py_ssize_t stride_of(Py_ssize_t size, bint precise) noexcept:
    # One spare column, for a regularised bias, and zeros to the end of a panel.
    return round_up(size + 1, leaves(precise).width)


def block_bytes(Py_ssize_t size, bint precise):
    return (size + 1) * stride_of(size, precise) * item_size(precise) + 64


cdef class Block:
    """Lives in `memory`, an array of `block_bytes`. Write `values()`, then call `seal()`.

    The spare line and column are zero but for a 1 where they cross.
    """

    def __init__(self, Py_ssize_t size, bint precise, unsigned char[::1] memory):
        self.size, self.precise, self.stride = size, precise, stride_of(size, precise)
        self.owner = memory.base
        self.memory = <char*>&memory[(64 - <size_t>&memory[0] % 64) % 64]
        self.diagonal = np.empty(size + 1)
        self.lines = <void**>allocate((size + 1) * sizeof(void*))
        memset(self.lines, 0, size * sizeof(void*))
        self.lines[size] = self.memory
        memset(self.memory, 0, self.stride * item_size(precise))
        self.diagonal[size] = 1
        if precise:
            (<double*>self.memory)[size] = 1
        else:
            (<float*>self.memory)[size] = 1

    def __dealloc__(self):
        release(self.lines)

    def values(self):
        cdef unsigned char[::1] memory = self.owner
        start = self.memory - <char*>&memory[0] + self.stride * item_size(self.precise)
        dtype = np.float64 if self.precise else np.float32
        return np.ndarray((self.size, self.stride), dtype, self.owner, start)

    def seal(self):
        cdef Py_ssize_t row
        cdef const void* line
        for row in range(self.size):
            line = self.fill(row)
            self.diagonal[row] = (<double*>line)[row] if self.precise else (<float*>line)[row]

    cdef const void* fill(self, Py_ssize_t row) noexcept nogil:
        """Give `row` the next line of the memory, and clear that line's padding."""
        cdef size_t item = item_size(self.precise)
        self.n_filled += 1
        cdef char* line = self.memory + self.n_filled * self.stride * item
        memset(line + self.size * item, 0, (self.stride - self.size) * item)
        self.lines[row] = line
        return line


cdef class LazyBlock(Block):
    """A block of a pack's rows that computes each line when it is first wanted."""

    def __init__(self, Pack pack not None, memory):
        Block.__init__(self, pack.n_rows, pack.precise, memory)
        cdef Py_ssize_t feature, n_features = pack.rows.n_features
        cdef size_t n_bytes = (n_features + 1) * self.stride * item_size(self.precise)
        self.pack = pack
        self.slots = <int32_t*>allocate(n_features * sizeof(int32_t))
        for feature in range(n_features):
            self.slots[feature] = feature
        self.panels = memset(allocate(n_bytes), 0, n_bytes)
        cdef double[::1] buffer = np.empty(n_features)
        if self.precise:
            transpose(self, <double*>self.panels, &buffer[0])
        else:
            transpose(self, <float*>self.panels, &buffer[0])

    def __dealloc__(self):
        release(self.panels)
        release(self.slots)

    cdef const void* fill(self, Py_ssize_t row) noexcept nogil:
        cdef size_t width = leaves(self.precise).width, item = item_size(self.precise)
        cdef char* line = self.memory + (self.n_filled + 1) * self.stride * item
        cdef char* panel = <char*>self.panels
        cdef size_t start = 0
        while start < <size_t>self.stride:
            self.pack.multiply(row, row + 1, self.slots, panel + width * item, panel,
                               line + start * item)
            panel += (self.pack.rows.n_features + 1) * width * item
            start += width
        self.pack.finish(line, self.stride)
        return Block.fill(self, row)


cdef void transpose(LazyBlock block, floating* panels, double* buffer) noexcept:
    """Lay the rows out in panels, each under a line of their offsets, and find the diagonal."""
    cdef Rows rows = block.pack.rows
    cdef Py_ssize_t i, e, count, row, width = leaves(block.precise).width
    cdef const double* values
    cdef const int32_t* features
    cdef floating* column
    cdef double argument
    for i in range(block.size):
        row = block.pack.index[i]
        column = panels + i // width * (rows.n_features + 1) * width + i % width
        column[0] = <floating>rows.offset[row]
        count = rows.read(row, buffer, &values, &features)
        for e in range(count):
            column[(1 + (e if features == NULL else features[e])) * width] = <floating>values[e]
        if rows.form == RBF:
            block.diagonal[i] = 1
        else:
            argument = leaves(True).dot(values, values, count) + 2 * rows.offset[row]
            block.diagonal[i] = (
                tanh(argument) if rows.form == SIGMOID else pow(argument, rows.degree))
