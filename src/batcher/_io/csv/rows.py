"""Delimited text as whole rows, which pyarrow then splits into cells."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._core import RowFault, frame_rows
from batcher._io.arrow import pa, pa_csv
from batcher._io.files import File
from batcher._io.text import LONGEST_LINE, too_long
from batcher.errors import DataError

WHITESPACE = " "  # As a delimiter, this stands for any run of spaces and tabs.
NO_DELIMITER = "\x1f"  # A table of one column is split at this, which text does not hold.

LONGEST_UNFRAMED = LONGEST_LINE + len("\r\n")


class Origin(NamedTuple):
    """The file and lines that some rows came from, for errors raised after their text is freed."""

    file: File
    lines: NDArray[np.int64]


class Rows(NamedTuple):
    """Some whole rows of `file`. Their `text` has no blank rows, and each row ends in a newline.

    For each row, `lines` has its line number in the file, `cells` has its number of cells, and
    `ends` has the offset in `text` at which it ends.
    """

    file: File
    delimiter: str
    text: NDArray[np.uint8]
    lines: NDArray[np.int64]
    cells: NDArray[np.int64]
    ends: NDArray[np.int64]

    @property
    def size(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        """The number of cells in the first row."""
        return int(self.cells[0])

    def origin(self) -> Origin:
        return Origin(self.file, self.lines.copy())

    def slice(self, start: int, stop: int | None = None) -> Rows:
        ends = self.ends[start:stop]
        first = int(self.ends[start - 1]) if start else 0
        last = ends[-1] if len(ends) else first
        lines, cells = self.lines[start:stop], self.cells[start:stop]
        return Rows(self.file, self.delimiter, self.text[first:last], lines, cells, ends - first)

    def parse(self, types: Mapping[int, Any], **conversion: Any) -> dict[int, Any]:
        """Make an Arrow array of each column in `types`, which maps positions to Arrow types.

        All rows must have the same number of cells.
        """
        if not self.size:
            return {at: pa.nulls(0, kind) for at, kind in types.items()}
        if any(map(pa.types.is_integer, types.values())) and _has_hex(self.text.tobytes()):
            raise pa.ArrowInvalid("pyarrow would take hexadecimal for an integer, and wrap it")
        names = [str(at) for at in range(self.width)]
        # `block_size` covers all the text, so that pyarrow need not look for row ends again.
        table = pa_csv.read_csv(
            pa.py_buffer(self.text),
            pa_csv.ReadOptions(
                column_names=names, use_threads=False, block_size=len(self.text) + 1
            ),
            pa_csv.ParseOptions(delimiter=self.delimiter.replace(WHITESPACE, "\t")),
            pa_csv.ConvertOptions(
                column_types={names[at]: kind for at, kind in types.items()},
                include_columns=[names[at] for at in types],
                check_utf8=False,
                **conversion,
            ),
        )
        return {at: column.chunk(0) for at, column in zip(types, table.columns, strict=True)}

    def as_text(self) -> list[Any]:
        """Every column, as strings."""
        return list(self.parse(dict.fromkeys(range(self.width), pa.string())).values())


def _has_hex(text: bytes) -> bool:
    # One byte is much faster to search for than two, so the letter is looked for first.
    return any(x in text and b"0" + x in text for x in (b"x", b"X"))


class Framed(NamedTuple):
    """The whole rows at the start of some text, and where and why framing stopped."""

    rows: Rows
    used_bytes: int
    next_line: int
    fault: int  # This is a `RowFault`.

    @property
    def has_bad_quote(self) -> bool:
        return self.fault in (RowFault.OPEN_QUOTE, RowFault.TEXT_AFTER_QUOTE)


def frame(
    file: File, data: bytes, delimiter: str, drop_spaces: bool, final: bool, line: int, most: int
) -> Framed:
    """Find up to `most` whole rows in `data`, which starts on `line`.

    `final` says that the file ends with `data`, so that its last row needs no line end.
    """
    text, table, used_bytes, next_line, fault = frame_rows(
        data, ord(delimiter), drop_spaces, final, line, most
    )
    lines, cells, ends = table.T
    return Framed(Rows(file, delimiter, text, lines, cells, ends), used_bytes, next_line, fault)


def stream_rows(
    file: File, start: bytes, chunks: Iterable[bytes], delimiter: str, drop_spaces: bool, line: int
) -> Iterator[Rows]:
    """Cut `start` and then `chunks` into whole rows. With no chunks, all the rows come at once."""
    held = [start]
    unframed = 0  # This many bytes were left over from the last attempt, as an unfinished row.
    for chunk in chain(chunks, [None]):
        if chunk is not None:
            held.append(chunk)
            size = sum(map(len, held))
            # Each attempt scans an unfinished row from its start. Waiting until the text has
            # doubled keeps the cost of a long row linear.
            if size < 2 * unframed and size <= LONGEST_UNFRAMED:
                continue
        data = b"".join(held)
        framed = frame(file, data, delimiter, drop_spaces, chunk is None, line, most=len(data))
        rows = framed.rows
        line = framed.next_line
        if rows.size:
            if rows.ends[0] > LONGEST_LINE + 1:
                raise too_long(file, int(rows.lines[0]))
            yield rows
        if framed.has_bad_quote:
            raise _quote_error(file, line, framed.fault)
        held = [data[framed.used_bytes :]]
        unframed = len(data) - framed.used_bytes
        if unframed > LONGEST_UNFRAMED:
            raise too_long(file, line)


def _quote_error(file: File, line: int, fault: int) -> DataError:
    cause = (
        "is never closed" if fault == RowFault.OPEN_QUOTE else "has text after its closing quote"
    )
    return DataError(
        f"{file.path}: a quoted cell in the row on line {line} {cause}; a cell that holds a quote "
        "must be quoted, with that quote doubled"
    )
