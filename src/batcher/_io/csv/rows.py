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

WHITESPACE = " "
NO_DELIMITER = "\x1f"  # for a table of one column


class Origin(NamedTuple):
    """Where some rows came from, without holding their text."""

    file: File
    lines: NDArray[np.int64]


class Rows(NamedTuple):
    """Some rows of `file`: their tidy text, and for each its line, its cell count and its end."""

    file: File
    delimiter: str
    text: NDArray[np.uint8]
    lines: NDArray[np.int64]
    cells: NDArray[np.int64]
    ends: NDArray[np.int64]

    @property
    def size(self) -> int:
        return len(self.lines)

    def origin(self) -> Origin:
        return Origin(self.file, self.lines.copy())

    def slice(self, start: int, stop: int | None = None) -> Rows:
        ends = self.ends[start:stop]
        first = int(self.ends[start - 1]) if start else 0
        text = self.text[first : ends[-1] if len(ends) else first]
        lines, cells = self.lines[start:stop], self.cells[start:stop]
        return Rows(self.file, self.delimiter, text, lines, cells, ends - first)

    def parse(self, types: Mapping[int, Any], **conversion: Any) -> dict[int, Any]:
        """An Arrow array of each column in `types`. The rows must be of one length."""
        if not self.size:
            return {at: pa.nulls(0, kind) for at, kind in types.items()}
        if any(map(pa.types.is_integer, types.values())) and _has_hex(self.text.tobytes()):
            raise pa.ArrowInvalid("pyarrow would take hexadecimal for an integer, and wrap it")
        names = list(map(str, range(self.cells[0])))
        # As one block, so that pyarrow has no need to look for the ends of rows again.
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
        return list(self.parse(dict.fromkeys(range(self.cells[0]), pa.string())).values())


def _has_hex(text: bytes) -> bool:
    return any(x in text and b"0" + x in text for x in (b"x", b"X"))  # one byte is found far sooner


def frame(
    file: File, data: bytes, delimiter: str, drop_spaces: bool, final: bool, line: int, most: int
) -> tuple[Rows, int, int, int]:
    """Whole rows from the start of `data`, the bytes they took, the next line, and any fault."""
    text, rows, *rest = frame_rows(data, ord(delimiter), drop_spaces, final, line, most)
    used, line, fault = rest
    return Rows(file, delimiter, text, *rows.T), used, line, fault


def stream_rows(
    file: File, start: bytes, chunks: Iterable[bytes], delimiter: str, drop_spaces: bool, line: int
) -> Iterator[Rows]:
    """If there are no `chunks`, all of `start` comes as one block."""
    held, unframed = [start], 0
    for chunk in chain(chunks, [None]):
        if chunk is not None:
            held.append(chunk)
            size = sum(map(len, held))
            if size < 2 * unframed and size <= LONGEST_LINE + 2:  # or a long row costs its square
                continue
        data = b"".join(held)
        rows, used, line, fault = frame(
            file, data, delimiter, drop_spaces, chunk is None, line, len(data)
        )
        if rows.size and rows.ends[0] > LONGEST_LINE + 1:
            raise too_long(file, int(rows.lines[0]))
        if rows.size:
            yield rows
        if fault > RowFault.UNFINISHED_ROW:
            raise quote_error(file, line, fault)
        held, unframed = [data[used:]], len(data) - used
        if unframed > LONGEST_LINE + 2:
            raise too_long(file, line)


def quote_error(file: File, line: int, fault: int) -> DataError:
    cause = (
        "is never closed" if fault == RowFault.OPEN_QUOTE else "has text after its closing quote"
    )
    return DataError(
        f"{file.path}: a quoted cell in the row on line {line} {cause}; a cell that holds a quote "
        "must be quoted, with that quote doubled"
    )
