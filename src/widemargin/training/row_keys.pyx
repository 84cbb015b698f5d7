"""The numbers by which a training set sorts its rows: class, leading bits of the hash, and row."""

from libc.stdint cimport uint8_t, uint64_t

import numpy as np


def pack_keys(const Py_ssize_t[::1] rows, const Py_ssize_t[::1] codes, const uint64_t[::1] hashes,
              int class_bits, int row_bits):
    """A key for each of `rows`, which index `codes` and `hashes`."""
    result = np.empty(rows.shape[0], np.uint64)
    cdef uint64_t[::1] keys = result
    cdef Py_ssize_t i
    for i in range(rows.shape[0]):
        keys[i] = hashes[rows[i]] >> (class_bits + row_bits) << row_bits
        keys[i] |= <uint64_t>codes[rows[i]] << (64 - class_bits) | <uint64_t>rows[i]
    return result


def split_keys(uint64_t[::1] keys, int row_bits):
    """Take the rows out of the keys, and return them."""
    result = np.empty(keys.shape[0], np.intp)
    cdef Py_ssize_t[::1] rows = result
    cdef Py_ssize_t i
    for i in range(keys.shape[0]):
        rows[i] = keys[i] & ((<uint64_t>1 << row_bits) - 1)
        keys[i] -= rows[i]
    return result


def keys_of_unequal_rows(const uint64_t[::1] keys, const uint8_t[::1] differs):
    """The sorted keys that repeat the one before, though their row `differs` from that one's."""
    cdef Py_ssize_t i
    return [keys[i] for i in range(1, keys.shape[0]) if differs[i] and keys[i] == keys[i - 1]]
