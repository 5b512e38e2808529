# Collators that check TFRecord records, and decode them as tf.train.Example. They write to Spills,
# which are buffers that grow, because the size of a batch is not known until it is decoded.

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcmp


cdef struct Wanted:
    # This describes one feature that is to be decoded.
    const char* name
    int64_t name_size
    int kind
    int64_t count  # Each record must have this many values, or any number if this is -1.
    int64_t raw_size  # A raw feature is one bytes value of this size. Other features have -1.
    const char* default  # This is laid out as `read_feature` stores values, or is NULL.


cdef struct Failure:
    # The record at `position` in a batch has `fault`. If a feature is to blame, `feature` is its
    # index, and `found` is the wrong kind, count or size that it had.
    int64_t position, fault, feature, found


cdef class RecordCollator(Collator):
    """Checks the records at `starts` in `data`. A batch is `(columns, failures)`.

    Each column is `(values, offsets)` over the sound records. This class makes one column, of their
    bytes. `failures` has a row for each other record, with the fields of a Failure.
    """

    cdef const uint8_t[::1] data
    cdef const int64_t[::1] starts
    cdef bint mapped
    cdef int column_count
    cdef list item_types  # This has the RowType of each column, or None for bytes objects.

    def __cinit__(self, const uint8_t[::1] data not None, const int64_t[::1] starts not None, *_):
        self.data, self.starts, self.length = data, starts, len(starts)
        self.typical_bytes = len(data) // max(1, len(starts)) + 1
        self.mapped = is_mapped(data.base)
        self.set_columns([None])

    cdef const char* pages(self, int64_t row, int64_t* size) noexcept nogil:
        cdef int64_t start = self.starts[row], end = self.data.shape[0]
        if not self.mapped or not 0 <= start < end:
            return NULL
        if row + 1 < self.length:
            end = min(end, self.starts[row + 1])
        size[0] = max(0, end - start)
        return <const char*>&self.data[start]

    cdef set_columns(self, list item_types):
        # Each column has a spill for its values, and the batch itself holds their byte offsets.
        # Two more spills follow: one for failures, and one as scratch space.
        self.item_types, self.column_count = item_types, len(item_types)
        self.header_bytes = self.row_bytes = self.column_count * sizeof(int64_t)
        self.spill_count = self.column_count + 2

    cdef Fault decode(self, Wire record, Spill* spills, Failure* failure) noexcept nogil:
        return SOUND if append(spills, &record, sizeof(Wire)) else NO_MEMORY

    cdef inline Fault open(self, int64_t row, Wire* record) noexcept nogil:
        cdef int64_t start = self.starts[row], size = self.data.shape[0]
        cdef uint64_t length
        if not 0 <= start < size:
            return CUT_SHORT
        cdef const uint8_t* at = &self.data[start]
        cdef Fault fault = read_header(at, size - start, &length)
        if fault:
            return fault
        at += HEADER_BYTES
        record[0] = Wire(at, at + length)
        return SOUND if masked_crc(at, length) == load32(at + length) else BAD_CHECKSUM

    cdef void fill(self, const Stretch* stretch) noexcept nogil:
        cdef int64_t* ends = <int64_t*>stretch.batch
        cdef int64_t i, ahead, sound = 0, stride = stretch.count + 1
        cdef Spill* failures = stretch.spills + self.column_count
        cdef Failure failure
        cdef Wire record = Wire(NULL, NULL)
        cdef int column
        for column in range(self.column_count):
            ends[column * stride] = 0
        for i in range(stretch.count):
            prefetch(&self.starts[0] + stretch.rows[i + 16])
            if i + 4 < stretch.count:
                ahead = self.starts[stretch.rows[i + 4]]
                prefetch_row(<const char*>&self.data[0] + ahead, self.typical_bytes)
            failure = Failure(i, SOUND, 0, 0)
            failure.fault = self.open(stretch.rows[i], &record)
            if not failure.fault:
                failure.fault = self.decode(record, stretch.spills, &failure)
            if not failure.fault:
                sound += 1
                for column in range(self.column_count):
                    ends[column * stride + sound] = stretch.spills[column].size
                continue
            if failure.fault == NO_MEMORY or not append(failures, &failure, sizeof(Failure)):
                failures.size = -1
                return
            # Whatever the bad record had already added to the columns is dropped.
            for column in range(self.column_count):
                stretch.spills[column].size = ends[column * stride + sound]

    cdef object wrap(self, Memory memory, char* batch, Spill* spills, int64_t size):
        cdef Spill* failures = spills + self.column_count
        cdef RowType item, word = RowType(np.int64)
        cdef int column
        if failures.size < 0:
            raise MemoryError("cannot allocate the decoded records")
        cdef int64_t failed = failures.size // sizeof(Failure)
        columns = []
        for column, item in enumerate(self.item_types):
            ends = word.view(memory, batch + column * (size + 1) * 8, size - failed + 1)
            if item is None:
                values = bytes_of(<Wire*>spills[column].data, spills[column].size // sizeof(Wire))
                columns.append((values, ends // sizeof(Wire)))
            else:
                count = spills[column].size // item.nbytes
                values = item.view(memory, spills[column].data or batch, count)
                columns.append((values, ends // item.nbytes))
        return columns, word.view(memory, failures.data or batch, failed, 4)


cdef object bytes_of(const Wire* wires, int64_t count):
    cdef int64_t i
    cdef list values = [
        PyBytes_FromStringAndSize(<const char*>wires[i].at, wires[i].end - wires[i].at)
        for i in range(count)
    ]
    return np.fromiter(values, object, count)


@cython.final
cdef class ExampleCollator(RecordCollator):
    """Decodes Examples into a column for each `(name, kind, count, raw_size, default)`.

    A default is a list of bytes, or an array of the kind's dtype.
    """

    cdef Wanted* wanted
    cdef int* by_hash  # Each slot of this hash table is an index into `wanted` plus 1, or 0.
    cdef uint32_t hash_mask
    cdef list held  # This keeps alive the objects that `wanted` points into.

    def __cinit__(self, data, starts, list features not None):
        cdef bytes name
        cdef uint32_t slot
        self.hash_mask = (4 << len(features).bit_length()) - 1
        self.wanted = <Wanted*>calloc(len(features) + 1, sizeof(Wanted))
        self.by_hash = <int*>calloc(self.hash_mask + 1, sizeof(int))
        if not self.wanted or not self.by_hash:
            raise MemoryError
        self.held, item_types = [], []
        for i, (name, kind, count, raw_size, default) in enumerate(features):
            if raw_size >= 0 and (kind, count, default) != (BYTES_LIST, 1, None):
                raise ValueError("a raw feature is one bytes value with no default")
            dtype = {BYTES_LIST: np.uint8, FLOAT_LIST: np.float32, INT64_LIST: np.int64}[kind]
            item_types.append(None if kind == BYTES_LIST and raw_size < 0 else RowType(dtype))
            self.held.append(name)
            self.wanted[i] = Wanted(name, len(name), kind, count, raw_size, NULL)
            if default is not None:
                self.wanted[i].default = self.store(default, kind, dtype, count)
            slot = crc32c(<const uint8_t*>name, len(name)) & self.hash_mask
            while self.by_hash[slot]:
                slot = (slot + 1) & self.hash_mask
            self.by_hash[slot] = i + 1
        self.set_columns(item_types)

    cdef const char* store(self, default, int kind, dtype, int64_t count) except NULL:
        """Lay out a default as `read_feature` would, in memory that lasts as long as `self`."""
        cdef bytes value, stored
        if kind == BYTES_LIST:
            default, dtype, wires = tuple(default), np.uintp, []
            self.held.append(default)
            for value in default:
                wires += [<size_t><char*>value, <size_t><char*>value + len(value)]
            default = wires
        stored = np.array(default, dtype).tobytes()
        if len(stored) != count * item_bytes(kind):
            raise ValueError("a default must have one value for each of the feature's")
        self.held.append(stored)
        return stored

    def __dealloc__(self):
        free(self.wanted)
        free(self.by_hash)

    cdef inline int find(self, Wire key) noexcept nogil:
        """The index in `wanted` of the feature named `key`, or -1 if it is not wanted."""
        cdef int64_t size = key.end - key.at
        cdef uint32_t slot = crc32c(key.at, size) & self.hash_mask
        cdef Wanted* wanted
        while self.by_hash[slot]:
            wanted = &self.wanted[self.by_hash[slot] - 1]
            if wanted.name_size == size and not memcmp(wanted.name, key.at, size):
                break
            slot = (slot + 1) & self.hash_mask
        return self.by_hash[slot] - 1

    cdef Fault decode(self, Wire record, Spill* spills, Failure* failure) noexcept nogil:
        cdef Spill* scratch = spills + self.column_count + 1
        cdef Wire entry, key, features = Wire(NULL, NULL)
        cdef int column, found
        cdef Fault fault
        if not scratch.data and not allocate_spill(scratch, self.column_count, sizeof(Wire)):
            return NO_MEMORY
        cdef Wire* entries = <Wire*>memset(scratch.data, 0, self.column_count * sizeof(Wire))
        found = next_entry(&record, &features, &entry, &key)
        while found > 0:
            column = self.find(key)
            if column >= 0:
                entries[column] = entry  # If a key is repeated, its last entry wins.
            found = next_entry(&record, &features, &entry, &key)
        if found:
            return NOT_AN_EXAMPLE
        for column in range(self.column_count):
            failure.feature = column
            fault = take_feature(&self.wanted[column], entries[column], spills + column, failure)
            if fault:
                return fault
        return SOUND


cdef inline Fault take_feature(
    const Wanted* wanted, Wire entry, Spill* out, Failure* failure
) noexcept nogil:
    """Append a feature's values, or its default, to `out`. An absent one has an empty `entry`."""
    cdef int64_t start = out.size, size = wanted.count * item_bytes(wanted.kind)
    cdef int kind
    cdef Wire raw
    cdef Fault fault = read_feature(entry, out, &kind)
    if fault:
        return fault
    if kind == NO_KIND and wanted.count >= 0:
        if not wanted.default:
            return MISSING_FEATURE
        return SOUND if append(out, wanted.default, size) else NO_MEMORY
    if kind != NO_KIND and kind != wanted.kind:
        failure.found = kind
        return WRONG_KIND
    if wanted.count >= 0 and out.size - start != size:
        failure.found = (out.size - start) // item_bytes(kind)
        return WRONG_COUNT
    if wanted.raw_size < 0:
        return SOUND
    memcpy(&raw, out.data + start, sizeof(Wire))
    out.size, failure.found = start, raw.end - raw.at
    if failure.found != wanted.raw_size:
        return WRONG_SIZE
    return SOUND if append(out, raw.at, wanted.raw_size) else NO_MEMORY


def survey_example(bytes record not None):
    """Return `{name: (kind, count)}` for the features of an Example, or None if it is not one."""
    cdef const uint8_t* start = record
    cdef Wire entry, key, example = Wire(start, start + len(record)), features = Wire(NULL, NULL)
    cdef Spill values = Spill(NULL, 0, 0, NULL)
    cdef int kind, found = next_entry(&example, &features, &entry, &key)
    cdef Fault fault
    survey = {}
    try:
        while found > 0:
            values.size = 0
            fault = read_feature(entry, &values, &kind)
            if fault == NO_MEMORY:
                raise MemoryError
            if fault:
                return None
            survey[key.at[:key.end - key.at]] = kind, values.size // item_bytes(kind)
            found = next_entry(&example, &features, &entry, &key)
    finally:
        free(values.allocation)
    return None if found else survey
