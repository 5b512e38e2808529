"""Finding a table's delimiter, by cutting its first rows at each candidate in turn."""

from __future__ import annotations

import numpy as np

from batcher._io.csv.header import Grid, count_titles
from batcher._io.csv.rows import IN_PROSE, NO_DELIMITER, WHITESPACE, Dialect, Rows, Text
from batcher._io.csv.spelling import Form, Spelling
from batcher.errors import DataError

# A tie goes to the earlier one, because text holds the later ones more often by chance.
DELIMITERS = "\t", ";", "|", ",", "::", WHITESPACE
SAMPLE_ROWS = 1000  # The delimiter and the header are judged by this many rows.
NUMBER_ROWS = 100  # This many rows decide whether a column holds numbers.
CONVINCING_ROWS = 4  # Fewer lines of prose under a heading may split evenly by chance.

Fits = dict[str, tuple[int, int]]  # The columns of numbers, and the others, that each one gives.


def find_delimiter(text: Text, quote: str, spelling: Spelling, header: bool | None) -> str:
    """The delimiter, or `NO_DELIMITER` for a table of one column."""
    first_lines = text.data[:200].decode(errors="ignore").splitlines()[1:3]
    if {spelling.form(line.strip(" ")) for line in first_lines} == {Form.DATE}:
        return NO_DELIMITER  # The spaces in "1 May 2020" part no columns.
    fits: Fits = {}
    split: dict[str, Rows] = {}  # These split most rows, but perhaps not evenly.
    for delimiter in DELIMITERS:
        # The decimal mark can be the delimiter as well only if numbers are quoted.
        is_decimal_mark = delimiter == spelling.decimal and ord(quote or "\0") not in text.data
        if is_decimal_mark or ord(delimiter[0]) not in text.data:
            continue
        rows, _, bad_quote, _ = text.frame(Dialect(delimiter, quote), SAMPLE_ROWS)
        if 2 * np.count_nonzero(rows.widths > 1) > rows.size:
            split[delimiter] = rows
        table = rows.slice(count_titles(rows, spelling, header))
        if not bad_quote and table.size and table.widths.min() == table.widths.max() > 1:
            numbers = Grid(table.slice(0, NUMBER_ROWS), spelling).number_columns()
            may_be_prose = delimiter in IN_PROSE and 2 * numbers <= table.widths[0]
            if not (may_be_prose and table.size < min(rows.size, CONVINCING_ROWS)):
                fits[delimiter] = numbers, table.widths[0] - numbers

    def merit(delimiter: str) -> tuple[int, bool, int]:
        """Columns of other things count against a table with numbers, and for one without."""
        numbers, others = fits[delimiter]
        return numbers, delimiter not in IN_PROSE, -others if numbers else others

    if credible := [delimiter for delimiter in fits if _is_credible(delimiter, fits)]:
        return max(credible, key=merit)
    if near := [rows for delimiter, rows in split.items() if delimiter not in IN_PROSE]:
        return _delimiter_if_even(max(near, key=lambda rows: np.median(rows.widths)))
    spaced = split.get(WHITESPACE)
    is_even = spaced and WHITESPACE in fits and np.ptp(spaced.widths) == 0
    if spaced and (is_even or _ends_in_numbers(spaced, spelling)):
        return _delimiter_if_even(spaced)
    return NO_DELIMITER


def _is_credible(delimiter: str, fits: Fits) -> bool:
    """What may lie inside the cells of another delimiter has to part mostly numbers to beat it."""
    numbers, others = fits[delimiter]
    if delimiter not in IN_PROSE or not others:
        return True
    rivals = fits.keys() - IN_PROSE
    if delimiter != WHITESPACE:
        return numbers > 0 and numbers + others > 2 and not rivals
    # Commas are common in cells that spaces part, so less is asked against them.
    beaten = (not fits[each][0] and numbers * (3 if each == "," else 1) > others for each in rivals)
    return numbers > 0 and all(beaten)


def _ends_in_numbers(rows: Rows, spelling: Spelling) -> bool:
    """Whether the last row of the usual width holds only numbers, as a line of prose would not."""
    last = int(np.flatnonzero(rows.widths == np.bincount(rows.widths).argmax())[-1])
    return bool(Grid(rows.slice(last, last + 1), spelling).number_columns() == rows.widths[last])


def _delimiter_if_even(rows: Rows) -> str:
    """Even rows may be followed by a bad quote, which reading will report."""
    usual, delimiter = np.bincount(rows.widths).argmax(), rows.dialect.delimiter
    if rows.widths[odd := np.argmax(rows.widths != usual)] != usual:
        raise DataError(
            f"{rows.file.path}: line {rows.lines[odd]} has {rows.widths[odd]} cells, but most "
            f"have {usual} between {delimiter!r}; mend the line, pass skip_rows if it is above the "
            "table, or pass the right delimiter, decimal or quotechar"
        )
    return delimiter
