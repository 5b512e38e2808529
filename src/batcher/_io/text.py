"""Bytes into text."""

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
    """The text without a byte order mark, or its first `skip_lines` lines."""
    before = size = 0

    def counted() -> Iterator[bytes]:
        nonlocal before, size
        for chunk in chunks:
            before, size = size, size + len(chunk)
            yield chunk

    held = ""
    try:
        for i, text in enumerate(codecs.iterdecode(counted(), encoding)):
            text = held + text if i else text.removeprefix("\ufeff")
            if skip_lines:
                held = "\r" if text.endswith("\r") else ""  # may be half of a line end
                ends = list(islice(_LINE_END.finditer(text, 0, len(text) - len(held)), skip_lines))
                skip_lines -= len(ends)
                if skip_lines:
                    continue
                text, held = text[ends[-1].end() :], ""
            yield text
    except UnicodeError as error:
        at = (
            size - len(error.object) + error.start
            if isinstance(error, UnicodeDecodeError)
            else before
        )
        raise DataError(
            f"{file.path}: byte {at} is not {encoding} text; pass the file's `encoding`, "
            "such as 'cp1252' or 'utf-16'"
        ) from None


def too_long(file: File, line: int) -> DataError:
    return DataError(
        f"{file.path}: line {line} is longer than the limit of {LONGEST_LINE >> 20} MiB, "
        "or opens a quote that is not closed"
    )
