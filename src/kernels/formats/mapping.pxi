from cpython.exc cimport PyErr_SetFromErrno


@cython.final
cdef class AddressSpace:
    """Room for many files side by side, so that one array covers them and no descriptor is held."""

    cdef char* data
    cdef readonly int64_t size

    def __cinit__(self, int64_t size):
        self.size = max(size, 1)
        self.data = <char*>reserve_addresses(self.size)
        if not self.data:
            raise MemoryError(f"cannot map {size:,} bytes of files; pass stream=True")

    def __dealloc__(self):
        if self.data:
            release_addresses(self.data, self.size)

    def place(self, int descriptor, int64_t at, int64_t size):
        """Map `size` bytes of a file at `at`, a multiple of the page size."""
        if at < 0 or size < 0 or size > self.size - at:
            raise ValueError("the file does not fit")
        if size and not map_file_at(self.data + at, size, descriptor):
            PyErr_SetFromErrno(OSError)

    def array(self):
        cdef cnp.npy_intp size = self.size
        cdef cnp.ndarray array = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_UINT8, self.data)
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
        cnp.set_array_base(array, self)
        return array


@cython.final
cdef class Segments(Order):
    """Several ranges, one after another: `counts[i]` numbers from `firsts[i]`, `step` apart."""

    cdef int64_t[::1] starts, firsts
    cdef int64_t step

    def __cinit__(self, firsts, counts, step):
        if min(*firsts, *counts, step) < 0:
            raise ValueError("segments cannot be negative")
        segments = list(zip(firsts, counts, strict=True))
        self.length, self.step = sum(counts), step
        self.limit = max([first + (n - 1) * step + 1 for first, n in segments if n], default=0)
        self.firsts = np.array(firsts, np.int64)
        self.starts = np.cumsum([0, *counts], dtype=np.int64)

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t i, at, half, left
        for i in range(count):
            at, left = 0, self.firsts.shape[0]
            while left > 1:  # to the last segment that starts at or before the value
                half = left // 2
                at += half if self.starts[at + half] <= values[i] else 0
                left -= half
            values[i] = self.firsts[at] + (values[i] - self.starts[at]) * self.step


@cython.final
cdef class PickedCollator(FixedWidth):
    """The rows of `source` that `order` names."""

    cdef FixedWidth source
    cdef Order order

    def __cinit__(self, FixedWidth source not None, Order order not None):
        if order.limit > source.length:
            raise IndexError(f"the column has no row {order.limit - 1}")
        self.source, self.order, self.length = source, order, order.length
        self.set_row(source.row)

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        self.order.map(&row, 1)
        return self.source.pages(row, size)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t picked[ORDER_STRIP]
        cdef int64_t i, strip
        while count:
            strip = min(count, <int64_t>(ORDER_STRIP - LOOKAHEAD))
            for i in range(strip + LOOKAHEAD):
                picked[i] = min(rows[i], self.length - 1)
            self.order.map(picked, strip + LOOKAHEAD)
            self.source.write(out, picked, strip)
            out += strip * self.row_bytes
            rows += strip
            count -= strip
