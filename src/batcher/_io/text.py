"""Decoding a file's bytes as text, a chunk at a time."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from batcher._io.files import CHUNK_BYTES, File
from batcher._values.arguments import describe
from batcher.errors import DataError

LONGEST_LINE = 64 << 20
PASS_ENCODING = "pass the file's `encoding`, such as 'cp1252' or 'utf-16'"

_LINE_END = re.compile("\r\n?|\n")


def check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding, got {describe(encoding)}") from None
    return encoding


def decode(
    chunks: Iterable[bytes],
    file: File,
    encoding: str,
    skip_lines: int,
    remedy: str = PASS_ENCODING,
    offset: int = 0,
) -> Iterator[str]:
    """Yield the text from byte `offset` on, less any byte order mark and `skip_lines` lines."""
    chunk_start = chunk_end = offset  # These are the offsets of the chunk that is being decoded.

    def counted() -> Iterator[bytes]:
        nonlocal chunk_start, chunk_end
        for chunk in chunks:
            chunk_start = chunk_end
            chunk_end += len(chunk)
            yield chunk

    held = ""
    try:
        for i, text in enumerate(codecs.iterdecode(counted(), encoding)):
            text = text.removeprefix("\ufeff") if i == offset == 0 else held + text
            if skip_lines:
                # A final "\r" is held for the next chunk, because it may be half of "\r\n".
                held = "\r" if text.endswith("\r") else ""
                ends = list(islice(_LINE_END.finditer(text, 0, len(text) - len(held)), skip_lines))
                skip_lines -= len(ends)
                if skip_lines:
                    continue
                text = text[ends[-1].end() :]
                held = ""
            yield text
    except UnicodeError as error:
        error.__traceback__ = None  # The decoder's frame would keep the file open.
        at = chunk_start
        if isinstance(error, UnicodeDecodeError):
            # `error.object` ends with the chunk, but may start with bytes left from the one before.
            at = chunk_end - len(error.object) + error.start
        raise DataError(f"{file.path}: byte {at} is not {encoding} text; {remedy}") from None


def as_utf8(
    chunks: Iterable[bytes], file: File, encoding: str, skip_lines: int, remedy: str = PASS_ENCODING
) -> Iterator[bytes]:
    """As `decode`, for a parser that takes UTF-8."""
    converted = _converted(iter(chunks), file, encoding, skip_lines, remedy)
    for first in converted:
        # UTF-16 and UTF-32 can pass as UTF-8, but have a zero byte in an ASCII first character.
        if b"\0" in first[:2]:
            raise DataError(f"{file.path} is not {encoding} text; {remedy}")
        yield first
        yield from converted


def _converted(
    remaining: Iterator[bytes], file: File, encoding: str, skip_lines: int, remedy: str
) -> Iterator[bytes]:
    """Chunks of ASCII are UTF-8 already, which saves decoding them."""
    offset = 0
    if codecs.lookup(encoding).name == "utf-8" and not skip_lines:
        for chunk in remaining:
            if not chunk.isascii():
                remaining = chain([chunk], remaining)
                break
            offset += len(chunk)
            yield chunk
    yield from map(str.encode, decode(remaining, file, encoding, skip_lines, remedy, offset))


def first_lines(chunks: Iterator[bytes], file: File, line: int) -> tuple[bytes, bool]:
    """Take `chunks` until two have a line end, and say whether that was all of them.

    One may hold no more than a header. The first of the lines is number `line`.
    """
    taken: list[bytes] = []
    with_line_end = 0
    for chunk in chunks:
        taken.append(chunk)
        with_line_end += b"\n" in chunk or b"\r" in chunk
        size = sum(map(len, taken))
        if not with_line_end and size > LONGEST_LINE:
            raise too_long(file, line)
        if with_line_end == 2 or size > LONGEST_LINE + CHUNK_BYTES:
            return b"".join(taken), False
    return b"".join(taken), True


def too_long(file: File, line: int) -> DataError:
    return DataError(
        f"{file.path}: line {line} is longer than the limit of {LONGEST_LINE >> 20} MiB, "
        "or opens a quote that is not closed"
    )
