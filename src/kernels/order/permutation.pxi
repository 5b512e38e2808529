cdef enum:
    FEISTEL_ROUNDS = 8
    # A Feistel network over a few rows cannot reach every order equally often.
    LARGEST_TABLE = 4096


def permutation(int64_t n, uint64_t key):
    """A random order of range(n) that depends on `key` alone."""
    if n > LARGEST_TABLE:
        return Feistel(n, key)
    cdef cnp.npy_intp length = n
    cdef cnp.ndarray table = cnp.PyArray_EMPTY(1, &length, cnp.NPY_INT64, False)
    fisher_yates(<int64_t*>cnp.PyArray_DATA(table), n, key)
    cdef Listed order = Listed.__new__(Listed)
    order.hold(table, n)
    return order


cdef void fisher_yates(int64_t* rows, int64_t n, uint64_t state) noexcept nogil:
    cdef int64_t i, j
    for i in range(n):
        rows[i] = i
    for i in range(n - 1, 0, -1):
        j = random_below(&state, i + 1)
        rows[i], rows[j] = rows[j], rows[i]


cdef struct Network:
    # The network is a bijection of the grid range(height) x range(2 ** width_bits), which has at
    # least n cells, and less than one line more.
    uint32_t keys[FEISTEL_ROUNDS]
    uint32_t height
    int width_bits


cdef inline uint32_t scramble(uint32_t bits, uint32_t key) noexcept nogil:
    bits = (bits ^ key) * 0x9E3779B1U
    return (bits ^ (bits >> 15)) * 0x85EBCA6BU


cdef inline uint32_t encipher(Network network, int64_t* values, int64_t count) noexcept nogil:
    """Map `values`, and return the last line of the grid that any of them is in."""
    # Each round runs over the whole strip, so that compilers turn it into vector code.
    cdef uint32_t high[ORDER_STRIP]
    cdef uint32_t low[ORDER_STRIP]
    cdef uint32_t shift, last_line = 0, height = network.height
    cdef int turn, unused_bits = 32 - network.width_bits
    cdef int64_t i
    for i in range(count):
        high[i] = <uint32_t>(<uint64_t>values[i] >> network.width_bits)
        low[i] = (<uint32_t>values[i] << unused_bits) >> unused_bits
    for turn in range(0, FEISTEL_ROUNDS, 2):
        for i in range(count):
            shift = <uint32_t>((<uint64_t>scramble(low[i], network.keys[turn]) * height) >> 32)
            high[i] = min(high[i] + shift, high[i] + shift - height)  # the sum, modulo height
        for i in range(count):
            low[i] ^= scramble(high[i], network.keys[turn + 1]) >> unused_bits
    for i in range(count):
        values[i] = <int64_t>((<uint64_t>high[i] << network.width_bits) | low[i])
        last_line = max(last_line, high[i])
    return last_line


cdef inline void permute(Network network, int64_t n, int64_t* values, int64_t count) noexcept nogil:
    cdef int64_t i
    if encipher(network, values, count) < network.height - 1:  # Only that line has cells past n.
        return
    for i in range(count):
        # Enciphering again until the value is in range(n) keeps the map a bijection.
        while values[i] >= n:
            encipher(network, values + i, 1)


cdef avx2_void permute_avx2(
    Network network, int64_t n, int64_t* values, int64_t count
) noexcept nogil:
    permute(network, n, values, count)


@cython.final
@cython.internal
cdef class Feistel(Order):
    """A permutation with no table: any position of any length costs the same."""

    cdef Network network

    def __cinit__(self, n, uint64_t key):
        self.length = self.limit = n
        width_bits = ((n - 1).bit_length() + 1) // 2
        self.network.width_bits = width_bits
        # The height is at most 2**31, so the 32-bit sums in `encipher` do not wrap.
        self.network.height = ((n - 1) >> width_bits) + 1
        for turn in range(FEISTEL_ROUNDS):
            self.network.keys[turn] = <uint32_t>(next_random(&key) >> 32)

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        if use_avx2:
            permute_avx2(self.network, self.length, values, count)
        else:
            permute(self.network, self.length, values, count)
