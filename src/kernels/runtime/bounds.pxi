@cython.final
cdef class Bounds:
    """Where each batch starts among the positions of an order, and where the last one ends.

    `Bounds(starts)` lists them. `even_bounds` computes them, so that any number takes no memory.
    """

    cdef int64_t count, total  # of the batches, and of their rows
    cdef int64_t size, largest  # the rows of a typical batch, and of the largest
    cdef cnp.ndarray array
    cdef const int64_t* listed  # NULL if all but the last batch have `size` rows

    def __init__(self, starts):
        self.array = np.array(starts, np.int64).reshape(-1)
        sizes = np.diff(self.array)
        if not len(sizes) or self.array[0] or sizes.min() < 1:
            raise ValueError("bounds must rise from 0")
        self.listed = <const int64_t*>cnp.PyArray_DATA(self.array)
        self.count, self.total, self.largest = len(sizes), self.listed[len(sizes)], sizes.max()
        self.size = self.total // self.count

    cdef inline int64_t start(self, int64_t batch) noexcept nogil:
        if self.listed:
            return self.listed[batch]
        return batch * self.size if batch < self.count else self.total

    cdef inline int64_t size_of(self, int64_t batch) noexcept nogil:
        return self.start(batch + 1) - self.start(batch)


cdef Bounds even_bounds(int64_t rows, size, bint pad):
    """Batches of `size`, of which there is at least one. With `pad` the last is full too."""
    if size < 1:
        raise ValueError("a batch needs a positive size")
    cdef Bounds bounds = Bounds.__new__(Bounds)
    bounds.size = bounds.largest = size if pad else max(1, min(size, rows))
    bounds.count = (rows - 1) // bounds.size + 1 if rows else 1
    bounds.total = <object>bounds.count * bounds.size if pad else rows
    return bounds
