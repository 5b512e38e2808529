from cpython.exc cimport PyErr_CheckSignals

cdef enum:
    ORDER_STRIP = 512  # positions mapped at a time, so that scratch space fits on the stack
    SIGNAL_ROWS = 1 << 20  # rows between two looks at Ctrl-C


cdef class Order:
    """An immutable sequence of row numbers, each computed from its position.

    Every number is in range(limit), so one comparison makes a whole gather safe.
    """

    cdef readonly int64_t length, limit

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        """Replace at most ORDER_STRIP positions by their row numbers."""

    cdef void read(self, int64_t start, int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t i, strip
        while count > 0:
            strip = min(count, <int64_t>ORDER_STRIP)
            for i in range(strip):
                rows[i] = start + i
            self.map(rows, strip)
            start += strip
            rows += strip
            count -= strip

    def __len__(self):
        return self.length

    def __getitem__(self, int64_t position):
        if not 0 <= position < self.length:
            raise IndexError(f"position {position} is outside an order of {self.length}")
        self.map(&position, 1)
        return position

    def pick(self, Order positions not None):
        """The numbers at `positions`."""
        if positions.limit > self.length:
            raise IndexError(f"position {positions.limit - 1} is outside an order of {self.length}")
        return self.compose(positions)

    cdef Order compose(self, Order positions):
        return Composed(positions, self)

    def is_range(self, int64_t n):
        """Whether this is known to be range(n)."""
        return False

    def slice(self, start, stop, step=1):
        positions = range(self.length)[start:stop:step]
        return self if positions == range(self.length) else self.compose(Span(positions))

    def to_array(self):
        cdef cnp.ndarray array = np.empty(self.length, np.int64)
        self.read_all(<int64_t*>cnp.PyArray_DATA(array))
        return array

    cdef read_all(self, int64_t* rows):
        cdef int64_t start = 0
        while start < self.length:
            with nogil:
                self.read(start, rows + start, min(self.length - start, <int64_t>SIGNAL_ROWS))
                start += SIGNAL_ROWS
            PyErr_CheckSignals()


@cython.final
cdef class Span(Order):
    """The numbers of a `range`."""

    cdef int64_t start, step

    def __cinit__(self, rows):
        self.length = len(rows)
        if self.length:
            first, last = rows[0], rows[len(rows) - 1]
            if min(first, last) < 0:
                raise IndexError(f"{rows} holds negative row numbers")
            self.limit = max(first, last) + 1
            self.start = first
            self.step = rows.step if self.length > 1 else 1

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t i, start = self.start, step = self.step
        if step == 1:
            for i in range(count):
                values[i] += start
        else:
            for i in range(count):
                values[i] = start + values[i] * step

    cdef Order compose(self, Order positions):
        return positions if self.start == 0 and self.step == 1 else Composed(positions, self)

    def is_range(self, int64_t n):
        return self.start == 0 and self.step == 1 and self.length == n


cdef class Listed(Order):
    """The numbers in an array, which must not change afterwards."""

    cdef cnp.ndarray array
    cdef int64_t* rows

    def __init__(self, rows):
        cdef cnp.ndarray array = np.require(rows, np.int64, "CA").reshape(-1)
        highest = int(array.view(np.uint64).max()) if len(array) else -1
        if highest >> 63 > 0:
            raise IndexError(f"{array.min()} is not a row number")
        self.hold(array, highest + 1)

    cdef hold(self, cnp.ndarray array, int64_t limit):
        self.array, self.rows = array, <int64_t*>cnp.PyArray_DATA(array)
        self.length, self.limit = len(array), limit

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t i
        for i in range(count):
            values[i] = self.rows[values[i]]

    cdef void read(self, int64_t start, int64_t* rows, int64_t count) noexcept nogil:
        memcpy(rows, self.rows + start, count * sizeof(int64_t))


def chain_orders(list orders not None):
    """The numbers of one order after another. They are copied, so that it holds none of them."""
    cdef tuple parts = tuple(orders)
    cdef cnp.ndarray array = np.empty(sum([(<Order?>order).length for order in parts]), np.int64)
    cdef int64_t* rows = <int64_t*>cnp.PyArray_DATA(array)
    cdef int64_t limit = 0
    for order in parts:
        (<Order>order).read_all(rows)
        rows += (<Order>order).length
        limit = max(limit, (<Order>order).limit)
    cdef Listed chained = Listed.__new__(Listed)
    chained.hold(array, limit)
    return chained


@cython.final
@cython.internal
cdef class Composed(Order):
    cdef Order positions, rows

    def __cinit__(self, Order positions not None, Order rows not None):
        self.positions, self.rows = positions, rows
        self.length, self.limit = positions.length, rows.limit

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        self.positions.map(values, count)
        self.rows.map(values, count)


@cython.final
cdef class Groups(Order):
    """For each `g` of `groups`, the `size` numbers from `g * stride + offset` up."""

    cdef Order groups
    cdef int64_t size, stride, offset

    def __cinit__(self, Order groups not None, size, stride, offset):
        if min(size, stride, offset) < 0:
            raise ValueError("the size, stride and offset of groups cannot be negative")
        self.groups, self.size, self.stride, self.offset = groups, size, stride, offset
        self.length = groups.length * size
        self.limit = (groups.limit - 1) * stride + offset + size if self.length else 0

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t groups[ORDER_STRIP]
        cdef int64_t i, group = 0, first = 0, size = self.size
        for i in range(count):
            if <uint64_t>(values[i] - first) >= <uint64_t>size:  # neighbours share a division
                group = values[i] // size
                first = group * size
            groups[i] = group
            values[i] += self.offset - first
        self.groups.map(groups, count)
        for i in range(count):
            values[i] += groups[i] * self.stride
