cdef enum:
    MOST_THREADS = 64
    MOST_JOBS = MOST_THREADS + 2

cdef double SIGNAL_SECONDS = 0.02  # the longest a waiting caller goes without a look at Ctrl-C

ctypedef void (*RunChunk)(void* owner, int64_t job, int64_t chunk, int thread) noexcept nogil


cdef struct Workers:
    # Jobs are numbered from 0 and made of chunks, which any thread may claim, oldest first.
    # The counts are guarded by `mutex`. Threads never need the GIL, and sleep when idle.
    RunChunk run
    void* owner
    int forks
    Mutex mutex
    Condition work_added, job_done
    int64_t job_count, submitted, claiming, claimed  # chunk `claimed` of job `claiming` is next
    int64_t chunks[MOST_JOBS]
    int64_t unfinished[MOST_JOBS]
    bint stopping
    int started, numbered, avoided_cpu
    Thread threads[MOST_THREADS]


cdef void workers_start(
    Workers* workers, RunChunk run, void* owner, int64_t job_count, int threads
) noexcept nogil:
    """Start up to `threads`. However few start, the caller of `workers_finish` does the rest."""
    workers.run, workers.owner, workers.forks = run, owner, fork_count
    workers.job_count, workers.avoided_cpu = job_count, -1
    mutex_init(&workers.mutex)
    condition_init(&workers.work_added)
    condition_init(&workers.job_done)
    while workers.started < threads:
        if not thread_start(&workers.threads[workers.started], work, workers):
            break
        workers.started += 1


cdef void workers_stop(Workers* workers) noexcept nogil:
    """Wait for the chunks that are running, and drop the others."""
    cdef int i
    if not workers.run or workers.forks != fork_count:
        return
    mutex_lock(&workers.mutex)
    workers.stopping = True
    mutex_unlock(&workers.mutex)
    condition_wake_all(&workers.work_added)
    for i in range(workers.started):
        thread_join(workers.threads[i])
    condition_destroy(&workers.work_added)
    condition_destroy(&workers.job_done)
    mutex_destroy(&workers.mutex)
    workers.run = NULL


cdef void workers_submit(Workers* workers, int64_t chunks) noexcept nogil:
    threads_avoid_caller(workers.threads, workers.started, &workers.avoided_cpu)
    mutex_lock(&workers.mutex)
    workers.chunks[workers.submitted % MOST_JOBS] = chunks
    workers.unfinished[workers.submitted % MOST_JOBS] = chunks
    workers.submitted += 1
    mutex_unlock(&workers.mutex)
    condition_wake_all(&workers.work_added)


cdef bint workers_done(Workers* workers, int64_t job) noexcept nogil:
    mutex_lock(&workers.mutex)
    cdef bint done = not workers.unfinished[job % MOST_JOBS]
    mutex_unlock(&workers.mutex)
    return done


cdef void workers_finish(Workers* workers, int64_t job) noexcept nogil:
    """Help, as thread 0, until `job` is done or it is time to look at signals."""
    cdef double deadline = seconds_now() + SIGNAL_SECONDS
    mutex_lock(&workers.mutex)
    while workers.unfinished[job % MOST_JOBS] and seconds_now() < deadline:
        if not run_next_chunk(workers, 0):
            condition_wait_for(&workers.job_done, &workers.mutex, SIGNAL_SECONDS)
    mutex_unlock(&workers.mutex)


cdef bint run_next_chunk(Workers* workers, int thread) noexcept nogil:
    # The mutex is held on entry and on return, but not while the chunk runs.
    cdef int64_t job = workers.claiming, chunk = workers.claimed
    if job == workers.submitted:
        return False
    workers.claimed += 1
    if workers.claimed == workers.chunks[job % MOST_JOBS]:
        workers.claiming += 1
        workers.claimed = 0
    mutex_unlock(&workers.mutex)
    workers.run(workers.owner, job, chunk, thread)
    mutex_lock(&workers.mutex)
    workers.unfinished[job % MOST_JOBS] -= 1
    if not workers.unfinished[job % MOST_JOBS]:
        condition_wake_all(&workers.job_done)
    return True


cdef void* work(void* argument) noexcept nogil:
    cdef Workers* workers = <Workers*>argument
    mutex_lock(&workers.mutex)
    workers.numbered += 1
    cdef int thread = workers.numbered
    while not workers.stopping and workers.claiming < workers.job_count:
        if not run_next_chunk(workers, thread):
            condition_wait(&workers.work_added, &workers.mutex)
    mutex_unlock(&workers.mutex)
    return NULL
