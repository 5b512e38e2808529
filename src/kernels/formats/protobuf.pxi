# The protobuf wire format, as far as tf.train.Example needs it:
#
#   Example  { Features features = 1 }
#   Features { repeated Entry feature = 1 }
#   Entry    { string key = 1; Feature value = 2 }
#   Feature  { oneof kind { BytesList = 1; FloatList = 2; Int64List = 3 } }
#   *List    { repeated value = 1 }

cdef enum:
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    GROUP_START = 3
    GROUP_END = 4
    FIXED32 = 5


cpdef enum Kind:
    NO_KIND
    BYTES_LIST
    FLOAT_LIST
    INT64_LIST


cdef struct Wire:
    # These are the bytes that are still to be read. Reading moves `at` toward `end`.
    const uint8_t* at
    const uint8_t* end


cdef struct Field:
    uint64_t number
    int type
    uint64_t value  # This is set for a varint.
    Wire body  # This is set for every other type.


cdef inline bint read_varint(Wire* wire, uint64_t* value) noexcept nogil:
    cdef int shift = 0
    cdef uint8_t byte
    value[0] = 0
    while wire.at < wire.end and shift < 70:
        byte = wire.at[0]
        wire.at += 1
        value[0] |= <uint64_t>(byte & 0x7F) << shift
        if byte < 0x80:
            return True
        shift += 7
    return False


cdef inline bint read_field(Wire* wire, Field* field) noexcept nogil:
    """Read one field, or skip one whole group. Return False if the bytes are malformed."""
    cdef uint64_t tag, size
    cdef int64_t depth = 0
    while True:
        if not read_varint(wire, &tag) or tag < 8 or tag >> 32:
            return False
        field.number, field.type, field.value, size = tag >> 3, tag & 7, 0, 0
        if field.type == DELIMITED:
            if not read_varint(wire, &size):
                return False
        elif field.type == VARINT:
            if not read_varint(wire, &field.value):
                return False
        elif field.type == FIXED32 or field.type == FIXED64:
            size = 4 if field.type == FIXED32 else 8
        elif field.type == GROUP_START:
            depth += 1
        elif field.type == GROUP_END and depth:
            depth -= 1
        else:
            return False
        if size > <uint64_t>(wire.end - wire.at):
            return False
        field.body = Wire(wire.at, wire.at + size)
        wire.at += size
        if not depth:
            return True


cdef inline int next_message(Wire* wire, uint64_t number, Wire* body) noexcept nogil:
    """Find the next delimited field `number`, and set `body` to its bytes.

    Returns 1 if there is one, 0 if there is none, and -1 if the bytes are malformed.
    """
    cdef Field field
    while wire.at < wire.end:
        if not read_field(wire, &field):
            return -1
        if field.number == number and field.type == DELIMITED:
            body[0] = field.body
            return 1
    return 0


cdef inline int next_entry(Wire* example, Wire* features, Wire* entry, Wire* key) noexcept nogil:
    """Find the next Entry of an Example, and its key. The result is as for `next_message`.

    `features` is the unread part of the current Features message, and must be empty at first.
    """
    cdef int found = next_message(features, 1, entry)
    while not found:
        found = next_message(example, 1, features)
        if found <= 0:
            return found
        found = next_message(features, 1, entry)
    if found < 0:
        return -1
    cdef Wire fields = entry[0]
    key[0] = Wire(entry.at, entry.at)
    while found > 0:
        found = next_message(&fields, 1, key)
    return -1 if found else 1


cdef inline int64_t item_bytes(int kind) noexcept nogil:
    # A bytes value is not copied. It is stored as a Wire that points into the record.
    return sizeof(Wire) if kind == BYTES_LIST else 4 if kind == FLOAT_LIST else 8


cdef inline Fault read_list(Wire values, int kind, Spill* out) noexcept nogil:
    """Append the values, packed or not, to `out`."""
    cdef Field field
    cdef uint64_t number
    cdef int64_t size
    cdef bint stored = True
    while values.at < values.end and stored:
        if not read_field(&values, &field):
            return NOT_AN_EXAMPLE
        if field.number != 1:
            continue
        size = field.body.end - field.body.at
        if kind == BYTES_LIST and field.type == DELIMITED:
            stored = append(out, &field.body, sizeof(Wire))
        elif kind == FLOAT_LIST and (field.type == DELIMITED or field.type == FIXED32):
            if size % 4:
                return NOT_AN_EXAMPLE
            stored = append(out, field.body.at, size)
        elif kind == INT64_LIST and field.type == VARINT:
            stored = append(out, &field.value, 8)
        elif kind == INT64_LIST and field.type == DELIMITED:
            while field.body.at < field.body.end and stored:
                if not read_varint(&field.body, &number):
                    return NOT_AN_EXAMPLE
                stored = append(out, &number, 8)
    return SOUND if stored else NO_MEMORY


cdef inline Fault read_feature(Wire entry, Spill* out, int* kind) noexcept nogil:
    """Append an Entry's values to `out`, and set `kind`.

    As protobuf requires, lists of the same kind are joined, and one of another kind replaces them.
    """
    cdef int64_t start = out.size
    cdef Wire feature
    cdef Field field
    cdef Fault fault
    kind[0] = NO_KIND
    while next_message(&entry, 2, &feature) > 0:
        while feature.at < feature.end:
            if not read_field(&feature, &field):
                return NOT_AN_EXAMPLE
            if field.type != DELIMITED or field.number > <uint64_t>INT64_LIST:
                continue
            if <int>field.number != kind[0]:
                kind[0], out.size = field.number, start
            fault = read_list(field.body, kind[0], out)
            if fault:
                return fault
    return SOUND
