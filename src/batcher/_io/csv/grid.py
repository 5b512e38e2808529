"""A sample of a table's cells, in a form that is cheap to ask questions of."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._io.arrow import pa, pc
from batcher._io.csv.rows import Rows
from batcher._io.csv.spelling import Spelling


class Grid:
    """The trimmed cells of some rows. Every two-dimensional array is indexed `[column, row]`.

    `texts` holds each distinct text once, and `codes` gives each cell's index in it. A cell is
    `present` unless it spells a missing value.
    """

    def __init__(self, rows: Rows, spelling: Spelling) -> None:
        cells = pc.utf8_trim_whitespace(pa.concat_arrays(rows.as_text())).dictionary_encode()
        self.texts = cells.dictionary
        self.codes = np.asarray(cells.indices).reshape(-1, rows.size)
        self.empty = self.where(lambda texts: pc.equal(texts, ""))
        self.present = self.where(lambda texts: spelling.trimmed(texts).is_valid())

    def where(self, judge: Callable[[Any], Any]) -> NDArray[np.bool_]:
        """Apply `judge` to the distinct texts, and give its answer for every cell."""
        return np.asarray(judge(self.texts)).take(self.codes)

    def spare_columns(self) -> int:
        """Count the last columns that are empty in every row. Spreadsheets often leave some."""
        return int(np.flip(self.empty.all(axis=1)).argmin())
