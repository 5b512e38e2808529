@cython.final
cdef class ImageCollator(FixedWidth):
    """Row i is what `transform` makes of row `rows[i]` of `source`, with the ticket `tickets[i]`.

    A result has that `shape` and `dtype`.
    """

    cdef FixedWidth source
    cdef ImageTransform transform
    cdef Order rows, tickets
    cdef Scratch scratch

    def __cinit__(
        self, FixedWidth source not None, ImageTransform transform not None, Order rows not None,
        Order tickets not None, tuple shape not None, dtype,
    ):
        self.source, self.transform, self.rows, self.tickets = source, transform, rows, tickets
        self.length = rows.length
        self.set_row(RowType(dtype, shape))
        if rows.limit > source.length or tickets.length != rows.length:
            raise IndexError("each row needs an image in the source, and a ticket")
        if (source.row_bytes, self.row_bytes) != (transform.source_bytes, transform.result_bytes):
            raise ValueError("the rows are not of the sizes that the transform was made for")
        self.scratch = Scratch(transform.workspace_bytes() + source.row_bytes)
        self.jumps = self.starts_slowly = True

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        self.rows.map(&row, 1)
        return self.source.pages(row, size)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t picked[ORDER_STRIP]
        cdef int64_t tickets[ORDER_STRIP]
        cdef int64_t i, strip
        cdef Workspace work
        cdef const char* image
        cdef char* memory = self.scratch.borrow()
        cdef char* copied = memory + self.transform.lay_out(&work, memory)
        while count:
            strip = min(count, <int64_t>(ORDER_STRIP - LOOKAHEAD))
            memcpy(tickets, rows, strip * sizeof(int64_t))
            self.tickets.map(tickets, strip)
            for i in range(strip + 1):
                picked[i] = min(rows[i], self.length - 1)
            self.rows.map(picked, strip + 1)
            memset(picked + strip + 1, 0, (LOOKAHEAD - 1) * sizeof(int64_t))
            for i in range(strip):
                image = self.source.address(picked[i])
                if not image:
                    self.source.write(copied, picked + i, 1)
                    image = copied
                work.writer.coming = self.source.address(picked[i + 1])
                work.writer.coming_bytes = self.source.row_bytes if work.writer.coming else 0
                self.transform.run(&work, image, out, tickets[i])
                out += self.row_bytes
            rows += strip
            count -= strip
        self.scratch.give_back(memory)
