ctypedef fused Integer:
    uint8_t
    int8_t
    uint16_t
    int16_t
    uint32_t
    int32_t
    int64_t

cdef enum:
    INTEGERS_AT_ONCE = 1024  # They fit on the stack, and stay in the fastest cache.

cdef tuple INTEGER_TYPES = tuple(map(np.dtype, ["u1", "i1", "u2", "i2", "u4", "i4", "i8"]))


cdef inline void convert_integers(
    const Integer* values, char* out, int64_t count, int64_t item_bytes
) noexcept nogil:
    # The bits are the same whether or not the result has a sign.
    cdef int64_t i
    if item_bytes == 8:
        for i in range(count):
            (<uint64_t*>out)[i] = <uint64_t>values[i]
    elif item_bytes == 4:
        for i in range(count):
            (<uint32_t*>out)[i] = <uint32_t>values[i]
    else:
        for i in range(count):
            (<uint16_t*>out)[i] = <uint16_t>values[i]


@cython.final
cdef class IntegerCollator(FixedWidth):
    """The single integers of `source` in another dtype, as `astype` gives them."""

    cdef FixedWidth source
    cdef int source_type  # its place in INTEGER_TYPES

    @staticmethod
    def supports(source_dtype, dtype):
        return source_dtype in INTEGER_TYPES and dtype in INTEGER_TYPES and dtype.itemsize > 1

    def __cinit__(self, FixedWidth source not None, dtype):
        if source.row.ndim or not IntegerCollator.supports(source.row.dtype, dtype):
            raise ValueError(f"cannot cast these rows of {source.row.dtype} to {dtype}")
        self.source, self.length = source, source.length
        self.source_type = INTEGER_TYPES.index(source.row.dtype)
        self.set_row(RowType(dtype))

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        return self.source.pages(row, size)

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        self.source.prefetch_span(first, count)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t i
        for i in range(count):
            self.write_span(out + i * self.row_bytes, rows[i], 1)

    cdef void write_span(self, char* out, int64_t first, int64_t count) noexcept nogil:
        cdef int64_t strip
        cdef int64_t values[INTEGERS_AT_ONCE]
        while count:
            strip = min(count, <int64_t>INTEGERS_AT_ONCE)
            self.source.write_span(<char*>values, first, strip)
            self.convert(values, out, strip)
            out, first, count = out + strip * self.row_bytes, first + strip, count - strip

    cdef void convert(self, const void* values, char* out, int64_t count) noexcept nogil:
        cdef int64_t size = self.row_bytes
        if self.source_type == 0:
            convert_integers(<const uint8_t*>values, out, count, size)
        elif self.source_type == 1:
            convert_integers(<const int8_t*>values, out, count, size)
        elif self.source_type == 2:
            convert_integers(<const uint16_t*>values, out, count, size)
        elif self.source_type == 3:
            convert_integers(<const int16_t*>values, out, count, size)
        elif self.source_type == 4:
            convert_integers(<const uint32_t*>values, out, count, size)
        elif self.source_type == 5:
            convert_integers(<const int32_t*>values, out, count, size)
        else:
            convert_integers(<const int64_t*>values, out, count, size)
