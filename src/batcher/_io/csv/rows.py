"""Delimited text as whole rows, which pyarrow then splits into cells."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyarrow import csv

from batcher._core import RowFault, frame_rows, has_hexadecimal
from batcher._io.arrow import pa, pc
from batcher._io.files import File
from batcher._io.text import LONGEST_LINE, too_long
from batcher.errors import DataError

WHITESPACE = " "  # As a delimiter, this stands for any run of spaces and tabs.
IN_PROSE = "::", WHITESPACE  # These also split plain text, so they must show numbers.
NO_DELIMITER = "\x1f"  # This control character also stands in for a long delimiter.
LONGEST_UNFRAMED = LONGEST_LINE + len("\r\n")
RUN_BYTES = 2 << 20  # Rows are parsed about this many bytes at a time.
BAD_QUOTES: dict[int, str] = {
    RowFault.OPEN_QUOTE: "is never closed",
    RowFault.TEXT_AFTER_QUOTE: "has text after its closing quote",
}


class Dialect(NamedTuple):
    delimiter: str
    quote: str  # This is empty if nothing is quoted.
    drops_spaces: bool = True

    def parse_options(self) -> Any:
        """How pyarrow is to split framed rows, in which every delimiter is one byte."""
        byte = self.delimiter if len(self.delimiter.encode()) == 1 else NO_DELIMITER
        return csv.ParseOptions(delimiter=byte.replace(" ", "\t"), quote_char=self.quote or False)


class Rows(NamedTuple):
    """Some whole rows of `file`. Their `text` has no blank rows, and each row ends in a newline.

    For each row, `lines` has its line in the file, `widths` has its number of cells, and `ends` has
    the offset in `text` at which it ends.
    """

    file: File
    dialect: Dialect
    text: NDArray[np.uint8]
    lines: NDArray[np.int64]
    widths: NDArray[np.int64]
    ends: NDArray[np.int64]

    @property
    def size(self) -> int:
        return len(self.lines)

    def slice(self, start: int, stop: int | None = None) -> Rows:
        first, ends = self.ends[start - 1] if start else 0, self.ends[start:stop]
        text = self.text[first : ends[-1] if len(ends) else first]
        lines, widths = self.lines[start:stop], self.widths[start:stop]
        return Rows(self.file, self.dialect, text, lines, widths, ends - first)

    def parse(self, types: Mapping[int, Any], gaps: Any = (), decimal: str = ".") -> dict[int, Any]:
        """An Arrow array for each position in `types`. All rows must have one width."""
        if not self.size:
            return {at: pa.nulls(0, kind) for at, kind in types.items()}
        if any(map(pa.types.is_integer, types.values())) and has_hexadecimal(self.text):
            raise pa.ArrowInvalid("pyarrow would take hexadecimal for an integer, and wrap it")
        names = list(map(str, range(self.widths[0])))
        table = csv.read_csv(
            pa.py_buffer(self.text),
            # One block covers all the text, so that pyarrow need not look for row ends again.
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(self.text) + 1),
            self.dialect.parse_options(),
            csv.ConvertOptions(
                column_types={names[at]: kind for at, kind in types.items()},
                include_columns=[names[at] for at in types],
                check_utf8=False,
                true_values=["true", "True", "TRUE"],  # By default, 1 and 0 are bools too.
                false_values=["false", "False", "FALSE"],
                null_values=gaps,
                decimal_point=decimal,
            ),
        )
        return {at: column.chunk(0) for at, column in zip(types, table.columns, strict=True)}

    def as_text(self) -> Any:
        """All the cells as one array of strings, column after column."""
        columns = self.parse(dict.fromkeys(range(self.widths[0]), pa.string()))
        return pc.utf8_trim_whitespace(pa.concat_arrays(list(columns.values())))

    def cells_of(self, row: int) -> list[str]:
        return list(self.slice(row, row + 1).as_text().to_pylist())


class Framed(NamedTuple):
    """The whole rows at the start of some text, and the text after them."""

    rows: Rows
    rest: Text
    bad_quote: str | None  # This says what is wrong with the quote that stopped the framing.
    merged_line: int  # On this line, unless it is 0, a quote joins lines that look like rows.


class Text(NamedTuple):
    """Some of a file as UTF-8, from the start of `line`. It `is_last` if the file ends with it."""

    file: File
    data: bytes
    line: int
    is_last: bool

    def frame(self, dialect: Dialect, most: int = 1 << 30) -> Framed:
        if dialect.quote.encode() not in self.data:  # Framing and pyarrow are then faster.
            dialect = dialect._replace(quote="")
        marks = dialect.delimiter.encode(), dialect.quote.encode()
        text, table, used, line, fault, merged = frame_rows(
            self.data, *marks, dialect.drops_spaces, self.is_last, self.line, most
        )
        rest = self._replace(data=self.data[used:], line=line)
        return Framed(Rows(self.file, dialect, text, *table.T), rest, BAD_QUOTES.get(fault), merged)


def stream_rows(text: Text, more: Iterable[bytes], dialect: Dialect, warns: bool) -> Iterator[Rows]:
    """Cut `text` and then `more` into whole rows, and raise at the first of another width."""
    path, held, width = text.file.path, [text.data], 0
    unframed = 0  # This many bytes were left over from the last attempt, as an unfinished row.
    for chunk in chain(more, [None]):
        held.append(chunk or b"")
        # Each attempt scans an unfinished row from its start. Waiting until the text has doubled
        # keeps the cost of a long row linear.
        wanted = min(max(RUN_BYTES, 2 * unframed), LONGEST_UNFRAMED + 1)
        if chunk is not None and sum(map(len, held)) < wanted:
            continue
        text = text._replace(data=b"".join(held), is_last=chunk is None)
        rows, text, bad_quote, merged_line = text.frame(dialect)
        held, unframed = [text.data], len(text.data)
        if merged_line and warns:
            warns = False
            warnings.warn(
                f"{path}: a quote on line {merged_line} joins lines that could each be a row; "
                "pass quotechar=None if quotes are only text, or quotechar='\"' if that is meant",
                stacklevel=2,
            )
        if rows.size and rows.ends[0] > LONGEST_LINE + 1:
            raise too_long(text.file, int(rows.lines[0]))
        width = width or int(rows.widths[:1].sum())
        if even := int(np.argmax(np.append(rows.widths != width, True))):
            yield rows.slice(0, even)
        if even < rows.size:
            raise DataError(
                f"{path}: line {rows.lines[even]} has {rows.widths[even]} cells, but the lines "
                f"before have {width}; mend it, or check skip_rows, delimiter and quotechar"
            )
        if bad_quote:
            raise DataError(
                f"{path}: a quoted cell in the row on line {text.line} {bad_quote}; pass "
                "quotechar=None if quotes are only text, or quote the cell and double its quote"
            )
        if unframed > LONGEST_UNFRAMED:
            raise too_long(text.file, text.line)
