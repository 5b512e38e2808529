"""What the first rows of a table say about it: its delimiter, its spaces and its header."""

from __future__ import annotations

import numpy as np

from batcher._core import RowFault
from batcher.errors import DataError
from batcher.readers.csv_cells import Spelling
from batcher.readers.csv_rows import NO_DELIMITER, WHITESPACE, Rows, frame
from batcher.readers.files import File

# In the order that settles a tie: text holds the later ones more often by chance.
DELIMITERS = ("\t", ";", "|", ",")
SAMPLE_ROWS = 1000
SPACED_ROWS = 10


class Opening:
    """The start of a file's text, from `line` on, and whether that is all of it."""

    def __init__(self, file: File, data: bytes, final: bool, line: int) -> None:
        self.file, self.data, self.final, self.line = file, data, final, line

    def rows(
        self, delimiter: str, drop_spaces: bool = True, most: int = SAMPLE_ROWS
    ) -> tuple[Rows, int]:
        rows, _, _, fault = frame(
            self.file, self.data, delimiter, drop_spaces, self.final, self.line, most
        )
        return rows, fault

    def has_spaces(self, delimiter: str) -> bool:
        """Whether the first lines have spaces beside their delimiters."""
        kept, dropped = (self.rows(delimiter, drop, SPACED_ROWS)[0].text for drop in (False, True))
        return not np.array_equal(kept, dropped)

    def delimiter(self, spelling: Spelling) -> str:
        candidates = [*DELIMITERS, WHITESPACE]
        if spelling.decimal in candidates and b'"' not in self.data:
            candidates.remove(spelling.decimal)
        framed = {each: self.rows(each) for each in candidates}
        # The columns of numbers, and all the columns, under each delimiter that fits.
        fitting = {
            each: (_number_columns(rows, spelling), int(rows.cells[0]) * (each != WHITESPACE))
            for each, (rows, fault) in framed.items()
            if rows.size and fault <= RowFault.UNFINISHED_ROW and _are_even(rows)
        }
        best = max(fitting, key=fitting.__getitem__, default=NO_DELIMITER)
        if best in DELIMITERS or (best == WHITESPACE and fitting[best][0]):
            return best
        held = [
            rows for each, (rows, _) in framed.items() if each in DELIMITERS and _mostly_split(rows)
        ]
        spaced = framed[WHITESPACE][0]
        if (
            not held
            and best == NO_DELIMITER
            and _mostly_split(spaced)
            and _mostly_numbers(spaced, spelling)
        ):
            held = [spaced]
        if not held:
            return best
        rows = max(held, key=lambda rows: np.median(rows.cells))
        if _are_even(rows):  # up to a stray quote, which reading will report
            return rows.delimiter
        usual = np.bincount(rows.cells).argmax()
        odd = (rows.cells != usual).argmax()
        raise DataError(
            f"{self.file.path}: line {rows.lines[odd]} has {rows.cells[odd]} cells, but most lines "
            f"have {usual} between {rows.delimiter!r}; mend the line, pass skip_rows if it is "
            "above the table, or pass the right delimiter"
        )


def _are_even(rows: Rows) -> bool:
    return bool(rows.cells[0] > 1 and (rows.cells == rows.cells[0]).all())


def _mostly_split(rows: Rows) -> bool:
    return bool(2 * np.count_nonzero(rows.cells > 1) > rows.size)


def _mostly_numbers(rows: Rows, spelling: Spelling) -> bool:
    """Whether a typical row is numbers alone, which no column of prose is."""
    last = np.flatnonzero(rows.cells == np.bincount(rows.cells).argmax())[-1]
    row = rows.slice(int(last), int(last) + 1)
    return _number_columns(row, spelling) == int(row.cells[0])


def _number_columns(rows: Rows, spelling: Spelling) -> int:
    body = rows.slice(int(rows.size > 1), 100)
    columns = [spelling.trimmed(cells).drop_null() for cells in body.as_text()]
    return sum(2 * int(spelling.are_numbers(cells).sum()) > len(cells) for cells in columns)


def spare_columns(rows: Rows) -> int:
    """How many columns at the end are empty from the header down, as spreadsheets leave them."""
    filled = [any(text.strip() for text in cells.unique().to_pylist()) for cells in rows.as_text()]
    return filled[::-1].index(True) if any(filled) else 0


def has_header(rows: Rows, spelling: Spelling) -> bool:
    columns = rows.as_text()[: rows.cells[0] - spare_columns(rows)]
    names = [cells[0].as_py().strip() for cells in columns]
    over_values, over_text = set(), set()  # whether the first cells are values themselves
    recurring = 0
    for name, cells in zip(names, columns, strict=True):
        trimmed = spelling.trimmed(cells)
        body, is_value = trimmed[1:].drop_null(), bool(spelling.are_values(trimmed[:1])[0])
        recurs = name in [text.strip() for text in cells[1:].unique().to_pylist()]
        recurring += recurs
        if not trimmed[0].is_valid:
            continue
        if len(body) and 2 * spelling.are_values(body).sum() >= len(body):
            # A word that comes again among the numbers marks a missing one.
            over_values |= {True, False} if recurs and not is_value else {is_value}
        elif len(body) or rows.size == 1 or not is_value:
            over_text.add(is_value)
        else:
            over_values.add(True)

    if over_values == {True} or (rows.size == 1 and over_text == {True}):
        return False
    if not over_values and 2 * recurring > len(names):
        return False
    # Only a first column may lack a name: that is how pandas writes its index.
    if True not in over_values | over_text and all(names[1:]):
        return True
    raise DataError(
        f"{rows.file.path}: line {rows.lines[0]}, {names[:8]}, is neither clearly a header nor "
        "clearly data; pass header=True or header=False, skip_rows if it is above the table, or "
        "na_values if its words mean missing"
    )
