from libc.stdlib cimport llabs

from mmap import mmap

cdef enum:
    NARROW_BYTES = 64  # Rows up to this size are copied by moves of a constant size.
    # This many bytes of the coming rows, or of one long row, are prefetched. The hardware follows
    # on from there.
    PREFETCH_BYTES = 4096
    # A burst of prefetches stalls, so for rows up to this size they are spread over the copy.
    SPREAD_BYTES = 1 << 14
    # Rows from this size on are copied side by side, as the hardware can follow several at once.
    ABREAST_BYTES = 1024
    ROWS_ABREAST = 4
    # A batch this large leaves the cache before it is used, so its long rows bypass the cache.
    UNCACHED_BATCH_BYTES = 1 << 22
    UNCACHED_ROW_BYTES = 1 << 14


cdef struct Layout:
    # A row of `size` bytes is `run` contiguous ones at each point of a grid of `axes` axes.
    const char* data
    int64_t stride
    int64_t size, run
    int axes
    int64_t shape[NPY_MAXDIMS]
    int64_t strides[NPY_MAXDIMS]


cdef Layout layout_of(cnp.ndarray array) except *:
    cdef Layout layout
    cdef int axis, ndim = cnp.PyArray_NDIM(array)
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(array)
    cdef cnp.npy_intp* strides = cnp.PyArray_STRIDES(array)
    if not ndim:
        raise TypeError("a scalar has no rows")
    memset(&layout, 0, sizeof(layout))
    layout.data = cnp.PyArray_BYTES(array)
    layout.stride = strides[0]
    layout.run = cnp.PyArray_ITEMSIZE(array) if cnp.PyArray_SIZE(array) else 0
    while ndim > 1 and (shape[ndim - 1] == 1 or strides[ndim - 1] == layout.run or not layout.run):
        ndim -= 1
        layout.run *= shape[ndim]
    layout.size = layout.run
    for axis in range(1, ndim):
        # An axis that carries on where the next one ends is one longer axis with it.
        if not (layout.axes and layout.strides[layout.axes - 1] == shape[axis] * strides[axis]):
            layout.shape[layout.axes] = 1
            layout.axes += 1
        layout.shape[layout.axes - 1] *= shape[axis]
        layout.strides[layout.axes - 1] = strides[axis]
        layout.size *= shape[axis]
    return layout


cdef inline inlined_void copy_narrow(
    const Layout* layout, char* out, const int64_t* rows, int64_t count, int64_t move
) noexcept nogil:
    # This copies rows of `move` to 2 * `move` bytes as two moves that may overlap. When it is
    # inlined with a constant `move`, they become plain loads and stores.
    cdef const char* data = layout.data
    cdef const char* row
    cdef int64_t i, stride = layout.stride, run = layout.run, rest = layout.run - move
    if not rest:
        for i in range(count):
            prefetch(data + rows[i + LOOKAHEAD] * stride)
            memcpy(out + i * move, data + rows[i] * stride, move)
        return
    for i in range(count):
        row = data + rows[i + LOOKAHEAD] * stride
        prefetch(row)
        prefetch(row + run - 1)
        row = data + rows[i] * stride
        memcpy(out + i * run, row, move)
        memcpy(out + i * run + rest, row + rest, move)


cdef inline void prefetch_row(const char* row, int64_t size) noexcept nogil:
    cdef int64_t line
    size = min(size, <int64_t>PREFETCH_BYTES)
    for line in range(size // CACHE_LINE):
        prefetch(row + line * CACHE_LINE)
    prefetch(row + size - 1)


cdef inline int64_t rows_ahead(int64_t run) noexcept nogil:
    return max(1, min(<int64_t>PREFETCH_BYTES // run, <int64_t>LOOKAHEAD))


cdef void copy_wide(
    const Layout* layout, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    cdef int64_t i, run = layout.run, ahead = rows_ahead(layout.run)
    for i in range(count):
        prefetch_row(layout.data + rows[i + ahead] * layout.stride, run)
        memcpy(out + i * run, layout.data + rows[i] * layout.stride, run)


cdef inline inlined_void copy_by_lines(
    const Layout* layout, char* out, const int64_t* rows, int64_t count, int abreast
) noexcept nogil:
    """Copy a line of each of `abreast` rows in turn, and prefetch a line of a later row for each.

    `count` is a multiple of `abreast`, which is a constant once this is inlined.
    """
    cdef const char* data = layout.data
    cdef const char* current[ROWS_ABREAST]
    cdef const char* coming[ROWS_ABREAST]
    cdef int64_t at, stride = layout.stride, run = layout.run, last = layout.run - CACHE_LINE
    cdef int64_t ahead = max(<int64_t>abreast, min(rows_ahead(run), <int64_t>LOOKAHEAD // 4))
    cdef int k
    while count:
        for k in range(abreast):
            current[k], coming[k] = data + rows[k] * stride, data + rows[k + ahead] * stride
            prefetch(data + rows[k + 3 * ahead] * stride)  # This has its page looked up early.
        at = 0
        while at < last:
            for k in range(abreast):
                prefetch(coming[k] + at)
                copy_line(out + k * run + at, current[k] + at)
            at += CACHE_LINE
        for k in range(abreast):
            prefetch(coming[k] + at)
            prefetch(coming[k] + run - 1)
            copy_line(out + k * run + last, current[k] + last)
        out, rows, count = out + abreast * run, rows + abreast, count - abreast


cdef inline void copy_medium_rows(
    const Layout* layout, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    cdef int64_t done = count - count % ROWS_ABREAST if layout.run >= ABREAST_BYTES else 0
    copy_by_lines(layout, out, rows, done, ROWS_ABREAST)
    copy_by_lines(layout, out + done * layout.run, rows + done, count - done, 1)


cdef avx2_void copy_medium_rows_avx2(
    const Layout* layout, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    copy_medium_rows(layout, out, rows, count)


cdef inline inlined_void copy_tile(
    const Layout* layout, char* out, const char* source, const int64_t* rows, int64_t count,
    int64_t run,
) noexcept nogil:
    # This copies the last axis of some rows. If that axis is the slow one, as in Fortran order, the
    # inner loop goes across the rows, which stays within a few pages at a time.
    cdef int64_t length = layout.shape[layout.axes - 1], step = layout.strides[layout.axes - 1]
    cdef int64_t i, item, stride = layout.stride, size = layout.size
    if llabs(step) <= llabs(stride):
        for i in range(count):
            for item in range(length):
                memcpy(out + i * size + item * run, source + rows[i] * stride + item * step, run)
        return
    for item in range(length):
        for i in range(count):
            prefetch(source + rows[i] * stride + (item + 1) * step)
            memcpy(out + i * size + item * run, source + rows[i] * stride + item * step, run)


cdef avx2_void copy_channel(
    const Layout* layout, char* out, const char* source, const int64_t* rows, int64_t count
) noexcept nogil:
    """Copy every third byte, as a view of RGB images with channels first needs.

    Only with a constant step does the compiler use vectors.
    """
    cdef int64_t i, item, length = layout.shape[layout.axes - 1]
    cdef const char* row
    for i in range(count):
        prefetch_row(source + rows[i + 1] * layout.stride, 3 * length)
        row = source + rows[i] * layout.stride
        for item in range(length):
            out[item] = row[3 * item]
        out += layout.size


cdef char* copy_grid(
    const Layout* layout, char* out, const char* source, const int64_t* rows, int64_t count,
    int axis,
) noexcept nogil:
    """Copy rows that are not contiguous, from `axis` inwards, and return the next `out`."""
    cdef int64_t i, run = layout.run
    if axis + 1 < layout.axes:
        for i in range(layout.shape[axis]):
            out = copy_grid(layout, out, source + i * layout.strides[axis], rows, count, axis + 1)
        return out
    if run == 1 and layout.strides[axis] == 3 and use_avx2:
        copy_channel(layout, out, source, rows, count)
    elif run == 1:
        copy_tile(layout, out, source, rows, count, 1)
    elif run == 2:
        copy_tile(layout, out, source, rows, count, 2)
    elif run == 4:
        copy_tile(layout, out, source, rows, count, 4)
    elif run == 8:
        copy_tile(layout, out, source, rows, count, 8)
    else:
        copy_tile(layout, out, source, rows, count, run)
    return out + layout.shape[axis] * run


cdef inline bint are_consecutive(const int64_t* rows, int64_t count) noexcept nogil:
    cdef int64_t i, gaps = 0
    if count < 2 or rows[count - 1] - rows[0] != count - 1:
        return False
    for i in range(count):
        gaps |= rows[i] - rows[0] - i
    return not gaps


cdef void copy_rows(
    const Layout* layout, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    cdef int64_t run = layout.run
    if layout.axes:
        copy_grid(layout, out, layout.data, rows, count, 0)
    elif layout.stride == run and are_consecutive(rows, count):
        memcpy(out, layout.data + rows[0] * run, count * run)
    elif run > SPREAD_BYTES:
        copy_wide(layout, out, rows, count)
    elif run > NARROW_BYTES and use_avx2:
        copy_medium_rows_avx2(layout, out, rows, count)
    elif run > NARROW_BYTES:
        copy_medium_rows(layout, out, rows, count)
    elif run >= 32:
        copy_narrow(layout, out, rows, count, 32)
    elif run >= 16:
        copy_narrow(layout, out, rows, count, 16)
    elif run >= 8:
        copy_narrow(layout, out, rows, count, 8)
    elif run >= 4:
        copy_narrow(layout, out, rows, count, 4)
    elif run >= 2:
        copy_narrow(layout, out, rows, count, 2)
    elif run:
        copy_narrow(layout, out, rows, count, 1)


cdef bint is_mapped(data) except -1:
    while hasattr(data, "base"):  # An array has one, and so has what `as_strided` puts under one.
        data = data.base
    # Arrow does not say where a buffer lies, but one that maps a file cannot be written to.
    return isinstance(data, (mmap, AddressSpace)) or not getattr(data, "is_mutable", True)


cdef class DenseCollator(FixedWidth):
    """Rows of an array of any strides, whose dtype holds no references."""

    cdef cnp.ndarray array
    cdef Layout layout
    cdef bint mapped

    def __cinit__(self, cnp.ndarray array not None, *_):
        self.array = array
        self.layout = layout_of(array)
        self.length = len(array)
        self.set_row(RowType(array.dtype, (<object>array).shape[1:]))
        self.mapped = is_mapped(array) and not self.layout.axes
        self.scattered = self.layout.axes and llabs(self.layout.stride) < CACHE_LINE

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        size[0] = self.row_bytes
        return self.layout.data + row * self.layout.stride if self.mapped else NULL

    cdef const char* address(self, int64_t row) noexcept nogil:
        if self.layout.axes:
            return NULL
        return self.layout.data + row * self.layout.stride

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t i, run = self.layout.run
        if (
            not use_avx2 or self.layout.axes or stretch.blank or run < UNCACHED_ROW_BYTES
            or stretch.size * run < UNCACHED_BATCH_BYTES
        ):
            FixedWidth.fill(self, stretch)
            return
        for i in range(stretch.count):
            copy_uncached(
                stretch.batch + (stretch.at + i) * run,
                self.layout.data + stretch.rows[i] * self.layout.stride, run,
            )

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        copy_rows(&self.layout, out, rows, count)

    cdef void write_span(self, char* out, int64_t first, int64_t count) noexcept nogil:
        if self.layout.axes or self.layout.stride != self.row_bytes:
            FixedWidth.write_span(self, out, first, count)
        else:
            memcpy(out, self.layout.data + first * self.row_bytes, count * self.row_bytes)

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        prefetch_row(self.layout.data + first * self.layout.stride, count * self.row_bytes)
