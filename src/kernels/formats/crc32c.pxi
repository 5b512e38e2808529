# CRC-32C, the checksum of TFRecord files. The CPU's instruction is used if there is one. Otherwise
# eight tables take eight bytes in each step, which is known as slicing-by-8.

cdef uint32_t CRC_TABLES[8][256]
cdef bint use_crc_instruction = cpu_has_crc32c() and not portable


cdef void fill_crc_tables() noexcept:
    # CRC_TABLES[k][b] is the remainder of byte b followed by k zero bytes.
    cdef uint32_t crc
    cdef int byte, k, _
    for byte in range(256):
        crc = byte
        for k in range(8):
            for _ in range(8):
                crc = (crc >> 1) ^ (0x82F63B78U if crc & 1 else 0U)
            CRC_TABLES[k][byte] = crc


fill_crc_tables()


def cpu_features():
    """The names of the optional CPU features that the kernels use in this process."""
    return ["avx2"] * use_avx2 + ["crc32c"] * use_crc_instruction


cdef inline uint32_t load32(const uint8_t* data) noexcept nogil:
    cdef uint32_t value
    memcpy(&value, data, 4)
    return value


cdef inline uint64_t load64(const uint8_t* data) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, data, 8)
    return value


cdef uint32_t crc32c_portable(uint32_t crc, const uint8_t* data, int64_t size) noexcept nogil:
    cdef uint64_t word
    cdef int64_t i
    cdef int k
    for i in range(size // 8):
        word, crc = load64(data + 8 * i) ^ crc, 0
        for k in range(8):
            crc ^= CRC_TABLES[7 - k][(word >> (8 * k)) & 0xFF]
    for i in range(size - size % 8, size):
        crc = (crc >> 8) ^ CRC_TABLES[0][(crc ^ data[i]) & 0xFF]
    return crc


cdef inline uint32_t crc32c(const uint8_t* data, int64_t size) noexcept nogil:
    if use_crc_instruction:
        return ~crc32c_hardware(0xFFFFFFFFU, data, size)
    return ~crc32c_portable(0xFFFFFFFFU, data, size)
