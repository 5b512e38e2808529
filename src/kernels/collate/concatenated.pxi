cdef enum:
    ROWS_AT_ONCE = 2048  # Their row numbers fit on the stack.


cdef struct Placement:
    # Row r of the whole is `origin + r * stride` bytes after the first, modulo 2 ** 64.
    uint64_t origin, stride


@cython.final
cdef class ConcatenatedCollator(FixedWidth):
    """The rows of one source after those of another. All must have rows of one type."""

    cdef tuple sources
    cdef Partition parts
    # If every row is one run of bytes, all the sources are read as one array whose "row numbers"
    # are byte offsets. Rows are then prefetched and copied just as those of one array are.
    cdef Placement* placements
    cdef Layout layout

    def __cinit__(self, sources):
        cdef FixedWidth source
        self.sources = tuple(sources)
        self.parts = _shared_partition(tuple([(<FixedWidth?>each).length for each in self.sources]))
        self.length = self.parts.length
        self.set_row((<FixedWidth>self.sources[0]).row)
        for source in self.sources:
            if source.row.dtype != self.row.dtype or source.row_bytes != self.row_bytes:
                raise ValueError("the sources must have rows of one type")
            self.scattered |= source.scattered
        if all([has_unbroken_rows(each) for each in self.sources]):
            self.place_sources()

    cdef place_sources(self):
        cdef DenseCollator source
        cdef uint64_t offset, start, stride
        cdef Py_ssize_t part
        self.placements = <Placement*>malloc(self.parts.count * sizeof(Placement))
        if not self.placements:
            raise MemoryError
        self.layout.data = (<DenseCollator>self.sources[0]).layout.data
        self.layout.stride, self.layout.size, self.layout.run = 1, self.row_bytes, self.row_bytes
        for part, source in enumerate(self.sources):
            stride, start = source.layout.stride, self.parts.starts[part]
            offset = <uint64_t>source.layout.data - <uint64_t>self.layout.data
            self.placements[part] = Placement(offset - start * stride, stride)

    def __dealloc__(self):
        free(self.placements)

    cdef inline PyObject* source_of(self, int64_t* row) noexcept nogil:
        """The source that has `row`, which is changed to its number there."""
        cdef Py_ssize_t part = self.parts.find(row[0])
        row[0] -= self.parts.starts[part]
        return tuple_item(<PyObject*>self.sources, part)

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        cdef PyObject* source = self.source_of(&row)
        return (<FixedWidth>source).pages(row, size)

    cdef const char* address(self, int64_t row) noexcept nogil:
        cdef PyObject* source = self.source_of(&row)
        return (<FixedWidth>source).address(row)

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        cdef PyObject* source = self.source_of(&first)
        (<FixedWidth>source).prefetch_span(first, count)

    cdef void write_span(self, char* out, int64_t first, int64_t count) noexcept nogil:
        cdef PyObject* source
        cdef int64_t row, length
        while count:
            row = first
            source = self.source_of(&row)
            length = min(count, (<FixedWidth>source).length - row)
            (<FixedWidth>source).write_span(out, row, length)
            out, first, count = out + length * self.row_bytes, first + length, count - length

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t strip
        if are_consecutive(rows, count):
            self.write_span(out, rows[0], count)
            return
        while count:
            strip = min(count, <int64_t>ROWS_AT_ONCE)
            if self.placements:
                self.write_as_one_array(out, rows, strip)
            else:
                self.write_by_source(out, rows, strip)
            out, rows, count = out + strip * self.row_bytes, rows + strip, count - strip

    cdef inline void find_bytes(
        self, const int64_t* rows, int64_t* offsets, int64_t start, int64_t stop
    ) noexcept nogil:
        cdef Finder finder = self.parts.finder
        cdef const Placement* placements = self.placements
        cdef Placement placement
        cdef int64_t i
        for i in range(start, stop):
            placement = placements[find_part(finder, rows[i])]
            offsets[i] = placement.origin + <uint64_t>rows[i] * placement.stride

    cdef void find_offsets(
        self, const int64_t* rows, int64_t* offsets, int64_t count, int64_t ahead
    ) noexcept nogil:
        """Look up only `count` rows and those `ahead` of them, since a batch may have few."""
        self.find_bytes(rows, offsets, 0, count)
        self.find_bytes(rows, offsets, max(count, ahead), count + ahead)

    cdef void write_as_one_array(
        self, char* out, const int64_t* rows, int64_t count
    ) noexcept nogil:
        cdef int64_t offsets[ROWS_AT_ONCE + LOOKAHEAD]
        cdef bint is_narrow = self.row_bytes <= NARROW_BYTES
        cdef int64_t ahead = LOOKAHEAD if is_narrow else rows_ahead(self.row_bytes)
        if not is_narrow:  # Such rows are also prefetched from further on, where none is looked up.
            memset(offsets + count, 0, LOOKAHEAD * sizeof(int64_t))
        self.find_offsets(rows, offsets, count, ahead)
        copy_rows(&self.layout, out, offsets, count)

    cdef void write_by_source(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        # Each run of rows from one source is one call. A source looks ahead of its run, and finds
        # zeros there, so the prefetching is done here.
        cdef int64_t run[ROWS_AT_ONCE + LOOKAHEAD]
        cdef int64_t start, length, done = 0, ahead = rows_ahead(max(1, self.row_bytes))
        cdef Py_ssize_t part
        memset(run, 0, (count + LOOKAHEAD) * sizeof(int64_t))
        while done < count:
            self.prefetch_span(rows[done + ahead], 1)
            part, length = self.parts.find(rows[done]), 0
            start = self.parts.starts[part]
            while done + length < count and self.parts.find(rows[done + length]) == part:
                run[length] = rows[done + length] - start
                length += 1
            (<FixedWidth>tuple_item(<PyObject*>self.sources, part)).write(
                out + done * self.row_bytes, run, length
            )
            memset(run, 0, length * sizeof(int64_t))
            done += length


cdef bint has_unbroken_rows(FixedWidth source) except -1:
    return type(source) is DenseCollator and not (<DenseCollator>source).layout.axes


@cython.final
cdef class ConcatenatedCastCollator(FixedWidth):
    """The rows of concatenated arrays, each cast as `first` casts those of one of them."""

    cdef ConcatenatedCollator source
    cdef CastCollator first
    cdef CastRule rule

    def __cinit__(self, ConcatenatedCollator source not None, CastCollator first not None):
        cdef RowType row = first.source.row
        if not source.placements or source.row.dtype != row.dtype or source.row_bytes != row.nbytes:
            raise ValueError("the arrays must have unbroken rows of the type that is cast")
        self.source, self.first, self.length = source, first, source.length
        self.set_row(first.row)
        self.rule = first.rule
        self.rule.layout = &source.layout

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        return self.source.pages(row, size)

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        self.source.prefetch_span(first, count)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t offsets[ROWS_AT_ONCE + LOOKAHEAD]
        cdef int64_t strip
        while count:
            strip = min(count, <int64_t>ROWS_AT_ONCE)
            self.source.find_offsets(rows, offsets, strip, rows_ahead(self.source.row_bytes))
            apply_cast(&self.rule, out, offsets, strip)
            out, rows, count = out + strip * self.row_bytes, rows + strip, count - strip
