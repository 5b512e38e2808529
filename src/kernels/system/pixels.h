/* The vector instructions behind the image kernels. */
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

/* A shuffle picks 8 bytes out of a line of pixels, as 8 integers. Each half of them comes from the
   16 bytes at one of `starts`. Its portable twin is a loop over the offsets of those bytes. */

enum { SHUFFLE_VALUES = 8, SHUFFLE_REACH = 16 };

typedef struct {
    int32_t starts[2];
    uint8_t picks[32];
} Shuffle;

#if defined(__x86_64__)

/* Plan to pick the bytes at 8 offsets, of which -1 gives 0. False if they lie too far apart. */
AVX2_TARGET
static inline int plan_shuffle(Shuffle *shuffle, const int32_t *offsets, int32_t line_bytes) {
    __m256i wanted = _mm256_loadu_si256((const void *)offsets);
    __m256i starts = _mm256_min_epu32(wanted, _mm256_shuffle_epi32(wanted, 0x4E));
    starts = _mm256_min_epu32(starts, _mm256_shuffle_epi32(starts, 0xB1));
    starts = _mm256_min_epu32(starts, _mm256_set1_epi32(line_bytes - SHUFFLE_REACH));
    __m256i within = _mm256_sub_epi32(wanted, starts);
    /* A pick with its top bit set gives a zero byte. */
    __m256i zeros = _mm256_or_si256(_mm256_srai_epi32(wanted, 31), _mm256_set1_epi32(~0xFF));
    _mm256_storeu_si256((void *)shuffle->picks, _mm256_or_si256(within, zeros));
    shuffle->starts[0] = _mm256_extract_epi32(starts, 0);
    shuffle->starts[1] = _mm256_extract_epi32(starts, 4);
    return !_mm256_movemask_epi8(_mm256_cmpgt_epi32(within, _mm256_set1_epi32(SHUFFLE_REACH - 1)));
}

AVX2_TARGET static inline __m256i shuffled(const Shuffle *shuffle, const char *line) {
    __m256i bytes = _mm256_loadu2_m128i(
        (const void *)(line + shuffle->starts[1]), (const void *)(line + shuffle->starts[0]));
    return _mm256_shuffle_epi8(bytes, _mm256_loadu_si256((const void *)shuffle->picks));
}

AVX2_TARGET
static inline void shuffle_to_bytes(char *out, const Shuffle *shuffle, const char *line) {
    __m256i values = shuffled(shuffle, line);
    __m128i words = _mm_packus_epi32(
        _mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
    _mm_storel_epi64((void *)out, _mm_packus_epi16(words, words));
}

AVX2_TARGET static inline void shuffle_to_floats(
    float *out, const Shuffle *shuffle, const char *line, const float *scale, const float *offset
) {
    __m256 values = _mm256_cvtepi32_ps(shuffled(shuffle, line));
    values = _mm256_mul_ps(values, _mm256_loadu_ps(scale));
    _mm256_storeu_ps(out, _mm256_add_ps(values, _mm256_loadu_ps(offset)));
}

#else
#define plan_shuffle(...) 0
#define shuffle_to_bytes(...) ((void)0)
#define shuffle_to_floats(...) ((void)0)
#endif

#endif
