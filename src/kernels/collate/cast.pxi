from libc.stdint cimport int8_t, int16_t, int32_t, uint16_t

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
    CAST_STEP_BYTES = 256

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
    cdef int64_t i, item, done, phase, length, ahead = rows_ahead(layout.run)
    cdef int64_t width = sizeof(Source)
    for i in range(count):
        row = <const Source*>(layout.data + rows[i] * layout.stride)
        coming = <const Source*>(layout.data + rows[i + ahead] * layout.stride)
        done = phase = 0
        while done < rule.items:
            length = min(rule.items - done, rule.period - phase, CAST_STEP_BYTES // width)
            if done * width < SPREAD_BYTES:
                prefetch_row(<const char*>(coming + done), length * width)
            for item in range(length):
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
        self.scale, self.offset = np.array(scale, dtype).ravel(), np.array(offset, dtype).ravel()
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
