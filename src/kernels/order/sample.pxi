from libc.math cimport isfinite


cdef inline uint64_t stream_at(uint64_t key, int64_t position) noexcept nogil:
    # Each draw has a generator of its own, so that any draw can be made without the others.
    key += <uint64_t>position * 0x9E3779B97F4A7C15ULL
    return next_random(&key)


@cython.final
cdef class AliasTable:
    """Walker's alias method over `weights`, in integers so that it is the same everywhere.

    Each of n buckets holds `2 ** share_bits` units: a share for its own row, and the rest for one
    other. An entry is that share and that other row, in one word and so one cache miss.
    """

    cdef cnp.ndarray array
    cdef uint64_t* entries
    cdef int64_t length
    cdef int row_bits, share_bits

    def __cinit__(self, const double[::1] weights not None):
        self.length = len(weights)
        self.row_bits = (<object>self.length).bit_length()
        self.share_bits = 62 - self.row_bits
        self.array = np.empty(self.length, np.uint64)
        self.entries = <uint64_t*>cnp.PyArray_DATA(self.array)
        cdef cnp.ndarray scratch = np.empty(self.length, np.int64)
        cdef int64_t* units = <int64_t*>cnp.PyArray_DATA(scratch)
        cdef bint usable = self.length > 0
        with nogil:
            usable = usable and quantise(&weights[0], units, self.length, self.share_bits)
            if usable:
                self.pair_up(units)
        if not usable:
            raise ValueError("weights must be finite, not negative and not all zero")

    cdef void pair_up(self, int64_t* units) noexcept nogil:
        # The units add up exactly, so a donor with more than a bucketful exists whenever a row
        # has less. A row is settled when the sweep reaches it, or at once if it is left behind.
        cdef int64_t bucket = <int64_t>1 << self.share_bits, donor = 0, row, sweep
        for sweep in range(self.length):
            self.entries[sweep] = (<uint64_t>bucket << self.row_bits) | sweep
            row = sweep
            while row <= sweep and units[row] < bucket:
                while units[donor] <= bucket:
                    donor += 1
                self.entries[row] = (<uint64_t>units[row] << self.row_bits) | donor
                units[donor] -= bucket - units[row]
                row = donor


cdef bint quantise(const double* weights, int64_t* units, int64_t n, int bits) noexcept nogil:
    """Share out exactly `n << bits` units. False if the weights allow no draw."""
    cdef int64_t i, heaviest = 0, left = n << bits
    cdef double total = 0, lost = 0, term, grown
    for i in range(n):
        if not isfinite(weights[i]) or weights[i] < 0:
            return False
        if weights[i] > weights[heaviest]:
            heaviest = i
    cdef double largest = weights[heaviest]
    if not largest:
        return False
    # This is Kahan's sum, with the weights scaled so that it cannot overflow.
    for i in range(n):
        term = weights[i] / largest - lost
        grown = total + term
        lost, total = (grown - total) - term, grown
    cdef double scale = <double>left / total
    for i in range(n):
        units[i] = <int64_t>(weights[i] / largest * scale)
        left -= units[i]
    units[heaviest] += left
    return True


@cython.final
cdef class Draws(Order):
    """`count` draws with replacement from range(n), uniform unless there is a `table`."""

    cdef uint64_t key
    cdef AliasTable table

    def __cinit__(self, int64_t count, int64_t n, uint64_t key, AliasTable table=None):
        if count < 0 or n < (count > 0) or (table is not None and table.length != n):
            raise ValueError(f"cannot make {count} draws from {n} rows")
        self.length, self.limit, self.key, self.table = count, n, key, table

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef uint64_t states[ORDER_STRIP]
        cdef uint64_t entry, unit
        cdef int64_t i
        for i in range(count):
            states[i] = stream_at(self.key, values[i])
            values[i] = random_below(&states[i], self.limit)
        if self.table is None:
            return
        cdef int row_bits = self.table.row_bits, share_bits = self.table.share_bits
        for i in range(count):
            prefetch(self.table.entries + values[i])
        for i in range(count):
            entry = self.table.entries[values[i]]
            unit = next_random(&states[i]) >> (64 - share_bits)
            if unit >= entry >> row_bits:
                values[i] = entry & ((<uint64_t>1 << row_bits) - 1)
