# The process has one pool of threads, which serves every gather. They never need the GIL.

from libc.string cimport memcmp

cdef enum:
    LARGEST_POOL = 64
    MOST_JOBS = LARGEST_POOL + 2  # under way in one gather

cdef double SIGNAL_SECONDS = 0.02  # the longest a waiting caller goes without a look at Ctrl-C
# To sleep and be woken costs about this much, so a thread first stays awake for as long.
cdef double SPIN_SECONDS = 50e-6
cdef double IDLE_SECONDS = 1.0  # A thread that has had no work for this long ends.

ctypedef void (*RunChunk)(void* owner, int64_t job, int64_t chunk, int seat) noexcept nogil


cdef struct Claim:
    int64_t job, chunk


cdef struct Jobs:
    # The work of one gather. Jobs are numbered from 0 and made of chunks. The caller has seat 0,
    # and the pool's threads have the seats from 1 on. Those up to `threads` work on these jobs.
    #
    # The chunks of each job are dealt out to the seats in turn, and a thread takes another seat's
    # only when its own has none. So a part of a reused buffer is mostly filled by the same thread.
    # Taking its cache lines from another core can cost more than filling them.
    RunChunk run
    void* owner
    int forks, threads
    int caller_cpu
    # If `threads` is not 0, the pool's mutex guards the rest.
    int64_t running
    int64_t submitted, unclaimed  # jobs, and chunks of those
    Claim next_of_seat[LARGEST_POOL + 1]  # The job is `submitted` if the seat has no chunk left.
    int64_t chunks[MOST_JOBS]
    int64_t unfinished[MOST_JOBS]
    Jobs* next_in_line


cdef struct Pool:
    Mutex mutex
    Condition work_added, chunk_done
    Jobs* line  # those that have a chunk to claim, in the order in which they will be served
    int64_t submissions
    int size
    Thread threads[LARGEST_POOL]
    CpuSet cpus  # where the threads may run, or empty to leave that to the system
    int avoided_cpu


cdef Pool pool


cdef void renew_pool() noexcept nogil:
    """Begin with no threads and no work, as the child of a fork must."""
    mutex_init(&pool.mutex)
    condition_init(&pool.work_added)
    condition_init(&pool.chunk_done)
    pool.line, pool.size, pool.avoided_cpu = NULL, 0, -1


renew_pool()
call_in_forked_child(renew_pool)


def keep_threads_on(cpus):
    """Run the pool's threads on these CPUs from now on."""
    cdef CpuSet chosen
    cpus_clear(&chosen)
    for cpu in cpus:
        cpus_add(&chosen, cpu)
    mutex_lock(&pool.mutex)
    if memcmp(&pool.cpus, &chosen, sizeof(CpuSet)):
        pool.cpus, pool.avoided_cpu = chosen, -1
    mutex_unlock(&pool.mutex)


# What a gather calls, from one thread at a time.

cdef void jobs_open(Jobs* jobs, RunChunk run, void* owner, int threads) noexcept nogil:
    jobs.run, jobs.owner, jobs.forks, jobs.threads = run, owner, fork_count, threads
    jobs.caller_cpu = -1
    cdef int seat
    for seat in range(threads + 1):
        jobs.next_of_seat[seat] = Claim(0, seat)


cdef void jobs_close(Jobs* jobs) noexcept nogil:
    """Wait for the chunks that are running, and drop the others."""
    if not jobs.threads or jobs.forks != fork_count:
        return
    mutex_lock(&pool.mutex)
    leave_line(jobs)
    while jobs.running:
        condition_wait(&pool.chunk_done, &pool.mutex)
    mutex_unlock(&pool.mutex)


cdef void jobs_submit(Jobs* jobs, int64_t chunks) noexcept nogil:
    cdef int seat
    lock_jobs(jobs)
    if jobs.threads:
        provide_threads(jobs)
        if not jobs.unclaimed:
            join_line(jobs)
        atomic_add(&pool.submissions, 1)
    jobs.chunks[jobs.submitted % MOST_JOBS] = chunks
    jobs.unfinished[jobs.submitted % MOST_JOBS] = chunks
    jobs.submitted += 1
    jobs.unclaimed += chunks
    for seat in range(jobs.threads + 1):
        skip_used_up_jobs(jobs, seat)
    unlock_jobs(jobs)
    if jobs.threads:
        condition_wake_all(&pool.work_added)


cdef inline bint job_is_done(Jobs* jobs, int64_t job) noexcept nogil:
    return not atomic_read(&jobs.unfinished[job % MOST_JOBS])


cdef void jobs_help(Jobs* jobs, int64_t job) noexcept nogil:
    """Run chunks from seat 0, until `job` is done or it is time to look at signals."""
    cdef double deadline = seconds_now() + SIGNAL_SECONDS
    cdef int64_t* unfinished = &jobs.unfinished[job % MOST_JOBS]
    lock_jobs(jobs)
    while unfinished[0] and seconds_now() < deadline:
        if jobs.unclaimed:
            run_next_chunk(jobs, 0)
        elif not changes_soon(unfinished):
            condition_wait_for(&pool.chunk_done, &pool.mutex, SIGNAL_SECONDS)
    unlock_jobs(jobs)


cdef inline void lock_jobs(Jobs* jobs) noexcept nogil:
    """Jobs that no thread of the pool sees need no lock."""
    if jobs.threads:
        mutex_lock(&pool.mutex)


cdef inline void unlock_jobs(Jobs* jobs) noexcept nogil:
    if jobs.threads:
        mutex_unlock(&pool.mutex)


# The rest is called with the lock held, and returns with it held.

cdef void provide_threads(Jobs* jobs) noexcept nogil:
    """Grow the pool to `jobs.threads`. However few start, the caller does the rest of the work."""
    while pool.size < jobs.threads:
        if not thread_start(&pool.threads[pool.size], serve, <void*><size_t>(pool.size + 1)):
            break
        pool.size, pool.avoided_cpu = pool.size + 1, -1
    # Linux often wakes a thread on the CPU of its waker, which then stalls while another CPU idles.
    # Only a caller that has moved moves the threads, so that two callers do not fight over them.
    cdef int cpu = current_cpu()
    if cpu != pool.avoided_cpu and (cpu != jobs.caller_cpu or pool.avoided_cpu < 0):
        threads_keep_on(pool.threads, pool.size, &pool.cpus, cpu)
        pool.avoided_cpu = cpu
    jobs.caller_cpu = cpu


cdef void join_line(Jobs* jobs) noexcept nogil:
    cdef Jobs** link = &pool.line
    while link[0]:
        link = &link[0].next_in_line
    link[0], jobs.next_in_line = jobs, NULL


cdef void leave_line(Jobs* jobs) noexcept nogil:
    cdef Jobs** link = &pool.line
    while link[0] and link[0] != jobs:
        link = &link[0].next_in_line
    if link[0]:
        link[0] = jobs.next_in_line


cdef inline void skip_used_up_jobs(Jobs* jobs, int seat) noexcept nogil:
    cdef Claim* claim = &jobs.next_of_seat[seat]
    while claim.job < jobs.submitted and claim.chunk >= jobs.chunks[claim.job % MOST_JOBS]:
        claim[0] = Claim(claim.job + 1, seat)


cdef Claim claim_chunk(Jobs* jobs, int seat) noexcept nogil:
    """The next chunk of `seat`, or else the oldest of any. There must be one."""
    cdef int other
    if jobs.next_of_seat[seat].job == jobs.submitted:
        for other in range(jobs.threads + 1):
            if jobs.next_of_seat[other].job < jobs.next_of_seat[seat].job:
                seat = other
    cdef Claim claim = jobs.next_of_seat[seat]
    jobs.next_of_seat[seat].chunk += jobs.threads + 1
    skip_used_up_jobs(jobs, seat)
    jobs.unclaimed -= 1
    return claim


cdef void run_next_chunk(Jobs* jobs, int seat) noexcept nogil:
    """The lock is released while the chunk runs."""
    cdef Claim claim = claim_chunk(jobs, seat)
    if jobs.threads:
        leave_line(jobs)
        if jobs.unclaimed:
            join_line(jobs)
    jobs.running += 1
    unlock_jobs(jobs)
    jobs.run(jobs.owner, claim.job, claim.chunk, seat)
    lock_jobs(jobs)
    jobs.running -= 1
    atomic_add(&jobs.unfinished[claim.job % MOST_JOBS], -1)


cdef bint changes_soon(const int64_t* count) noexcept nogil:
    """Release the lock, and watch `count` for a moment. It changes only under the lock."""
    cdef int64_t before = count[0]
    cdef double deadline = seconds_now() + SPIN_SECONDS
    mutex_unlock(&pool.mutex)
    while atomic_read(count) == before and seconds_now() < deadline:
        relax_cpu()
    mutex_lock(&pool.mutex)
    return count[0] != before


cdef bint serve_next_in_line(int seat) noexcept nogil:
    """Run one chunk, if any gather that has one also has this seat."""
    cdef Jobs* jobs = pool.line
    while jobs and jobs.threads < seat:
        jobs = jobs.next_in_line
    if not jobs:
        return False
    run_next_chunk(jobs, seat)
    condition_wake_all(&pool.chunk_done)
    return True


cdef void* serve(void* argument) noexcept nogil:
    """The life of the thread in one seat, which takes the lock for itself."""
    cdef int seat = <int><size_t>argument
    cdef double idle_since = seconds_now()
    cdef bint just_worked = True
    mutex_lock(&pool.mutex)
    while True:
        if serve_next_in_line(seat):
            idle_since, just_worked = seconds_now(), True
        elif just_worked:
            just_worked = False
            changes_soon(&pool.submissions)
        # Threads end from the last seat down, so that none is empty.
        elif seat == pool.size and seconds_now() - idle_since >= IDLE_SECONDS:
            break
        else:
            condition_wait_for(&pool.work_added, &pool.mutex, IDLE_SECONDS)
    pool.size -= 1
    mutex_unlock(&pool.mutex)
    condition_wake_all(&pool.work_added)
    return NULL
