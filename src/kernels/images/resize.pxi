# Bilinear resizing of uint8 pixels, with Pillow's filter: a triangle as wide as two pixels of the
# coarser image. Each line is blended from those above and below it, and then along its length.
# It is computed in float32 and rounded once, so every CPU gives the same bytes.

from libc.math cimport ceil, fabs


cdef extern from "pixels.h" nogil:
    ctypedef struct Four:
        pass
    Four four_times(const float* values, float weight)
    Four four_plus(Four a, Four b)
    void four_store(float* out, Four four)
    int64_t blend_vectors(
        float* out, const uint8_t* line, int64_t stride, int64_t values, const float* weights,
        int64_t taps,
    )


cdef enum:
    # Channels are blended four at a time, so a line of floats has room for so many more.
    SPARE_FLOATS = 4
    WEIGHTS_PER_PLACE = 4  # An axis needs at most this many for each place of its longer form.


cdef struct Filter:
    # Place i is the sum of `taps` places from `firsts[i]` on, times `weights[i * taps]` and so on.
    int32_t* firsts
    float* weights
    int64_t taps, length


cdef struct Resizer:
    Filter y, x
    float* blended  # one line, between the two passes
    float* resized  # that line, before it is rounded


cdef void plan_filter(Filter* filter, int64_t old, int64_t length) noexcept nogil:
    cdef double step = <double>old / length, reach = max(step, 1.0), centre, total
    cdef int64_t i, tap, first, taps = min(<int64_t>ceil(2 * reach), old)
    cdef float* weights = filter.weights
    filter.taps, filter.length = taps, length
    for i in range(length):
        centre, total = (i + 0.5) * step, 0
        first = max(0, min(<int64_t>(centre - reach + 0.5), old - taps))
        for tap in range(taps):
            weights[tap] = max(0.0, reach - fabs(first + tap + 0.5 - centre))
            total += weights[tap]
        for tap in range(taps):
            weights[tap] *= <float>(1 / total)
        filter.firsts[i] = first
        weights += taps


cdef inline void blend_lines(
    float* out, const uint8_t* line, int64_t stride, int64_t values, const float* weights,
    int64_t taps,
) noexcept nogil:
    cdef int64_t i, tap, done = 0
    cdef float weight
    while taps > 1 and not weights[taps - 1]:
        taps -= 1
    if use_avx2:
        done = blend_vectors(out, line, stride, values, weights, taps)
    memset(out + done, 0, (values - done) * sizeof(float))
    for tap in range(taps):
        weight = weights[tap]
        for i in range(done, values):
            out[i] += line[tap * stride + i] * weight


cdef inline void blend_pixels(
    float* out, const float* line, const Filter* filter, int64_t channels, int64_t taps
) noexcept nogil:
    # A store past the last channel is written over by the next pixel's. When this is inlined with
    # constant `channels` and `taps`, the inner loops unroll.
    cdef const float* weights = filter.weights
    cdef const int32_t* firsts = filter.firsts
    cdef const float* pixel
    cdef int64_t i, tap, channel
    cdef Four total
    for i in range(filter.length):
        for channel in range(0, channels, 4):
            pixel = line + firsts[i] * channels + channel
            total = four_times(pixel, weights[0])
            for tap in range(1, taps):
                total = four_plus(total, four_times(pixel + tap * channels, weights[tap]))
            four_store(out + i * channels + channel, total)
        weights += taps


cdef inline void resize_lines(const Resizer* resizer, const View* view, char* out) noexcept nogil:
    cdef int64_t y, i, channels = view.channels, taps = resizer.x.taps
    cdef int64_t values = resizer.x.length * channels
    cdef const char* corner = view.pixels + view.y.sources[0] * view.line_bytes
    cdef float* blended = resizer.blended
    cdef float* resized = resizer.resized
    corner += view.x.sources[0] * channels
    memset(blended + view.x.length * channels, 0, SPARE_FLOATS * sizeof(float))
    for y in range(resizer.y.length):
        blend_lines(
            blended, <const uint8_t*>corner + resizer.y.firsts[y] * view.line_bytes,
            view.line_bytes, view.x.length * channels, resizer.y.weights + y * resizer.y.taps,
            resizer.y.taps,
        )
        if channels == 3 and taps == 2:
            blend_pixels(resized, blended, &resizer.x, 3, 2)
        elif channels == 3 and taps == 3:
            blend_pixels(resized, blended, &resizer.x, 3, 3)
        elif channels == 3 and taps == 4:
            blend_pixels(resized, blended, &resizer.x, 3, 4)
        elif channels == 3 and taps == 5:
            blend_pixels(resized, blended, &resizer.x, 3, 5)
        else:
            blend_pixels(resized, blended, &resizer.x, channels, taps)
        for i in range(values):
            (<uint8_t*>out)[i] = <uint8_t>min(<int32_t>(resized[i] + <float>0.5), 255)
        out += values


cdef avx2_void resize_lines_avx2(
    const Resizer* resizer, const View* view, char* out
) noexcept nogil:
    resize_lines(resizer, view, out)


cdef void resize(
    Resizer* resizer, const View* view, char* out, int64_t height, int64_t width
) noexcept nogil:
    """Write `view`, both axes of which must be unbroken, in another size."""
    plan_filter(&resizer.y, view.y.length, height)
    plan_filter(&resizer.x, view.x.length, width)
    if use_avx2:
        resize_lines_avx2(resizer, view, out)
    else:
        resize_lines(resizer, view, out)
