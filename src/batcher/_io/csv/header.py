"""Deciding whether the first row of a table is a header, by comparing it with the rows below.

Here a "value" is a number, a bool or a date, and a "word" is any other cell that is not missing.
"""

from __future__ import annotations

import reprlib
from itertools import compress

import numpy as np

from batcher._io.csv.grid import Grid
from batcher._io.csv.rows import Rows
from batcher._io.csv.spelling import Spelling, are_integers
from batcher.errors import DataError


def has_header(rows: Rows, grid: Grid, spelling: Spelling) -> bool:
    """`grid` holds the cells of `rows`. Doubt is an error, since a wrong guess would go unseen."""
    first = _FirstRow(grid, spelling)
    if first.is_clearly_data():
        return False
    if first.is_clearly_header():
        return True
    raise DataError(
        f"{rows.file.path}: line {rows.lines[0]}, {reprlib.repr(first.texts)}, is neither clearly "
        "a header nor clearly data; pass header=True or header=False, skip_rows if it is above the "
        "table, or na_values if its words mean missing"
    )


class _FirstRow:
    """What is known of the first row. Each array has one bool for each column."""

    def __init__(self, grid: Grid, spelling: Spelling) -> None:
        columns, rows = grid.codes.shape
        self.grid = grid
        self.width = columns - grid.spare_columns()
        self.is_only_row = rows == 1
        codes = grid.codes[: self.width]
        present = grid.present[: self.width]
        values = grid.where(spelling.look_like_values)[: self.width] & present

        self.texts = grid.texts.take(codes[:, 0]).to_pylist()
        self.is_value = values[:, 0]
        self.is_word = present[:, 0] & ~self.is_value
        self.recurs_below = (codes[:, 1:] == codes[:, :1]).any(axis=1)

        # A column is typed if at least half of the cells below the first are values, not counting
        # gaps. If there are only gaps below, its first cell decides.
        present_below = present[:, 1:].sum(axis=1)
        has_values_below = 2 * values[:, 1:].sum(axis=1) >= present_below
        self.is_typed = np.where(present_below, has_values_below, self.is_value & (rows > 1))
        self.typed_texts = list(compress(self.texts, self.is_typed))

    def is_clearly_data(self) -> bool:
        if self.is_only_row and self.is_value.any():
            return not self.is_word.any()
        if not self.is_typed.any():  # In a table of words, names would not come again below.
            return bool(2 * self.recurs_below.sum() > self.width)
        if self.is_word[self.is_typed].any() or not self.is_value[self.is_typed].any():
            return False
        return not self._may_be_numbered_labels()

    def is_clearly_header(self) -> bool:
        # Only the first column may lack a name, because that is how pandas writes its index.
        if self.is_value.any() or not all(self.texts[1:]):
            return False
        if not self.is_typed.any():
            return True
        is_word_above_values = self.is_word & self.is_typed
        # A word that comes again among the values may stand for a missing one.
        if (is_word_above_values & self.recurs_below).any():
            return False
        return bool(is_word_above_values.any()) or not any(self.typed_texts)

    def _may_be_numbered_labels(self) -> bool:
        """Whether the typed columns start with consecutive integers, and have no integer below.

        Years look like this, and so do the names 0, 1, 2 that pandas gives by default.
        """
        integers = self.grid.where(are_integers)[: self.width][self.is_typed]
        if len(self.typed_texts) < 2 or not integers[:, 0].all() or integers[:, 1:].any():
            return False
        return set(np.diff(np.array(self.typed_texts, float))) == {1}
