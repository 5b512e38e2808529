"""Finding the header: whether the first row is one, and which titles stand above it.

A "value" is a number, a bool or a date. A column is "typed" if it mostly holds values.
"""

from __future__ import annotations

import reprlib
import warnings
from enum import Enum, auto
from itertools import compress, takewhile
from typing import Any

import numpy as np

from batcher._io.csv.rows import IN_PROSE, Rows
from batcher._io.csv.spelling import NUMBERS, Form, Spelling
from batcher.errors import DataError

MOST_TITLES = 500  # A table starts within this many rows.
LABEL_SHARE = 0.9  # A column holds labels if this share of its cells have an equal in it.
SODIUM = "Na", "na"  # These are gaps in a column of numbers, but names above one.


class Verdict(Enum):
    HEADER = auto()
    DATA = auto()
    UNCLEAR = auto()
    PROBABLY_HEADER = "a header, but may be data"
    PROBABLY_DATA = "data, but may be a header"


HEADER, DATA, UNCLEAR, PROBABLY_HEADER, PROBABLY_DATA = Verdict


class Grid:
    """The cells of some rows of one width. An array has an entry, or a row, for each column."""

    def __init__(self, rows: Rows, spelling: Spelling) -> None:
        cells = rows.as_text().dictionary_encode()
        codes = np.asarray(cells.indices).reshape(-1, rows.size)
        # Spreadsheets often leave some last columns that are empty in every row.
        is_empty = (codes == cells.dictionary.index("").as_py()).all(axis=1)
        self.width = len(codes) - int(np.flip(is_empty).argmin())
        self.texts, self.codes = cells.dictionary, codes[: self.width]
        self.forms = spelling.forms(spelling.trimmed(self.texts)).take(self.codes)
        self.names = self.texts.take(self.codes[:, 0]).to_pylist()
        # If a column has only gaps below its first cell, that cell decides.
        self.is_value = ~np.isin(self.forms, [Form.GAP, Form.WORD])
        self.present = (self.forms[:, 1:] != Form.GAP).sum(axis=1)
        has_values = 2 * self.is_value[:, 1:].sum(axis=1) >= self.present
        self.is_typed = np.where(self.present, has_values, self.is_value[:, 0] & (rows.size > 1))

    def number_columns(self) -> int:
        forms = self.forms[:, self.forms.shape[1] > 1 :]  # The first of several may be a header.
        numbers, present = np.isin(forms, NUMBERS).sum(axis=1), (forms != Form.GAP).sum(axis=1)
        return int(np.count_nonzero(2 * numbers > present))

    def first_row(self) -> Verdict:
        """The verdict of the first rule that applies."""
        names, typed, is_value = np.array(self.names, object), self.is_typed, self.is_value[:, 0]
        is_word = (self.forms[:, 0] == Form.WORD) | (np.isin(names, SODIUM) & ~is_value.any())
        recurs = (self.codes[:, 1:] == self.codes[:, :1]).any(axis=1)
        lacks_integers = (self.present > 0) & (self.forms[:, 1:] != Form.INTEGER).all(axis=1)
        is_alone, is_all_text = self.codes.shape[1] == 1, not typed.any()
        fits = is_value[typed].any() and not is_word[typed].any()
        has_index = self.width > 1 and not names[0]
        is_numbered = self.names[has_index:] == list(map(str, range(self.width - has_index)))
        stands_out = (lacks_integers & (~typed | (self.width > 2))).any() or sum(lacks_integers) > 1
        is_consecutive = self._steps(np.s_[typed, 0]) == {1}
        may_be_names = is_numbered or (is_consecutive and sum(typed) > 2 and is_word.any())
        counts_on = len(self._steps(typed.argmax())) == 1
        rules = [
            (is_alone and is_value.any(), UNCLEAR if is_word.any() else DATA),
            (is_numbered and stands_out, HEADER),  # pandas' 0,1,2 above floats or words
            (is_numbered and has_index and not recurs[0], HEADER),  # The same beside its index
            (fits and is_consecutive and lacks_integers[typed].all(), UNCLEAR),  # Years, say
            (may_be_names and not counts_on, PROBABLY_DATA),  # 0,1,2 above integers, but not 3,4,5
            (fits, PROBABLY_DATA if names[0].startswith("# ") else DATA),
            (is_all_text and 2 * sum(recurs) > self.width, DATA),
            (is_all_text and any(map(_are_labels, self.codes[recurs])), DATA),  # A text and a label
            (is_value.any() or not all(names[1:]), UNCLEAR),
            (is_all_text, PROBABLY_HEADER if recurs.any() else HEADER),
            ((is_word & typed & recurs).any(), UNCLEAR),  # That word may mean "missing".
            (any(map(_is_name, names[is_word & typed])) or not any(names[typed]), HEADER),
            (is_word[typed].any(), PROBABLY_HEADER),  # A ? or a - above numbers
        ]
        return next((verdict for applies, verdict in rules if applies), UNCLEAR)

    def _steps(self, cells: Any) -> set[float]:
        """The differences between neighbours among some cells, if they are all integers."""
        are_integers = (self.forms[cells] == Form.INTEGER).all()
        texts = self.texts.take(self.codes[cells]).to_pylist() if are_integers else []
        return set(np.diff(np.array(texts, float)))


def _are_labels(codes: Any) -> bool:
    return bool((np.bincount(codes)[codes] > 1).mean() >= LABEL_SHARE)


def has_header(rows: Rows, grid: Grid) -> bool:
    """A wrong guess would gain or lose a row unseen, so doubt is an error or a warning."""
    verdict = grid.first_row()
    row = f"{rows.file.path}: line {rows.lines[0]}, {reprlib.repr(grid.names)}, is"
    remedy = "pass header=True or header=False, or skip_rows if it is above the table"
    if verdict is UNCLEAR:
        remedy += ", or na_values if its words mean missing"
        raise DataError(f"{row} neither clearly a header nor clearly data; {remedy}")
    if verdict not in (HEADER, DATA):
        warnings.warn(f"{row} taken for {verdict.value}; {remedy}", stacklevel=2)
    return verdict in (HEADER, PROBABLY_HEADER)


def count_titles(rows: Rows, spelling: Spelling, header: bool | None) -> int:
    """How many rows are titles or comments above a clear header, or comments above any table."""
    # From this row on all have one width, so the table starts here or later.
    even = int(np.flatnonzero(np.append(True, rows.widths != rows.widths[-1:]))[-1])
    # A row as wide as the table is part of it, for whoever says whether it has a header.
    most = min(MOST_TITLES, rows.size - 2, MOST_TITLES if header is None else even)
    titles = list(takewhile(bool, (_as_title(rows, row) for row in range(most))))
    is_comment = [cells[0].startswith("#") for cells in titles]
    for count in range(len(titles), max(0, even - 1), -1) if header is not False else ():
        others = [cells for cells in titles[:count] if not cells[0].startswith("#")]
        # Many titles above a few rows would be prose, and several with values another table.
        with_values = [cells for cells in others if not all(map(_is_name, filter(None, cells[1:])))]
        is_modest = len(others) <= rows.size - count and len(with_values) < 2
        if is_modest and _is_clear_header(rows, count, spelling):
            return count
    # Where rows of the table start with a hash too, those above it may be damaged rows.
    has_hashes = (rows.text[rows.ends[max(0, even - 1) : -1]] == ord("#")).any()
    are_comments = sum(is_comment[:even]) == even > 0 and rows.widths[-1] > 1
    return even if are_comments and not has_hashes else 0


def _as_title(rows: Rows, row: int) -> list[str]:
    """The cells of a row, if it may be a title. One as wide as the table must look unlike it."""
    cells = rows.cells_of(row)
    is_prose = " " in "".join(cells) or not all(map(_is_name, cells))
    is_marked = cells[0].startswith("#") or _is_set_apart(rows, row)
    is_padded = 2 * sum(map(bool, cells)) <= len(cells)
    is_unlike = len(cells) != rows.widths[-1] or is_padded or (is_marked and is_prose)
    is_worded = _is_name(cells[0]) or cells[0].startswith("#") or not any(cells[1:])
    return cells if is_unlike and is_worded else []


def _is_set_apart(rows: Rows, row: int) -> bool:
    """Whether a blank line follows a row of a table with several columns, but not the next row."""
    after_it, after_next = np.diff(rows.lines[row : row + 3]) > 1
    is_one_line = np.count_nonzero(rows.slice(row, row + 1).text == ord("\n")) == 1
    return bool(after_it and not after_next and is_one_line and rows.widths[-1] > 1)


def _is_clear_header(rows: Rows, row: int, spelling: Spelling) -> bool:
    grid = Grid(rows.slice(row), spelling)
    if grid.first_row() is not HEADER or not all(map(_is_name, filter(None, grid.names))):
        return False
    if rows.dialect.delimiter in IN_PROSE:
        return bool(grid.is_typed.mean() > 0.5)
    # Above words alone, the line before could be their header, unless it plainly stands alone.
    is_plain = _is_set_apart(rows, row - 1) or rows.cells_of(row - 1)[1:3] == ["", ""]
    return any(compress(grid.names, grid.is_typed)) or (all(grid.names) and is_plain)


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell))
