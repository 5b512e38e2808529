cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc, realloc
from libc.string cimport memcpy, memmove, memset

import os


cdef extern from "platform.h" nogil:
    # A function that is declared to return this type is compiled for AVX2, with all that it calls.
    ctypedef void avx2_void "AVX2_TARGET void"
    # An inline function that is declared to return this type is inlined, however large it is.
    ctypedef void inlined_void "ALWAYS_INLINE void"
    bint cpu_has_avx2()
    bint cpu_has_crc32c()
    uint32_t crc32c_hardware(uint32_t crc, const uint8_t* data, int64_t size)
    void prefetch(const void* address)
    void touch(const void* address)
    uint64_t multiply_high(uint64_t a, uint64_t b)
    int bit_length(uint64_t number)

    double seconds_now()

    enum: CACHE_LINE
    void copy_line(char* out, const char* source)
    void* allocate_aligned(size_t size)

    void prefer_huge_pages(void* data, size_t size)
    void copy_uncached(char* out, const char* source, size_t size)

    void request_pages(const void* data, size_t size)
    void* reserve_addresses(size_t size)
    bint map_file_at(void* address, size_t size, int descriptor)
    void release_addresses(void* address, size_t size)

    ctypedef struct Thread:
        pass
    ctypedef struct Mutex:
        pass
    ctypedef struct Condition:
        pass
    void mutex_init(Mutex* mutex)
    void mutex_destroy(Mutex* mutex)
    void mutex_lock(Mutex* mutex)
    void mutex_unlock(Mutex* mutex)
    void condition_init(Condition* condition)
    void condition_wait(Condition* condition, Mutex* mutex)
    void condition_wait_for(Condition* condition, Mutex* mutex, double seconds)
    void condition_wake_all(Condition* condition)
    bint thread_start(Thread* thread, void* (*run)(void*) noexcept nogil, void* argument)
    int64_t atomic_add(int64_t* count, int64_t amount)
    int64_t atomic_read(const int64_t* count)
    void relax_cpu()

    ctypedef struct CpuSet:
        pass
    int current_cpu()
    void cpus_clear(CpuSet* cpus)
    void cpus_add(CpuSet* cpus, int cpu)
    void threads_keep_on(const Thread* threads, int count, const CpuSet* cpus, int avoided)

    int fork_count
    void watch_forks()
    void call_in_forked_child(void (*function)() noexcept nogil)


watch_forks()

cdef bint portable = os.environ.get("BATCHER_PORTABLE") == "1"
cdef bint use_avx2 = cpu_has_avx2() and not portable
