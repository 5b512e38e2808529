# A shuffle reads a mapped file in an order that the system cannot guess, but that we know ahead.
# Asking for each row's pages costs a system call, so it is done only while reads are seen to wait.
# Reads are timed because mincore reports every page of another user's file as resident.

cdef enum:
    # Pages are requested until this many chunks in a row have found their probe in memory.
    COLD_CHUNKS = 16

# A page fault takes less than this if its page is in memory, and more if it reads the disk.
cdef double DISK_SECONDS = 30e-6


cdef void page_in(
    Collator collator, const int64_t* rows, int64_t count, uint8_t* cold
) noexcept nogil:
    """Request the pages of `rows` if the file seems cold, as timing a read of the last row shows.

    `cold` counts the chunks for which pages are still to be requested.
    """
    cdef int64_t size = 0
    cdef bint asked = cold[0]
    if not count or not collator.pages(rows[0], &size):
        return
    if not collator.jumps and are_consecutive(rows, count):  # The system reads ahead by itself.
        return
    if asked:
        request_rows(collator, rows, count)
    cdef const char* probe = collator.pages(rows[count - 1], &size)
    cdef double start = seconds_now()
    if probe and size:
        touch(probe)
    if seconds_now() - start < DISK_SECONDS:
        cold[0] -= asked
        return
    cold[0] = COLD_CHUNKS
    if not asked:
        request_rows(collator, rows, count)


cdef void request_rows(Collator collator, const int64_t* rows, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        collator.request(rows[i])
