"""The reader behind `read_csv`. Throughout, `at` is the position of a column in the file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from batcher._io.arrow import pa
from batcher._io.arrow.chunks import Chunk, until_bad_row
from batcher._io.arrow.converter import Converter, collect
from batcher._io.arrow.selection import Key, Selection, check_same_columns
from batcher._io.arrow.types import ColumnType
from batcher._io.compression import check_compression
from batcher._io.csv.conversion import CellType, convert, is_doubtful
from batcher._io.csv.delimiter import SAMPLE_ROWS, find_delimiter
from batcher._io.csv.header import Grid, count_titles, has_header
from batcher._io.csv.inference import has_decimal_commas, infer_and_convert, infer_type
from batcher._io.csv.options import check_header, check_marks, check_na_values, declared_type
from batcher._io.csv.rows import NO_DELIMITER, Dialect, Rows, Text, stream_rows
from batcher._io.csv.spelling import Spelling, matches
from batcher._io.files import File
from batcher._io.reader import INFERRED_ROWS, Reader, parsing_threads
from batcher._io.text import as_utf8, check_encoding, first_lines
from batcher._runtime.loop import Loop
from batcher._runtime.threads import parallel_map
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import integer
from batcher.errors import DataError

GUESSED_ROWS = 200  # This many rows decide which columns pyarrow tries to parse by itself.
SPACED_ROWS = 10  # Spaces beside delimiters are looked for in this many rows.
EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*(\r\n?|\n)')
JSON_START = re.compile(rb'\s*{(\s*\n\s*"|\s*"[^"]*"\s*:.*}\s*([\r\n]|$))')


class _Part(NamedTuple):
    """The cells of some rows, which outlive their text."""

    file: File
    lines: Any
    cells: dict[int, Any]


class CsvReader(Reader):
    name = "read_csv"

    # `_settle_layout` takes these from the first file that has rows. They hold for every file.
    header: bool
    keys: list[Key]
    spare: range  # These last columns have no name in the header, and must stay empty.
    selection: Selection
    guessed: dict[int, CellType]  # These include the types that `record_defaults` declares.
    # `_settle_types` sets these.
    types: dict[int, CellType]
    converter: Converter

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
        quotechar: str | None = "infer",
    ) -> None:
        check_marks(delimiter, decimal, quotechar, date_format)
        self.columns, self.record_defaults = columns, record_defaults
        self.given_header = check_header(header)
        self.delimiter = self.given_delimiter = delimiter
        self.quotechar, self.quote = quotechar, '"' if quotechar == "infer" else quotechar or ""
        self.skip_rows = integer("skip_rows", skip_rows)
        self.encoding, self.compression = check_encoding(encoding), check_compression(compression)
        self.spelling = Spelling(check_na_values(na_values), decimal, date_format)
        layout = header, delimiter, self.skip_rows, self.spelling.na_values, decimal, date_format
        self.arguments = columns, record_defaults, *layout, encoding, compression, quotechar

    def settings(self) -> dict[str, Any]:
        given = {"skip_rows": self.skip_rows, "header": self.given_header, "quotechar": self.quote}
        usual = {"skip_rows": 0, "header": None, "quotechar": '"'}
        return {name: value for name, value in given.items() if value != usual[name]}

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        files = list(self._settle_layout(files))
        threads = parsing_threads(num_threads, files)
        run = self._settle_types(lambda: self._rows(files), threads)
        return Columns.of(self.converter.convert(collect([run], self.selection))).whole()

    def prepare(self, files: Iterable[File]) -> Columns:
        first_rows, wanted = [], INFERRED_ROWS
        for rows in self._rows(self._settle_layout(files)):
            first_rows.append(rows.slice(0, wanted))
            if not (wanted := wanted - first_rows[-1].size):
                break
        self._settle_types(lambda: first_rows, threads=0)
        return self.converter.no_rows()

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        def parse(rows: Rows) -> _Part:
            with suppress(pa.ArrowInvalid):
                return self._parse(self.types, rows)
            return self._parse({}, rows)

        def convert_first(part: _Part, count: int) -> Any:
            cells = {at: self._column([part], at, part.cells[at][:count]) for at in self.types}
            run = {at: convert(chunk, self.types[at], self.spelling) for at, chunk in cells.items()}
            return self.converter.convert(collect([run], self.selection))

        threads = parsing_threads(num_threads, [file])
        for part in parallel_map(parse, self._rows([file]), threads, Loop()):
            yield from until_bad_row(partial(convert_first, part), len(part.lines))

    # From files to rows

    def _open(self, file: File, warns: bool) -> Iterator[Rows]:
        """The rows of a file from its header on. The first file to get here sets the delimiter."""
        chunks = as_utf8(self.chunks(file), file, self.encoding, self.skip_rows)
        data, is_last = first_lines(chunks, file, self.skip_rows + 1)
        text = Text(file, data, self.skip_rows + 1, is_last)
        if not self.given_delimiter and JSON_START.match(data):
            raise DataError(f"{file.path} holds JSON; read it with read_jsonl")
        delimiter, header = self.delimiter, self.given_header
        if hint := EXCEL_HINT.match(data):
            text = text._replace(data=data[hint.end() :], line=text.line + 1)
            delimiter = self.given_delimiter or hint[1].decode()
        delimiter = delimiter or find_delimiter(text, self.quote, self.spelling, header)
        dialect = Dialect(delimiter, self.quote)
        if (rows := text.frame(dialect, SAMPLE_ROWS).rows).size:
            self.delimiter = self.delimiter or delimiter
            text = text.frame(dialect, count_titles(rows, self.spelling, header)).rest
        as_written = dialect._replace(drops_spaces=False)
        sizes = {len(text.frame(each, SPACED_ROWS).rows.text) for each in (dialect, as_written)}
        return stream_rows(text, chunks, dialect if len(sizes) > 1 else as_written, warns)

    def _rows(self, files: Iterable[File]) -> Iterator[Rows]:
        """Yield the rows below any header, if each file has the same columns as the first."""
        for file in files:
            runs = self._open(file, warns=self.quotechar == "infer")
            for first in runs:
                check_same_columns(file.path, self._keys(first), self.selection.source, self.keys)
                yield from chain([first.slice(int(self.header))], runs)

    def _keys(self, rows: Rows) -> list[Key]:
        """The name of each column, or its position if it has no name."""
        return [name if name and self.header else at for at, name in enumerate(rows.cells_of(0))]

    def _settle_layout(self, files: Iterable[File]) -> Iterator[File]:
        """Take the layout from the first file that has rows, and return the files from that one."""
        remaining = iter(files)
        for file in remaining:
            for rows in self._open(file, warns=False):
                self._settle_columns(rows.slice(0, SAMPLE_ROWS))
                return chain([file], remaining)
        raise DataError(f"{file.path} is empty, or has no rows after skip_rows={self.skip_rows}")

    def _settle_columns(self, rows: Rows) -> None:
        grid = Grid(rows, self.spelling)
        self.header = has_header(rows, grid) if self.given_header is None else self.given_header
        self.keys = self._keys(rows)
        width = grid.width if self.header else len(self.keys)
        self.spare = range(width, len(self.keys))
        self.selection = Selection(self.columns, self.keys[:width], rows.file.path)
        self._guess_types(self._parse({}, rows.slice(int(self.header))), self._defaults(width))

    def _guess_types(self, part: _Part, defaults: dict[int, Any]) -> None:
        """Settle the decimal mark and the declared types, and guess the others."""
        declared = {at: declared_type(each) for at, each in defaults.items() if each is not None}
        texts = [at for at in declared if declared[at].dtype == object]
        with_commas = Spelling(self.spelling.na_values, ",", self.spelling.date_format)
        others = (cells for at, cells in part.cells.items() if at not in texts)
        found = (has_decimal_commas(cells, with_commas, self.delimiter) for cells in others)
        if self.spelling.decimal == "." and any(found):
            self.spelling = with_commas
        self.guessed = {at: declared[at] for at in part.cells if at in declared}
        for at in part.cells.keys() - declared.keys():
            present = self.spelling.trimmed(part.cells[at][:GUESSED_ROWS]).drop_null()
            with suppress(DataError):
                if len(present):
                    self.guessed[at] = infer_type(self._column([part], at, present), self.spelling)

    def _defaults(self, width: int) -> dict[int, Any]:
        defaults = self.record_defaults
        if isinstance(defaults, Mapping):
            return {self.selection.find(key): default for key, default in defaults.items()}
        if not isinstance(defaults, list | tuple):
            return dict.fromkeys(range(width), defaults)
        if len(defaults) not in (width, len(self.keys)):
            raise DataError(
                f"record_defaults has {len(defaults)} entries, but {self.selection.source} has "
                f"{width} columns{'; is the delimiter right?' * (self.delimiter == NO_DELIMITER)}"
            )
        return dict(enumerate(defaults))

    # From rows to columns

    def _parse(self, types: Mapping[int, CellType], rows: Rows) -> _Part:
        """Split rows into cells. `ArrowInvalid` means that they must be left as strings."""
        wanted = dict.fromkeys([*self.selection.positions, *self.spare], pa.string())
        wanted |= {at: cell_type.native_type() for at, cell_type in types.items()}
        cells = rows.parse(wanted, self.spelling.gaps, self.spelling.decimal)
        if any(is_doubtful(cells[at], types[at], self.spelling.markers) for at in types):
            raise pa.ArrowInvalid("only the text of these cells can say what they are")
        for at in self.spare:
            if len(filled := rows.lines[~matches(cells.pop(at), r"\s*")]):
                raise DataError(
                    f"{rows.file.path}: line {filled[0]} has a value in column {at}, which "
                    "has no name in the header; name the column there, or mend the line"
                )
        return _Part(rows.file, rows.lines.copy(), cells)

    def _column(self, parts: Sequence[_Part], at: int, cells: Any) -> Chunk:
        def place(row: int) -> str:
            lines = ((part.file, line) for part in parts for line in part.lines)
            file, line = next(islice(lines, row, None))
            return f"{file.path}: line {line}"

        return Chunk(cells, self.keys[at], place)

    def _settle_types(self, read: Callable[[], Iterable[Rows]], threads: int) -> dict[int, Chunk]:
        """Set `types` from the rows that `read()` gives, and return their columns."""
        try:
            parts = list(parallel_map(partial(self._parse, self.guessed), read(), threads, Loop()))
        except pa.ArrowInvalid:  # A later cell does not fit a guess, so all are read as text.
            parts = list(parallel_map(partial(self._parse, {}), read(), threads, Loop()))

        def settle(at: int) -> tuple[CellType, Chunk]:
            cells = pa.chunked_array([part.cells.pop(at) for part in parts])
            chunk, guess = self._column(parts, at, cells), self.guessed.get(at)
            if guess is None or (guess.form and pa.types.is_string(cells.type)):
                return infer_and_convert(chunk, self.spelling)
            cell_type = guess.with_gaps() if cells.null_count else guess
            return cell_type, convert(chunk, cell_type, self.spelling)

        positions = self.selection.positions
        cell_types, chunks = zip(*parallel_map(settle, positions, threads, Loop()), strict=True)
        self.types = dict(zip(positions, cell_types, strict=True))
        types = {at: ColumnType.of(np.empty(0, each.dtype)) for at, each in self.types.items()}
        self.converter = Converter(self.selection, types)
        return dict(zip(positions, chunks, strict=True))
