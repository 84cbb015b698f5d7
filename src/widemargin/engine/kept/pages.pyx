"""Has the system supply a matrix's memory before threads fill it."""

from widemargin.engine.runtime.costs cimport PAGE_BYTE_COST
from widemargin.engine.runtime.jobs cimport Job

cdef enum:
    LARGE_PAGE = 1 << 21  # bytes


cdef class Touching(Job):
    """Writes a byte to each large page of some unused rows of an `aligned_matrix`.

    Threads that came to a fresh page together would each clear a copy of it.
    """

    cdef object matrix
    cdef char* first_page

    def __init__(self, matrix):
        start, end = matrix.ctypes.data, matrix.ctypes.data + len(matrix) * matrix.strides[0]
        first_page = start + -start % LARGE_PAGE
        self.matrix, self.first_page = matrix, <char*><size_t>first_page
        self.divide(len(range(first_page, end, LARGE_PAGE)), PAGE_BYTE_COST * LARGE_PAGE, 1)

    cdef void run(self, Py_ssize_t start, Py_ssize_t stop, char* scratch) noexcept nogil:
        cdef Py_ssize_t page
        for page in range(start, stop):
            self.first_page[page * LARGE_PAGE] = 0
