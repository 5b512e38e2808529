"""The start of a file's text, which is held so that it can be cut into rows in several ways."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from batcher._io.csv.rows import Framed, frame
from batcher._io.files import CHUNK_BYTES, File
from batcher._io.text import LONGEST_LINE, too_long

SAMPLE_ROWS = 1000  # The delimiter and the header are judged by this many rows.
SPACED_ROWS = 10  # Spaces beside delimiters are looked for in this many rows.


class Opening(NamedTuple):
    file: File
    data: bytes  # This is UTF-8, whatever the file's encoding is.
    is_whole_file: bool
    first_line: int

    def frame(self, delimiter: str, drop_spaces: bool = True, most: int = SAMPLE_ROWS) -> Framed:
        return frame(
            self.file, self.data, delimiter, drop_spaces, self.is_whole_file, self.first_line, most
        )

    def has_spaces(self, delimiter: str) -> bool:
        """Whether the first lines have spaces beside their delimiters."""
        kept = self.frame(delimiter, drop_spaces=False, most=SPACED_ROWS)
        dropped = self.frame(delimiter, drop_spaces=True, most=SPACED_ROWS)
        return not np.array_equal(kept.rows.text, dropped.rows.text)


def read_opening(file: File, chunks: Iterator[bytes], first_line: int) -> Opening:
    """Take the first few of `chunks`, and leave the rest in the iterator.

    One chunk with a line end may hold no more than a header, so this waits for a second.
    """
    taken: list[bytes] = []
    size = 0
    chunks_with_line_end = 0
    is_whole_file = True
    for chunk in chunks:
        taken.append(chunk)
        size += len(chunk)
        if b"\n" in chunk or b"\r" in chunk:
            chunks_with_line_end += 1
        if chunks_with_line_end == 2 or size > LONGEST_LINE + CHUNK_BYTES:
            is_whole_file = False
            break
    if not chunks_with_line_end and size > LONGEST_LINE:
        raise too_long(file, first_line)
    return Opening(file, b"".join(taken), is_whole_file, first_line)
