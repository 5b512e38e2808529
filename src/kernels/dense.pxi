cdef enum:
    PREFETCH_BYTES = 512  # of a long row; the hardware follows from there


cdef struct Layout:
    # A row is `run` contiguous bytes at each point of a grid. A contiguous row has no axes.
    const char* data
    int64_t stride
    int64_t run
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
    layout.axes = ndim - 1
    for axis in range(1, ndim):
        layout.shape[axis - 1] = shape[axis]
        layout.strides[axis - 1] = strides[axis]
    return layout


cdef inline void copy_narrow(
    const Layout* layout, char* out, const int64_t* rows, int64_t count, int64_t move
) noexcept nogil:
    # Rows of `move` to 2 * `move` bytes, as two moves that may overlap. Inlined with a constant
    # `move`, they become plain loads and stores.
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


cdef void copy_wide(
    const Layout* layout, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    cdef int64_t i, run = layout.run, ahead = 8 if layout.run <= PREFETCH_BYTES else 2
    for i in range(count):
        prefetch_row(layout.data + rows[i + ahead] * layout.stride, run)
        memcpy(out + i * run, layout.data + rows[i] * layout.stride, run)


cdef inline void copy_line(
    char* out, const char* source, int64_t length, int64_t stride, int64_t run
) noexcept nogil:
    cdef int64_t i
    for i in range(length):
        memcpy(out + i * run, source + i * stride, run)


cdef char* copy_grid(const Layout* layout, char* out, const char* source, int axis) noexcept nogil:
    cdef int64_t i, length = layout.shape[axis], stride = layout.strides[axis], run = layout.run
    if axis + 1 < layout.axes:
        for i in range(length):
            out = copy_grid(layout, out, source + i * stride, axis + 1)
        return out
    if run == 1:
        copy_line(out, source, length, stride, 1)
    elif run == 2:
        copy_line(out, source, length, stride, 2)
    elif run == 4:
        copy_line(out, source, length, stride, 4)
    elif run == 8:
        copy_line(out, source, length, stride, 8)
    else:
        copy_line(out, source, length, stride, run)
    return out + length * run


cdef void copy_rows(
    const Layout* layout, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    cdef int64_t i, run = layout.run
    if layout.axes:
        for i in range(count):
            out = copy_grid(layout, out, layout.data + rows[i] * layout.stride, 0)
    elif run > 64:
        copy_wide(layout, out, rows, count)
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


cdef class DenseCollator(FixedWidth):
    """Rows of an array of any strides, whose dtype holds no references."""

    cdef cnp.ndarray array
    cdef Layout layout

    def __cinit__(self, cnp.ndarray array not None, *_):
        self.array = array
        self.layout = layout_of(array)
        self.length = len(array)
        self.set_row(RowType(array.dtype, (<object>array).shape[1:]))

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        copy_rows(&self.layout, out, rows, count)

    cdef void write_span(self, char* out, int64_t first, int64_t count) noexcept nogil:
        if self.layout.axes or self.layout.stride != self.row_bytes:
            FixedWidth.write_span(self, out, first, count)
        else:
            memcpy(out, self.layout.data + first * self.row_bytes, count * self.row_bytes)

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        prefetch_row(self.layout.data + first * self.layout.stride, count * self.row_bytes)
