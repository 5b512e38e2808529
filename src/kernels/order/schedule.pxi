# Which input each position of a mix is taken from. This order is a promise, and may never change.
#
# The inputs are the leaves of a binary tree, in which every fork deals its inputs out to its two
# sides in turn. Of the first n elements that reach a fork, n times the left side's share go left,
# rounded to the nearest. So each fork is off by less than one element, equal weights take turns in
# the order given, and any position is found without looking at those before it.

cdef uint64_t ONE_HALF = 1ULL << 63


cdef struct Fork:
    uint64_t share  # of the left side, in units of 2 ** -64, rounded up
    Py_ssize_t sides[2]  # each the index of a later fork, or ~i for input i


cdef inline uint64_t taken_left(uint64_t share, uint64_t count) noexcept nogil:
    return multiply_high(count, share) + (count * share >= ONE_HALF)


@cython.final
cdef class Schedule:
    """The turns of inputs that have these positive integer `weights`.

    After `sum(weights)` elements, if that is under 2 ** 63, each has had exactly its weight.
    """

    cdef Fork* forks
    cdef Py_ssize_t input_count, forks_made, root

    def __cinit__(self, weights):
        weights = list(weights)
        if not weights or min(weights) < 1:
            raise ValueError("a schedule needs at least one input, and positive weights")
        self.input_count = len(weights)
        self.forks = <Fork*>calloc(self.input_count, sizeof(Fork))
        if not self.forks:
            raise MemoryError
        self.root = self.grow(weights, 0, 1)

    def __dealloc__(self):
        free(self.forks)

    cdef object grow(self, list weights, first, step):
        """Add the tree over the inputs `[first::step]`, and return its root."""
        if first + step >= self.input_count:
            return ~first
        cdef Py_ssize_t at = self.forks_made
        self.forks_made += 1
        left, total = sum(weights[first::2 * step]), sum(weights[first::step])
        self.forks[at].share = min(((left << 64) + total - 1) // total, 0xFFFFFFFFFFFFFFFF)
        self.forks[at].sides[0] = self.grow(weights, first, 2 * step)
        self.forks[at].sides[1] = self.grow(weights, first + step, 2 * step)
        return at

    def counts(self, int64_t total):
        """How many of the first `total` elements come from each input."""
        if total < 0:
            raise ValueError("a number of elements cannot be negative")
        counts = [0] * self.input_count
        self.share_out(self.root, total, counts)
        return counts

    cdef share_out(self, Py_ssize_t node, uint64_t total, list counts):
        if node < 0:
            counts[~node] = total
            return
        cdef uint64_t left = taken_left(self.forks[node].share, total)
        self.share_out(self.forks[node].sides[0], left, counts)
        self.share_out(self.forks[node].sides[1], total - left, counts)

    def reach(self, list limits not None):
        """The most elements for which no input gives more than its limit. None is no limit."""
        if len(limits) != self.input_count:
            raise ValueError("each input needs a limit")
        return self.reach_of(self.root, limits)

    cdef object reach_of(self, Py_ssize_t node, list limits):
        if node < 0:
            return limits[~node]
        left = self.reach_of(self.forks[node].sides[0], limits)
        right = self.reach_of(self.forks[node].sides[1], limits)
        # These solve `taken_left(n) <= left` and `n - taken_left(n) <= right` for the largest n.
        share, half = <object>self.forks[node].share, <object>ONE_HALF
        reaches = [] if left is None else [((left << 64) + half - 1) // share]
        if right is not None:
            reaches.append(((right << 64) + half) // (2 * half - share))
        return min(reaches, default=None)


@cython.final
cdef class Interleaving(Order):
    """Where elements `start` to `stop` of a schedule stand, if they are sorted by their input."""

    cdef Schedule schedule
    cdef int64_t start
    cdef int64_t[::1] shifts  # by input, from the number of its element to that position

    def __cinit__(self, Schedule schedule not None, int64_t start, int64_t stop):
        if stop < start:
            raise ValueError("an interleaving cannot stop before it starts")
        self.schedule, self.start = schedule, start
        self.length = self.limit = stop - start
        shifts, position = [], 0
        for before, after in zip(schedule.counts(start), schedule.counts(stop)):
            shifts.append(position - before)
            position += after - before
        self.shifts = np.array(shifts, np.int64)

    cdef void map(self, int64_t* values, int64_t count) noexcept nogil:
        cdef const Fork* forks = self.schedule.forks
        cdef const int64_t* shifts = &self.shifts[0]
        cdef uint64_t before, left, share, start = self.start
        cdef Py_ssize_t node, root = self.schedule.root
        cdef bint goes_right
        cdef int64_t i
        for i in range(count):
            before, node = start + values[i], root
            while node >= 0:
                share = forks[node].share
                left = taken_left(share, before)
                # An element goes left if one more share carries into the rounded product.
                goes_right = before * share + ONE_HALF <= ~share
                before = left + goes_right * (before - 2 * left)
                node = forks[node].sides[goes_right]
            values[i] = <int64_t>before + shifts[~node]
