cdef enum:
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
        cdef Py_ssize_t parts[ORDER_STRIP]
        cdef Py_ssize_t differing = 0
        cdef int64_t i
        for i in range(count):
            parts[i] = self.parts.find(values[i])
            differing |= parts[i] ^ parts[0]
        if differing:
            self.map_sorted(values, parts, count)
        elif count:
            self.map_part(parts[0], values, count)

    cdef void map_sorted(
        self, int64_t* values, const Py_ssize_t* parts, int64_t count
    ) noexcept nogil:
        # An order is fastest on many positions at once, so those of one part are brought together
        # by a counting sort. Parts that share a bucket are still told apart, in shorter runs.
        cdef int64_t grouped[ORDER_STRIP]
        cdef int origins[ORDER_STRIP]
        cdef int starts[SORT_BUCKETS + 1]
        cdef int i, bucket, first = 0
        memset(starts, 0, sizeof(starts))
        for i in range(count):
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
