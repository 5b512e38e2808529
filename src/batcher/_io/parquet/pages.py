"""The headers of Parquet's pages, which say what a column holds without decoding it.

pyarrow silently skips a page whose header is damaged, and no checksum covers a header. The later
values of that column would then be paired with the wrong rows of the other columns. pyarrow does
not expose the headers, so they are read here.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from batcher._io.files import RandomAccess
from batcher.errors import DataError

USUAL_HEADER_BYTES = 256
LONGEST_HEADER_BYTES = 1 << 16  # A header may hold statistics, which may hold long text.

# These numbers come from parquet.thrift. First are the fields of a header, and the types of page.
PAGE_TYPE, PLAIN_SIZE, STORED_SIZE = 1, 2, 3
DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2 = 0, 2, 3
# Each type of page keeps its details in a different field. The count and encoding are inside it.
DETAILS = {DATA_PAGE: 5, DICTIONARY_PAGE: 7, DATA_PAGE_V2: 8}
VALUE_COUNT = 1
ENCODING = {DATA_PAGE: 2, DATA_PAGE_V2: 4}
# These encodings store a value as a reference to another, so it grows when it is decoded.
PLAIN_DICTIONARY, DELTA_BYTE_ARRAY, RLE_DICTIONARY = 2, 7, 8
SHARING_ENCODINGS = PLAIN_DICTIONARY, RLE_DICTIONARY, DELTA_BYTE_ARRAY

# A header uses only these types of Thrift's compact protocol.
BOOLS = 1, 2
INTEGERS = 4, 5, 6
BINARY = 8
STRUCT = 12


class Pages(NamedTuple):
    """Totals over the pages of one column in one row group."""

    values: int
    references: int  # This many of the values are stored as references to others.
    distinct: int  # This many values are in the dictionary.
    largest: int  # The largest page has this many bytes, so no value is longer.


def bytes_of(chunk: Any) -> range:
    """Where a column chunk lies in its file. `chunk` is pyarrow's metadata for it."""
    start = min(chunk.data_page_offset, chunk.dictionary_page_offset or chunk.data_page_offset)
    return range(start, start + chunk.total_compressed_size)


def survey_pages(raw: RandomAccess, chunk: Any) -> Pages | None:
    """Read the page headers of a column chunk, or return None if they make no sense."""
    position, end = bytes_of(chunk).start, bytes_of(chunk).stop
    values = references = distinct = largest = 0
    try:
        while position < end and values < chunk.num_values:
            header, header_size = _read_header(raw, position, end)
            kind = header[PAGE_TYPE]
            details = header[DETAILS[kind]]
            if kind == DICTIONARY_PAGE:
                distinct += details[VALUE_COUNT]
            else:
                values += details[VALUE_COUNT]
                if details[ENCODING[kind]] in SHARING_ENCODINGS:
                    references += details[VALUE_COUNT]
            largest = max(largest, header[PLAIN_SIZE])
            position += header_size + abs(header[STORED_SIZE])
    except DataError:
        raise
    except (LookupError, OSError, OverflowError, RecursionError, TypeError):
        return None
    return Pages(values, references, distinct, largest)


def _read_header(raw: RandomAccess, position: int, end: int) -> tuple[dict[int, Any], int]:
    """Return the header's fields by their numbers, and its size in bytes."""
    try:
        return _read_struct(raw.read_at(position, min(USUAL_HEADER_BYTES, end - position)), 0)
    except IndexError:
        return _read_struct(raw.read_at(position, min(LONGEST_HEADER_BYTES, end - position)), 0)


def _read_struct(data: bytes, at: int) -> tuple[dict[int, Any], int]:
    """Return the integer and struct fields of the Thrift struct at `at`, and where it ends."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := data[at]:
        at += 1
        number += tag >> 4  # A tag holds the difference from the previous field's number.
        kind = tag & 15
        if kind in INTEGERS:
            zigzag, at = _read_varint(data, at)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
        elif kind == STRUCT:
            fields[number], at = _read_struct(data, at)
        elif kind == BINARY:
            length, at = _read_varint(data, at)
            at += length
        elif kind not in BOOLS:
            raise KeyError(kind)
    return fields, at + 1


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        value |= (byte - 128) << shift
        shift += 7
        at += 1
    return value | byte << shift, at + 1
