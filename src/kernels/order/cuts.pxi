@cython.final
cdef class Cuts:
    """range(length) in consecutive parts: the chunks of a store, or the blocks of a shuffle.

    The parts have `largest` numbers each, but for a shorter last one, and so need no table.
    `of_sizes` makes uneven ones.
    """

    cdef readonly int64_t length, largest, count
    cdef Partition uneven

    def __cinit__(self, length, size):
        if length < 0 or size < 1:
            raise ValueError("cuts need a length that is not negative, and a positive size")
        self.length, self.largest = length, max(1, min(size, length))
        self.count = -(-length // size)

    @staticmethod
    def of_sizes(sizes):
        """Parts of these sizes, less any that are empty."""
        sizes = [size for size in np.asarray(sizes, np.int64).tolist() if size]
        cdef Cuts cuts = Cuts(sum(sizes), max(sizes, default=1))
        if min(sizes[:len(sizes) - 1], default=cuts.largest) < cuts.largest:
            cuts.uneven, cuts.count = Partition(sizes), len(sizes)
        elif min(sizes, default=0) < 0:
            raise ValueError("the size of a part cannot be negative")
        return cuts

    @property
    def is_even(self):
        return self.uneven is None

    cdef inline int64_t find(self, int64_t number) noexcept nogil:
        return number // self.largest if self.uneven is None else self.uneven.find(number)

    cdef inline int64_t start(self, int64_t part) noexcept nogil:
        return part * self.largest if self.uneven is None else self.uneven.starts[part]

    cdef inline int64_t stop(self, int64_t part) noexcept nogil:
        return self.length if part == self.count - 1 else self.start(part + 1)

    def part(self, int64_t number):
        """The range of one part."""
        if not 0 <= number < self.count:
            raise IndexError(f"there is no part {number} of {self.count}")
        return range(self.start(number), self.stop(number))

    def sizes(self):
        cdef int64_t[::1] sizes = np.empty(self.count, np.int64)
        cdef int64_t part
        for part in range(self.count):
            sizes[part] = self.stop(part) - self.start(part)
        return np.asarray(sizes)

    def locate(self, Order rows not None):
        """The parts that `rows` lie in, by first use, and `rows` as positions in just those."""
        if rows.limit > self.length:
            raise IndexError(f"row {rows.limit - 1} is outside cuts of {self.length}")
        cdef cnp.ndarray numbers = rows.to_array()
        cdef int64_t* values = <int64_t*>cnp.PyArray_DATA(numbers)
        cdef int64_t most = min(rows.length, self.count)
        cdef int64_t[::1] used = np.empty(most, np.int64)
        # A hash table, at most half full, has what to add to the rows of each part that was met.
        cdef int bits = (<object>most).bit_length() + 1
        cdef int64_t[::1] parts = np.full(<int64_t>1 << bits, -1, np.int64)
        cdef int64_t[::1] shifts = np.empty(<int64_t>1 << bits, np.int64)
        cdef int64_t i, part, slot, found = 0, total = 0
        with nogil:
            for i in range(rows.length):
                part = self.find(values[i])
                slot = (<uint64_t>part * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
                while parts[slot] != part and parts[slot] >= 0:
                    slot = (slot + 1) & (parts.shape[0] - 1)
                if parts[slot] < 0:
                    parts[slot], shifts[slot], used[found] = part, total - self.start(part), part
                    found, total = found + 1, total + self.stop(part) - self.start(part)
                values[i] += shifts[slot]
        cdef Listed positions = Listed.__new__(Listed)
        positions.hold(numbers, total)
        return np.asarray(used)[:found].tolist(), positions
