"""The reader behind `read_parquet`. Throughout, `at` is a position in the selection's keys."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from batcher._columns.column import Column
from batcher._io.arrow import pa
from batcher._io.arrow.chunks import LEAVE_IT_OUT, Chunk
from batcher._io.arrow.converter import Chunks, Converter
from batcher._io.arrow.loading import load_leaves
from batcher._io.arrow.selection import (
    UNNAMED_INDEX,
    Pick,
    Selection,
    check_same_columns,
    positions_of,
)
from batcher._io.arrow.types import ColumnType, check_axes, merged_type
from batcher._io.files import File
from batcher._io.finding import for_each
from batcher._io.parquet.file import CheckedFile
from batcher._io.parquet.filters import Filters
from batcher._io.parquet.footers import KEPT_FOOTERS, Footers, unless_damaged
from batcher._io.parquet.partitions import Partitions
from batcher._io.parquet.sizes import RowGroup
from batcher._io.parquet.times import INT96_UNITS
from batcher._io.reader import Reader, parsing_threads
from batcher._runtime.loop import Loop
from batcher._runtime.runs import in_lists
from batcher._runtime.threads import parallel_map
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher.errors import DataError

# A stream chooses its dtypes by the footers of its files. Of a `Dataset` of paths, which may never
# end, it takes this many.
SURVEYED_FILES = 64
# Decoding takes a few megabytes for each column, so long files are loaded in groups of columns.
# Our threads share the groups out, and pyarrow's help with one that has more than a few columns.
LONG_FILE_ROWS, MOST_GROUPS, FEW_COLUMNS = 50_000, 12, 4


class ParquetReader(Reader):
    name = "read_parquet"

    # `_settle_columns` sets these. They hold for every file.
    first: File
    schemas: dict[File, Any]
    stored: list[str]  # These are the columns of the first file, selected or not.
    partitions: Partitions
    selection: Selection
    converter: Converter

    def __init__(
        self, columns: Any, int96_unit: str = "ns", filters: Any = None, folders: Sequence[str] = ()
    ) -> None:
        if not isinstance(int96_unit, str) or int96_unit not in INT96_UNITS:
            raise ValueError(f"int96_unit must be one of {INT96_UNITS}, got {describe(int96_unit)}")
        self.columns, self.folders = columns, folders
        self.filters = None if filters is None else Filters(filters)
        self.arguments = columns, int96_unit, filters, folders
        self.footers = Footers(int96_unit)

    def settings(self) -> dict[str, Any]:
        return {"filters": self.filters.digest} if self.filters else {}

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        self.settle_types(files)
        rows = sum(for_each(self._count, files))

        def load_group(leaves: Sequence[Pick]) -> list[Column]:
            positions = positions_of(leaves)
            use_threads = num_threads != 0 and len(positions) > FEW_COLUMNS

            def runs() -> Iterator[Chunks]:
                return (run for file in files for run in self._runs(file, positions, use_threads))

            return load_leaves(self.converter, leaves, runs, rows)

        leaves = self.selection.leaves
        is_long = rows > LONG_FILE_ROWS * len(files)
        size = -(-len(leaves) // MOST_GROUPS) if is_long else len(leaves)
        groups = [leaves[start : start + size] for start in range(0, len(leaves), size)]
        threads = parsing_threads(num_threads, files) if len(groups) > 1 else 0
        columns = list(chain.from_iterable(parallel_map(load_group, groups, threads, Loop())))
        pa.default_memory_pool().release_unused()
        return Columns(self.selection.tree, columns).whole()

    def prepare(self, files: Iterable[File]) -> Columns:
        files = files if isinstance(files, Sequence) else list(islice(files, SURVEYED_FILES))
        self._settle_columns(files)
        runs = chain.from_iterable(self._runs(file, self.selection.positions) for file in files)
        self.converter.observe(next(runs, {}))
        del runs  # This closes its file.
        unless_damaged(self._note_nulls, files)
        return self.converter.no_rows()

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        for run in self._runs(file, self.selection.positions):
            yield self.converter.convert(run)

    # The columns and their types

    def settle_types(self, files: Sequence[File]) -> None:
        """Settle the columns and their dtypes, as far as the footers of all `files` tell."""
        self._settle_columns(files)
        for_each(self._note_nulls, files)

    def _settle_columns(self, files: Sequence[File]) -> None:
        self.first = files[0]
        self.schemas = schemas = self._read_schemas(files)
        first = schemas[self.first]
        self.stored = [
            name
            for name in first.names
            if _is_data(name) or all(name in schema.names for schema in schemas.values())
        ]
        self.partitions = Partitions(files, self.folders)
        keys = [key for key in self.partitions.types if key not in self.stored]
        shown = [key for key in self.partitions.shown if key in keys]
        hidden = [key for key in keys if key not in shown]
        names = [*self.stored, *shown, *hidden]
        known = [*self.stored, *self.partitions.types]
        self._filtered = self.filters.names_among(known) if self.filters else []

        self.selection = Selection(
            self.columns,
            [*self.stored, *shown],
            self.first.path,
            hidden,
            type_of=lambda at: self._arrow_type(names[at]),
        )
        types = self._types_in(self.first, first)
        for file, schema in islice(schemas.items(), 1, None):
            with suppress(DataError):  # It is raised again when the file is read.
                types = self._common_types(types, file, schema)
        self.converter = Converter(self.selection, types)

    def _read_schemas(self, files: Sequence[File]) -> dict[File, Any]:
        """The schema of the first file, and of each that differs from the one before."""

        def schema_of(file: File) -> Any:
            with self.footers.open(file) as parquet:
                return parquet.schema

        latest = schema_of(files[0])
        schemas = {files[0]: latest}
        for some in in_lists(files[1:], KEPT_FOOTERS):
            for file, schema in zip(some, unless_damaged(schema_of, some), strict=True):
                if schema is not None and schema != latest:
                    latest = schemas[file] = schema
        return schemas

    def _arrow_type(self, name: str) -> Any:
        """The type of a column, with the fields that it has in any file."""
        fields = (field for schema in self.schemas.values() for field in schema)
        return merged_type(field.type for field in fields if field.name == name)

    def _origin(self, at: int) -> tuple[str, tuple[str, ...]]:
        """The name of the column or partition key that `at` comes from, and its path in that."""
        column, path = self.selection.origins[at]
        return str(self.selection.keys[column]), path

    def _types_in(self, file: File, schema: Any) -> dict[int, ColumnType]:
        """The type that a file gives each selected column."""
        counts = Counter(schema.names)
        ours = set(self.stored)
        theirs = {name for name in counts if _is_data(name) or name in ours}
        if self.columns is not None:  # Only the selected columns have to be in every file.
            ours &= {self._origin(at)[0] for at in self.selection.positions}
            theirs &= ours
        check_same_columns(file.path, sorted(theirs), self.first.path, sorted(ours))
        types = {}
        for at in self.selection.positions:
            name, path = self._origin(at)
            if counts[name] > 1:
                raise DataError(f"{file.path}: several columns are named {name!r}")
            if name not in ours:
                types[at] = ColumnType.of(pa.nulls(0, self.partitions.types[name]))
                continue
            field = schema.field(name)
            values = Chunk(pa.nulls(0, field.type), name, str).field(path).values
            check_axes(values.type, name, file.path)
            parameters = (field.metadata or {}).get(b"ARROW:extension:metadata", b"")
            types[at] = ColumnType.of(values, parameters.decode(errors="replace"))
        return types

    def _common_types(
        self, types: dict[int, ColumnType], file: File, schema: Any
    ) -> dict[int, ColumnType]:
        common = {}
        for at, theirs in self._types_in(file, schema).items():
            if (both := types[at].common(theirs)) is None:
                raise self._clash(file, at, theirs, types[at])
            common[at] = both
        return common

    def _clash(self, file: File, at: int, theirs: ColumnType, ours: ColumnType) -> DataError:
        return DataError(
            f"{file.path}: column {self.selection.keys[at]!r} holds {theirs}, but {ours} in the "
            f"files from {self.first.path} on; store it in one type, or {LEAVE_IT_OUT}"
        )

    def _note_nulls(self, file: File) -> None:
        """Find the integers and bools that have nulls in `file`, by its footer if that will do."""
        types = self.converter.types
        keys = {at: str(self.selection.keys[at]) for at in types if not types[at].holds_nulls}
        if not keys:
            return
        with self.footers.open(file) as parquet:
            with_nulls = parquet.columns_with_nulls(set(keys.values()))
            in_file = self._types_in(file, parquet.schema) if parquet.footer.num_rows else {}
        found = {at for at, key in keys.items() if key in with_nulls}
        found |= {at for at in keys.keys() & in_file.keys() if self._is_all_null(file, at, in_file)}
        if self.filters and found:  # The rows that have the nulls may all be left out.
            for run in self._runs(file, found):
                self.converter.observe(run)
                if all(types[at].holds_nulls for at in found):
                    break
        else:
            for at in found:
                self.converter.allow_nulls(at)

    def _is_all_null(self, file: File, at: int, in_file: dict[int, ColumnType]) -> bool:
        name, _ = self._origin(at)
        if name not in self.stored:
            return not self.partitions.value(file, name).is_valid
        return in_file[at].content == "nulls" and not self.converter.types[at].is_list

    # The rows

    def _count(self, file: File) -> int:
        """The rows that pass the filters. A footer that contradicts itself is not believed."""
        with self.footers.open(file) as parquet:
            footer = parquet.footer
            rows = [footer.row_group(n).num_rows for n in range(footer.num_row_groups)]
        is_believed = sum(rows) == footer.num_rows and min(rows, default=0) >= 0
        if is_believed and not self.filters:
            return int(footer.num_rows)
        return sum(map(len, self._tables(file, [] if is_believed else list(self.stored), False)))

    def row_groups(self, file: File) -> list[RowGroup]:
        """The row groups that have rows which pass the filters, each with the number of those."""
        names = [self._origin(at)[0] for at in self.selection.positions]
        with self.footers.open(file) as parquet:
            stored, _, numbers = self._plan(parquet, names)
            groups = [parquet.listed_group(stored, number) for number in numbers]
        if any(group.rows < 0 for group in groups):
            raise DataError(f"{file.path} has a damaged footer; write or copy the file again")
        groups = [group for group in groups if group.rows]
        if self.filters:
            counts = (sum(map(len, self._tables(file, [], False, each.number))) for each in groups)
            groups = [each._replace(rows=n) for each, n in zip(groups, counts, strict=True) if n]
        return groups

    def read_group(self, file: File, number: int, first_row: int, positions: list[int]) -> Chunks:
        """The rows of one row group that pass the filters. `first_row` others come before them."""
        runs = list(self._runs(file, positions, False, number, first_row))
        return {at: [chunk for run in runs for chunk in run[at]] for at in positions}

    def _runs(
        self,
        file: File,
        positions: Collection[int],
        use_threads: bool = False,
        group: int | None = None,
        first_row: int = 0,
    ) -> Iterator[Chunks]:
        """Yield the rows that pass the filters, as a chunk of each column in `positions`."""
        passing = " of those that pass `filters`" if self.filters else ""

        def place(row: int) -> str:
            return f"{file.path}: row {row}{passing}"

        origins = {at: self._origin(at) for at in positions}
        for table in self._tables(file, [name for name, _ in origins.values()], use_threads, group):
            for batch in filter(len, table.to_batches()):
                arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
                yield {
                    at: [Chunk(arrays[name], self.selection.keys[at], place, first_row).field(path)]
                    for at, (name, path) in origins.items()
                }
                first_row += len(batch)

    def _tables(
        self, file: File, names: list[str], use_threads: bool, group: int | None = None
    ) -> Iterator[Any]:
        """Yield the columns and partition keys `names` of a file or one group, as Arrow tables."""
        with self.footers.open(file) as parquet:
            stored, keys, groups = self._plan(parquet, names)
            if group is None:
                # pyarrow's own threads must not call into Python, as they would for a remote file.
                batches = parquet.batches(stored, groups, use_threads and not file.is_remote)
            else:
                batches = iter(parquet.whole_group(stored, group))
            for batch in batches:
                table = _with_keys(pa.Table.from_batches([batch]), keys)
                if self.filters:
                    table = self.filters.apply(self._typed(table, self._filtered), file.path)
                yield table

    def _plan(
        self, parquet: CheckedFile, names: list[str]
    ) -> tuple[Collection[str], dict[str, Any], Iterator[int]]:
        """What `names` and the filters need of a file: its columns, its keys and its row groups."""
        file = parquet.file
        if not parquet.schema.equals(self.schemas[self.first], check_metadata=True):
            self._check_types(file, parquet.schema)
        in_file, needed = set(self.stored), [*names, *self._filtered]
        stored = dict.fromkeys(name for name in needed if name in in_file)
        keys = {key: self.partitions.value(file, key) for key in needed if key not in in_file}
        return stored, keys, self._possible_groups(parquet, keys)

    def _possible_groups(self, parquet: CheckedFile, keys: dict[str, Any]) -> Iterator[int]:
        if not self.filters:
            yield from range(parquet.footer.num_row_groups)
            return
        empty = self._typed(parquet.schema.empty_table(), self._filtered)
        self.filters.apply(_with_keys(empty, keys), parquet.file.path)
        yield from self.filters.row_groups(parquet.footer, empty.schema, keys)

    def _check_types(self, file: File, schema: Any) -> None:
        for at, theirs in self._types_in(file, schema).items():
            if not self.converter.types[at].accepts(theirs):
                raise self._clash(file, at, theirs, self.converter.types[at])

    def _typed(self, table: Any, names: Collection[str]) -> Any:
        """Give a type to those of `names` that hold only nulls, so that filters apply to them."""
        for at, field in enumerate(table.schema):
            if field.name in names and pa.types.is_null(field.type):
                nulls = pa.nulls(len(table), self._arrow_type(field.name))
                table = table.set_column(at, field.name, nulls)
        return table


def _is_data(name: str) -> bool:
    return not name.startswith(UNNAMED_INDEX)


def _with_keys(table: Any, keys: dict[str, Any]) -> Any:
    for key, value in keys.items():
        column = pa.repeat(value, len(table))
        is_text = column.type == pa.string()
        table = table.append_column(key, column.dictionary_encode() if is_text else column)
    return table
