"""Finding the header: whether the first row is one, and which titles stand above it.

A "value" is a number, a bool or a date. A column is "typed" if it mostly holds values.
"""

from __future__ import annotations

import reprlib
import warnings
from enum import Enum, auto
from itertools import takewhile
from typing import Any

import numpy as np

from batcher._io.csv.rows import Rows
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


class Title(Enum):
    COMMENT = auto()  # It starts with a hash, and is not as wide as the table.
    ALONE = auto()  # It is one cell, before empty ones or a blank line.
    POSSIBLE = auto()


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
        is_only_row, is_all_text = self.codes.shape[1] == 1, not typed.any()
        fits_its_columns = is_value[typed].any() and not is_word[typed].any()
        # pandas names columns 0, 1, 2 by default, and gives its index no name.
        has_index = self.width > 1 and not names[0]
        is_numbered = self.names[has_index:] == list(map(str, range(self.width - has_index)))
        # One or two integers may start a table of floats, but not one of words.
        stands_out = (lacks_integers & (~typed | (self.width > 2))).any() or sum(lacks_integers) > 1
        are_years = lacks_integers[typed].all() and self._steps(np.s_[typed, 0]) == {1}
        rules = [
            (is_only_row and is_value.any(), Verdict.UNCLEAR if is_word.any() else Verdict.DATA),
            (is_numbered and (stands_out or (has_index and not recurs[0])), Verdict.HEADER),
            (is_numbered and len(self._steps(0)) != 1, Verdict.PROBABLY_DATA),
            (is_all_text and 2 * recurs.sum() > self.width, Verdict.DATA),
            (is_all_text and any(map(_are_labels, self.codes[recurs])), Verdict.DATA),
            (fits_its_columns, Verdict.UNCLEAR if are_years else Verdict.DATA),
            (is_value.any() or not all(names[1:]), Verdict.UNCLEAR),
            (is_all_text, Verdict.PROBABLY_HEADER if recurs.any() else Verdict.HEADER),
            ((is_word & typed & recurs).any(), Verdict.UNCLEAR),  # That word may mean "missing".
            (is_word[typed].any() or not any(names[typed]), Verdict.HEADER),
        ]
        return next((verdict for applies, verdict in rules if applies), Verdict.UNCLEAR)

    def _steps(self, cells: Any) -> set[float]:
        """The differences between neighbours among some cells. None unless all are integers."""
        if (self.forms[cells] != Form.INTEGER).any():
            return set()
        return set(np.diff(np.array(self.texts.take(self.codes[cells]).to_pylist(), float)))


def _are_labels(codes: Any) -> bool:
    return bool((np.bincount(codes)[codes] > 1).mean() >= LABEL_SHARE)


def has_header(rows: Rows, grid: Grid) -> bool:
    """A wrong guess would gain or lose a row unseen, so doubt is an error or a warning."""
    verdict = grid.first_row()
    row = f"{rows.file.path}: line {rows.lines[0]}, {reprlib.repr(grid.names)}, is"
    remedy = "pass header=True or header=False"
    if verdict is Verdict.UNCLEAR:
        raise DataError(
            f"{row} neither clearly a header nor clearly data; {remedy}, skip_rows if it is above "
            "the table, or na_values if its words mean missing"
        )
    if verdict not in (Verdict.HEADER, Verdict.DATA):
        warnings.warn(f"{row} taken for {verdict.value}; {remedy}", stacklevel=2)
    return verdict in (Verdict.HEADER, Verdict.PROBABLY_HEADER)


def count_titles(rows: Rows, spelling: Spelling, may_have_header: bool) -> int:
    """How many rows are titles or comments above a clear header, or comments above any table."""
    # From this row on all have one width, so the table starts here or later.
    even = int(np.flatnonzero(np.append(True, rows.widths != rows.widths[-1:]))[-1])
    candidates = range(min(MOST_TITLES, rows.size - 1) if even <= MOST_TITLES else 0)
    titles = list(takewhile(bool, (_title(rows, row) for row in candidates)))
    for count in reversed(range(max(1, even), len(titles) + 1) if may_have_header else ()):
        grid = Grid(rows.slice(count), spelling)
        is_header = grid.first_row() is Verdict.HEADER
        is_header &= all(map(_is_name, filter(None, grid.names)))
        # Above a table of words, a title could also be its header or the start of some prose.
        is_plain_to_see = titles[count - 1] is not Title.POSSIBLE and (
            count == even or grid.width > 2
        )
        is_longer = rows.size - count >= count - titles[:count].count(Title.COMMENT)
        if is_header and is_longer and (grid.is_typed.any() or is_plain_to_see):
            return count
    # Where rows of the table start with a hash too, those above it may be damaged rows.
    if even and titles[:even] == [Title.COMMENT] * even and rows.widths[-1] > 1:
        return 0 if (rows.text[rows.ends[even - 1 : -1]] == ord("#")).any() else even
    return 0


def _title(rows: Rows, row: int) -> Title | None:
    """What a row would be above the table. None if it can only be part of one."""
    cells, width = rows.cells_of(row), rows.widths[-1]
    filled, is_as_wide = sum(map(bool, cells)), len(cells) == width
    gap, next_gap = np.diff(rows.lines[row : row + 3], append=0)[:2] > 1
    is_set_apart = width > 1 and gap and not next_gap
    if cells[0].startswith("#"):
        return Title.POSSIBLE if is_as_wide else Title.COMMENT
    if cells[0] and filled == 1 < width and (is_as_wide or is_set_apart):
        return Title.ALONE
    is_unlike_rows = not is_as_wide or is_set_apart or 2 * filled <= width
    return Title.POSSIBLE if is_unlike_rows and (len(cells) == 1 or _is_name(cells[0])) else None


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell))
