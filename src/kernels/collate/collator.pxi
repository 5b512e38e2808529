cdef enum:
    LOOKAHEAD = 96  # row numbers that may be read past the end of a stretch, for prefetching


cdef struct Stretch:
    # A stretch is the rows from `at` on in one column of a batch of `size` rows. It has `count`
    # real rows, and then `blank` rows of padding.
    char* batch
    Spill* spills
    int64_t size
    int64_t at
    const int64_t* rows
    int64_t count
    int64_t blank


cdef class Collator:
    """Turns row numbers into one column of a batch. Immutable, so threads can share it.

    `fill` writes the bytes on any thread, without the GIL. `wrap` then makes the object.
    """

    cdef readonly int64_t length  # rows in the source
    cdef readonly int64_t typical_bytes  # what a row adds to a batch, spills included
    cdef int64_t row_bytes, header_bytes  # a batch of n rows gets header_bytes + n * row_bytes
    cdef int spill_count  # A collator that spills is given each batch in one stretch.
    cdef bint scattered  # whether a row shares its cache lines with other rows, in many places
    cdef bint jumps  # whether consecutive rows lie apart in the source
    cdef bint starts_slowly  # whether each stretch costs as much as several rows to set up

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        pass

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        return None

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        """The address of `row`, with its bytes in `size`. NULL unless it is in a mapped file."""
        return NULL

    cdef void request(self, int64_t row) noexcept nogil:
        """Ask the system to read the pages of `row`."""
        cdef int64_t size = 0
        cdef const char* start = self.pages(row, &size)
        request_pages(start, size)


@cython.internal
cdef class FixedWidth(Collator):
    """A collator whose rows are all of one type, and whose padding is zero."""

    cdef RowType row

    cdef set_row(self, RowType row):
        self.row = row
        self.row_bytes = self.typical_bytes = row.nbytes

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        pass

    cdef const char* address(self, int64_t row) noexcept nogil:
        """Where `row` already lies as `write` would give it. NULL if it has to be written."""
        return NULL

    cdef void write_span(self, char* out, int64_t first, int64_t count) noexcept nogil:
        """Write the `count` rows from `first` on."""
        cdef int64_t rows[ORDER_STRIP + LOOKAHEAD]
        cdef int64_t i, strip
        while count:
            strip = min(count, <int64_t>ORDER_STRIP)
            for i in range(strip + LOOKAHEAD):
                rows[i] = min(first + i, self.length - 1)
            self.write(out, rows, strip)
            out += strip * self.row_bytes
            first += strip
            count -= strip

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        pass

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef char* out = stretch.batch + stretch.at * self.row_bytes
        self.write(out, stretch.rows, stretch.count)
        if stretch.blank:
            memset(out + stretch.count * self.row_bytes, 0, stretch.blank * self.row_bytes)

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        return self.row.view(memory, batch, size)


@cython.final
cdef class RangeCollator(FixedWidth):
    """The values of a `range`. Each may stand for a row of `extra_bytes` that Python then makes."""

    cdef uint64_t start, step

    def __cinit__(self, values, int64_t extra_bytes=0):
        self.set_row(RowType(np.int64))
        self.typical_bytes += extra_bytes
        self.length = len(values)
        # Every value fits int64 but the step need not, so the arithmetic is modulo 2**64.
        self.start = values.start & 0xFFFFFFFFFFFFFFFF
        self.step = values.step & 0xFFFFFFFFFFFFFFFF

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t i
        cdef uint64_t start = self.start, step = self.step
        for i in range(count):
            (<uint64_t*>out)[i] = start + step * <uint64_t>rows[i]


@cython.final
cdef class MaskCollator(FixedWidth):
    """True for each real row."""

    def __cinit__(self, int64_t length):
        self.set_row(RowType(np.bool_))
        self.length = length

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        memset(out, 1, count)
