"""TFRecord framing and the protobuf encoding of `Example`, in plain Python, from their specs."""

import functools
import struct

VARINT, FIXED64, DELIMITED, GROUP_START, GROUP_END, FIXED32 = range(6)
BYTES_LIST, FLOAT_LIST, INT64_LIST = 1, 2, 3
FRAMING = 16  # bytes around each record: its length, and two checksums


def _remainder(byte):
    for _ in range(8):
        byte = byte >> 1 ^ (0x82F63B78 if byte & 1 else 0)
    return byte


_REMAINDERS = [_remainder(byte) for byte in range(256)]


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _REMAINDERS[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def checksum(data):
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def header(length):
    packed = struct.pack("<Q", length)
    return packed + checksum(packed)


@functools.cache
def frame(record):
    return header(len(record)) + record + checksum(record)


def framed(records):
    return b"".join(map(frame, records))


def unframed(content):
    """The records in a file's `content`, whose checksums must be right."""
    records, offset = [], 0
    while offset < len(content):
        (length,) = struct.unpack_from("<Q", content, offset)
        records.append(content[offset + 12 : offset + 12 + length])
        offset += length + FRAMING
    assert framed(records) == content
    return records


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, payload, wire_type=DELIMITED):
    length = varint(len(payload)) if wire_type == DELIMITED else b""
    return varint(number << 3 | wire_type) + length + payload


def _values(encoded, wire_type, packed):
    if packed:
        return field(1, b"".join(encoded)) if encoded else b""
    return b"".join(field(1, value, wire_type) for value in encoded)


def ints(*values, packed=True):
    return field(INT64_LIST, _values([varint(value) for value in values], VARINT, packed))


def floats(*values, packed=True):
    encoded = [struct.pack("<f", value) for value in values]
    return field(FLOAT_LIST, _values(encoded, FIXED32, packed))


def blobs(*values):
    return field(BYTES_LIST, _values(values, DELIMITED, packed=False))


def entry(name, feature):
    return field(1, field(1, name.encode()) + field(2, feature))


def example(**features):
    return field(1, b"".join(entry(name, feature) for name, feature in features.items()))
