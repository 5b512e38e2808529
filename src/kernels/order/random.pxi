# SplitMix64 (Steele, Lea and Flood, 2014). The generator is ours and not numpy's because the
# order it gives is a promise: no constant or step here may ever change.

cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = state[0]
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t random_below(uint64_t* state, uint64_t bound) noexcept nogil:
    """A draw from range(bound) with no bias, by Lemire's multiply and reject."""
    cdef uint64_t bits = next_random(state)
    while bits * bound < bound and bits * bound < (0 - bound) % bound:
        bits = next_random(state)
    return multiply_high(bits, bound)
