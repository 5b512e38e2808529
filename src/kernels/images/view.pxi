# Crops, padding, flips and nearest-neighbour resizing move no pixels. Each axis of a view lists the
# line or pixel of the source that stands at each of its places, and these steps rewrite the lists.

from libc.math cimport exp, log, rint, sqrt

cdef enum:
    PADDING = -1
    BOX_TRIES = 10  # A random box that has not fitted by then gives way to a central one.


cdef struct Axis:
    int32_t* sources  # for each place, a number in the source or PADDING
    int32_t* spare  # room to write the next `sources` in
    int64_t length


cdef struct View:
    # The source has lines of `line_bytes`, end to end.
    const char* pixels
    int64_t line_bytes, channels, item_bytes
    Axis y, x


cdef void look_at(View* view, const char* pixels, int64_t height, int64_t width) noexcept nogil:
    """Make `view` show the whole of an image."""
    view.pixels, view.line_bytes = pixels, width * view.channels * view.item_bytes
    number_places(&view.y, height)
    number_places(&view.x, width)


cdef inline void number_places(Axis* axis, int64_t length) noexcept nogil:
    cdef int32_t i
    cdef int32_t* sources = axis.sources
    for i in range(<int32_t>length):
        sources[i] = i
    axis.length = length


cdef inline void use_spare(Axis* axis, int64_t length) noexcept nogil:
    axis.sources, axis.spare, axis.length = axis.spare, axis.sources, length


cdef bint is_unbroken(const Axis* axis) noexcept nogil:
    """Whether the places show consecutive lines or pixels of the source, and no padding."""
    cdef int32_t i, gaps = 0
    for i in range(<int32_t>axis.length):
        gaps |= axis.sources[i] - axis.sources[0] - i
    return not gaps and axis.sources[0] != PADDING


cdef void crop_axis(Axis* axis, int64_t start, int64_t length, bint reflects) noexcept nogil:
    """Keep `length` places from `start` on, which may lie beyond either end."""
    cdef int64_t i, first = max(0, min(-start, length))
    cdef int64_t end = max(first, min(axis.length - start, length))
    for i in range(first):
        axis.spare[i] = mirrored(axis, start + i) if reflects else PADDING
    if first < end:
        memcpy(axis.spare + first, axis.sources + start + first, (end - first) * sizeof(int32_t))
    for i in range(end, length):
        axis.spare[i] = mirrored(axis, start + i) if reflects else PADDING
    use_spare(axis, length)


cdef inline int32_t mirrored(const Axis* axis, int64_t place) noexcept nogil:
    cdef int64_t period = max(1, 2 * axis.length - 2)
    place = llabs(place) % period
    return axis.sources[min(place, period - place)]


cdef void flip_axis(Axis* axis) noexcept nogil:
    cdef int64_t i, length = axis.length
    cdef const int32_t* last = axis.sources + length - 1
    cdef int32_t* flipped = axis.spare
    for i in range(length):
        flipped[i] = last[-i]
    use_spare(axis, length)


cdef void stretch_axis(Axis* axis, int64_t length) noexcept nogil:
    """Resize to the nearest places. The steps are summed, so that ties fall as in Pillow."""
    cdef double step = <double>axis.length / length, centre = step / 2
    cdef int64_t i
    for i in range(length):
        axis.spare[i] = axis.sources[min(<int64_t>centre, axis.length - 1)]
        centre += step
    use_spare(axis, length)


cdef inline double random_between(uint64_t* state, double low, double high) noexcept nogil:
    return low + (high - low) * (<double>(next_random(state) >> 11) / (1ULL << 53))


cdef void crop_random_box(
    View* view, uint64_t* state, const double* areas, const double* ratios
) noexcept nogil:
    """Keep a box whose share of the area, and ratio of width to height, lie in those ranges."""
    cdef double area, ratio, height, width
    cdef int64_t top, left, _try, whole_height = view.y.length, whole_width = view.x.length
    for _try in range(BOX_TRIES):
        area = whole_height * whole_width * random_between(state, areas[0], areas[1])
        ratio = exp(random_between(state, log(ratios[0]), log(ratios[1])))
        height, width = rint(sqrt(area / ratio)), rint(sqrt(area * ratio))
        if 0 < height <= whole_height and 0 < width <= whole_width:
            top = random_below(state, whole_height - <int64_t>height + 1)
            left = random_below(state, whole_width - <int64_t>width + 1)
            break
    else:
        height = max(1, min(rint(whole_width / ratios[0]), <double>whole_height))
        width = max(1, min(rint(whole_height * ratios[1]), <double>whole_width))
        top, left = (whole_height - <int64_t>height) // 2, (whole_width - <int64_t>width) // 2
    crop_axis(&view.y, top, <int64_t>height, False)
    crop_axis(&view.x, left, <int64_t>width, False)
