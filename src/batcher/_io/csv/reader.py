"""The reader behind `read_csv`. Throughout, `at` is the position of a column in the file."""

from __future__ import annotations

import reprlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from batcher._io.arrow import pa, pc
from batcher._io.csv.cells import CellType, Misfit, declared_type
from batcher._io.csv.conversion import arrow_type, convert, needs_text
from batcher._io.csv.delimiter import find_delimiter
from batcher._io.csv.grid import Grid
from batcher._io.csv.header import has_header
from batcher._io.csv.inference import guess_type, infer_type
from batcher._io.csv.opening import SAMPLE_ROWS, Opening, read_opening
from batcher._io.csv.options import (
    check_character,
    check_date_format,
    check_header,
    check_na_values,
)
from batcher._io.csv.rows import NO_DELIMITER, Origin, Rows, stream_rows
from batcher._io.csv.spelling import Spelling
from batcher._io.files import CHUNK_BYTES, File, check_compression
from batcher._io.reader import Reader
from batcher._io.selection import Key, Selection, check_same_columns
from batcher._io.text import check_encoding, decode
from batcher._runtime.loop import Loop
from batcher._runtime.threads import parallel_map
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import background_threads, integer
from batcher.errors import DataError

INFERRED_ROWS = 10_000  # A stream takes the types of its columns from this many rows.
GUESSED_ROWS = 200  # This many rows decide which columns pyarrow tries to parse as numbers.


class _Part(NamedTuple):
    """Some consecutive rows, as an Arrow array for each selected column."""

    origin: Origin
    cells: dict[int, Any]


class CsvReader(Reader):
    name = "read_csv"

    # `_settle_layout` takes these from the first file that has rows. They hold for every file.
    delimiter: str
    header: bool
    sample: Rows  # These are the first rows, including any header.
    keys: list[Key]
    spare: range  # These last columns have no name in the header, and must stay empty.
    selection: Selection
    declared: dict[int, CellType]  # These types come from `record_defaults`.

    # `_settle_types` sets this, for each selected column.
    types: dict[int, CellType]

    def __init__(
        self,
        columns: Any,
        record_defaults: Any,
        header: bool | str,
        delimiter: str | None,
        skip_rows: int,
        na_values: Any,
        decimal: str,
        date_format: str | None,
        encoding: str,
        compression: str | None,
    ) -> None:
        self.columns = columns
        self.record_defaults = record_defaults
        self.given_header = check_header(header)
        self.given_delimiter = (
            None if delimiter is None else check_character("delimiter", delimiter)
        )
        self.skip_rows = integer("skip_rows", skip_rows)
        self.encoding = check_encoding(encoding)
        self.compression = check_compression(compression, "infer")
        check_date_format(date_format)
        missing = check_na_values(na_values)
        self.spelling = Spelling(missing, check_character("decimal", decimal), date_format)
        layout = header, delimiter, self.skip_rows, missing, decimal, date_format
        self.arguments = columns, record_defaults, *layout, encoding, compression

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        if self.skip_rows:
            settings["skip_rows"] = self.skip_rows
        if self.given_header is not None:
            settings["header"] = self.given_header
        return settings

    def prepare(self, files: Iterable[File]) -> Columns:
        first_rows = []
        count = 0
        for rows in self._data_rows_of(self._settle_layout(files)):
            first_rows.append(rows.slice(0, INFERRED_ROWS - count))
            count += first_rows[-1].size
            if count == INFERRED_ROWS:
                break
        arrays = self._settle_types(lambda: first_rows, threads=0)
        return Columns.of(self.selection.build({at: each[:0] for at, each in arrays.items()}))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        def parse(rows: Rows) -> tuple[Rows, dict[int, Any]]:
            try:
                return rows, self._parse(rows, self.types)
            except pa.ArrowInvalid:
                return rows, self._parse(rows, {})

        threads = _parsing_threads(num_threads, [file])
        for rows, cells in parallel_map(parse, self._data_rows(file), threads, Loop()):
            yield from self._convert_until_misfit(rows, cells)

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        files = list(self._settle_layout(files))
        threads = _parsing_threads(num_threads, files)
        arrays = self._settle_types(lambda: self._data_rows_of(files), threads)
        return Columns.of(self.selection.build(arrays)).whole()

    # From files to rows

    def _open(self, file: File) -> tuple[Opening, Iterator[bytes]]:
        """Return the start of the text and the chunks that follow it, both as UTF-8."""
        chunks = map(str.encode, decode(self.chunks(file), file, self.encoding, self.skip_rows))
        opening = read_opening(file, chunks, self.skip_rows + 1)
        # UTF-16 and UTF-32 can pass as UTF-8, but have a zero byte in an ASCII first character.
        if b"\0" in opening.data[:2]:
            raise DataError(f"{file.path} is not {self.encoding} text; pass its `encoding`")
        return opening, chunks

    def _all_rows(self, file: File) -> Iterator[Rows]:
        """Yield the rows, including any header, and raise at the first one of another width."""
        opening, chunks = self._open(file)
        drop_spaces = opening.has_spaces(self.delimiter)
        width = 0
        for rows in stream_rows(
            file, opening.data, chunks, self.delimiter, drop_spaces, opening.first_line
        ):
            width = width or rows.width
            is_odd = rows.cells != width
            if is_odd.any():
                odd = int(is_odd.argmax())
                if odd:
                    yield rows.slice(0, odd)
                raise DataError(
                    f"{file.path}: line {rows.lines[odd]} has {rows.cells[odd]} cells, but "
                    f"the lines before have {width}; mend it, or check skip_rows and delimiter"
                )
            yield rows

    def _data_rows(self, file: File) -> Iterator[Rows]:
        """Yield the rows below any header, if the file has the same columns as the first file."""
        for i, rows in enumerate(self._all_rows(file)):
            if i == 0:
                check_same_columns(file.path, self._keys(rows), self.selection.path, self.keys)
            yield rows.slice(1) if i == 0 and self.header else rows

    def _data_rows_of(self, files: Iterable[File]) -> Iterator[Rows]:
        return chain.from_iterable(map(self._data_rows, files))

    def _keys(self, first_rows: Rows) -> list[Key]:
        """The name of each column, or its position if it has no name."""
        if not self.header:
            return list(range(first_rows.width))
        names = [cells[0].as_py().strip() for cells in first_rows.slice(0, 1).as_text()]
        return [name or at for at, name in enumerate(names)]

    # The layout

    def _settle_layout(self, files: Iterable[File]) -> Iterator[File]:
        """Take the layout from the first file that has rows, and return the files from that one."""
        remaining = iter(files)
        for file in remaining:
            self.delimiter = self.given_delimiter or self._find_delimiter(file)
            rows = next(self._all_rows(file), None)
            if rows is not None:
                self._settle_columns(rows.slice(0, SAMPLE_ROWS))
                return chain([file], remaining)
        raise DataError(f"{file.path} is empty, or has no rows after skip_rows={self.skip_rows}")

    def _find_delimiter(self, file: File) -> str:
        opening, _ = self._open(file)
        return find_delimiter(opening, self.spelling)

    def _settle_columns(self, sample: Rows) -> None:
        grid = Grid(sample, self.spelling)
        # The text is copied, so that the sample does not keep the rest of its chunk in memory.
        self.sample = sample._replace(text=sample.text.copy())
        if self.given_header is None:
            self.header = has_header(sample, grid, self.spelling)
        else:
            self.header = self.given_header
        self.keys = self._keys(sample)
        width = len(self.keys) - (grid.spare_columns() if self.header else 0)
        self.spare = range(width, len(self.keys))
        self.selection = Selection(self.columns, self.keys[:width], sample.file.path)
        self.declared = self._declared_types(width)

    def _declared_types(self, width: int) -> dict[int, CellType]:
        defaults = self.record_defaults
        if isinstance(defaults, Mapping):
            entries = {self.selection.find(key): default for key, default in defaults.items()}
        elif isinstance(defaults, list | tuple):
            if len(defaults) not in (width, len(self.keys)):
                hint = "" if self.delimiter != NO_DELIMITER else "; is the delimiter right?"
                raise DataError(
                    f"record_defaults has {len(defaults)} entries, but {self.selection.path} has "
                    f"{width} columns{hint}"
                )
            entries = dict(enumerate(defaults))
        else:
            entries = dict.fromkeys(range(width), defaults)
        return {at: declared_type(each) for at, each in entries.items() if each is not None}

    # From rows to cells

    def _parse(self, rows: Rows, types: Mapping[int, CellType]) -> dict[int, Any]:
        """Split rows into an Arrow array for each selected column.

        The columns that hold numbers according to `types` are parsed, and the others stay strings.
        `ArrowInvalid` means that the caller must try again with no types.
        """
        spelling = self.spelling
        wanted = dict.fromkeys([*self.selection.positions, *self.spare], pa.string())
        wanted |= {at: arrow_type(cell_type) for at, cell_type in types.items()}
        cells = rows.parse(wanted, null_values=spelling.missing, decimal_point=spelling.decimal)
        if any(needs_text(cells[at], cell_type, spelling) for at, cell_type in types.items()):
            raise pa.ArrowInvalid("only the text of these cells can say what they are")
        for at in self.spare:
            _check_empty(rows, at, cells.pop(at))
        return cells

    def _parse_all(
        self, all_rows: Iterable[Rows], types: Mapping[int, CellType], threads: int
    ) -> list[_Part]:
        def parse(rows: Rows) -> _Part:
            return _Part(rows.origin(), self._parse(rows, types))

        return list(parallel_map(parse, all_rows, threads, Loop()))

    # From cells to arrays

    def _settle_types(self, read: Callable[[], Iterable[Rows]], threads: int) -> dict[int, Any]:
        """Set `types` from the rows that `read()` gives, and return those rows as arrays."""
        first_data_row = 1 if self.header else 0
        first_cells = self._parse(self.sample.slice(first_data_row, GUESSED_ROWS), {})
        try:
            parts = self._parse_all(read(), self._guess_types(first_cells), threads)
        except pa.ArrowInvalid:  # A later cell does not fit a guess, so read everything as text.
            parts = self._parse_all(read(), {}, threads)
        positions = self.selection.positions
        columns = list(parallel_map(partial(self._join_column, parts), positions, threads, Loop()))
        types, arrays = zip(*columns, strict=True)
        self.types = dict(zip(positions, types, strict=True))
        return dict(zip(positions, arrays, strict=True))

    def _guess_types(self, first_cells: dict[int, Any]) -> dict[int, CellType]:
        return {
            at: self.declared.get(at) or guess_type(cells, self.spelling)
            for at, cells in first_cells.items()
        }

    def _join_column(self, parts: Sequence[_Part], at: int) -> tuple[CellType, Any]:
        """Return a column's type and array. Its cells are taken out of `parts`, to free them."""
        cells = pa.chunked_array([part.cells.pop(at) for part in parts])
        try:
            cell_type = self.declared.get(at) or infer_type(cells, self.spelling)
            return cell_type, convert(cells, cell_type, self.spelling)
        except Misfit as misfit:
            file, line = _locate(parts, misfit.index)
            raise self._error(file, line, at, cells, misfit) from None

    def _convert_until_misfit(self, rows: Rows, cells: dict[int, Any]) -> Iterator[Any]:
        """Yield the rows as data. If a cell does not fit, yield the rows before it, then raise."""
        arrays = {}
        for at, cell_type in self.types.items():
            try:
                arrays[at] = convert(cells[at], cell_type, self.spelling)
            except Misfit as misfit:
                # Another column may have an earlier misfit, which this call then raises instead.
                before = {each: column[: misfit.index] for each, column in cells.items()}
                yield from self._convert_until_misfit(rows, before)
                line = rows.lines[misfit.index]
                raise self._error(rows.file, line, at, cells[at], misfit) from None
        yield self.selection.build(arrays)

    def _error(self, file: File, line: int, at: int, cells: Any, misfit: Misfit) -> DataError:
        key = self.keys[at]
        cell = cells[misfit.index].as_py()
        shown = "nothing" if cell is None else reprlib.repr(cell)
        return DataError(
            f"{file.path}: line {line}, column {key!r} holds {shown}, {misfit.problem_in(key)}"
        )


def _check_empty(rows: Rows, at: int, cells: Any) -> None:
    filled = np.flatnonzero(pc.binary_length(pc.utf8_trim_whitespace(cells)))
    if len(filled):
        raise DataError(
            f"{rows.file.path}: line {rows.lines[filled[0]]} has a value in column {at}, "
            "which has no name in the header"
        )


def _locate(parts: Sequence[_Part], row: int) -> tuple[File, int]:
    """The file and line of a row, which is counted through all of `parts`."""
    first_rows = list(accumulate((len(part.origin.lines) for part in parts), initial=0))
    i = bisect_right(first_rows, row) - 1
    origin = parts[i].origin
    return origin.file, origin.lines[row - first_rows[i]]


def _parsing_threads(num_threads: int | None, files: Sequence[File]) -> int:
    if max(file.size for file in files) <= CHUNK_BYTES:
        return 0
    # The calling thread mostly waits for the parsers, so by default they get its CPU as well.
    return background_threads(None) + 1 if num_threads is None else num_threads
