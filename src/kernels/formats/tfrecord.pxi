# A record is its length (8 bytes), that length's checksum (4), the data, and its checksum (4).

cdef enum:
    HEADER_BYTES = 12
    FRAME_BYTES = 16
    LONGEST_RECORD = 1 << 30
    SCAN_RECORDS = 1 << 16

LARGEST_RECORD = LONGEST_RECORD


cpdef enum Fault:
    SOUND
    CUT_SHORT
    BAD_LENGTH
    TOO_LARGE
    BAD_CHECKSUM
    NOT_AN_EXAMPLE
    MISSING_FEATURE
    WRONG_KIND
    WRONG_COUNT
    WRONG_SIZE
    NO_MEMORY


cdef inline uint32_t masked_crc(const uint8_t* data, int64_t size) noexcept nogil:
    """TFRecord stores each checksum rotated and offset, because data may itself hold checksums."""
    cdef uint32_t crc = crc32c(data, size)
    return ((crc >> 15) | (crc << 17)) + 0xA282EAD8U


cdef inline Fault read_header(const uint8_t* at, int64_t left, uint64_t* length) noexcept nogil:
    """Read a record's `length`, and check that all of it lies in the `left` bytes from `at`."""
    length[0] = 0
    if left < HEADER_BYTES:
        return CUT_SHORT
    if masked_crc(at, 8) != load32(at + 8):
        return BAD_LENGTH
    length[0] = load64(at)
    if length[0] > LONGEST_RECORD:
        return TOO_LARGE
    return CUT_SHORT if <int64_t>length[0] + FRAME_BYTES > left else SOUND


cdef void frame_record(uint8_t* at, uint64_t length) noexcept nogil:
    """Write the frame around `length` bytes of data at `at + HEADER_BYTES`."""
    cdef uint32_t crc
    memcpy(at, &length, 8)
    crc = masked_crc(at, 8)
    memcpy(at + 8, &crc, 4)
    crc = masked_crc(at + HEADER_BYTES, length)
    memcpy(at + HEADER_BYTES + length, &crc, 4)


def scan_records(const uint8_t[::1] data not None, uint64_t start):
    """Find consecutive records from `start`, checking their lengths but not their data.

    Returns the offset of each record, the offset where the scan stopped, the Fault there, and the
    last length that was read. A scan of much data stops early with SOUND, and can be continued.
    """
    cdef int64_t count = 0, size = data.shape[0], at = min(start, <uint64_t>size)
    cdef int64_t[::1] starts = np.empty(min((size - at) // FRAME_BYTES + 1, SCAN_RECORDS), np.int64)
    cdef int64_t pause = at + (1 << 26)  # Returning now and then lets Python see Ctrl-C.
    cdef uint64_t length = 0
    cdef Fault fault = SOUND
    with nogil:
        while at < min(size, pause) and count < starts.shape[0]:
            fault = read_header(&data[at], size - at, &length)
            if fault:
                break
            starts[count] = at
            count += 1
            at += length + FRAME_BYTES
    return np.array(starts[:count]), at, fault, length


def find_record(const uint8_t[::1] data not None, uint64_t start):
    """Find the next sound header, or else the first offset with too few bytes left to hold one."""
    cdef int64_t size = data.shape[0], at = min(start, <uint64_t>size)
    cdef uint64_t length
    while size - at >= HEADER_BYTES:
        if read_header(&data[at], size - at, &length) in (SOUND, CUT_SHORT):
            break
        at += 1
        if not at % SIGNAL_ROWS:
            PyErr_CheckSignals()
    return at
