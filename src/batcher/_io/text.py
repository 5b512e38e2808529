"""Decoding a file's bytes as text, a chunk at a time."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from batcher._io.files import File
from batcher._values.arguments import describe
from batcher.errors import DataError

LONGEST_LINE = 64 << 20

_LINE_END = re.compile("\r\n?|\n")


def check_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, TypeError):
        raise ValueError(f"encoding must name a text encoding, got {describe(encoding)}") from None
    return encoding


def decode(chunks: Iterable[bytes], file: File, encoding: str, skip_lines: int) -> Iterator[str]:
    """Yield the text, leaving out any byte order mark and the first `skip_lines` lines."""
    chunk_start = chunk_end = 0  # These are the offsets of the chunk that is being decoded.

    def counted() -> Iterator[bytes]:
        nonlocal chunk_start, chunk_end
        for chunk in chunks:
            chunk_start = chunk_end
            chunk_end += len(chunk)
            yield chunk

    held = ""
    try:
        for i, text in enumerate(codecs.iterdecode(counted(), encoding)):
            text = text.removeprefix("\ufeff") if i == 0 else held + text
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
        at = chunk_start
        if isinstance(error, UnicodeDecodeError):
            # `error.object` ends with the chunk, but may start with bytes left from the one before.
            at = chunk_end - len(error.object) + error.start
        raise DataError(
            f"{file.path}: byte {at} is not {encoding} text; pass the file's `encoding`, "
            "such as 'cp1252' or 'utf-16'"
        ) from None


def too_long(file: File, line: int) -> DataError:
    return DataError(
        f"{file.path}: line {line} is longer than the limit of {LONGEST_LINE >> 20} MiB, "
        "or opens a quote that is not closed"
    )
