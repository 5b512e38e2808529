cdef enum:
    GUIDE_CELLS = 16  # for each part, so that few cells of the guide hold a boundary


@cython.final
@cython.internal
cdef class Partition:
    """range(length) cut into consecutive parts, which finds the part that a number is in.

    A guide says which parts each cell of equal width overlaps. Most cells overlap only one, so a
    search seldom takes a step, however many parts there are.
    """

    cdef int64_t length
    cdef Py_ssize_t count
    cdef int64_t* starts  # by part, and then `length`
    cdef Py_ssize_t* guide  # by cell, the part that its first number is in
    cdef int cell_bits

    def __cinit__(self, lengths):
        cdef Py_ssize_t cell, part
        lengths = list(lengths)
        if not lengths or min(lengths) < 0:
            raise ValueError("a partition needs at least one part, and no negative length")
        self.count, self.length = len(lengths), sum(lengths)
        self.cell_bits = (<object>(self.length // (GUIDE_CELLS * self.count))).bit_length()
        cdef Py_ssize_t cells = (self.length >> self.cell_bits) + 1
        self.starts = <int64_t*>calloc(self.count + 1, sizeof(int64_t))
        self.guide = <Py_ssize_t*>malloc((cells + 1) * sizeof(Py_ssize_t))
        if not self.starts or not self.guide:
            raise MemoryError
        for part in range(self.count):
            self.starts[part + 1] = self.starts[part] + <int64_t>lengths[part]
        part = 0
        for cell in range(cells):
            while part + 1 < self.count and self.starts[part + 1] <= cell << self.cell_bits:
                part += 1
            self.guide[cell] = part
        self.guide[cells] = self.count - 1

    def __dealloc__(self):
        free(self.starts)
        free(self.guide)

    cdef inline Py_ssize_t find(self, int64_t number) noexcept nogil:
        """The last part that starts at or before `number`, which is from 0 to `length`."""
        if self.count == 1:
            return 0
        cdef Py_ssize_t middle, cell = number >> self.cell_bits
        cdef Py_ssize_t low = self.guide[cell], high = self.guide[cell + 1]
        while low < high:
            middle = (low + high + 1) // 2
            if self.starts[middle] <= number:
                low = middle
            else:
                high = middle - 1
        return low
