cdef enum:
    # Rows to prefetch ahead by. A batch is measured and then copied, so these stay well within one.
    # Neither may pass LOOKAHEAD, which is as far as the row numbers go.
    OFFSETS_AHEAD = 16
    VALUES_AHEAD = 8


cdef class OffsetCollator(Collator):
    """A collator of rows that are ranges of values: row i is offsets[i] to offsets[i + 1]."""

    cdef const int64_t[::1] held
    cdef const int64_t* offsets
    cdef int64_t value_count

    cdef set_offsets(self, const int64_t[::1] offsets, int64_t value_count):
        if offsets is None or not len(offsets):
            raise ValueError("there must be one more offset than rows")
        self.held, self.offsets, self.value_count = offsets, &offsets[0], value_count
        self.length = len(offsets) - 1

    cdef inline int64_t locate(self, int64_t row, int64_t* first) noexcept nogil:
        # The offsets were checked, but are the user's to change: stay inside the values anyway.
        first[0] = max(0, min(self.offsets[row], self.value_count))
        return max(first[0], min(self.offsets[row + 1], self.value_count)) - first[0]

    cdef int64_t measure(self, const Stretch* stretch, int64_t* longest) noexcept nogil:
        cdef int64_t i, first, length, total = 0
        longest[0] = 0
        for i in range(stretch.count):
            prefetch(self.offsets + stretch.rows[i + OFFSETS_AHEAD])
            length = self.locate(stretch.rows[i], &first)
            total += length
            longest[0] = max(longest[0], length)
        return total


@cython.final
cdef class BoundsCollator(OffsetCollator):
    """The offsets of a ragged batch."""

    cdef RowType offset

    def __cinit__(self, offsets, int64_t value_count):
        self.set_offsets(offsets, value_count)
        self.offset = RowType(np.int64)
        self.header_bytes = self.row_bytes = self.typical_bytes = sizeof(int64_t)
        self.spill_count = 1  # unused, but a running total needs the batch in one stretch

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t* out = <int64_t*>stretch.batch
        cdef int64_t i, first
        out[0] = 0
        for i in range(stretch.count):
            prefetch(self.offsets + stretch.rows[i + OFFSETS_AHEAD])
            out[i + 1] = out[i] + self.locate(stretch.rows[i], &first)
        for i in range(stretch.count, stretch.count + stretch.blank):
            out[i + 1] = out[i]

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        return self.offset.view(memory, batch, size + 1)


cdef class ValuesCollator(OffsetCollator):
    """The values of a ragged batch, end to end."""

    cdef FixedWidth values

    def __cinit__(self, FixedWidth values not None, offsets, *_):
        self.set_offsets(offsets, values.length)
        self.values, self.spill_count = values, 1
        self.typical_bytes = values.row_bytes * (values.length // max(1, self.length) + 1)

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        cdef int64_t first = 0, length = self.locate(row, &first)
        if not self.values.length:
            return NULL
        cdef const char* start = self.values.pages(min(first, self.values.length - 1), size)
        size[0] *= length
        return start

    cdef inline void prefetch_values(self, const Stretch* stretch, int64_t i) noexcept nogil:
        cdef int64_t first = 0, length
        if i < stretch.count:
            length = self.locate(stretch.rows[i], &first)
            self.values.prefetch_span(first, length)

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t i, first, length, longest, done = 0, width = self.values.row_bytes
        cdef int64_t total = self.measure(stretch, &longest)
        cdef char* out = allocate_spill(stretch.spills, total, width)
        if not out:
            return
        for i in range(stretch.count):
            self.prefetch_values(stretch, i + VALUES_AHEAD)
            length = min(self.locate(stretch.rows[i], &first), total - done)
            self.values.write_span(out + done * width, first, length)
            done += length
        stretch.spills.size = done

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        return self.values.row.view(memory, spilled(spills), spills.size)


@cython.final
cdef class PaddedCollator(ValuesCollator):
    """Ragged rows as a dense batch, `width` wide or with -1 as wide as its longest row.

    `blank` holds the bytes of one padding value. `refuse(row, length)` raises for a long row.
    """

    cdef int64_t width
    cdef bytes blank
    cdef const char* pattern
    cdef bint one_byte
    cdef object refuse

    def __cinit__(self, values, offsets, int64_t width, bytes blank not None, refuse):
        if len(blank) != self.values.row_bytes:
            raise ValueError("the padding must be the size of one value")
        self.width, self.blank, self.pattern, self.refuse = width, blank, blank, refuse
        self.one_byte = len(set(blank)) <= 1
        self.header_bytes = sizeof(int64_t)  # the row that is too long, or -1
        # The longest row of a batch is usually a few times the mean.
        self.typical_bytes = 3 * self.typical_bytes if width < 0 else len(blank) * <object>width

    cdef void pad(self, char* out, int64_t count) noexcept nogil:
        cdef int64_t done = self.values.row_bytes, size = count * self.values.row_bytes
        if self.one_byte or not size:
            memset(out, self.pattern[0], size)
            return
        memcpy(out, self.pattern, done)
        while done < size:
            memcpy(out + done, out, min(done, size - done))
            done *= 2

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t i, first, length, width, step = self.values.row_bytes
        cdef int64_t* too_long = <int64_t*>stretch.batch
        too_long[0] = -1
        self.measure(stretch, &width)
        width = width if self.width < 0 else self.width
        if <double>width * (stretch.count + stretch.blank) > 1e18:
            return
        cdef char* out = allocate_spill(
            stretch.spills, width * (stretch.count + stretch.blank), step
        )
        if not out:
            return
        stretch.spills.size = width
        for i in range(stretch.count):
            self.prefetch_values(stretch, i + VALUES_AHEAD)
            length = self.locate(stretch.rows[i], &first)
            if length > width:
                too_long[0] = stretch.rows[i]
                return
            self.values.write_span(out, first, length)
            self.pad(out + length * step, width - length)
            out += width * step
        self.pad(out, width * stretch.blank)

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        cdef int64_t first, too_long = (<int64_t*>batch)[0]
        if too_long >= 0:
            raise self.refuse(too_long, self.locate(too_long, &first))
        return self.values.row.view(memory, spilled(spills), size, spills.size)
