"""What the first rows of a table say about it: its delimiter, its spaces and its header."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import RowFault
from batcher._io.arrow import pa, pc
from batcher._io.csv.cells import Spelling, are_integers
from batcher._io.csv.rows import NO_DELIMITER, WHITESPACE, Rows, frame
from batcher._io.files import File
from batcher.errors import DataError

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
        # The columns of numbers, and the others, under each delimiter that fits.
        fitting = {
            each: (numbers := _number_columns(rows, spelling), int(rows.cells[0]) - numbers)
            for each, (rows, fault) in framed.items()
            if rows.size and fault <= RowFault.UNFINISHED_ROW and _are_even(rows)
        }
        if "\t" in fitting and fitting.get(WHITESPACE, (0, 0))[1]:  # words in cells between tabs
            del fitting[WHITESPACE]

        def merit(each: str) -> tuple[int, ...]:
            numbers, others = fitting[each]
            return numbers, each != WHITESPACE, -others if numbers else others

        best = max(fitting, key=merit, default=NO_DELIMITER)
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
            "above the table, or pass the right delimiter or decimal"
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


class Grid:
    """The cells of some rows, by column and then row. Each distinct text is judged only once."""

    def __init__(self, rows: Rows, spelling: Spelling) -> None:
        cells = pc.utf8_trim_whitespace(pa.concat_arrays(rows.as_text())).dictionary_encode()
        self.texts = cells.dictionary
        self.codes = np.asarray(cells.indices).reshape(-1, rows.size)
        self.empty = self.where(lambda texts: pc.equal(texts, ""))
        self.present = self.where(lambda texts: spelling.trimmed(texts).is_valid())

    def where(self, judge: Callable[[Any], Any]) -> NDArray[np.bool_]:
        return np.asarray(judge(self.texts)).take(self.codes)

    def spare_columns(self) -> int:
        """How many at the end are empty from the header down, as spreadsheets leave them."""
        return int(np.flip(self.empty.all(axis=1)).argmin())


def _number_columns(rows: Rows, spelling: Spelling) -> int:
    grid = Grid(rows.slice(int(rows.size > 1), 100), spelling)
    numbers = (grid.where(spelling.are_numbers) & grid.present).sum(axis=1)
    return int(np.count_nonzero(2 * numbers > grid.present.sum(axis=1)))


def has_header(rows: Rows, grid: Grid, spelling: Spelling) -> bool:
    width = len(grid.codes) - grid.spare_columns()
    codes, present = grid.codes[:width], grid.present[:width]
    values = grid.where(spelling.are_values)[:width] & present
    names = grid.texts.take(codes[:, 0]).to_pylist()

    # By column: what the first cell is, and what stands below it.
    is_value, is_word = values[:, 0], present[:, 0] & ~values[:, 0]
    recurs = (codes[:, 1:] == codes[:, :1]).any(axis=1)
    below = present[:, 1:].sum(axis=1)
    typed = np.where(below, 2 * values[:, 1:].sum(axis=1) >= below, is_value & (rows.size > 1))

    is_data: Any
    is_header: Any
    if rows.size == 1 and is_value.any():
        is_data, is_header = not is_word.any(), False
    elif typed.any():
        is_data = is_value[typed].any() and not is_word[typed].any()
        is_data = is_data and not _are_labels(
            list(compress(names, typed)), grid.where(are_integers)[:width][typed]
        )
        # A word that comes again among the numbers marks a missing one.
        is_header = not (is_value | (typed & is_word & recurs)).any()
        is_header = is_header and (is_word[typed].any() or not any(compress(names, typed)))
    else:
        is_data, is_header = 2 * recurs.sum() > width, not is_value.any()
    if is_data:
        return False
    if is_header and all(names[1:]):  # pandas leaves only its index without a name
        return True
    raise DataError(
        f"{rows.file.path}: line {rows.lines[0]}, {reprlib.repr(names)}, is neither clearly a "
        "header nor clearly data; pass header=True or header=False, skip_rows if it is above the "
        "table, or na_values if its words mean missing"
    )


def _are_labels(names: list[str], integers: NDArray[np.bool_]) -> bool:
    """Whether these count up, like years or pandas' 0, 1, 2, above cells that are not integers."""
    if len(names) < 2 or not integers[:, 0].all() or integers[:, 1:].any():
        return False
    return set(np.diff(np.array(names, float))) == {1}
