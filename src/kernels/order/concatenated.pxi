cdef enum:
    FEW_PARTS = 6
    SORT_BUCKETS = 256


@cython.final
cdef class ConcatenatedOrder(Order):
    """The numbers of one order after another, each raised by its base. None is copied."""

    cdef tuple orders
    cdef Partition parts
    cdef int64_t[::1] bases

    def __cinit__(self, orders, bases):
        self.orders, self.bases = tuple(orders), np.array(bases, np.int64)
        if min(bases) < 0:
            raise ValueError("the base of an order cannot be negative")
        pairs = zip(self.orders, bases, strict=True)
        self.limit = max([base + (<Order?>order).limit for order, base in pairs])
        self.parts = Partition(map(len, self.orders))
        self.length = self.parts.length

    @property
    def depth(self):
        return 1 + max([order.depth for order in self.orders])

    cdef inline void map_part(self, Py_ssize_t part, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t i, start = self.parts.starts[part], base = self.bases[part]
        for i in range(count):
            values[i] -= start
        (<Order>tuple_item(<PyObject*>self.orders, part)).map(values, count)
        for i in range(count):
            values[i] += base

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        # An order is fastest on many positions at once, so those of each part are brought together.
        if self.parts.count <= FEW_PARTS:
            self.map_sifted(values, count)
        else:
            self.map_sorted(values, count)

    cdef void read(self, int64_t start, int64_t* rows, int64_t count) noexcept nogil:
        cdef Py_ssize_t part = self.parts.find(start) if count > 0 else 0
        cdef int64_t i, base = self.bases[part]
        if start + count > self.parts.starts[part + 1]:
            Order.read(self, start, rows, count)
            return
        start -= self.parts.starts[part]
        (<Order>tuple_item(<PyObject*>self.orders, part)).read(start, rows, count)
        for i in range(count if base else 0):
            rows[i] += base

    cdef void map_sifted(self, int64_t* values, int64_t count) noexcept nogil:
        """Go through all the positions once for each part, without a branch."""
        cdef int64_t positions[ORDER_STRIP]
        cdef int64_t grouped[ORDER_STRIP]
        cdef int origins[ORDER_STRIP]
        cdef uint64_t start, length
        cdef int i, part, found
        memcpy(positions, values, count * sizeof(int64_t))
        for part in range(self.parts.count):
            start, found = self.parts.starts[part], 0
            length = self.parts.starts[part + 1] - start
            for i in range(count):
                grouped[found], origins[found] = positions[i], i
                found += <uint64_t>positions[i] - start < length
            self.map_part(part, grouped, found)
            for i in range(found):
                values[origins[i]] = grouped[i]

    cdef void map_sorted(self, int64_t* values, int64_t count) noexcept nogil:
        """Sort the positions by counting. Parts that share a bucket come in shorter runs."""
        cdef Py_ssize_t parts[ORDER_STRIP]
        cdef int64_t grouped[ORDER_STRIP]
        cdef int origins[ORDER_STRIP]
        cdef int starts[SORT_BUCKETS + 1]
        cdef Finder finder = self.parts.finder
        cdef int i, bucket, first = 0
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            parts[i] = find_part(finder, values[i])
            starts[parts[i] % SORT_BUCKETS + 1] += 1
        for bucket in range(min(self.parts.count, <Py_ssize_t>SORT_BUCKETS)):
            starts[bucket + 1] += starts[bucket]
        for i in range(count):
            bucket = parts[i] % SORT_BUCKETS
            grouped[starts[bucket]], origins[starts[bucket]] = values[i], i
            starts[bucket] += 1
        for i in range(1, count + 1):
            if i == count or parts[origins[i]] != parts[origins[first]]:
                self.map_part(parts[origins[first]], grouped + first, i - first)
                first = i
        for i in range(count):
            values[origins[i]] = grouped[i]


@cython.final
cdef class Ranges(Order):
    """Several ranges, one after another: `counts[i]` numbers from `firsts[i]`, `step` apart."""

    cdef Partition ranges
    cdef int64_t[::1] firsts
    cdef int64_t step

    def __cinit__(self, firsts, counts, step):
        if min(*firsts, *counts, step) < 0:
            raise ValueError("ranges cannot be negative")
        ranges = list(zip(firsts, counts, strict=True))
        self.length, self.step = sum(counts), step
        self.limit = max([first + (n - 1) * step + 1 for first, n in ranges if n], default=0)
        self.firsts = np.array(firsts, np.int64)
        self.ranges = Partition(counts)

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t i
        cdef Py_ssize_t at
        for i in range(count):
            at = self.ranges.find(values[i])
            values[i] = self.firsts[at] + (values[i] - self.ranges.starts[at]) * self.step
