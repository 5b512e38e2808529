"""The headers of Parquet's pages, which say what a column holds without its being decoded.

pyarrow passes over a page whose header is damaged, and no checksum covers a header. The rows after
such a page would meet other rows' labels. pyarrow does not show the headers, so they are read here.
"""

from __future__ import annotations

import os
from typing import Any, NamedTuple

USUAL_HEADER_BYTES = 256
LONGEST_HEADER_BYTES = 1 << 16  # with the statistics of long text

# The field numbers and codes of parquet.thrift.
PAGE_TYPE, PLAIN_SIZE, STORED_SIZE = 1, 2, 3
DATA_PAGE, DICTIONARY_PAGE, DATA_PAGE_V2 = 0, 2, 3
DETAILS = {DATA_PAGE: 5, DICTIONARY_PAGE: 7, DATA_PAGE_V2: 8}
VALUE_COUNT = 1
ENCODING = {DATA_PAGE: 2, DATA_PAGE_V2: 4}
# Those in which a value is stored as a reference to another: two of dictionaries, one of prefixes.
SHARING_ENCODINGS = 2, 8, 7

# The types of Thrift's compact protocol that a header has.
BOOLS, INTEGERS, BINARY, STRUCT = (1, 2), (4, 5, 6), 8, 12


class Pages(NamedTuple):
    """The pages of one column in one row group."""

    values: int
    references: int  # values that take more room decoded than stored
    distinct: int  # values in the dictionary
    largest: int  # bytes in the largest page, and so a limit to the length of a value


def survey_pages(descriptor: int, chunk: Any) -> Pages | None:
    """What the headers say of `chunk`, which is pyarrow's metadata. None if they make no sense."""
    position = chunk.data_page_offset
    position = min(position, chunk.dictionary_page_offset or position)
    end = position + chunk.total_compressed_size
    values = references = distinct = largest = 0
    try:
        while position < end and values < chunk.num_values:
            header, header_size = _read_header(descriptor, position)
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
    except (LookupError, OSError, OverflowError, RecursionError, TypeError):
        return None
    return Pages(values, references, distinct, largest)


def _read_header(descriptor: int, position: int) -> tuple[dict[int, Any], int]:
    """Its fields by number, and its size."""
    try:
        return _read_struct(os.pread(descriptor, USUAL_HEADER_BYTES, position), 0)
    except IndexError:
        return _read_struct(os.pread(descriptor, LONGEST_HEADER_BYTES, position), 0)


def _read_struct(data: bytes, at: int) -> tuple[dict[int, Any], int]:
    """The integers and structs in it, and where it ends. Other fields are passed over."""
    fields: dict[int, Any] = {}
    number = 0
    while tag := data[at]:
        number, kind, at = number + (tag >> 4), tag & 15, at + 1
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
        value, shift, at = value | (byte - 128) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
