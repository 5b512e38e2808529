from cpython.exc cimport PyErr_CheckSignals
from cpython.slice cimport PySlice_GetIndicesEx

cdef enum:
    # This many positions are mapped at a time, so that scratch space fits on the stack.
    ORDER_STRIP = 512
    # Groups of this size or more are quicker to read one by one than position by position.
    SHORTEST_RUN = 16
    # Ctrl-C is checked for after this many rows.
    SIGNAL_ROWS = 1 << 20
    # An order deeper than DEEPEST_ORDER is replaced by a list of its numbers, which frees the
    # orders that it was made from, unless it has more than LONGEST_LISTED numbers.
    DEEPEST_ORDER = 32
    LONGEST_LISTED = 1 << 22


cdef class Order:
    """An immutable sequence of row numbers, each computed from its position.

    Every number is in range(limit), so one comparison makes a whole gather safe.
    """

    cdef readonly int64_t length, limit

    @property
    def depth(self):
        """How many orders a position goes through to become a row number."""
        return 1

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
        return compose(positions, self)

    cpdef bint is_range(self, int64_t n):
        """Whether this is known to be range(n)."""
        return False

    def slice(self, start, stop, step=1):
        positions = range(self.length)[start:stop:step]
        return self if positions == range(self.length) else compose(Span(positions), self)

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
        self.length, self.step = len(rows), 1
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

    cdef object as_range(self):
        return range(self.start, self.start + <object>self.step * self.length, self.step)

    cdef Span within(self, Span rows):
        """The numbers of `rows` at these positions."""
        positions, numbers = self.as_range(), rows.as_range()
        start, step = numbers.start + positions.start * numbers.step, positions.step * numbers.step
        return Span(range(start, start + step * self.length, step))

    cpdef bint is_range(self, int64_t n):
        return self.start == 0 and self.step == 1 and self.length == n


cdef class Listed(Order):
    """The numbers in an array, which must not change afterwards."""

    cdef cnp.ndarray array
    cdef int64_t* rows

    def __init__(self, rows):
        cdef cnp.ndarray array = np.require(rows, np.int64, ["C", "A"]).reshape(-1)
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

    def pick(self, Order positions not None):
        is_run = type(positions) is Span and (<Span>positions).step == 1
        if is_run and 0 < positions.limit <= self.length:
            return self.part((<Span>positions).start, positions.length)
        return Order.pick(self, positions)

    def slice(self, start, stop, step=1):
        cdef Py_ssize_t first, end, stride, length
        PySlice_GetIndicesEx(slice(start, stop, step), self.length, &first, &end, &stride, &length)
        if stride != 1 or length in (0, self.length):
            return Order.slice(self, start, stop, step)
        return self.part(first, length)

    cdef Listed part(self, int64_t first, int64_t length):
        """Consecutive numbers are read where they lie, with no step in between."""
        cdef Listed part = Listed.__new__(Listed)
        part.hold(self.array, self.limit)
        part.rows, part.length = self.rows + first, length
        return part


def list_orders(list orders not None):
    """The numbers of `orders` end to end, copied so that the result keeps none of them alive."""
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
    """Orders applied in turn. None of them is a Composed, so composing adds no recursion."""

    cdef tuple steps
    cdef Py_ssize_t step_count

    def __cinit__(self, tuple steps not None):
        self.steps, self.step_count = steps, len(steps)
        self.length, self.limit = (<Order>steps[0]).length, (<Order>steps[len(steps) - 1]).limit

    @property
    def depth(self):
        return sum([step.depth for step in self.steps])

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.step_count):
            (<Order>tuple_item(<PyObject*>self.steps, i)).map(values, count)

    cdef void read(self, int64_t start, int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t i, strip
        while count > 0:
            strip = min(count, <int64_t>ORDER_STRIP)
            (<Order>tuple_item(<PyObject*>self.steps, 0)).read(start, rows, strip)
            for i in range(1, self.step_count):
                (<Order>tuple_item(<PyObject*>self.steps, i)).map(rows, strip)
            start, rows, count = start + strip, rows + strip, count - strip


cdef tuple steps_of(Order order):
    return (<Composed>order).steps if type(order) is Composed else (order,)


cdef Order compose(Order positions, Order rows):
    """The numbers of `rows` at `positions`. However often this is repeated, it stays shallow."""
    if rows.is_range(rows.length):
        return positions
    if positions.is_range(rows.length):
        return rows
    cdef tuple first = steps_of(positions), then = steps_of(rows)
    cdef Py_ssize_t last = len(first) - 1
    if type(first[last]) is Span and type(then[0]) is Span:  # A slice of a slice is one slice.
        first, then = (*first[:last], (<Span>first[last]).within(<Span>then[0])), then[1:]
    cdef tuple steps = first + then
    if len(steps) == 1:
        return steps[0]
    cdef Order composed = Composed(steps)
    if composed.length <= LONGEST_LISTED and composed.depth > DEEPEST_ORDER:
        return list_orders([composed])
    return composed


@cython.final
cdef class Groups(Order):
    """For each `g` of `groups`, the `size` numbers from `g * stride + offset`, `step` apart."""

    cdef Order groups
    cdef int64_t size, stride, offset, step

    def __cinit__(self, Order groups not None, size, stride, offset, step=1):
        if min(size, stride, offset, step) < 0:
            raise ValueError("the size, stride, offset and step of groups cannot be negative")
        self.groups, self.size, self.stride, self.offset = groups, size, stride, offset
        self.length, self.step = groups.length * size, step
        if self.length:
            self.limit = (groups.limit - 1) * stride + offset + (size - 1) * step + 1

    @property
    def depth(self):
        return 1 + self.groups.depth

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t groups[ORDER_STRIP]
        cdef int64_t i, group = 0, first = 0, size = self.size
        for i in range(count):
            # Neighbouring positions in one group share a division.
            if <uint64_t>(values[i] - first) >= <uint64_t>size:
                group = values[i] // size
                first = group * size
            groups[i] = group
            values[i] = self.offset + (values[i] - first) * self.step
        self.groups.map(groups, count)
        for i in range(count):
            values[i] += groups[i] * self.stride

    cdef void read(self, int64_t start, int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t i, first, within, length, step = self.step
        if self.size < SHORTEST_RUN:
            Order.read(self, start, rows, count)
            return
        while count > 0:
            first, within = start // self.size, start % self.size
            self.groups.map(&first, 1)
            first = first * self.stride + self.offset + within * step
            length = min(count, self.size - within)
            for i in range(length):
                rows[i] = first + i * step
            start, rows, count = start + length, rows + length, count - length
