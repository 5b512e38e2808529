/* The vector instructions behind the kernels for pixels. */
#ifndef BATCHER_PIXELS_H
#define BATCHER_PIXELS_H

#include "platform.h"

/* Four floats, which gcc and clang keep in one register on any CPU that has such. */

typedef float Four __attribute__((vector_size(16)));

static inline Four four_times(const float *values, float weight) {
    Four four;
    memcpy(&four, values, sizeof four);
    return four * weight;
}

#define four_plus(a, b) ((a) + (b))

static inline void four_store(float *out, Four four) { memcpy(out, &four, sizeof four); }

/* A shuffle picks 16 bytes out of a line of pixels, which as floats fill a cache line. Each four
   come from the 16 bytes at one of `starts`. Its portable twin is a loop over their offsets. */

enum { SHUFFLE_VALUES = 16, SHUFFLE_REACH = 16 };

typedef struct {
    int32_t starts[4];
    uint8_t picks[2][32];
} Shuffle;

/* Some lines of a view. With each, the memory at `coming` is prefetched and that moves on. */
typedef struct {
    const int32_t *sources; /* the number of each among `pixels`, or -1 for `zeros` */
    int64_t count, line_bytes;
    const char *pixels, *zeros, *coming;
    int64_t coming_step;
} Band;

#if defined(__x86_64__)

/* Plan to pick the bytes at 16 offsets, of which -1 gives 0. False if they lie too far apart. */
AVX2_TARGET
static inline int plan_shuffle(Shuffle *shuffle, const int32_t *offsets, int32_t line_bytes) {
    int beyond = 0;
    for (int half = 0; half < 2; half++) {
        __m256i wanted = _mm256_loadu_si256((const void *)(offsets + 8 * half));
        __m256i starts = _mm256_min_epu32(wanted, _mm256_shuffle_epi32(wanted, 0x4E));
        starts = _mm256_min_epu32(starts, _mm256_shuffle_epi32(starts, 0xB1));
        starts = _mm256_min_epu32(starts, _mm256_set1_epi32(line_bytes - SHUFFLE_REACH));
        __m256i within = _mm256_sub_epi32(wanted, starts);
        /* A pick with its top bit set gives a zero byte. */
        __m256i zeros = _mm256_or_si256(_mm256_srai_epi32(wanted, 31), _mm256_set1_epi32(~0xFF));
        _mm256_storeu_si256((void *)shuffle->picks[half], _mm256_or_si256(within, zeros));
        shuffle->starts[2 * half] = _mm256_extract_epi32(starts, 0);
        shuffle->starts[2 * half + 1] = _mm256_extract_epi32(starts, 4);
        __m256i last = _mm256_set1_epi32(SHUFFLE_REACH - 1);
        beyond |= _mm256_movemask_epi8(_mm256_cmpgt_epi32(within, last));
    }
    return !beyond;
}

/* Eight of the bytes, as integers. */
AVX2_TARGET static inline __m256i shuffled(const Shuffle *shuffle, int half, const char *line) {
    const int32_t *starts = shuffle->starts + 2 * half;
    __m256i bytes =
        _mm256_loadu2_m128i((const void *)(line + starts[1]), (const void *)(line + starts[0]));
    return _mm256_shuffle_epi8(bytes, _mm256_loadu_si256((const void *)shuffle->picks[half]));
}

/* These two apply a pair of shuffles to each line of a band. Their results go `gap` values apart,
   and those of the next line `stride` values further on. Two cache lines at a time, in order, is
   what the hardware needs to keep up. Arguments are by value, so that they stay in registers. */

AVX2_TARGET static inline const char *next_line(Band *band) {
    int32_t source = *band->sources++;
    prefetch(band->coming);
    band->coming += band->coming_step;
    return source < 0 ? band->zeros : band->pixels + source * band->line_bytes;
}

AVX2_TARGET static inline void shuffle_to_bytes(
    char *out, int64_t gap, int64_t stride, Shuffle first, Shuffle second, Band band
) {
    for (; band.count; band.count--, out += stride) {
        const char *line = next_line(&band);
        for (int which = 0; which < 2; which++) {
            const Shuffle *shuffle = which ? &second : &first;
            __m256i words =
                _mm256_packus_epi32(shuffled(shuffle, 0, line), shuffled(shuffle, 1, line));
            __m128i bytes =
                _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
            _mm_storeu_si128((void *)(out + which * gap), _mm_shuffle_epi32(bytes, 0xD8));
        }
    }
}

AVX2_TARGET static inline void shuffle_to_floats(
    float *out, int64_t gap, int64_t stride, Shuffle first, Shuffle second, Band band,
    const float *scale, const float *offset, int uncached
) {
    const int64_t places[4] = {0, 8, gap, gap + 8};
    __m256 scales[4], offsets[4];
    for (int i = 0; i < 4; i++) {
        scales[i] = _mm256_loadu_ps(scale + places[i]);
        offsets[i] = _mm256_loadu_ps(offset + places[i]);
    }
    for (; band.count; band.count--, out += stride) {
        const char *line = next_line(&band);
        for (int i = 0; i < 4; i++) {
            __m256 values = _mm256_cvtepi32_ps(shuffled(i < 2 ? &first : &second, i % 2, line));
            values = _mm256_add_ps(_mm256_mul_ps(values, scales[i]), offsets[i]);
            if (uncached) _mm256_stream_ps(out + places[i], values);
            else _mm256_storeu_ps(out + places[i], values);
        }
    }
}

/* Stores that go around the cache must be aligned, and other threads see them only after this. */
#define finish_uncached_stores _mm_sfence

/* Sum `taps` lines of bytes times their weights, 32 values at a time, and return how many were
   done. A compiler widens bytes to floats in several steps, which takes twice as long. */
AVX2_TARGET static inline int64_t blend_vectors(
    float *out, const uint8_t *line, int64_t stride, int64_t values, const float *weights,
    int64_t taps
) {
    int64_t done = 0;
    for (; done + 32 <= values; done += 32) {
        __m256 sums[4] = {0};
        for (int64_t tap = 0; tap < taps; tap++) {
            __m256 weight = _mm256_set1_ps(weights[tap]);
            for (int i = 0; i < 4; i++) {
                __m128i bytes = _mm_loadl_epi64((const void *)(line + tap * stride + done + 8 * i));
                __m256 floats = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
                sums[i] = _mm256_add_ps(sums[i], _mm256_mul_ps(floats, weight));
            }
        }
        for (int i = 0; i < 4; i++) _mm256_storeu_ps(out + done + 8 * i, sums[i]);
    }
    return done;
}

/* Scale bytes to floats, a cache line of them at a time, and return how many were done. This too
   widens in one step where a compiler takes several. */
AVX2_TARGET static inline int64_t scale_vectors(
    float *out, const uint8_t *bytes, int64_t values, const float *scale, const float *offset
) {
    int64_t done = 0;
    for (; done + 16 <= values; done += 16) {
        prefetch(out + done + 256);
        for (int64_t at = done; at < done + 16; at += 8) {
            __m256i integers = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)(bytes + at)));
            __m256 scaled = _mm256_cvtepi32_ps(integers) * _mm256_loadu_ps(scale + at);
            _mm256_storeu_ps(out + at, scaled + _mm256_loadu_ps(offset + at));
        }
    }
    return done;
}

#else
#define scale_vectors(...) 0
#define finish_uncached_stores() ((void)0)
#define blend_vectors(...) 0
#define plan_shuffle(...) 0
#define shuffle_to_bytes(...) ((void)0)
#define shuffle_to_floats(...) ((void)0)
#endif

#endif
