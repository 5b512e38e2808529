/* Every call that belongs to an operating system, a CPU or a compiler. POSIX is required;
   whatever is x86's alone is optional, and has a portable twin that gives the same bytes. */
#ifndef BATCHER_PLATFORM_H
#define BATCHER_PLATFORM_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "batcher reads little-endian files with plain loads"
#endif

/* CPU */

#define ALWAYS_INLINE __attribute__((always_inline))
#define prefetch(address) __builtin_prefetch(address)
#define touch(address) ((void)*(const volatile char *)(address))

#if defined(__x86_64__)
#include <immintrin.h>

/* `flatten` inlines a portable body into its caller, which recompiles it for the target. */
#define AVX2_TARGET __attribute__((target("avx2"), flatten))
#define cpu_has_avx2() __builtin_cpu_supports("avx2")
#define cpu_has_crc32c() __builtin_cpu_supports("sse4.2")
#define relax_cpu _mm_pause

__attribute__((target("sse4.2")))
static uint32_t crc32c_hardware(uint32_t crc, const uint8_t *data, int64_t size) {
    uint64_t wide = crc, word;
    for (; size >= 8; data += 8, size -= 8) {
        memcpy(&word, data, 8);
        wide = __builtin_ia32_crc32di(wide, word);
    }
    for (crc = (uint32_t)wide; size; data++, size--) crc = __builtin_ia32_crc32qi(crc, *data);
    return crc;
}

/* memcpy with stores that go around the cache, and so need not read what they overwrite. It copies
   four quarters side by side, since the hardware reads further ahead in several than in one. */
__attribute__((target("avx2")))
static void copy_uncached(char *out, const char *source, size_t size) {
    size_t head = -(uintptr_t)out % 64 < size ? -(uintptr_t)out % 64 : size;
    size_t quarter = (size - head) / 256 * 64, done = head + 4 * quarter;
    memcpy(out, source, head);
    for (size_t line = head; line < head + quarter; line += 64)
        for (int half = 0; half < 8; half++) {
            size_t at = line + half / 2 * quarter + half % 2 * 32;
            _mm256_stream_si256((void *)(out + at), _mm256_loadu_si256((void *)(source + at)));
        }
    memcpy(out + done, source + done, size - done);
    _mm_sfence();
}
#else
#define copy_uncached memcpy
#define AVX2_TARGET
#define cpu_has_avx2() 0
#define cpu_has_crc32c() 0
#ifdef __aarch64__
#define relax_cpu() __asm__ volatile("yield")
#else
#define relax_cpu() ((void)0)
#endif
#define crc32c_hardware(crc, data, size) (crc)
#endif

static inline uint64_t multiply_high(uint64_t a, uint64_t b) {
    return (uint64_t)(((unsigned __int128)a * b) >> 64);
}

static inline int bit_length(uint64_t number) { return number ? 64 - __builtin_clzll(number) : 0; }

/* Time */

static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Memory */

enum { CACHE_LINE = 64 };

/* A compiler splits a plain memcpy into moves of 16 bytes, even where the CPU has wider ones. */
static inline void copy_line(char *out, const char *source) {
    typedef char Half __attribute__((vector_size(CACHE_LINE / 2), aligned(1), may_alias));
    ((Half *)out)[0] = ((const Half *)source)[0];
    ((Half *)out)[1] = ((const Half *)source)[1];
}

#define page_size() ((size_t)sysconf(_SC_PAGESIZE))

/* The result, NULL on failure, is released with free(). */
static inline void *allocate_aligned(size_t size) {
    void *data;
    return posix_memalign(&data, CACHE_LINE, size ? size : 1) ? NULL : data;
}

/* Filling a large new buffer costs more in page faults than in copying, unless pages are huge. */
static inline void prefer_huge_pages(void *data, size_t size) {
#ifdef MADV_HUGEPAGE
    size_t skipped = -(uintptr_t)data % page_size();
    if (size >= 1 << 22) madvise((char *)data + skipped, size - skipped, MADV_HUGEPAGE);
#endif
}

/* Files */

/* Start reading these bytes of a mapped file, without waiting for them. */
static inline void request_pages(const void *data, size_t size) {
    size_t before = (uintptr_t)data % page_size();
    posix_madvise((char *)data - before, size + before, POSIX_MADV_WILLNEED);
}

/* Reserve readable zeros that take no memory, for files to be mapped over. NULL on failure. */
static inline void *reserve_addresses(size_t size) {
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANON, -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

static inline int map_file_at(void *address, size_t size, int descriptor) {
    return mmap(address, size, PROT_READ, MAP_SHARED | MAP_FIXED, descriptor, 0) != MAP_FAILED;
}

#define release_addresses munmap

/* Threads */

typedef pthread_t Thread;
typedef pthread_mutex_t Mutex;
typedef pthread_cond_t Condition;

#define mutex_init(mutex) pthread_mutex_init(mutex, NULL)
#define mutex_destroy pthread_mutex_destroy
#define mutex_lock pthread_mutex_lock
#define mutex_unlock pthread_mutex_unlock
#define condition_init(condition) pthread_cond_init(condition, NULL)
#define condition_wait pthread_cond_wait
#define condition_wake_all pthread_cond_broadcast

/* A thread that reads what another has added also sees all that the other wrote before. */
#define atomic_add(count, amount) __atomic_add_fetch(count, amount, __ATOMIC_RELEASE)
#define atomic_read(count) __atomic_load_n(count, __ATOMIC_ACQUIRE)

static inline void condition_wait_for(Condition *condition, Mutex *mutex, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    long long nanoseconds = until.tv_nsec + (long long)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_cond_timedwait(condition, mutex, &until);
}

/* Returns whether the thread started. Nothing waits for its end, and it leaves signals such as
   Ctrl-C to Python's threads. */
static inline int thread_start(Thread *thread, void *(*run)(void *), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    /* Nested orders need more stack than the 512 KB that some systems give a thread. */
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    size_t stack = 0;
    pthread_attr_getstacksize(&attributes, &stack);
    if (stack < 4 << 20) pthread_attr_setstacksize(&attributes, 4 << 20);
    int failed = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !failed;
}

/* Only Linux lets a program choose the CPUs of its threads. */
#ifdef __linux__
typedef cpu_set_t CpuSet;

#define current_cpu sched_getcpu
#define cpus_clear(cpus) CPU_ZERO(cpus)

static inline void cpus_add(CpuSet *cpus, int cpu) { CPU_SET(cpu, cpus); }

/* Keep `threads` on `cpus`, and off the `avoided` one if there are others. */
static inline void threads_keep_on(
    const Thread *threads, int count, const CpuSet *cpus, int avoided
) {
    CpuSet chosen = *cpus;
    if (CPU_COUNT(&chosen) > 1) CPU_CLR(avoided, &chosen);
    for (int i = 0; i < count && CPU_COUNT(&chosen); i++)
        pthread_setaffinity_np(threads[i], sizeof chosen, &chosen);
}
#else
typedef struct {
    char unused;
} CpuSet;

#define current_cpu() 0
#define cpus_clear(cpus) ((cpus)->unused = 0)
#define cpus_add(cpus, cpu) ((void)(cpu))
#define threads_keep_on(...) ((void)0)
#endif

/* Processes: an object made under another `fork_count` has lost its threads and locks. */

static int fork_count;

static void count_fork(void) { fork_count++; }

#define call_in_forked_child(function) pthread_atfork(NULL, NULL, function)
#define watch_forks() call_in_forked_child(count_fork)

#endif
