# The one pass that copies what a view shows. An image is written as planes of lines: one plane for
# each channel if channels come first, and otherwise one for all. Every line of a plane takes its
# values from the same offsets in its source line, so those are worked out once.

cdef extern from "pixels.h" nogil:
    enum: SHUFFLE_VALUES, SHUFFLE_REACH
    ctypedef struct Shuffle:
        pass
    bint plan_shuffle(Shuffle* shuffle, const int32_t* offsets, int32_t line_bytes)
    void shuffle_to_bytes(
        char* out, int64_t stride, Shuffle shuffle, const char** lines, int64_t count
    )
    void shuffle_to_floats(
        float* out, int64_t stride, Shuffle shuffle, const char** lines, int64_t count,
        const float* scale, const float* offset,
    )


cdef enum:
    # Each shuffle is applied to a band of lines in turn. A band has few enough values for the
    # hardware still to see that memory is written from start to end.
    BAND_LINES = 32
    BAND_VALUES = 1024


cdef struct Writer:
    bint channels_first
    # Unless these are NULL, uint8 is written as float32. They have an entry for each value in a
    # line of the first plane, then of the second, and so on.
    const float* scale
    const float* offset
    const char* coming  # the next image, which is prefetched a little with each line
    int64_t coming_bytes
    const char* zeros  # a source line of padding
    int32_t* offsets
    Shuffle* shuffles


cdef inline const char* line_at(const Writer* writer, const View* view, int64_t y) noexcept nogil:
    cdef int64_t source = view.y.sources[y]
    return writer.zeros if source == PADDING else view.pixels + source * view.line_bytes


cdef inline void find_offsets(const Writer* writer, const View* view, int plane) noexcept nogil:
    """Note where each value in a line of `plane` lies in its source line, in items."""
    cdef int32_t x, channel, channels = view.channels
    cdef const int32_t* sources = view.x.sources
    cdef int32_t* offsets = writer.offsets
    if writer.channels_first:
        for x in range(<int32_t>view.x.length):
            offsets[x] = PADDING if sources[x] == PADDING else sources[x] * channels + plane
        return
    for x in range(<int32_t>view.x.length):
        for channel in range(channels):
            offsets[channel] = PADDING if sources[x] == PADDING else sources[x] * channels + channel
        offsets += channels


cdef inline void pick_items(
    const Writer* writer, const View* view, char* out, int64_t values, int64_t size
) noexcept nogil:
    # When this is inlined with a constant `size`, each copy is a plain load and store.
    cdef const int32_t* offsets = writer.offsets
    cdef const char* zeros = writer.zeros
    cdef const char* line
    cdef int64_t y, i
    for y in range(view.y.length):
        line = line_at(writer, view, y)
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
            line = <const uint8_t*>line_at(writer, view, y)
            for i in range(values):
                value = 0 if writer.offsets[i] == PADDING else line[writer.offsets[i]]
                value = value * writer.scale[plane * values + i] + writer.offset[plane * values + i]
                (<float*>out)[y * values + i] = value
    elif view.item_bytes == 1:
        pick_items(writer, view, out, values, 1)
    elif view.item_bytes == 2:
        pick_items(writer, view, out, values, 2)
    elif view.item_bytes == 4:
        pick_items(writer, view, out, values, 4)
    elif view.item_bytes == 8:
        pick_items(writer, view, out, values, 8)
    else:
        pick_items(writer, view, out, values, view.item_bytes)


cdef avx2_void shuffle_plane(
    Writer* writer, const View* view, char* out, int64_t values, int plane
) noexcept nogil:
    """The vector twin of `pick_plane` for bytes. The last shuffle of a line overlaps another."""
    cdef int64_t i, y, at, count, shuffles = (values - 1) // SHUFFLE_VALUES + 1, top = 0
    cdef int64_t band = max(2, min(BAND_VALUES // values, BAND_LINES))
    cdef const char* lines[BAND_LINES]
    for i in range(shuffles):
        at = min(i * SHUFFLE_VALUES, values - SHUFFLE_VALUES)
        if not plan_shuffle(writer.shuffles + i, writer.offsets + at, view.line_bytes):
            pick_plane(writer, view, out, values, plane)
            return
    while top < view.y.length:
        count = min(view.y.length - top, band)
        for y in range(count):
            lines[y] = line_at(writer, view, top + y)
        for i in range(shuffles):
            prefetch_coming(writer, count * SHUFFLE_VALUES)
            at = min(i * SHUFFLE_VALUES, values - SHUFFLE_VALUES)
            if writer.scale:
                shuffle_to_floats(
                    <float*>out + top * values + at, values, writer.shuffles[i], lines, count,
                    writer.scale + plane * values + at, writer.offset + plane * values + at,
                )
            else:
                shuffle_to_bytes(out + top * values + at, values, writer.shuffles[i], lines, count)
        top += count


cdef inline void prefetch_coming(Writer* writer, int64_t size) noexcept nogil:
    size = min(size, writer.coming_bytes)
    if size:
        prefetch_row(writer.coming, size)
        writer.coming += size
        writer.coming_bytes -= size


cdef void write_view(Writer* writer, const View* view, char* out) noexcept nogil:
    cdef int plane, planes = view.channels if writer.channels_first else 1
    cdef int64_t y, values = view.x.length * view.channels // planes
    cdef int64_t line_bytes = values * (sizeof(float) if writer.scale else view.item_bytes)
    cdef int64_t left = view.x.sources[0] * view.channels * view.item_bytes
    cdef bint shuffles = use_avx2 and view.item_bytes == 1
    shuffles = shuffles and values >= SHUFFLE_VALUES and view.line_bytes >= SHUFFLE_REACH
    if planes == 1 and not writer.scale and is_unbroken(&view.x):
        for y in range(view.y.length):
            memcpy(out + y * line_bytes, line_at(writer, view, y) + left, line_bytes)
        return
    for plane in range(planes):
        find_offsets(writer, view, plane)
        if shuffles:
            shuffle_plane(writer, view, out, values, plane)
        else:
            pick_plane(writer, view, out, values, plane)
        out += view.y.length * line_bytes
