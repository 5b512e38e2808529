from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t


cdef extern from "pixels.h" nogil:
    int64_t scale_vectors(
        float* out, const uint8_t* bytes, int64_t values, const float* scale, const float* offset
    )


ctypedef fused Source:
    uint8_t
    int8_t
    uint16_t
    int16_t
    int32_t
    int64_t
    float
    double

ctypedef fused Target:
    float
    double

cdef enum:
    # This many bytes of a row are converted while as many of a later row are prefetched.
    CAST_STEP_BYTES = 512
    # Rows that have to be put together first are cast this many bytes at a time. Scattered ones
    # are taken more at once, which uses more of each cache line that is read.
    STAGED_BYTES = 1 << 14
    SCATTERED_STAGED_BYTES = 1 << 19

cdef tuple CAST_SOURCES = tuple(map(np.dtype, ["u1", "i1", "u2", "i2", "i4", "i8", "f4", "f8"]))


cdef struct CastRule:
    # Item i of a row is multiplied by scale[i % period], and offset[i % period] is added.
    const Layout* layout
    int source  # its place in CAST_SOURCES
    bint to_double
    int64_t items, period
    const void* scale
    const void* offset


cdef inline void scale_rows(
    const CastRule* rule, const Source* _type, Target* out, const int64_t* rows, int64_t count
) noexcept nogil:
    cdef const Layout* layout = rule.layout
    cdef const Target* scale = <const Target*>rule.scale
    cdef const Target* offset = <const Target*>rule.offset
    cdef const Source* row
    cdef const Source* coming
    cdef int64_t i, item, first = 0, done, phase, length, ahead = rows_ahead(layout.run)
    cdef int64_t width = sizeof(Source)
    for i in range(count):
        row = <const Source*>(layout.data + rows[i] * layout.stride)
        coming = <const Source*>(layout.data + rows[i + ahead] * layout.stride)
        done = phase = 0
        while done < rule.items:
            length = min(rule.items - done, rule.period - phase, CAST_STEP_BYTES // width)
            if done * width < SPREAD_BYTES:
                prefetch_row(<const char*>(coming + done), length * width)
            if Source is uint8_t and Target is float:
                if use_avx2:
                    first = scale_vectors(out, row + done, length, scale + phase, offset + phase)
            for item in range(first, length):
                out[item] = <Target>row[done + item] * scale[phase + item] + offset[phase + item]
            out += length
            done += length
            phase = 0 if phase + length == rule.period else phase + length


cdef inline void scale_into(
    const CastRule* rule, Target* out, const int64_t* rows, int64_t count
) noexcept nogil:
    if rule.source == 0:
        scale_rows(rule, <const uint8_t*>NULL, out, rows, count)
    elif rule.source == 1:
        scale_rows(rule, <const int8_t*>NULL, out, rows, count)
    elif rule.source == 2:
        scale_rows(rule, <const uint16_t*>NULL, out, rows, count)
    elif rule.source == 3:
        scale_rows(rule, <const int16_t*>NULL, out, rows, count)
    elif rule.source == 4:
        scale_rows(rule, <const int32_t*>NULL, out, rows, count)
    elif rule.source == 5:
        scale_rows(rule, <const int64_t*>NULL, out, rows, count)
    elif rule.source == 6:
        scale_rows(rule, <const float*>NULL, out, rows, count)
    else:
        scale_rows(rule, <const double*>NULL, out, rows, count)


cdef inline void cast_rows(
    const CastRule* rule, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    if rule.to_double:
        scale_into(rule, <double*>out, rows, count)
    else:
        scale_into(rule, <float*>out, rows, count)


cdef avx2_void cast_rows_avx2(
    const CastRule* rule, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    cast_rows(rule, out, rows, count)


cdef void apply_cast(
    const CastRule* rule, char* out, const int64_t* rows, int64_t count
) noexcept nogil:
    if use_avx2:
        cast_rows_avx2(rule, out, rows, count)
    else:
        cast_rows(rule, out, rows, count)


cdef cnp.ndarray aligned_copy(values, dtype):
    """A flat array from which no vector load crosses a cache line."""
    copied = aligned_empty(np.size(values), dtype)
    copied[:] = np.ravel(values)
    return copied


@cython.final
cdef class CastCollator(FixedWidth):
    """`row.astype(dtype) * scale + offset` in one pass, where `scale` and `offset` repeat."""

    cdef DenseCollator source
    cdef cnp.ndarray scale, offset
    cdef CastRule rule

    @staticmethod
    def supports(cnp.ndarray array not None, dtype):
        return (
            array.dtype in CAST_SOURCES and dtype in (np.float32, np.float64)
            and cnp.PyArray_ISALIGNED(array) and cnp.PyArray_SIZE(array) > 0
            and not layout_of(array).axes
        )

    def __cinit__(self, cnp.ndarray array not None, dtype, scale, offset):
        self.scale, self.offset = aligned_copy(scale, dtype), aligned_copy(offset, dtype)
        if not CastCollator.supports(array, dtype) or not 0 < len(self.scale) == len(self.offset):
            raise ValueError(f"cannot cast these rows of {array.dtype} to {dtype}")
        self.source, self.length = DenseCollator(array), len(array)
        self.set_row(RowType(dtype, (<object>array).shape[1:]))
        self.rule = CastRule(
            &self.source.layout, CAST_SOURCES.index(array.dtype), dtype == np.float64,
            self.source.row_bytes // cnp.PyArray_ITEMSIZE(array), len(self.scale),
            cnp.PyArray_DATA(self.scale), cnp.PyArray_DATA(self.offset),
        )

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        return self.source.pages(row, size)

    cdef void prefetch_span(self, int64_t first, int64_t count) noexcept nogil:
        self.source.prefetch_span(first, count)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        apply_cast(&self.rule, out, rows, count)


@cython.final
cdef class StagedCastCollator(FixedWidth):
    """Casts as `CastCollator` does, the rows that `source` has first to put together.

    They are written to a buffer that stays in cache, so memory still sees only one pass.
    """

    cdef FixedWidth source
    cdef cnp.ndarray scale, offset
    cdef CastRule rule
    cdef Scratch scratch
    cdef int64_t rows_at_once

    @staticmethod
    def supports(source_dtype, dtype):
        return source_dtype in CAST_SOURCES and dtype in (np.float32, np.float64)

    def __cinit__(self, FixedWidth source not None, dtype, scale, offset):
        self.scale, self.offset = aligned_copy(scale, dtype), aligned_copy(offset, dtype)
        is_usable = source.row_bytes and 0 < len(self.scale) == len(self.offset)
        if not (is_usable and StagedCastCollator.supports(source.row.dtype, dtype)):
            raise ValueError(f"cannot cast these rows of {source.row.dtype} to {dtype}")
        self.source, self.length = source, source.length
        self.scattered, self.jumps = source.scattered, source.jumps
        self.set_row(RowType(dtype, tuple([source.row.shape[i] for i in range(source.row.ndim)])))
        self.rule = CastRule(
            NULL, CAST_SOURCES.index(source.row.dtype), dtype == np.float64,
            source.row_bytes // source.row.dtype.itemsize, len(self.scale),
            cnp.PyArray_DATA(self.scale), cnp.PyArray_DATA(self.offset),
        )
        staged_bytes = SCATTERED_STAGED_BYTES if source.scattered else STAGED_BYTES
        self.rows_at_once = max(1, min(staged_bytes // source.row_bytes, ORDER_STRIP))
        self.scratch = Scratch(self.rows_at_once * source.row_bytes)

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        return self.source.pages(row, size)

    cdef void write(self, char* out, const int64_t* rows, int64_t count) noexcept nogil:
        cdef int64_t staged_rows[ORDER_STRIP + LOOKAHEAD]
        cdef int64_t i, strip
        cdef char* staged = self.scratch.borrow()
        cdef Layout layout
        cdef CastRule rule = self.rule
        layout.data, rule.layout = staged, &layout
        layout.stride = layout.run = self.source.row_bytes
        for i in range(self.rows_at_once + LOOKAHEAD):
            staged_rows[i] = min(i, self.rows_at_once - 1)
        while count:
            strip = min(count, self.rows_at_once)
            self.source.write(staged, rows, strip)
            apply_cast(&rule, out, staged_rows, strip)
            out, rows, count = out + strip * self.row_bytes, rows + strip, count - strip
        self.scratch.give_back(staged)
