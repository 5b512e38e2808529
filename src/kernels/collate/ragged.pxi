cdef enum:
    # Offsets and values are prefetched this many rows ahead. A batch is measured and then copied,
    # so both distances stay well within a batch. Neither may pass LOOKAHEAD, which is as far as the
    # row numbers go.
    OFFSETS_AHEAD = 16
    VALUES_AHEAD = 8


cdef struct Ends:
    # One array of offsets, whose first entry is `origin`.
    const char* data
    int64_t origin
    int item_bytes


cdef inline int64_t offset_at(const Ends* ends, int64_t i) noexcept nogil:
    cdef int64_t offset
    cdef int narrow
    if ends.item_bytes == 8:
        memcpy(&offset, ends.data + 8 * i, 8)
    else:
        memcpy(&narrow, ends.data + 4 * i, 4)
        offset = narrow
    return <uint64_t>offset - <uint64_t>ends.origin


@cython.final
cdef class Offsets:
    """Where the values of each ragged row lie.

    In one array of offsets, row i has the values from offsets[i] to offsets[i + 1], counted from
    offsets[0]. An array is int64 or int32, so that Arrow's are used as they are. The rows of
    several arrays are numbered end to end, and so are their values, of which `value_counts` says
    how many each has.
    """

    cdef readonly tuple arrays, value_counts
    cdef readonly int64_t length
    cdef Partition rows, values
    cdef Ends* ends  # by array

    def __cinit__(self, arrays, value_counts):
        cdef cnp.ndarray array
        cdef Py_ssize_t part
        self.arrays, self.value_counts = tuple(arrays), tuple(value_counts)
        if len(self.arrays) != len(self.value_counts) or not all(map(len, self.arrays)):
            raise ValueError("each array needs a count of values, and one more offset than rows")
        self.rows = Partition([len(each) - 1 for each in self.arrays])
        self.values, self.length = Partition(self.value_counts), self.rows.length
        self.ends = <Ends*>malloc(len(self.arrays) * sizeof(Ends))
        if not self.ends:
            raise MemoryError
        for part, array in enumerate(self.arrays):
            if array.dtype not in (np.int64, np.int32) or not is_vector(array):
                raise ValueError("offsets must be contiguous vectors of int64 or int32")
            self.ends[part] = Ends(cnp.PyArray_BYTES(array), array[0], cnp.PyArray_ITEMSIZE(array))

    def __dealloc__(self):
        free(self.ends)

    cdef inline void prefetch_row(self, int64_t row) noexcept nogil:
        cdef Py_ssize_t part = self.rows.find(row)
        prefetch(self.ends[part].data + (row - self.rows.starts[part]) * self.ends[part].item_bytes)

    cdef inline int64_t locate(self, int64_t row, int64_t* first) noexcept nogil:
        """The length of `row`, whose first value is put in `first`."""
        cdef Py_ssize_t part = self.rows.find(row)
        cdef int64_t base = self.values.starts[part], count = self.values.starts[part + 1] - base
        row -= self.rows.starts[part]
        # The offsets were checked, but the user could change them, so they are kept in bounds.
        cdef int64_t start = max(0, min(offset_at(self.ends + part, row), count))
        first[0] = base + start
        return max(start, min(offset_at(self.ends + part, row + 1), count)) - start

    def spans(self, Order rows not None):
        """Two arrays: the first value of each of `rows`, and its length."""
        if rows.limit > self.length:
            raise IndexError(f"the offsets have no row {rows.limit - 1}")
        result = rows.to_array(), np.empty(rows.length, np.int64)
        cdef int64_t[::1] firsts = result[0], lengths = result[1]
        cdef int64_t i
        with nogil:
            # Each row number is replaced by the row's first value.
            for i in range(rows.length):
                self.prefetch_row(firsts[min(i + OFFSETS_AHEAD, rows.length - 1)])
                lengths[i] = self.locate(firsts[i], &firsts[i])
        return result


cdef bint is_vector(cnp.ndarray array) noexcept:
    return cnp.PyArray_NDIM(array) == 1 and cnp.PyArray_IS_C_CONTIGUOUS(array)


@cython.internal
cdef class OffsetCollator(Collator):
    """A collator of ragged rows."""

    cdef Offsets offsets

    cdef set_offsets(self, Offsets offsets):
        self.offsets, self.length = offsets, offsets.length

    cdef int64_t measure(self, const Stretch* stretch, int64_t* longest) noexcept nogil:
        """The number of values in the stretch. Its longest row's length is put in `longest`."""
        cdef int64_t i, first, length, total = 0
        longest[0] = 0
        for i in range(min(stretch.count, <int64_t>OFFSETS_AHEAD)):
            self.offsets.prefetch_row(stretch.rows[i])
        for i in range(stretch.count):
            self.offsets.prefetch_row(stretch.rows[i + OFFSETS_AHEAD])
            length = self.offsets.locate(stretch.rows[i], &first)
            total += length
            longest[0] = max(longest[0], length)
        return total


@cython.final
cdef class BoundsCollator(OffsetCollator):
    """The offsets of a ragged batch."""

    cdef RowType offset

    def __cinit__(self, Offsets offsets not None):
        self.set_offsets(offsets)
        self.offset = RowType(np.int64)
        self.header_bytes = self.row_bytes = self.typical_bytes = sizeof(int64_t)
        # The spill is unused, but having one gets each batch in one stretch, which a running total
        # needs.
        self.spill_count = 1

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t* out = <int64_t*>stretch.batch
        cdef int64_t i, first
        out[0] = 0
        for i in range(stretch.count):
            self.offsets.prefetch_row(stretch.rows[i + OFFSETS_AHEAD])
            out[i + 1] = out[i] + self.offsets.locate(stretch.rows[i], &first)
        for i in range(stretch.count, stretch.count + stretch.blank):
            out[i + 1] = out[i]

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        return self.offset.view(memory, batch, size + 1)


cdef class ValuesCollator(OffsetCollator):
    """The values of a ragged batch, end to end."""

    cdef FixedWidth values

    def __cinit__(self, FixedWidth values not None, Offsets offsets not None, *_):
        if offsets.values.length != values.length:
            raise ValueError("the offsets are for another number of values")
        self.set_offsets(offsets)
        self.values, self.spill_count = values, 1
        self.typical_bytes = values.typical_bytes * (values.length // max(1, self.length) + 1)

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        cdef int64_t first = 0, length = self.offsets.locate(row, &first)
        if not self.values.length:
            return NULL
        cdef const char* start = self.values.pages(min(first, self.values.length - 1), size)
        size[0] *= length
        return start

    cdef inline void prefetch_values(self, const Stretch* stretch, int64_t i) noexcept nogil:
        cdef int64_t first = 0, length
        if i < stretch.count:
            length = self.offsets.locate(stretch.rows[i], &first)
            self.values.prefetch_span(first, length)

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t i, first, length, longest, done = 0, width = self.values.row_bytes
        cdef int64_t total = self.measure(stretch, &longest)
        cdef char* out = allocate_spill(stretch.spills, total, width)
        if not out:
            return
        for i in range(stretch.count):
            self.prefetch_values(stretch, i + VALUES_AHEAD)
            length = min(self.offsets.locate(stretch.rows[i], &first), total - done)
            self.values.write_span(out + done * width, first, length)
            done += length
        stretch.spills.size = done

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        return self.values.row.view(memory, spilled(spills), spills.size)
