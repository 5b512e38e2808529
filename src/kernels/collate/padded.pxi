@cython.final
@cython.internal
cdef class Blank:
    """The bytes of one padding value."""

    cdef bytes value
    cdef const char* pattern
    cdef int64_t size
    cdef bint is_one_byte

    def __cinit__(self, bytes value not None):
        self.value, self.pattern, self.size = value, value, len(value)
        self.is_one_byte = len(set(value)) <= 1

    cdef inline void write(self, char* out, int64_t count) noexcept nogil:
        cdef int64_t done = self.size, size = count * self.size
        if not size:
            return
        if self.is_one_byte:
            memset(out, self.pattern[0], size)
            return
        memcpy(out, self.pattern, done)
        while done < size:
            memcpy(out + done, out, min(done, size - done))
            done *= 2


@cython.final
cdef class PaddedCollator(ValuesCollator):
    """Ragged rows, cut to `kept` values, as a dense batch that is `width` wide.

    If `width` is -1, the batch is as wide as its longest row, rounded up to a `multiple`. `blank`
    holds the bytes of one padding value, which goes before a row if `on_left`.
    `refuse(row, length)` returns the error to raise for a row that is too long.
    """

    cdef int64_t width, multiple, kept
    cdef bint on_left
    cdef Blank blank
    cdef object refuse

    def __cinit__(
        self, values, offsets, int64_t width, int64_t multiple, int64_t kept, bint on_left,
        bint is_sorted, bytes blank not None, refuse,
    ):
        if len(blank) != self.values.row_bytes or multiple < 1 or kept < 0:
            raise ValueError("the padding must be the size of one value, and its lengths positive")
        self.width, self.multiple, self.kept, self.on_left = width, multiple, kept, on_left
        self.blank, self.refuse = Blank(blank), refuse
        # The header holds the number of a row that is too long, or -1.
        self.header_bytes = sizeof(int64_t)
        if width < 0:
            # The longest row of a batch is usually a few times the mean, unless they are sorted.
            mean = self.typical_bytes // max(1, len(blank))
            width = max(min(mean if is_sorted else 3 * mean, kept), multiple)
        self.typical_bytes = len(blank) * <object>width

    cdef inline int64_t width_for(self, int64_t longest) noexcept nogil:
        longest = min(longest, self.kept)
        if self.width >= 0:
            return self.width
        return ((longest - 1) // self.multiple + 1) * self.multiple if longest else 0

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t i, first, length, before, longest, step = self.values.row_bytes
        cdef int64_t* too_long = <int64_t*>stretch.batch
        too_long[0] = -1
        self.measure(stretch, &longest)
        cdef int64_t width = self.width_for(longest)
        if <double>width * (stretch.count + stretch.blank) > 1e18:
            return
        cdef char* out = allocate_spill(
            stretch.spills, width * (stretch.count + stretch.blank), step
        )
        if not out:
            return
        stretch.spills.size = width
        for i in range(1, VALUES_AHEAD):
            self.prefetch_values(stretch, i)
        for i in range(stretch.count):
            self.prefetch_values(stretch, i + VALUES_AHEAD)
            length = min(self.offsets.locate(stretch.rows[i], &first), self.kept)
            if length > width:
                too_long[0] = stretch.rows[i]
                return
            before = width - length if self.on_left else 0
            self.blank.write(out, before)
            self.values.write_span(out + before * step, first, length)
            self.blank.write(out + (before + length) * step, width - length - before)
            out += width * step
        self.blank.write(out, width * stretch.blank)

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        cdef int64_t first, too_long = (<int64_t*>batch)[0]
        if too_long >= 0:
            raise self.refuse(too_long, min(self.offsets.locate(too_long, &first), self.kept))
        return self.values.row.view(memory, spilled(spills), size, spills.size)
