@cython.final
cdef class PickedCollator(FixedWidth):
    """The rows of `source` that `order` names."""

    cdef FixedWidth source
    cdef Order order

    def __cinit__(self, FixedWidth source not None, Order order not None):
        if order.limit > source.length:
            raise IndexError(f"the column has no row {order.limit - 1}")
        self.source, self.order, self.length = source, order, order.length
        self.set_row(source.row)

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        self.order.map(&row, 1)
        return self.source.pages(row, size)

    cdef const char* address(self, int64_t row) noexcept nogil:
        self.order.map(&row, 1)
        return self.source.address(row)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t picked[ORDER_STRIP]
        cdef int64_t i, strip, wanted
        while count:
            strip = min(count, <int64_t>(ORDER_STRIP - LOOKAHEAD))
            # After the end of a chunk come zeros, which are not worth looking up to prefetch.
            wanted = strip + LOOKAHEAD if rows[strip] else strip
            memset(picked + strip, 0, LOOKAHEAD * sizeof(int64_t))
            for i in range(wanted):
                picked[i] = min(rows[i], self.length - 1)
            self.order.map(picked, wanted)
            self.source.write(out, picked, strip)
            out += strip * self.row_bytes
            rows += strip
            count -= strip
