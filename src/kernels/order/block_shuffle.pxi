# The blocks are laid end to end in random order, each shuffled within. That line is cut into lanes
# of equal length, which give a row each in turn. Any position costs the same, and no step here may
# ever change.

cdef enum:
    # A block is enciphered on a grid of at least 8 x 8, since a smaller one is far from uniform.
    FEWEST_GRID_BITS = 3


def block_shuffle(Cuts blocks not None, lanes, uint64_t key):
    """A random order of the rows of `blocks`, of which `lanes` are open at a time."""
    # The last block may be short. If it stays last, even blocks are found by a division, and
    # turning the line by a random number of blocks then makes every order of them equally likely.
    last = blocks.count - 1
    order = ConcatenatedOrder([permutation(last, next_random(&key)), Span(range(1))], [0, last])
    cdef Cuts line = blocks if blocks.is_even else Cuts.of_sizes(blocks.sizes()[order.to_array()])
    turn = line.start(random_below(&key, blocks.count))
    turned = Ranges([turn, 0], [line.length - turn, turn], 1)
    return ShuffledBlocks(blocks, order, line, key).pick(turned).pick(Lanes(line.length, lanes))


@cython.final
@cython.internal
cdef class Lanes(Order):
    """range(length) cut into `count` lanes, the first few one longer, which take turns."""

    cdef int64_t count

    def __cinit__(self, int64_t length, int64_t count):
        if count < 1:
            raise ValueError("there must be at least one lane")
        self.length = self.limit = length
        self.count = count

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t each = self.length // self.count, longer = self.length % self.count
        cdef int64_t i, lane, lanes = self.count
        for i in range(count):
            lane = values[i] % lanes
            values[i] = lane * each + min(lane, longer) + values[i] // lanes


cdef struct Cells:
    # Each is a cell on the grid of its own block, as in a `Network`. All blocks share the keys of
    # the rounds, and `tweaks` make their orders unrelated.
    uint32_t high[ORDER_STRIP]
    uint32_t low[ORDER_STRIP]
    uint32_t heights[ORDER_STRIP]
    uint32_t width_bits[ORDER_STRIP]
    uint32_t tweaks[ORDER_STRIP]


cdef inline void encipher_cells(Cells* cells, const uint32_t* keys, int count) noexcept nogil:
    cdef uint32_t bits, high, high_key, low_key
    cdef int i, turn
    for turn in range(0, FEISTEL_ROUNDS, 2):
        high_key, low_key = keys[turn], keys[turn + 1]
        for i in range(count):
            bits = scramble(cells.low[i] ^ cells.tweaks[i], high_key)
            high = cells.high[i] + <uint32_t>((<uint64_t>bits * cells.heights[i]) >> 32)
            cells.high[i] = min(high, high - cells.heights[i])  # the sum, modulo the height
        for i in range(count):
            bits = scramble(cells.high[i] ^ cells.tweaks[i], low_key)
            cells.low[i] ^= bits >> (32 - cells.width_bits[i])


cdef avx2_void encipher_cells_avx2(Cells* cells, const uint32_t* keys, int count) noexcept nogil:
    encipher_cells(cells, keys, count)


@cython.final
@cython.internal
cdef class ShuffledBlocks(Order):
    """The `blocks` in `order`, each permuted within. `line` has their sizes in that order."""

    cdef Cuts blocks, line
    cdef Order order
    cdef uint32_t keys[FEISTEL_ROUNDS]
    cdef uint64_t key

    def __cinit__(self, Cuts blocks, Order order, Cuts line, uint64_t key):
        self.blocks, self.order, self.line = blocks, order, line
        self.length = self.limit = blocks.length
        for turn in range(FEISTEL_ROUNDS):
            self.keys[turn] = <uint32_t>(next_random(&key) >> 32)
        self.key = next_random(&key)

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef int64_t blocks[ORDER_STRIP]
        cdef int64_t sizes[ORDER_STRIP]
        cdef int64_t i, start
        for i in range(count):
            blocks[i] = self.line.find(values[i])
            start = self.line.start(blocks[i])
            values[i], sizes[i] = values[i] - start, self.line.stop(blocks[i]) - start
        self.order.map(blocks, count)
        self.permute(values, blocks, sizes, count)
        for i in range(count):
            values[i] += self.blocks.start(blocks[i])

    cdef void permute(
        self, int64_t* values, int64_t* blocks, int64_t* sizes, int count
    ) noexcept nogil:
        """Replace each position within a block by the row that stands there."""
        cdef Cells cells
        cdef int origins[ORDER_STRIP]
        cdef uint64_t state, last, row
        cdef int i, bits, left
        for i in range(count):
            state, last = self.key + <uint64_t>blocks[i], sizes[i] - 1
            bits = max(<int>FEWEST_GRID_BITS, (bit_length(last) + 1) // 2)
            origins[i], cells.width_bits[i] = i, bits
            cells.heights[i] = max(<uint32_t>(last >> bits) + 1, <uint32_t>1 << FEWEST_GRID_BITS)
            cells.tweaks[i] = next_random(&state) >> 32
            cells.high[i], cells.low[i] = values[i] >> bits, values[i] & ((1ULL << bits) - 1)
        # A cell that lands past the end of its block is enciphered again, which keeps a bijection.
        while count:
            if use_avx2:
                encipher_cells_avx2(&cells, self.keys, count)
            else:
                encipher_cells(&cells, self.keys, count)
            left = 0
            for i in range(count):
                row = <uint64_t>cells.high[i] << cells.width_bits[i] | cells.low[i]
                values[origins[i]] = row
                if row >= <uint64_t>sizes[origins[i]]:
                    origins[left], cells.tweaks[left] = origins[i], cells.tweaks[i]
                    cells.high[left], cells.heights[left] = cells.high[i], cells.heights[i]
                    cells.low[left], cells.width_bits[left] = cells.low[i], cells.width_bits[i]
                    left += 1
            count = left
