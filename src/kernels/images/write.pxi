# The one pass that copies what a view shows. An image is written as planes of lines: one plane for
# each channel if channels come first, and otherwise one for all. Every line takes its values from
# the same offsets in its source line, one further on in each plane, so those are worked out once.

cdef extern from "pixels.h" nogil:
    enum: SHUFFLE_VALUES, SHUFFLE_REACH
    ctypedef struct Shuffle:
        pass
    bint plan_shuffle(Shuffle* shuffle, const int32_t* offsets, int32_t line_bytes)
    ctypedef struct Band:
        const int32_t* sources
        int64_t count, line_bytes
        const char* pixels
        const char* zeros
        const char* coming
        int64_t coming_step
    void shuffle_to_bytes(
        char* out, int64_t gap, int64_t stride, Shuffle first, Shuffle second, Band band
    )
    void shuffle_to_floats(
        float* out, int64_t gap, int64_t stride, Shuffle first, Shuffle second, Band band,
        const float* scale, const float* offset, bint uncached,
    )
    void finish_uncached_stores()


cdef enum:
    # Shuffles are applied to a band of lines in turn. A band has few enough values for the hardware
    # still to see that memory is written from start to end.
    BAND_VALUES = 1024


cdef struct Writer:
    bint channels_first
    # Unless these are NULL, uint8 is written as float32. They have an entry for each value in a
    # line of the first plane, then of the second, and so on.
    const float* scale
    const float* offset
    bint uncached  # whether floats are stored around the cache, where they fill whole lines of it
    const char* coming  # the next image, which is prefetched a little with each line
    int64_t coming_bytes
    const char* zeros  # a source line of padding
    int32_t* offsets
    Shuffle* shuffles


cdef inline const char* line_at(const Writer* writer, const View* view, int64_t y) noexcept nogil:
    cdef int64_t source = view.y.sources[y]
    return writer.zeros if source == PADDING else view.pixels + source * view.line_bytes


cdef inline void find_offsets(const Writer* writer, const View* view, int per_pixel) noexcept nogil:
    """Note where each value in a line of the first plane lies in its source line, in items."""
    cdef int32_t x, channel, start, channels = view.channels, width = view.x.length
    cdef const int32_t* sources = view.x.sources
    cdef int32_t* offsets = writer.offsets
    for x in range(width):
        start = sources[x] * channels
        for channel in range(per_pixel):
            offsets[x * per_pixel + channel] = PADDING if start < 0 else start + channel


cdef inline void pick_items(
    const Writer* writer, const View* view, char* out, int64_t values, int plane, int64_t size
) noexcept nogil:
    # When this is inlined with a constant `size`, each copy is a plain load and store.
    cdef const int32_t* offsets = writer.offsets
    cdef const char* zeros = writer.zeros
    cdef const char* line
    cdef int64_t y, i
    for y in range(view.y.length):
        line = line_at(writer, view, y) + plane * size
        for i in range(values):
            memcpy(out, zeros if offsets[i] == PADDING else line + offsets[i] * size, size)
            out += size


cdef void pick_plane(
    const Writer* writer, const View* view, char* out, int64_t values, int plane
) noexcept nogil:
    cdef const uint8_t* line
    cdef int64_t y, i
    cdef float value
    if writer.scale:
        for y in range(view.y.length):
            line = <const uint8_t*>line_at(writer, view, y) + plane
            for i in range(values):
                value = 0 if writer.offsets[i] == PADDING else line[writer.offsets[i]]
                value = value * writer.scale[plane * values + i] + writer.offset[plane * values + i]
                (<float*>out)[y * values + i] = value
    elif view.item_bytes == 1:
        pick_items(writer, view, out, values, plane, 1)
    elif view.item_bytes == 2:
        pick_items(writer, view, out, values, plane, 2)
    elif view.item_bytes == 4:
        pick_items(writer, view, out, values, plane, 4)
    elif view.item_bytes == 8:
        pick_items(writer, view, out, values, plane, 8)
    else:
        pick_items(writer, view, out, values, plane, view.item_bytes)


cdef inline bint plan_shuffles(
    const Writer* writer, const View* view, int64_t values, int planes
) noexcept nogil:
    """False if shuffles cannot write these lines. The last of a line overlaps the one before."""
    cdef int64_t i, at, line_bytes = view.line_bytes - (planes - 1)
    if view.item_bytes != 1 or values < SHUFFLE_VALUES or line_bytes < SHUFFLE_REACH:
        return False
    for i in range((values - 1) // SHUFFLE_VALUES + 1):
        at = min(i * SHUFFLE_VALUES, values - SHUFFLE_VALUES)
        if not plan_shuffle(writer.shuffles + i, writer.offsets + at, line_bytes):
            return False
    return True


cdef inline void shuffle_plane(
    Writer* writer, const View* view, char* out, int64_t values, int plane
) noexcept nogil:
    """The vector twin of `pick_plane`."""
    cdef int64_t i, second, at, gap, top = 0, last = (values - 1) // SHUFFLE_VALUES
    cdef int64_t end = values - SHUFFLE_VALUES, most_lines = max(2, BAND_VALUES // values)
    cdef const Shuffle* shuffles = writer.shuffles
    cdef bint uncached = writer.uncached and not (<size_t>out | values * sizeof(float)) % CACHE_LINE
    cdef Band band
    band.line_bytes, band.pixels, band.zeros = view.line_bytes, view.pixels + plane, writer.zeros
    while top < view.y.length:
        band.sources, band.count = view.y.sources + top, min(view.y.length - top, most_lines)
        for i in range(0, last + 1, 2):
            take_coming(writer, &band)
            second, at = min(i + 1, last), min(i * SHUFFLE_VALUES, end)
            gap = min(second * SHUFFLE_VALUES, end) - at
            if writer.scale:
                shuffle_to_floats(
                    <float*>out + top * values + at, gap, values, shuffles[i], shuffles[second],
                    band, writer.scale + plane * values + at, writer.offset + plane * values + at,
                    uncached,
                )
            else:
                shuffle_to_bytes(
                    out + top * values + at, gap, values, shuffles[i], shuffles[second], band
                )
        top += band.count


cdef inline void take_coming(Writer* writer, Band* band) noexcept nogil:
    """Have `band` prefetch as much of the next image as a pair of shuffles reads of this one."""
    cdef int64_t size = 2 * SHUFFLE_VALUES * band.count
    band.coming, band.coming_step = band.zeros, 0
    if size <= writer.coming_bytes:
        band.coming, band.coming_step = writer.coming, 2 * SHUFFLE_VALUES
        writer.coming += size
        writer.coming_bytes -= size


cdef inline void write_planes(Writer* writer, const View* view, char* out) noexcept nogil:
    cdef int plane, planes = view.channels if writer.channels_first else 1
    cdef int64_t y, values = view.x.length * (1 if writer.channels_first else view.channels)
    cdef int64_t line_bytes = values * (sizeof(float) if writer.scale else view.item_bytes)
    cdef int64_t left = view.x.sources[0] * view.channels * view.item_bytes
    if planes == 1 and not writer.scale and is_unbroken(&view.x):
        for y in range(view.y.length):
            memcpy(out + y * line_bytes, line_at(writer, view, y) + left, line_bytes)
        return
    # The compiler uses vectors only for a number that it knows.
    if values == view.x.length:
        find_offsets(writer, view, 1)
    else:
        find_offsets(writer, view, view.channels)
    cdef bint shuffles = use_avx2 and plan_shuffles(writer, view, values, planes)
    for plane in range(planes):
        if shuffles:
            shuffle_plane(writer, view, out, values, plane)
        else:
            pick_plane(writer, view, out, values, plane)
        out += view.y.length * line_bytes


cdef avx2_void write_planes_avx2(Writer* writer, const View* view, char* out) noexcept nogil:
    write_planes(writer, view, out)


cdef void write_view(Writer* writer, const View* view, char* out) noexcept nogil:
    if use_avx2:
        write_planes_avx2(writer, view, out)
    else:
        write_planes(writer, view, out)
