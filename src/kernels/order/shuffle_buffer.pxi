@cython.final
cdef class ShuffleBuffer:
    """Draws from a buffer of row numbers. The draws do not depend on how the input is cut up."""

    cdef uint64_t state

    def __cinit__(self, uint64_t key):
        self.state = key

    def exchange(self, int64_t[::1] held not None, int64_t[::1] rows not None):
        """Swap each of `rows`, in turn, with a random one of `held`."""
        cdef int64_t i, slot, size = held.shape[0]
        cdef uint64_t state = self.state
        if not size:
            raise ValueError("cannot draw from an empty buffer")
        with nogil:
            for i in range(rows.shape[0]):
                slot = random_below(&state, size)
                rows[i], held[slot] = held[slot], rows[i]
        self.state = state

    def drain(self, int64_t[::1] held not None, int64_t count):
        """Draw `count` of `held` and move them to its end, with the first draw placed last."""
        cdef int64_t last, slot, size = held.shape[0]
        cdef uint64_t state = self.state
        with nogil:
            for last in range(size - 1, size - 1 - min(count, size), -1):
                slot = random_below(&state, last + 1)
                held[last], held[slot] = held[slot], held[last]
        self.state = state
