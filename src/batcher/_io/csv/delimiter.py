"""Finding a table's delimiter, by cutting its first rows at each candidate in turn."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from batcher._io.csv.header import Grid, count_titles
from batcher._io.csv.rows import NO_DELIMITER, WHITESPACE, Dialect, Rows, Text
from batcher._io.csv.spelling import Spelling
from batcher.errors import DataError

# A tie goes to the earlier one, because text holds the later ones more often by chance.
DELIMITERS = "\t", ";", "|", ",", "::", WHITESPACE
IN_PROSE = "::", WHITESPACE  # These also split plain text, so they must show numbers.
SAMPLE_ROWS = 1000  # The delimiter and the header are judged by this many rows.
NUMBER_ROWS = 100  # This many rows decide whether a column holds numbers.


class _Fit(NamedTuple):
    """The columns that a delimiter gives, if it gives every row as many."""

    numbers: int
    others: int


def find_delimiter(text: Text, quote: str, spelling: Spelling, may_have_header: bool) -> str:
    """The delimiter, or `NO_DELIMITER` for a table of one column."""
    fits: dict[str, _Fit] = {}
    split: dict[str, Rows] = {}  # These split most rows, but perhaps not evenly.
    for delimiter in DELIMITERS:
        # The decimal mark can be the delimiter as well only if numbers are quoted.
        is_decimal_mark = delimiter == spelling.decimal and b'"' not in text.data
        if is_decimal_mark or ord(delimiter[0]) not in text.data:
            continue
        rows, _, bad_quote, _ = text.frame(Dialect(delimiter, quote), SAMPLE_ROWS)
        table = rows.slice(count_titles(rows, spelling, may_have_header))
        if 2 * np.count_nonzero(table.widths > 1) > table.size:
            split[delimiter] = table
            if not bad_quote and np.ptp(table.widths) == 0:
                numbers = Grid(table.slice(0, NUMBER_ROWS), spelling).number_columns()
                if numbers or table.size == rows.size or delimiter not in IN_PROSE:
                    fits[delimiter] = _Fit(numbers, table.widths[0] - numbers)

    def merit(delimiter: str) -> tuple[int, bool, int]:
        """Columns of other things count against a table with numbers, and for one without."""
        numbers, others = fits[delimiter]
        return numbers, delimiter not in IN_PROSE, -others if numbers else others

    if good := [delimiter for delimiter in fits if _is_credible(delimiter, fits)]:
        return max(good, key=merit)
    if near := [rows for delimiter, rows in split.items() if delimiter not in IN_PROSE]:
        return _delimiter_if_even(max(near, key=lambda rows: np.median(rows.widths)))
    if WHITESPACE in fits or (
        WHITESPACE in split and _ends_in_numbers(split[WHITESPACE], spelling)
    ):
        return _delimiter_if_even(split[WHITESPACE])
    return NO_DELIMITER


def _is_credible(delimiter: str, fits: dict[str, _Fit]) -> bool:
    """Spaces may lie inside the cells of another delimiter, unless they part mostly numbers."""
    numbers, others = fits[delimiter]
    if delimiter != WHITESPACE:
        return delimiter not in IN_PROSE or numbers > 0
    rivals = {rival: fit for rival, fit in fits.items() if rival not in IN_PROSE}
    return numbers > 0 and all(
        not others or (not fit.numbers and numbers + (rival == ",") > others)
        for rival, fit in rivals.items()
    )


def _usual_width(rows: Rows) -> int:
    return int(np.bincount(rows.widths).argmax())


def _ends_in_numbers(rows: Rows, spelling: Spelling) -> bool:
    """Whether the last row of the usual width holds only numbers, as a line of prose would not."""
    last = int(np.flatnonzero(rows.widths == _usual_width(rows))[-1])
    return bool(Grid(rows.slice(last, last + 1), spelling).number_columns() == rows.widths[last])


def _delimiter_if_even(rows: Rows) -> str:
    """Even rows may be followed by a bad quote, which reading will report."""
    usual, delimiter = _usual_width(rows), rows.dialect.delimiter
    for odd in np.flatnonzero(rows.widths != usual):
        raise DataError(
            f"{rows.file.path}: line {rows.lines[odd]} has {rows.widths[odd]} cells, but most "
            f"have {usual} between {delimiter!r}; mend the line, pass skip_rows if it is above the "
            "table, or pass the right delimiter, decimal or quotechar"
        )
    return delimiter
