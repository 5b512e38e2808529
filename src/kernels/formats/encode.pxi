@cython.final
cdef class Encoder:
    """Writes Examples, framed as records."""

    cdef Spill out

    def __dealloc__(self):
        free(self.out.allocation)

    cdef int put(self, const void* data, int64_t size) except -1:
        if not append(&self.out, data, size):
            raise MemoryError("cannot allocate the encoded records")
        return 0

    cdef int put_varint(self, uint64_t value) except -1:
        cdef uint8_t encoded[10]
        cdef int size = 0
        while value >= 0x80:
            encoded[size] = (value & 0x7F) | 0x80
            value >>= 7
            size += 1
        encoded[size] = value
        return self.put(encoded, size + 1)

    cdef int wrap(self, int64_t start, int number) except -1:
        """Turn the bytes written since `start` into the body of a delimited field `number`.

        The tag and length belong before the body, but the length is known only afterward. So they
        are written at the end, and then moved to the front.
        """
        cdef int64_t size = self.out.size - start
        cdef char prefix[11]
        self.put_varint(number << 3 | DELIMITED)
        self.put_varint(size)
        cdef int64_t prefix_size = self.out.size - start - size
        cdef char* body = self.out.data + start
        memcpy(prefix, body + size, prefix_size)
        memmove(body + prefix_size, body, size)
        memcpy(body, prefix, prefix_size)
        return 0

    cdef int put_bytes(self, bytes value, int number) except -1:
        self.put_varint(number << 3 | DELIMITED)
        self.put_varint(len(value))
        return self.put(<char*>value, len(value))

    cdef int put_entry(self, FeatureColumn column, int64_t row) except -1:
        cdef int64_t i, first = column.offsets[row], stop = column.offsets[row + 1]
        cdef int64_t entry = self.out.size
        self.put_bytes(column.name, 1)
        cdef int64_t values = self.out.size
        for i in range(first, stop):
            if column.kind == BYTES_LIST:
                self.put_bytes(column.texts[i], 1)
            elif column.kind == FLOAT_LIST:
                self.put(&column.floats[i], 4)
            else:
                self.put_varint(column.integers[i])
        # From the inside out, the wrappers are: packed numbers, the list, the Feature, the Entry.
        if column.kind != BYTES_LIST and stop > first:
            self.wrap(values, 1)
        self.wrap(values, column.kind)
        self.wrap(values, 2)
        return self.wrap(entry, 1)

    def encode(self, list columns not None, int64_t rows):
        """Return one record for each of the first `rows` rows of some FeatureColumns, as bytes."""
        cdef FeatureColumn column
        cdef int64_t row, start, length
        cdef uint8_t frame[FRAME_BYTES]
        memset(frame, 0, FRAME_BYTES)
        if any([column is None or len(column.offsets) <= rows for column in columns]):
            raise IndexError(f"every column must have {rows} rows")
        self.out.size = 0
        for row in range(rows):
            start = self.out.size
            self.put(frame, HEADER_BYTES)
            for column in columns:
                self.put_entry(column, row)
            self.wrap(start + HEADER_BYTES, 1)
            length = self.out.size - start - HEADER_BYTES
            if length > LONGEST_RECORD:
                raise ValueError(f"a row takes {length:,} bytes, but a record holds at most 1 GiB")
            self.put(frame, FRAME_BYTES - HEADER_BYTES)
            frame_record(<uint8_t*>self.out.data + start, length)
        return PyBytes_FromStringAndSize(self.out.data, self.out.size)


@cython.final
cdef class FeatureColumn:
    """One feature to write, in which row i has `values[offsets[i]:offsets[i + 1]]`.

    `values` is an array of int64 or float32, or a list of bytes.
    """

    cdef bytes name
    cdef int kind
    cdef const int64_t[::1] offsets, integers
    cdef const float[::1] floats
    cdef tuple texts

    def __cinit__(self, bytes name not None, values, offsets):
        offsets = np.array(offsets, np.int64)
        if offsets.min() < 0 or offsets.max() > len(values):
            raise IndexError("the offsets lie outside the values")
        self.name, self.offsets = name, offsets
        if isinstance(values, list):
            self.kind, self.texts = BYTES_LIST, tuple(values)
        elif values.dtype == np.float32:
            self.kind, self.floats = FLOAT_LIST, values
        else:
            self.kind, self.integers = INT64_LIST, values
