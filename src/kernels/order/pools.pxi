# These kernels put the rows of a pool into groups, knowing only their lengths. Each returns the
# rows' positions in the pool, group by group, and the bounds of the groups among those. The rows of
# a group come longest first, and the groups in the order in which their first rows stood.

cdef enum:
    DIGIT_BITS = 11
    DIGITS = 1 << DIGIT_BITS


cdef struct Room:
    # Packed row `group` has `free` places left.
    int64_t free, group


def cut_by_length(lengths, widths, int64_t most_rows, int64_t most_values, int64_t multiple):
    """Batches of a `multiple` of rows, each as large as both limits allow.

    A batch is as wide as its longest row's entry in `widths`. The shortest rows that are left over
    follow the last bound.
    """
    cdef Grouping pool = Grouping(lengths)
    cdef const int64_t[::1] padded = widths
    cdef int64_t size, group, turn = 0
    if len(widths) != pool.count or not 0 < multiple <= most_rows:
        raise ValueError("each row needs a width, and a batch needs room for `multiple` rows")
    if pool.count and not 0 <= widths.min() <= widths.max() <= most_values // multiple:
        raise ValueError("a row is too wide for any batch")
    with nogil:
        pool.sort()
        while pool.count - turn >= multiple:
            size = min(most_rows, pool.count - turn)
            if padded[pool.by_length[turn]]:
                size = min(size, most_values // padded[pool.by_length[turn]])
            group = pool.new_group()
            for _ in range(size - size % multiple):
                pool.place(turn, group)
                turn += 1
    return pool.arranged(turn)


def best_fit(lengths, int64_t capacity):
    """Packed rows of `capacity` places, filled by best-fit decreasing. Empty rows are left out.

    Of the packed rows that fit equally well, the one that was begun first is taken.
    """
    cdef Grouping pool = Grouping(lengths)
    cdef int64_t[:, ::1] rooms = np.empty((2 * pool.count + 1, 2), np.int64)
    cdef int64_t placed
    if pool.count and lengths.max() > capacity:
        raise ValueError("a row is longer than a packed row")
    with nogil:
        pool.sort()
        placed = fit_rows(pool, capacity, <Room*>&rooms[0, 0], <Room*>&rooms[pool.count, 0])
    positions, bounds = pool.arranged(placed)
    return positions[:placed], bounds


cdef int64_t fit_rows(Grouping pool, int64_t capacity, Room* stack, Room* heap) noexcept nogil:
    # The rooms that the next row fits are on a stack, and the smaller ones wait in a heap. Rows
    # only get shorter, so a room that leaves the heap is smaller than all on the stack. The top of
    # the stack is therefore always the best fit.
    cdef int64_t turn, length, stacked = 0, waiting = 0
    cdef Room room
    for turn in range(pool.count):
        length = pool.lengths[pool.by_length[turn]]
        if not length:
            return turn
        while waiting and heap[0].free >= length:
            stack[stacked] = pop_largest(heap, waiting)
            stacked, waiting = stacked + 1, waiting - 1
        if stacked:
            stacked -= 1
            room = stack[stacked]
        else:
            room = Room(capacity, pool.new_group())
        pool.place(turn, room.group)
        room.free -= length
        if room.free >= length:
            stack[stacked] = room
            stacked += 1
        elif room.free:
            push(heap, waiting, room)
            waiting += 1
    return pool.count


cdef inline bint is_larger(Room a, Room b) noexcept nogil:
    return (a.free > b.free) | ((a.free == b.free) & (a.group > b.group))


cdef inline void push(Room* heap, int64_t at, Room room) noexcept nogil:
    """Put `room` in the gap at `at`, or above it as far as it belongs."""
    while at and is_larger(room, heap[(at - 1) // 2]):
        heap[at] = heap[(at - 1) // 2]
        at = (at - 1) // 2
    heap[at] = room


cdef inline Room pop_largest(Room* heap, int64_t size) noexcept nogil:
    cdef Room largest = heap[0]
    cdef int64_t gap = 0, child = 1, last = size - 1
    while child < last:
        child += is_larger(heap[child + 1], heap[child])
        heap[gap] = heap[child]
        gap, child = child, 2 * child + 1
    push(heap, gap, heap[last])
    return largest


@cython.final
@cython.internal
cdef class Grouping:
    """The rows of a pool, as they are put into groups. The longest has the first turn."""

    cdef int64_t count, group_count, longest
    cdef int64_t[:, ::1] scratch
    cdef int64_t* lengths  # by position in the pool
    cdef int64_t* by_length  # the position of each turn
    cdef int64_t* spare
    cdef int64_t* groups  # by turn
    cdef int64_t* sizes  # by group
    cdef int64_t* begun  # by position: one more than the group that this row is first in, or 0

    def __cinit__(self, lengths):
        self.count, self.longest = len(lengths), lengths.max(initial=0)
        if lengths.min(initial=0) < 0:
            raise ValueError("a length cannot be negative")
        scratch = np.zeros((6, self.count + 1), np.int64)
        scratch[0, :self.count] = lengths
        self.scratch = scratch
        self.lengths, self.by_length = &self.scratch[0, 0], &self.scratch[1, 0]
        self.spare, self.groups = &self.scratch[2, 0], &self.scratch[3, 0]
        self.sizes, self.begun = &self.scratch[4, 0], &self.scratch[5, 0]

    cdef void sort(self) noexcept nogil:
        """Sort the rows, longest first, with a radix sort. Equal rows keep their order."""
        cdef int64_t starts[DIGITS + 1]
        cdef int64_t i, digit, count = self.count, longest = self.longest
        cdef const int64_t* lengths = self.lengths
        cdef int shift = 0
        for i in range(count):
            self.by_length[i] = i
        while shift < 64 and longest >> shift:
            memset(starts, 0, sizeof(starts))
            for i in range(count):
                starts[((longest - lengths[i]) >> shift & (DIGITS - 1)) + 1] += 1
            for digit in range(DIGITS):
                starts[digit + 1] += starts[digit]
            for i in range(count):
                digit = (longest - lengths[self.by_length[i]]) >> shift & (DIGITS - 1)
                self.spare[starts[digit]] = self.by_length[i]
                starts[digit] += 1
            self.by_length, self.spare = self.spare, self.by_length
            shift += DIGIT_BITS

    cdef inline int64_t new_group(self) noexcept nogil:
        self.group_count = self.group_count + 1
        return self.group_count - 1

    cdef inline void place(self, int64_t turn, int64_t group) noexcept nogil:
        if not self.sizes[group]:
            self.begun[self.by_length[turn]] = group + 1
        self.groups[turn] = group
        self.sizes[group] = self.sizes[group] + 1

    cdef tuple arranged(self, int64_t placed):
        """The positions and the bounds. The rows from turn `placed` on are in no group."""
        result = np.empty(self.count, np.int64), np.zeros(self.group_count + 1, np.int64)
        cdef int64_t[::1] positions = result[0], bounds = result[1]
        cdef int64_t* filled = self.spare  # by group: where its next row goes
        cdef int64_t i, group, done = 0
        with nogil:
            for i in range(self.count):
                if self.begun[i]:
                    group = self.begun[i] - 1
                    filled[group] = bounds[done]
                    bounds[done + 1] = bounds[done] + self.sizes[group]
                    done += 1
            for i in range(placed):
                positions[filled[self.groups[i]]] = self.by_length[i]
                filled[self.groups[i]] += 1
            for i in range(placed, self.count):
                positions[i] = self.by_length[i]
        return result
