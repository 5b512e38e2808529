@cython.final
@cython.internal
cdef class Scratch:
    """Lends `size` bytes of working memory to any thread, and cannot fail to.

    A collator has no way to report a failure. So one buffer is set aside at the start, which
    threads take in turns when the system has no more to give.
    """

    cdef int64_t size
    cdef char* reserved
    cdef Mutex mutex

    def __cinit__(self, int64_t size):
        mutex_init(&self.mutex)
        self.size = max(1, size)
        self.reserved = <char*>malloc(self.size)
        if not self.reserved:
            raise MemoryError(f"cannot allocate {size:,} bytes to work in; use smaller rows")

    def __dealloc__(self):
        mutex_destroy(&self.mutex)
        free(self.reserved)

    cdef char* borrow(self) noexcept nogil:
        cdef char* memory = <char*>malloc(self.size)
        if memory:
            return memory
        mutex_lock(&self.mutex)
        return self.reserved

    cdef void give_back(self, char* memory) noexcept nogil:
        if memory == self.reserved:
            mutex_unlock(&self.mutex)
        else:
            free(memory)
