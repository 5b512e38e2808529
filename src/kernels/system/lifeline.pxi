from posix.unistd cimport _exit, read as read_descriptor


def exit_when_closed(int descriptor):
    """End this process as soon as the pipe `descriptor` has no writer left.

    The thread that waits for this needs no GIL, which a user's function may never release.
    """
    cdef Thread thread
    if not thread_start(&thread, wait_and_exit, <void*><size_t>descriptor):
        raise OSError("cannot start the thread that ends a worker with its parent")


cdef void* wait_and_exit(void* descriptor) noexcept nogil:
    cdef char unused
    while read_descriptor(<int><size_t>descriptor, &unused, 1) > 0:
        pass
    _exit(1)
    return NULL
