"""The reader behind `read_jsonl`. Throughout, `at` is a position in the selection's keys."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from batcher._io.arrow import pa
from batcher._io.arrow.chunks import LEAVE_IT_OUT, Chunk, until_bad_row
from batcher._io.arrow.columns import LOAD_IT
from batcher._io.arrow.converter import Chunks, Converter, collect
from batcher._io.arrow.selection import Selection
from batcher._io.arrow.types import NESTED, ColumnType, merge_types, merged_type
from batcher._io.compression import check_compression
from batcher._io.files import File
from batcher._io.jsonl.parsing import Parsed, Parser
from batcher._io.jsonl.passages import cut_passages
from batcher._io.reader import INFERRED_ROWS, Reader, parsing_threads
from batcher._runtime.loop import Loop
from batcher._runtime.threads import parallel_map
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher.errors import DataError

INFERRED_BYTES = 32 << 20  # A stream whose rows are long stops short of INFERRED_ROWS at this size.


class JsonLinesReader(Reader):
    name = "read_jsonl"

    # `_settle_columns` sets these.
    names: list[str]  # These are the keys that some row has, selected or not.
    selection: Selection
    converter: Converter
    nested: dict[int, Any]  # This is the Arrow type of each column that is read as objects.

    def __init__(self, columns: Any, compression: str | None) -> None:
        self.columns, self.compression = columns, check_compression(compression)
        self.arguments = columns, compression

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        threads = parsing_threads(num_threads, files)
        chunks = self._settle_columns(list(self._parse(files, threads)), files[0])
        return Columns.of(self.converter.convert(chunks)).whole()

    def prepare(self, files: Iterable[File]) -> Columns:
        remaining = iter(files)
        first = next(remaining)
        passages, rows, size, is_cut_short = [], 0, 0, False
        for parsed in self._parse(chain([first], remaining), threads=0):
            passages.append(parsed)
            rows += parsed.rows
            size += sum(values.nbytes for values in parsed.columns.values())
            if is_cut_short := rows >= INFERRED_ROWS or size >= INFERRED_BYTES:
                break
        try:
            self._settle_columns(passages, first)
        except ValueError as error:
            if isinstance(error, DataError) or not is_cut_short:
                raise
            raise ValueError(f"{error}; if only later rows have it, {LOAD_IT}") from None
        return self.converter.no_rows()

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        for parsed in self._parse([file], parsing_threads(num_threads, [file])):
            self._check_no_new_column(parsed)
            run = self._run(parsed)
            for at, chunk in run.items():
                ours, theirs = self.converter.types[at], ColumnType.of(chunk.values)
                if not ours.accepts(theirs):
                    _common_type(ours, chunk)  # If this raises, a load would not help either.
                    raise _unforeseen(chunk, str(theirs))
            yield from until_bad_row(partial(self._convert_first, run), parsed.rows)

    def _convert_first(self, run: dict[int, Chunk], count: int) -> Any:
        first_rows = {at: chunk.holding(chunk.values[:count]) for at, chunk in run.items()}
        return self.converter.convert(self._alike(collect([first_rows], self.selection)))

    def _parse(self, files: Iterable[File], threads: int) -> Iterator[Parsed]:
        """Yield the passages that have rows. A bad line is raised after the rows before it."""
        passages = (each for file in files for each in cut_passages(self.chunks(file), file))
        first = next(passages)
        parser = Parser(first, self._place)
        for parsed in parallel_map(parser.parse, chain([first], passages), threads, Loop()):
            if parsed.rows:
                yield parsed
            if parsed.bad_line:
                raise DataError(parsed.bad_line)

    def _place(self, file: File, passage: int, row: int) -> str:
        """pyarrow does not keep the line of a row, so its passage is read again."""
        (found,) = islice(cut_passages(self.chunks(file), file), passage, passage + 1)
        ((line, _),) = islice(found.rows(), row, row + 1)
        return f"{file.path}: line {line}"

    def _settle_columns(self, passages: list[Parsed], first: File) -> Chunks:
        """Take the columns and their types from `passages`, which are emptied into the result."""
        if not passages:
            raise DataError(f"{first.path} is empty, so it has no columns")
        self.names = list(dict.fromkeys(name for parsed in passages for name in parsed.columns))

        def type_of(at: int) -> Any:
            name = self.names[at]
            return merged_type(each.columns[name].type for each in passages if name in each.columns)

        self.selection = Selection(self.columns, self.names, first.path, type_of=type_of)
        chunks = collect(map(self._run, passages), self.selection)
        passages.clear()
        types = {}
        for at, column in chunks.items():
            types[at] = ColumnType.of(column[0].values)
            for chunk in _first_of_each_type(column):
                types[at] = _common_type(types[at], chunk)
        self.nested = {
            at: merged_type(chunk.values.type for chunk in chunks[at])
            for at in types
            if types[at].content == NESTED
        }
        self.converter = Converter(self.selection, types)
        self.converter.observe(chunks)
        return self._alike(chunks)

    def _run(self, parsed: Parsed) -> dict[int, Chunk]:
        run = {}
        for at in self.selection.positions:
            column, path = self.selection.origins[at]
            run[at] = parsed.chunk(str(self.selection.keys[at]), self.names[column], path)
        return run

    def _alike(self, chunks: Chunks) -> Chunks:
        """Give each nested object the keys that the others have, wherever the file was cut."""
        for at, settled in self.nested.items():
            for i, chunk in enumerate(chunks[at]):
                # Objects that no one type holds exactly are left as they are.
                with suppress(pa.ArrowInvalid, pa.ArrowTypeError):
                    merged = merge_types(settled, chunk.values.type)
                    if merged != chunk.values.type:
                        chunks[at][i] = chunk.holding(pa.array(chunk.values.to_pylist(), merged))
        return chunks

    def _check_no_new_column(self, parsed: Parsed) -> None:
        if self.columns is None:
            for name in parsed.columns.keys() - set(self.names):
                chunk = parsed.chunk(name, name, ())
                if chunk.values.null_count < parsed.rows:
                    raise _unforeseen(chunk, "a value")


def _first_of_each_type(chunks: list[Chunk]) -> Iterable[Chunk]:
    firsts: dict[Any, Chunk] = {}
    for chunk in chunks:
        firsts.setdefault(chunk.values.type, chunk)
    return firsts.values()


def _common_type(ours: ColumnType, chunk: Chunk) -> ColumnType:
    theirs = ColumnType.of(chunk.values)
    if (common := ours.common(theirs)) is None:
        problem = f"{theirs}, but {ours} before; give the column one type, or {LEAVE_IT_OUT}"
        raise chunk.error(chunk.first_value(), problem)
    return common


def _unforeseen(chunk: Chunk, what: str) -> DataError:
    problem = f"{what}, of which the start of the stream gave no sign; {LOAD_IT}, or {LEAVE_IT_OUT}"
    return chunk.error(chunk.first_value(), problem)
