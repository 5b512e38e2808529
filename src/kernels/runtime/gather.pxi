cdef enum:
    # A thread fills about this many bytes at a time, which fit in an L2 cache, or CHUNK_ROWS narrow
    # rows.
    CHUNK_BYTES = 1 << 18
    CHUNK_ROWS = 4096
    # Batches are made about this many bytes at a time if there are threads, and else a chunk's.
    JOB_BYTES = 2 * CHUNK_BYTES
    # Scattered rows get larger chunks, which use more of each cache line that they read.
    SCATTERED_CHUNK_BYTES = 1 << 21
    # So do collators that take long to start on one.
    SLOW_START_CHUNK_BYTES = 1 << 19
    # Threads run this far ahead of a slow loop, in at most 8 jobs.
    AHEAD_BYTES = 6 << 20
    # For a gather of fewer bytes than this, waking a thread costs more than it saves.
    THREADED_BYTES = 1 << 22


cdef struct Chunk:
    # The `length` positions from `position` on. The first is row `at` of its job's batch `batch`.
    int64_t position, length, batch, at


@cython.final
@cython.no_gc_clear  # threads read the attributes until __dealloc__ has waited for them
cdef class Gather(Leaves):
    """Iterates over `rows` in batches of `size`, which `threads` fill ahead of the caller.

    Each batch is `tree` with a leaf from each of `collators`. The last batch is short, or with
    `pad` filled up with blank rows. There is always one, even of no rows. For batches of differing
    sizes, `size` is their `Bounds`, and positions past the end of `rows` are blank.
    """

    cdef Tree tree
    cdef tuple collators
    cdef Order rows
    cdef Bounds bounds
    cdef int64_t job_batches, job_count, chunk_rows
    cdef int64_t chunk_batches  # 0 if a chunk may hold part of a batch
    cdef int64_t scratch_rows  # the most rows in a chunk, and those that are looked at after them
    cdef readonly int threads
    cdef int column_count, ring_size, fewest_ahead
    cdef bint kept_waiting  # whether the last job was unfinished when it was due
    cdef int64_t* strides  # what `place` adds for each batch, by column
    cdef int64_t* scratch  # row numbers, by seat
    cdef uint8_t* cold  # the state of `page_in`, by seat and column
    cdef list ring  # the Memory of job j and column c, at (j % ring_size) * column_count + c
    cdef Jobs jobs

    # These describe the finished job that is being handed out, and the leaf that is being made.
    cdef list current
    cdef int64_t jobs_taken, batch, batch_in_job, ready
    cdef int column

    def __cinit__(
        self, Tree tree not None, tuple collators not None, Order rows not None, size,
        bint pad=False, threads=0,
    ):
        cdef Collator collator
        cdef bint spills = False, scattered = False, starts_slowly = False
        if tree.leaf_count != len(collators):
            raise ValueError("a gather needs a collator for each leaf")
        self.tree, self.collators, self.rows = tree, collators, rows
        self.column_count, self.kept_waiting = len(collators), True
        self.bounds = size if isinstance(size, Bounds) else even_bounds(rows.length, size, pad)
        if self.bounds.total < rows.length:
            raise ValueError("the bounds leave rows out")
        size = self.bounds.largest

        self.strides = <int64_t*>calloc(self.column_count + 1, sizeof(int64_t))
        if not self.strides:
            raise MemoryError
        row_bytes = 0
        for column, collator in enumerate(collators):
            if collator is None or rows.limit > collator.length:
                raise IndexError(f"column {column} has no row {rows.limit - 1}")
            row_bytes += collator.typical_bytes
            batch_bytes = collator.header_bytes + size * collator.row_bytes
            if max(batch_bytes, size * row_bytes, size) >> 56:
                raise MemoryError(f"cannot allocate {size:,} rows at once; take fewer")
            if self.bounds.listed:
                # `place` adds the rows, rounded. With a spare line, no two batches overlap.
                batch_bytes = collator.header_bytes + CACHE_LINE
            self.strides[column] = round_to_line(batch_bytes)
            spills |= collator.spill_count > 0
            scattered |= collator.scattered
            starts_slowly |= collator.starts_slowly
        chunk_bytes = SLOW_START_CHUNK_BYTES if starts_slowly else CHUNK_BYTES
        chunk_bytes = SCATTERED_CHUNK_BYTES if scattered else chunk_bytes
        whole_batches = spills or self.bounds.listed != NULL
        self.divide(max(1, row_bytes), chunk_bytes, whole_batches, min(threads, LARGEST_POOL))

    cdef divide(self, int64_t row_bytes, int64_t chunk_bytes, bint whole_batches, int threads):
        """Choose the sizes of chunks, jobs and the ring of buffers, and the number of threads."""
        cdef int64_t job_bytes, size = self.bounds.size, lines = CACHE_LINE * self.column_count
        self.chunk_rows = max(1, min(chunk_bytes // row_bytes, <int64_t>CHUNK_ROWS))
        if whole_batches:
            self.chunk_batches = max(1, self.chunk_rows // size)
            self.chunk_rows = self.chunk_batches * size
        # However narrow a row is, reading it costs a cache line.
        if <double>self.rows.length * (row_bytes + lines) >= THREADED_BYTES:
            self.threads = max(0, min(threads, (self.rows.length - 1) // self.chunk_rows))
        job_bytes = max(chunk_bytes, JOB_BYTES if self.threads else 0)
        self.job_batches = max(1, job_bytes // (size * row_bytes + lines))
        self.job_count = (self.bounds.count - 1) // self.job_batches + 1
        self.ring_size = self.fewest_ahead = 1
        if self.threads:
            if not whole_batches:
                self.chunk_rows = even_share(self.job_batches * size, self.chunk_rows, self.threads)
            job_bytes = self.job_batches * size * row_bytes
            jobs_at_once = self.threads // max(1, job_bytes // (self.chunk_rows * row_bytes)) + 1
            self.fewest_ahead = max(3, jobs_at_once + 1)
            self.ring_size = max(self.fewest_ahead, min(AHEAD_BYTES // job_bytes, 8))
        most_rows = self.chunk_batches * self.bounds.largest or self.chunk_rows
        self.scratch_rows = min(most_rows, self.bounds.total) + LOOKAHEAD
        self.ring = [None] * (self.ring_size * self.column_count)
        self.scratch = <int64_t*>allocate_aligned(
            (self.threads + 1) * self.scratch_rows * sizeof(int64_t)
        )
        self.cold = <uint8_t*>calloc(self.threads + 1, self.column_count + 1)
        if not self.scratch or not self.cold:
            raise MemoryError(f"cannot allocate a batch of {size:,} rows")
        jobs_open(&self.jobs, run_gather_chunk, <void*>self, self.threads)

    def __dealloc__(self):
        jobs_close(&self.jobs)
        free(self.strides)
        free(self.scratch)
        free(self.cold)

    cdef inline int64_t batches_in(self, int64_t job) noexcept nogil:
        return min(self.job_batches, self.bounds.count - job * self.job_batches)

    cdef inline int64_t rows_in(self, int64_t job, int64_t batches) noexcept nogil:
        """The rows in the first `batches` of a job, blank ones included."""
        cdef int64_t first = job * self.job_batches
        return self.bounds.start(first + batches) - self.bounds.start(first)

    cdef inline int64_t chunks_in(self, int64_t job) noexcept nogil:
        if self.chunk_batches:
            return (self.batches_in(job) - 1) // self.chunk_batches + 1
        return max(0, self.rows_in(job, self.batches_in(job)) - 1) // self.chunk_rows + 1

    cdef inline int64_t place(
        self, Collator collator, int column, int64_t job, int64_t batch
    ) noexcept nogil:
        """How many bytes into the memory of its job and column a batch starts."""
        cdef int64_t before = batch * self.strides[column]
        if self.bounds.listed:
            before += round_to_line(self.rows_in(job, batch) * collator.row_bytes)
        return before

    cdef Chunk chunk_of(self, int64_t job, int64_t number) noexcept nogil:
        cdef int64_t start, stop, batch, at = 0, batches = self.batches_in(job)
        if self.chunk_batches:
            batch = number * self.chunk_batches
            start = self.rows_in(job, batch)
            stop = self.rows_in(job, min(batch + self.chunk_batches, batches))
        else:
            start = number * self.chunk_rows
            stop = min(start + self.chunk_rows, self.rows_in(job, batches))
            batch, at = start // self.bounds.size, start % self.bounds.size
        return Chunk(self.bounds.start(job * self.job_batches) + start, stop - start, batch, at)

    cdef void fill_chunk(self, int64_t job, int64_t number, int seat) noexcept nogil:
        """Compute the row numbers of one chunk, and copy those rows into each column's batches."""
        cdef int64_t* rows = self.scratch + seat * self.scratch_rows
        cdef Chunk chunk = self.chunk_of(job, number)
        cdef int64_t real = max(0, min(chunk.length, self.rows.length - chunk.position))
        cdef int64_t done, batch, length
        cdef int column, slot = (job % self.ring_size) * self.column_count
        cdef bint joined
        cdef PyObject* collator
        cdef PyObject* memory
        cdef Stretch stretch
        if real:
            self.rows.read(chunk.position, rows, real)
        memset(rows + real, 0, LOOKAHEAD * sizeof(int64_t))

        for column in range(self.column_count):
            collator = tuple_item(<PyObject*>self.collators, column)
            memory = list_item(<PyObject*>self.ring, slot + column)
            page_in(<Collator>collator, rows, real, self.cold + seat * self.column_count + column)
            # Batches that lie end to end are filled as one.
            joined = self.strides[column] == self.bounds.size * (<Collator>collator).row_bytes
            joined = joined and not ((<Collator>collator).spill_count or self.bounds.listed)
            batch, stretch.at, done = chunk.batch, chunk.at, 0
            while True:
                stretch.size = self.bounds.size_of(job * self.job_batches + batch)
                length = chunk.length - done
                length = length if joined else min(stretch.size - stretch.at, length)
                stretch.batch = (<Memory>memory).data
                stretch.batch += self.place(<Collator>collator, column, job, batch)
                stretch.spills = (<Memory>memory).spills + batch * (<Collator>collator).spill_count
                stretch.rows = rows + done
                stretch.count = max(0, min(length, real - done))
                stretch.blank = length - stretch.count
                (<Collator>collator).fill(&stretch)
                batch, stretch.at, done = batch + 1, 0, done + length
                if done == chunk.length:
                    break

    cdef submit_up_to(self, int64_t job_count):
        cdef Collator collator
        cdef int64_t job, batches
        cdef int column
        for job in range(self.jobs.submitted, min(job_count, self.job_count)):
            batches = self.batches_in(job)
            for column in range(self.column_count):
                collator = <Collator>self.collators[column]
                self.ring[(job % self.ring_size) * self.column_count + column] = reserve(
                    self.place(collator, column, job, batches), batches * collator.spill_count
                )
            jobs_submit(&self.jobs, self.chunks_in(job))

    cdef take_job(self):
        """Submit more jobs, help until the next one is finished, and make it the current one."""
        cdef int64_t job = self.jobs_taken
        cdef int column, slot = (job % self.ring_size) * self.column_count
        if self.jobs.forks != fork_count:
            raise RuntimeError("a gather cannot go on in a forked process")
        self.current = None
        # A loop that waits is best fed from few buffers, which stay in cache. For a loop that does
        # not wait, waking a thread is the dearest part of a step, so the whole ring is filled, but
        # seldom.
        if self.jobs.submitted - job < self.fewest_ahead:
            self.submit_up_to(job + (self.fewest_ahead if self.kept_waiting else self.ring_size))
        self.kept_waiting = not job_is_done(&self.jobs, job)
        while not job_is_done(&self.jobs, job):
            with nogil:
                jobs_help(&self.jobs, job)
            PyErr_CheckSignals()
        self.current = self.ring[slot:slot + self.column_count]
        for column in range(self.column_count):
            self.ring[slot + column] = None
        self.jobs_taken += 1
        self.batch_in_job, self.ready = 0, self.batches_in(job)

    cdef object next_leaf(self):
        cdef Collator collator = <Collator>self.collators[self.column]
        cdef Memory memory = <Memory>self.current[self.column]
        cdef int64_t place = self.place(
            collator, self.column, self.jobs_taken - 1, self.batch_in_job
        )
        self.column += 1
        return collator.wrap(
            memory, memory.data + place, memory.spills + self.batch_in_job * collator.spill_count,
            self.bounds.size_of(self.batch),
        )

    cdef object next_ready(self):
        self.column = 0
        element = self.tree.assemble(self)
        self.batch += 1
        self.batch_in_job += 1
        self.ready -= 1
        return element

    @property
    def shares_memory(self):
        """Whether several batches are views of one buffer, which lives as long as any of them."""
        return min(self.job_batches, self.bounds.count) > 1

    def __iter__(self):
        return self

    def __next__(self):
        if self.batch == self.bounds.count:
            raise StopIteration
        if not self.ready:
            self.take_job()
        return self.next_ready()


cdef int64_t even_share(int64_t rows, int64_t most, int threads) noexcept:
    """The rows in a chunk, at `most`, that give each seat with any chunk as much as the others."""
    cdef int64_t chunks = (rows - 1) // most + 1, seats = min(chunks, threads + 1)
    chunks += (seats - chunks % seats) % seats
    return (rows - 1) // chunks + 1


cdef void run_gather_chunk(void* gather, int64_t job, int64_t chunk, int seat) noexcept nogil:
    (<Gather>gather).fill_chunk(job, chunk, seat)
