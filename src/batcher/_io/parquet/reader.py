"""The reader behind `read_parquet`.

Throughout, `at` is the position of a column in the first file, and a batch is some rows of a file,
as a dict from those positions to Arrow arrays.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from batcher._io.arrow import pa
from batcher._io.files import File
from batcher._io.parquet.columns import ColumnType, convert, has_nulls
from batcher._io.parquet.file import open_parquet
from batcher._io.parquet.times import INT96_UNITS
from batcher._io.reader import Reader
from batcher._io.selection import Selection, check_same_columns
from batcher._tables.columnar import Columns, concatenate
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher.errors import DataError

# A stream must choose its dtypes before it has seen every row. It looks for nulls in its first
# batch, and in the statistics of this many files.
SURVEYED_FILES = 64


class ParquetReader(Reader):
    name = "read_parquet"

    # `_settle_columns` takes these from the first file. They hold for every file.
    first: File
    keys: list[str]  # These are the names of all columns, selected or not.
    selection: Selection
    names: dict[int, str]
    fields: dict[int, Any]
    nullable: set[int]  # These columns have nulls, so their integers or bools become float64.

    def __init__(self, columns: Any, int96_unit: str = "ns") -> None:
        if not isinstance(int96_unit, str) or int96_unit not in INT96_UNITS:
            raise ValueError(f"int96_unit must be one of {INT96_UNITS}, got {describe(int96_unit)}")
        self.columns = columns
        self.int96_unit = int96_unit
        self.arguments = columns, int96_unit

    def _schema_of(self, file: File) -> Any:
        with open_parquet(file, self.int96_unit) as parquet:
            return parquet.schema

    def _settle_columns(self, files: Sequence[File]) -> None:
        self.first = files[0]
        schema = self._schema_of(self.first)
        self.keys = schema.names
        self.selection = Selection(self.columns, self.keys, self.first.path)
        self.names = {at: self.keys[at] for at in self.selection.positions}
        self.fields = {at: schema.field(at) for at in self.names}
        self.nullable = set()
        self._take_missing_types(files[1:])

    def _take_missing_types(self, later_files: Sequence[File]) -> None:
        """A column that holds only nulls has no type, so it takes its type from a later file."""
        schemas = map(self._schema_of, later_files)
        while (untyped := self._untyped()) and (schema := next(schemas, None)):
            self.nullable |= untyped
            by_name = {field.name: field for field in schema}
            for at in untyped:
                self.fields[at] = by_name.get(self.names[at], self.fields[at])

    def _untyped(self) -> set[int]:
        return {at for at, field in self.fields.items() if field.type == pa.null()}

    def _batches(self, file: File, use_threads: bool = False) -> Iterator[dict[int, Any]]:
        with open_parquet(file, self.int96_unit) as parquet:
            self._check_schema(file, parquet.schema)
            for batch in parquet.batches(dict.fromkeys(self.names.values()), use_threads):
                yield {at: self._typed(batch[name], at) for at, name in self.names.items()}

    def _typed(self, array: Any, at: int) -> Any:
        """Give the column's type to an array from a file that holds only nulls in it."""
        return pa.nulls(len(array), self.fields[at].type) if array.type == pa.null() else array

    def _check_schema(self, file: File, schema: Any) -> None:
        check_same_columns(file.path, sorted(schema.names), self.first.path, sorted(self.keys))
        counts = Counter(schema.names)
        for at, name in self.names.items():
            if counts[name] > 1:
                raise DataError(f"{file.path}: several columns are named {name!r}")
            ours = ColumnType.of(self.fields[at])
            theirs = ColumnType.of(schema.field(name))
            if not ours.accepts(theirs):
                raise DataError(
                    f"{file.path}: column {name!r} is {theirs}, but {ours} in {self.first.path}"
                )
            axes = getattr(theirs.arrow_type, "permutation", None) or []
            if axes != sorted(axes):
                raise DataError(
                    f"{file.path}: column {name!r} holds tensors whose axes are stored in the "
                    f"order {axes}; write them from `array.copy()`, which is in C order"
                )

    def _note_nulls(self, batches: Iterable[dict[int, Any]]) -> None:
        self.nullable |= {at for batch in batches for at in batch if has_nulls(batch[at])}

    def _data(self, batch: dict[int, Any], file: File) -> Any:
        """Convert a batch to numpy, and nest it as `columns` asks."""
        arrays = {}
        for at, array in batch.items():
            try:
                arrays[at] = convert(array, at in self.nullable)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OverflowError) as error:
                raise DataError(
                    f"{file.path}: column {self.names[at]!r} is {array.type}, which numpy cannot "
                    f"hold ({error}); leave it out of `columns`"
                ) from None
            except ValueError as error:
                raise DataError(f"{file.path}: column {self.names[at]!r} {error}") from None
        return self.selection.build(arrays)

    def _no_rows(self) -> Columns:
        empty = {at: pa.nulls(0, field.type) for at, field in self.fields.items()}
        return Columns.of(self._data(empty, self.first))

    def prepare(self, files: Iterable[File]) -> Columns:
        files = list(islice(files, SURVEYED_FILES))
        self._settle_columns(files)
        # No name holds this iterator, so its file is closed as soon as the first batch is seen.
        self._note_nulls(islice(chain.from_iterable(map(self._batches, files)), 1))
        for file in files:
            with open_parquet(file, self.int96_unit) as parquet:
                with_nulls = parquet.columns_with_nulls(set(self.names.values()))
            self.nullable |= {at for at, name in self.names.items() if name in with_nulls}
        return self._no_rows()

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        return (self._data(batch, file) for batch in self._batches(file))

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        self._settle_columns(files)
        use_threads = num_threads != 0
        batches = [(batch, file) for file in files for batch in self._batches(file, use_threads)]
        self._note_nulls(batch for batch, _ in batches)
        empty = self._no_rows()
        return concatenate(empty, [self._data(batch, file) for batch, file in batches]).whole()
