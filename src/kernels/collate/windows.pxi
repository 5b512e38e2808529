@cython.final
cdef class WindowCollator(FixedWidth):
    """Row i is the `size` rows of `source` from i on."""

    cdef FixedWidth source
    cdef int64_t size

    def __cinit__(self, FixedWidth source not None, int64_t size):
        if not 0 < size <= source.length:
            raise ValueError("a window needs a row, and cannot have more than its source")
        self.source, self.size, self.length = source, size, source.length - size + 1
        shape = [source.row.shape[axis] for axis in range(source.row.ndim)]
        self.set_row(RowType(source.row.dtype, (size, *shape)))
        self.typical_bytes = <object>size * source.typical_bytes

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        cdef const char* start = self.source.pages(row, size)
        size[0] *= self.size
        return start

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        self.source.prefetch_span(first, self.size)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t i, ahead = rows_ahead(max(1, self.row_bytes))
        for i in range(count):
            self.source.prefetch_span(rows[i + ahead], self.size)
            self.source.write_span(out + i * self.row_bytes, rows[i], self.size)
