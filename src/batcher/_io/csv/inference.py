"""Choosing the type of a column from its cells."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._io.csv.cells import (
    BOOL,
    BOOL_WITH_GAPS,
    FLOAT,
    INTEGER,
    INTEGER_WITH_GAPS,
    KEEP_AS_TEXT,
    TEXT,
    TOO_LARGE,
    CellType,
    Kind,
    Misfit,
    date_type,
)
from batcher._io.csv.spelling import (
    Spelling,
    are_bools,
    are_integers,
    are_iso_dates,
    are_other_dates,
    matches,
)

# `date_format` is slow to apply, so a column is given up on if none of its first values fit it.
PROBED_DATES = 20

# Words among numbers or dates are strays, and so an error, if they fill at most half of the cells,
# and either fill less than this share or have at most this many different spellings.
STRAY_SHARE = 0.05
STRAY_SPELLINGS = 3

SAFE_DIGITS = 18  # An integer of this many characters always fits int64.
LONGEST_INTEGER = 40  # A longer one is refused unread, because `int` has a limit on digits.


def infer_type(cells: Any, spelling: Spelling) -> CellType:
    """The type of an Arrow array of strings, or of numbers that pyarrow has already parsed.

    Raises `Misfit` if reading the column as text would hide numbers or dates.
    """
    if pa.types.is_string(cells.type):
        return _infer_from_text(_TextColumn(cells, spelling), spelling)
    if pa.types.is_integer(cells.type):
        return INTEGER_WITH_GAPS if cells.null_count else INTEGER
    return FLOAT


def guess_type(first_cells: Any, spelling: Spelling) -> CellType:
    """The type that pyarrow should try for a whole column, judged by its first strings.

    A wrong guess must make pyarrow fail, and never hide the true type. Text is always safe, because
    `infer_type` then sees every cell. Floats are safe only once a decimal mark has been seen,
    because pyarrow would also take a column of integers as floats.
    """
    try:
        cell_type = infer_type(first_cells, spelling)
    except Misfit:
        return TEXT
    if cell_type.kind is Kind.INTEGER_WITH_GAPS:
        has_values = spelling.trimmed(first_cells).null_count < len(first_cells)
        return INTEGER if has_values else TEXT
    if cell_type.kind is Kind.FLOAT:
        has_decimal_mark = pc.any(pc.match_substring(first_cells, spelling.decimal)).as_py()
        return FLOAT if has_decimal_mark else TEXT
    return cell_type


class _TextColumn:
    """A column of strings, with its distinct `values`, so that each is judged only once."""

    def __init__(self, cells: Any, spelling: Spelling) -> None:
        self.cells = spelling.trimmed(cells)
        self.values = pc.unique(self.cells).drop_null()
        self.has_gaps = self.cells.null_count > 0

    def cells_with(self, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Turn one bool for each distinct value into one for each cell. Gaps are False."""
        places = np.asarray(pc.index_in(self.cells, self.values).fill_null(0))
        return np.asarray(chosen[places] & np.asarray(self.cells.is_valid()))

    def misfit(self, fits: NDArray[np.bool_], problem: str) -> Misfit:
        """The error for the first cell whose value does not fit."""
        return Misfit(int(self.cells_with(~fits).argmax()), problem)


def _infer_from_text(column: _TextColumn, spelling: Spelling) -> CellType:
    values = column.values
    if not len(values):
        return INTEGER_WITH_GAPS
    uses_date_format = spelling.date_format is not None and bool(
        spelling.are_formatted_dates(values[:PROBED_DATES]).any()
    )
    if uses_date_format and spelling.are_formatted_dates(values).all():
        return date_type(_unit_of_format(spelling.date_format or ""))
    if are_integers(values).all():
        _check_int64(column)
        return INTEGER_WITH_GAPS if column.has_gaps else INTEGER
    if spelling.are_numbers(values).all():
        return FLOAT
    if are_bools(values).all():
        return BOOL_WITH_GAPS if column.has_gaps else BOOL
    if are_iso_dates(values).all():
        return date_type(_unit_of_iso_dates(values))
    _check_is_text(column, spelling, uses_date_format)
    return TEXT


def _unit_of_format(date_format: str) -> str:
    if "%f" in date_format:
        return "us"
    has_time_of_day = re.search("%[HIMSXcpz]", date_format)
    return "s" if has_time_of_day else "D"


def _unit_of_iso_dates(values: Any) -> str:
    """The coarsest of four units that keeps every digit."""
    if matches(values, r".*\.\d{7}.*").any():
        return "ns"
    if matches(values, r".*\..*").any():
        return "us"
    return "s" if matches(values, ".*:.*").any() else "D"


def _check_int64(column: _TextColumn) -> None:
    is_long = pc.greater(pc.binary_length(column.values), SAFE_DIGITS)
    for text in column.values.filter(is_long).to_pylist():
        if len(text) > LONGEST_INTEGER or not -(2**63) <= int(text) < 2**63:
            raise Misfit(pc.index(column.cells, text).as_py(), TOO_LARGE)


def _check_is_text(column: _TextColumn, spelling: Spelling, uses_date_format: bool) -> None:
    """Refuse a column that fits no other type, but was evidently meant as numbers or dates."""
    values = column.values
    is_number = spelling.are_numbers(values)
    is_date = are_iso_dates(values)
    if uses_date_format:
        is_date |= spelling.are_formatted_dates(values)

    if spelling.look_like_numbers(values).all():
        raise column.misfit(
            is_number,
            "a number in another spelling; pass `decimal` if that is its decimal mark, or "
            f"convert it yourself: {KEEP_AS_TEXT}",
        )
    if are_other_dates(values).all():
        if uses_date_format:
            raise column.misfit(
                is_date, f"which is no date of date_format={spelling.date_format!r}"
            )
        raise column.misfit(
            is_date,
            f"a date in another spelling; pass a date_format like '%d/%m/%Y', or {KEEP_AS_TEXT}",
        )
    _check_no_strays(column, is_number, "numbers")
    _check_no_strays(column, is_date, "dates")


def _check_no_strays(column: _TextColumn, fits: NDArray[np.bool_], majority: str) -> None:
    if not fits.any():
        return
    present = len(column.cells) - column.cells.null_count
    share = np.count_nonzero(column.cells_with(~fits)) / present
    are_few = share < STRAY_SHARE or np.count_nonzero(~fits) <= STRAY_SPELLINGS
    if 0 < share <= 0.5 and are_few:
        raise column.misfit(
            fits,
            f"among {majority}; list it in na_values if it means missing, pass skip_rows if "
            f"it is above the table, or {KEEP_AS_TEXT}",
        )
