"""Delimited tables."""

from __future__ import annotations

import reprlib
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np

from batcher._io.arrow import pa, pc
from batcher._io.csv.cells import (
    FLOAT,
    INTEGER,
    INTEGER_WITH_GAPS,
    TEXT,
    CellType,
    Misfit,
    Spelling,
    from_default,
)
from batcher._io.csv.layout import SAMPLE_ROWS, Grid, Opening, has_header
from batcher._io.csv.rows import NO_DELIMITER, Origin, Rows, stream_rows
from batcher._io.files import CHUNK_BYTES, File, check_compression
from batcher._io.reader import Reader
from batcher._io.selection import Key, Selection, check_same_columns
from batcher._io.text import LONGEST_LINE, check_encoding, decode, too_long
from batcher._runtime.loop import Loop
from batcher._runtime.threads import parallel_map
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import background_threads, describe, flag, integer
from batcher.errors import DataError

INFERRED_ROWS = 10_000
GUESSED_ROWS = 200  # from which pyarrow is told what to parse as numbers


class CsvReader(Reader):
    name = "read_csv"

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
        self.columns, self.record_defaults = columns, record_defaults
        self.given_header = _check_header(header)
        self.given_delimiter = None if delimiter is None else _character("delimiter", delimiter)
        self.skip_rows, self.encoding = integer("skip_rows", skip_rows), check_encoding(encoding)
        self.compression = check_compression(compression, "infer")
        if not isinstance(date_format, str | None):
            raise TypeError(f"date_format must be like '%d/%m/%Y', got {describe(date_format)}")
        missing = _check_na_values(na_values)
        self.spelling = Spelling(missing, _character("decimal", decimal), date_format)
        layout = header, delimiter, self.skip_rows, missing, decimal, date_format
        self.arguments = columns, record_defaults, *layout, encoding, compression

    def settings(self) -> dict[str, Any]:
        skipped = {"skip_rows": self.skip_rows} if self.skip_rows else {}
        return skipped | ({} if self.given_header is None else {"header": self.given_header})

    # Rows

    def _open(self, file: File) -> tuple[Opening, Iterator[bytes]]:
        """The start of the text, and the rest."""
        chunks = map(str.encode, decode(self.chunks(file), file, self.encoding, self.skip_rows))
        start: list[bytes] = []
        final, size, with_line_end = True, 0, 0
        for chunk in chunks:
            start.append(chunk)
            size, with_line_end = (
                size + len(chunk),
                with_line_end + (b"\n" in chunk or b"\r" in chunk),
            )
            if with_line_end == 2 or size > LONGEST_LINE + CHUNK_BYTES:
                final = False
                break
        if not with_line_end and size > LONGEST_LINE:
            raise too_long(file, self.skip_rows + 1)
        data = b"".join(start)
        if b"\0" in data[:2]:
            raise DataError(f"{file.path} is not {self.encoding} text; pass its `encoding`")
        return Opening(file, data, final, self.skip_rows + 1), chunks

    def _all_rows(self, file: File) -> Iterator[Rows]:
        """Every row that is as long as the first, the header too."""
        opening, chunks = self._open(file)
        spaced, width = opening.has_spaces(self.delimiter), 0
        for rows in stream_rows(file, opening.data, chunks, self.delimiter, spaced, opening.line):
            width = width or rows.cells[0]
            odd = np.flatnonzero(rows.cells != width)
            if not len(odd) or odd[0]:
                yield rows.slice(0, int(odd[0])) if len(odd) else rows
            if len(odd):
                raise DataError(
                    f"{file.path}: line {rows.lines[odd[0]]} has {rows.cells[odd[0]]} cells, but "
                    f"the lines before have {width}; mend it, or check skip_rows and delimiter"
                )

    def _keys(self, rows: Rows) -> list[Key]:
        if not self.header:
            return list(range(rows.cells[0]))
        names = [cells[0].as_py().strip() for cells in rows.slice(0, 1).as_text()]
        return [name or at for at, name in enumerate(names)]

    def _body(self, file: File) -> Iterator[Rows]:
        for i, rows in enumerate(self._all_rows(file)):
            if not i:
                check_same_columns(file.path, self._keys(rows), self.selection.path, self.keys)
            yield rows.slice(1) if self.header and not i else rows

    def _settle(self, files: Iterable[File]) -> Iterator[File]:
        """Take the layout from the first file that has rows. Returns the files from that one."""
        remaining = iter(files)
        for file in remaining:
            self.delimiter = self.given_delimiter or self._open(file)[0].delimiter(self.spelling)
            if (rows := next(self._all_rows(file), None)) is not None:
                break
        else:
            raise DataError(
                f"{file.path} is empty, or has no rows after skip_rows={self.skip_rows}"
            )
        sample = rows.slice(0, SAMPLE_ROWS)
        grid = Grid(sample, self.spelling)
        self.sample = sample._replace(text=sample.text.copy())
        self.header = (
            has_header(sample, grid, self.spelling)
            if self.given_header is None
            else self.given_header
        )
        self.keys = self._keys(sample)
        width = len(self.keys) - (grid.spare_columns() if self.header else 0)
        self.spare = range(width, len(self.keys))
        self.selection = Selection(self.columns, self.keys[:width], file.path)
        self.declared = self._declared_types(width)
        return chain([file], remaining)

    # Types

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
        return {at: from_default(each) for at, each in entries.items() if each is not None}

    def _parse(self, rows: Rows, types: Mapping[int, CellType] | None = None) -> dict[int, Any]:
        """The selected columns: with `types`, numbers as numbers; otherwise all as strings."""
        spelling = self.spelling
        wanted = dict.fromkeys([*self.selection.positions, *self.spare], pa.string())
        wanted |= {at: spelling.arrow_type(kind) for at, kind in (types or {}).items()}
        cells = rows.parse(wanted, null_values=spelling.missing, decimal_point=spelling.decimal)
        if any(spelling.in_doubt(cells[at], kind) for at, kind in (types or {}).items()):
            raise pa.ArrowInvalid("only the text of these cells can say what they are")
        for at in self.spare:
            filled = np.flatnonzero(pc.binary_length(pc.utf8_trim_whitespace(cells.pop(at))))
            if len(filled):
                raise DataError(
                    f"{rows.file.path}: line {rows.lines[filled[0]]} has a value in column {at}, "
                    "which has no name in the header"
                )
        return cells

    def _type(self, at: int, cells: Any) -> CellType:
        if at in self.declared:
            return self.declared[at]
        if pa.types.is_string(cells.type):
            return self.spelling.infer(cells)
        if pa.types.is_integer(cells.type) and cells.null_count:
            return INTEGER_WITH_GAPS
        return INTEGER if pa.types.is_integer(cells.type) else FLOAT

    def _guess(self, at: int, cells: Any) -> CellType:
        try:
            kind = self._type(at, cells)
        except Misfit:
            return TEXT
        # With nothing but gaps or integers to go by, float64 could hide what the rest is.
        if kind is INTEGER_WITH_GAPS:
            return INTEGER if self.spelling.trimmed(cells).null_count < len(cells) else TEXT
        unsure = (
            kind is FLOAT and not pc.any(pc.match_substring(cells, self.spelling.decimal)).as_py()
        )
        return TEXT if unsure else kind

    def _infer(self, read: Callable[[], Iterable[Rows]], threads: int) -> dict[int, Any]:
        """Settle the types by the rows that `read()` gives, and return their arrays."""

        def parse_all(types: Mapping[int, CellType] | None) -> list[tuple[Origin, dict[int, Any]]]:
            def parse(rows: Rows) -> tuple[Origin, dict[int, Any]]:
                return rows.origin(), self._parse(rows, types)

            return list(parallel_map(parse, read(), threads, Loop()))

        first = self._parse(self.sample.slice(self.header, GUESSED_ROWS))
        try:
            parts = parse_all({at: self._guess(at, cells) for at, cells in first.items()})
        except pa.ArrowInvalid:  # a later cell belies a guess, so judge every cell
            parts = parse_all(None)
        positions = self.selection.positions
        columns = list(parallel_map(partial(self._column, parts), positions, threads, Loop()))
        self.types = {at: kind for at, (kind, _) in zip(positions, columns, strict=True)}
        return {at: array for at, (_, array) in zip(positions, columns, strict=True)}

    def _column(
        self, parts: Sequence[tuple[Origin, dict[int, Any]]], at: int
    ) -> tuple[CellType, Any]:
        cells = pa.chunked_array([parsed.pop(at) for _, parsed in parts])
        try:
            kind = self._type(at, cells)
            return kind, self.spelling.convert(cells, kind)
        except Misfit as misfit:
            firsts = list(accumulate((len(origin.lines) for origin, _ in parts), initial=0))
            i = bisect_right(firsts, misfit.index) - 1
            raise self._error(parts[i][0], misfit.index - firsts[i], at, cells, misfit) from None

    def _error(self, rows: Origin, index: int, at: int, cells: Any, misfit: Misfit) -> DataError:
        cell = cells[misfit.index].as_py()
        problem = misfit.problem.replace("{name:", f"{{{self.keys[at]!r}:")
        return DataError(
            f"{rows.file.path}: line {rows.lines[index]}, column {self.keys[at]!r} holds "
            f"{'nothing' if cell is None else reprlib.repr(cell)}, {problem}"
        )

    # Reading

    def prepare(self, files: Iterable[File]) -> Columns:
        parts, count = [], 0
        for rows in chain.from_iterable(map(self._body, self._settle(files))):
            parts.append(rows.slice(0, INFERRED_ROWS - count))
            count += parts[-1].size
            if count == INFERRED_ROWS:
                break
        arrays = self._infer(lambda: parts, 0)
        return Columns.of(self.selection.build({at: each[:0] for at, each in arrays.items()}))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        def parse(rows: Rows) -> tuple[Rows, dict[int, Any]]:
            try:
                return rows, self._parse(rows, self.types)
            except pa.ArrowInvalid:
                return rows, self._parse(rows)

        for rows, cells in parallel_map(
            parse, self._body(file), _threads(num_threads, [file]), Loop()
        ):
            yield from self._stream_block(rows, cells)

    def _stream_block(self, rows: Rows, cells: dict[int, Any]) -> Iterator[Any]:
        arrays = {}
        for at, kind in self.types.items():
            try:
                arrays[at] = self.spelling.convert(cells[at], kind)
            except Misfit as misfit:
                yield from self._stream_block(
                    rows, {k: each[: misfit.index] for k, each in cells.items()}
                )
                raise self._error(rows.origin(), misfit.index, at, cells[at], misfit) from None
        yield self.selection.build(arrays)

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        files = list(self._settle(files))
        arrays = self._infer(
            lambda: chain.from_iterable(map(self._body, files)), _threads(num_threads, files)
        )
        return Columns.of(self.selection.build(arrays)).whole()


def _threads(num_threads: int | None, files: Sequence[File]) -> int:
    """For parsing. The thread that hands them blocks mostly waits, so it leaves them its CPU."""
    if max(file.size for file in files) <= CHUNK_BYTES:
        return 0
    return background_threads(None) + 1 if num_threads is None else num_threads


def _check_header(header: Any) -> bool | None:
    if isinstance(header, str) and header == "infer":
        return None
    if not isinstance(header, bool | np.bool_):  # pandas' header=0 means True
        raise ValueError(f"header must be True, False or 'infer', got {describe(header)}")
    return flag("header", header)


def _character(name: str, value: Any) -> str:
    if not (
        isinstance(value, str) and len(value) == 1 and value.isascii() and value not in '"\r\n\0'
    ):
        raise ValueError(f"{name} must be one ASCII character, not a quote, got {describe(value)}")
    return value


def _check_na_values(na_values: Any) -> list[str]:
    if na_values is None or isinstance(na_values, str | int | float | np.number):
        na_values = [] if na_values is None else [na_values]
    if isinstance(na_values, Mapping | bytes) or not isinstance(na_values, Iterable):
        raise TypeError(f"na_values must be a str or a list of them, got {describe(na_values)}")
    values = list(na_values)
    # Text and long integers are matched by their spelling, so a whole number is spelled both ways.
    numbers: list[Any] = [n for n in values if isinstance(n, int | float | np.number)]
    whole = [int(n) for n in numbers if abs(float(n)) < 2**64 and n == int(n)]
    return [*map(str, values), *map(str, whole), *(f"{n}.0" for n in whole)]
