"""Finding a table's delimiter, by cutting its first rows at each candidate in turn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from batcher._io.csv.grid import Grid
from batcher._io.csv.opening import Opening
from batcher._io.csv.rows import NO_DELIMITER, WHITESPACE, Framed, Rows
from batcher._io.csv.spelling import Spelling
from batcher.errors import DataError

# A tie goes to the earlier one, because text holds the later ones more often by chance.
DELIMITERS = ("\t", ";", "|", ",")
NUMBER_ROWS = 100  # This many rows decide whether a column holds numbers.


class _Fit(NamedTuple):
    """A delimiter that gives every row the same number of cells, and the columns that result."""

    delimiter: str
    number_columns: int
    other_columns: int

    def merit(self) -> tuple[int, bool, int]:
        """Prefer more columns of numbers, and then any delimiter to whitespace.

        After that, fewer other columns win in a table with numbers, and more in one without.
        """
        others = -self.other_columns if self.number_columns else self.other_columns
        return self.number_columns, self.delimiter != WHITESPACE, others


def find_delimiter(opening: Opening, spelling: Spelling) -> str:
    """The delimiter, or `NO_DELIMITER` for a table of one column.

    Raises `DataError` if a delimiter splits most rows, but into different numbers of cells.
    """
    framed = {each: opening.frame(each) for each in _candidates(opening, spelling)}
    best = _best_fit(framed, spelling)
    # Whitespace also splits prose, so without numbers it is only the last resort.
    if best is not None and (best.delimiter != WHITESPACE or best.number_columns):
        return best.delimiter

    near_fits = [
        each.rows
        for delimiter, each in framed.items()
        if delimiter != WHITESPACE and _are_mostly_split(each.rows)
    ]
    if near_fits:
        return _delimiter_if_even(max(near_fits, key=lambda rows: np.median(rows.cells)))
    if best is not None:
        return WHITESPACE
    spaced = framed[WHITESPACE].rows if WHITESPACE in framed else None
    if spaced is not None and _are_mostly_split(spaced) and _usual_row_is_numbers(spaced, spelling):
        return _delimiter_if_even(spaced)
    return NO_DELIMITER


def _candidates(opening: Opening, spelling: Spelling) -> list[str]:
    candidates = [*DELIMITERS, WHITESPACE]
    # The decimal mark can be the delimiter as well only if numbers are quoted.
    if spelling.decimal in candidates and b'"' not in opening.data:
        candidates.remove(spelling.decimal)
    return candidates


def _best_fit(framed: Mapping[str, Framed], spelling: Spelling) -> _Fit | None:
    fits = {}
    for delimiter, each in framed.items():
        if each.rows.size and not each.has_bad_quote and _are_even(each.rows):
            numbers = _count_number_columns(each.rows, spelling)
            fits[delimiter] = _Fit(delimiter, numbers, each.rows.width - numbers)
    # Whitespace includes tabs. If both fit and there are words, the spaces are inside the cells.
    if "\t" in fits and WHITESPACE in fits and fits[WHITESPACE].other_columns:
        del fits[WHITESPACE]
    return max(fits.values(), key=_Fit.merit, default=None)


def _delimiter_if_even(rows: Rows) -> str:
    # Even rows failed to fit only because a bad quote follows them, which reading will report.
    if _are_even(rows):
        return rows.delimiter
    usual = _usual_width(rows)
    odd = (rows.cells != usual).argmax()
    raise DataError(
        f"{rows.file.path}: line {rows.lines[odd]} has {rows.cells[odd]} cells, but most lines "
        f"have {usual} between {rows.delimiter!r}; mend the line, pass skip_rows if it is "
        "above the table, or pass the right delimiter or decimal"
    )


def _are_even(rows: Rows) -> bool:
    """Whether all rows have the same number of cells, and that is more than one."""
    return rows.width > 1 and bool((rows.cells == rows.width).all())


def _are_mostly_split(rows: Rows) -> bool:
    return bool(2 * np.count_nonzero(rows.cells > 1) > rows.size)


def _usual_width(rows: Rows) -> int:
    return int(np.bincount(rows.cells).argmax())


def _usual_row_is_numbers(rows: Rows, spelling: Spelling) -> bool:
    """Whether the last row of the usual width holds only numbers, as a line of prose would not."""
    last = int(np.flatnonzero(rows.cells == _usual_width(rows))[-1])
    row = rows.slice(last, last + 1)
    return _count_number_columns(row, spelling) == row.width


def _count_number_columns(rows: Rows, spelling: Spelling) -> int:
    """Count the columns in which most of the values look like numbers."""
    first = 1 if rows.size > 1 else 0  # The first row may be a header.
    grid = Grid(rows.slice(first, NUMBER_ROWS), spelling)
    numbers = (grid.where(spelling.look_like_numbers) & grid.present).sum(axis=1)
    return int(np.count_nonzero(2 * numbers > grid.present.sum(axis=1)))
