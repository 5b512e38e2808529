from functools import lru_cache

from libc.stdint cimport INT64_MAX

cdef enum:
    GUIDE_CELLS = 8  # for each part, so that few cells of the guide hold two boundaries


cdef struct Finder:
    # The numbers are cut into cells of 2 ** cell_bits, and `guide` has the part in which each cell
    # starts. Each part has the numbers up to its entry in `lasts`, and the last part all others.
    const int64_t* lasts
    const Py_ssize_t* guide
    int cell_bits


cdef inline Py_ssize_t find_part(Finder finder, int64_t number) noexcept nogil:
    cdef Py_ssize_t middle, high, cell = number >> finder.cell_bits
    cdef Py_ssize_t low = finder.guide[cell]
    low += finder.lasts[low] < number  # One boundary in a cell is passed without a branch.
    if finder.lasts[low] >= number:
        return low
    high = finder.guide[cell + 1]
    while low < high:
        middle = (low + high) // 2
        if finder.lasts[middle] < number:
            low = middle + 1
        else:
            high = middle
    return low


@cython.final
@cython.internal
cdef class Partition:
    """range(length) cut into consecutive parts. Finding a number's part seldom takes a search.

    A tight loop copies `finder` and calls `find_part`, so that its fields stay in registers.
    """

    cdef int64_t length
    cdef Py_ssize_t count
    cdef int64_t* starts  # by part, and then `length`
    cdef Finder finder

    def __cinit__(self, lengths):
        lengths = list(lengths)
        if not lengths or min(lengths) < 0:
            raise ValueError("a partition needs at least one part, and no negative length")
        self.count, self.length = len(lengths), sum(lengths)
        cdef int cell_bits = (<object>(self.length // (GUIDE_CELLS * self.count))).bit_length()
        cdef Py_ssize_t cell, part, cells = (self.length >> cell_bits) + 1
        cdef int64_t* lasts = <int64_t*>malloc(self.count * sizeof(int64_t))
        cdef Py_ssize_t* guide = <Py_ssize_t*>malloc((cells + 1) * sizeof(Py_ssize_t))
        self.finder = Finder(lasts, guide, cell_bits)
        self.starts = <int64_t*>calloc(self.count + 1, sizeof(int64_t))
        if not (self.starts and lasts and guide):
            raise MemoryError
        for part in range(self.count):
            self.starts[part + 1] = self.starts[part] + <int64_t>lengths[part]
            lasts[part] = self.starts[part + 1] - 1
        lasts[self.count - 1], guide[cells], part = INT64_MAX, self.count - 1, 0
        for cell in range(cells):
            while lasts[part] < cell << cell_bits:
                part += 1
            guide[cell] = part

    def __dealloc__(self):
        free(self.starts)
        free(<void*>self.finder.lasts)
        free(<void*>self.finder.guide)

    cdef inline Py_ssize_t find(self, int64_t number) noexcept nogil:
        """The part that has `number`. `length` itself counts as in the last part."""
        return 0 if self.count == 1 else find_part(self.finder, number)


@lru_cache(maxsize=4)
def _shared_partition(tuple lengths):
    """The columns of a table are cut alike, and one guide for all stays in the CPU's cache."""
    return Partition(lengths)
