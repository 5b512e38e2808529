"""Parquet files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from batcher._io.arrow import pa, pc
from batcher._io.files import File
from batcher._io.parquet.file import open_parquet
from batcher._io.parquet.times import INT96_UNITS
from batcher._io.reader import Reader
from batcher._io.selection import Selection, check_same_columns
from batcher._tables.columnar import Columns, concatenate
from batcher._tables.table import Block
from batcher._values.arguments import describe
from batcher._values.arrays import object_array
from batcher.errors import DataError
from batcher.ragged import Ragged, offsets_of

# A stream looks for nulls in the statistics of this many files, and in its first rows.
SURVEYED_FILES = 64
LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


class ParquetReader(Reader):
    name = "read_parquet"

    def __init__(self, columns: Any, int96_unit: str = "ns") -> None:
        if not isinstance(int96_unit, str) or int96_unit not in INT96_UNITS:
            raise ValueError(f"int96_unit must be one of {INT96_UNITS}, got {describe(int96_unit)}")
        self.columns, self.int96_unit = self.arguments = columns, int96_unit

    def _schema_of(self, file: File) -> Any:
        with open_parquet(file, self.int96_unit) as parquet:
            return parquet.schema

    def _settle(self, files: Sequence[File]) -> None:
        self.first = files[0]
        schema = self._schema_of(self.first)
        self.keys = schema.names
        self.selection = Selection(self.columns, self.keys, self.first.path)
        self.names = {at: self.keys[at] for at in self.selection.positions}
        self.fields = {at: schema.field(at) for at in self.names}
        self.nullable: set[int] = set()  # the integer and bool columns that become float64
        # A column that holds nothing but nulls has no type, and takes that of a later file's.
        later = map(self._schema_of, files[1:])
        while (untyped := self._untyped()) and (schema := next(later, None)):
            self.nullable |= untyped
            fields = {field.name: field for field in schema}
            self.fields |= {
                at: fields[self.names[at]] for at in untyped if self.names[at] in fields
            }

    def _untyped(self) -> set[int]:
        return {at for at, field in self.fields.items() if field.type == pa.null()}

    def _batches(self, file: File, use_threads: bool = False) -> Iterator[dict[int, Any]]:
        with open_parquet(file, self.int96_unit) as parquet:
            self._check_schema(file, parquet.schema)
            for block in parquet.blocks(dict.fromkeys(self.names.values()), use_threads):
                yield {at: self._typed(block[name], at) for at, name in self.names.items()}

    def _typed(self, array: Any, at: int) -> Any:
        return pa.nulls(len(array), self.fields[at].type) if array.type == pa.null() else array

    def _check_schema(self, file: File, schema: Any) -> None:
        check_same_columns(file.path, sorted(schema.names), self.first.path, sorted(self.keys))
        counts = Counter(schema.names)
        for at, name in self.names.items():
            if counts[name] > 1:
                raise DataError(f"{file.path}: several columns are named {name!r}")
            ours, theirs = map(_declared, (self.fields[at], schema.field(name)))
            if theirs not in (ours, (pa.null(), "")) and _meaning(*ours) != _meaning(*theirs):
                raise DataError(
                    f"{file.path}: column {name!r} is {theirs[0]}{theirs[1]}, but "
                    f"{ours[0]}{ours[1]} in {self.first.path}"
                )
            axes = getattr(theirs[0], "permutation", None) or []
            if axes != sorted(axes):
                raise DataError(
                    f"{file.path}: column {name!r} holds tensors whose axes are stored in the "
                    f"order {axes}; write them from `array.copy()`, which is in C order"
                )

    def _note_nulls(self, batches: Iterable[dict[int, Any]]) -> None:
        self.nullable |= {at for batch in batches for at in batch if _items(batch[at]).null_count}

    def _data(self, batch: dict[int, Any], file: File) -> Any:
        arrays = {}
        for at, array in batch.items():
            try:
                arrays[at] = _convert(array, at in self.nullable)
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
        self._settle(files)
        self._note_nulls(islice(chain.from_iterable(map(self._batches, files)), 1))
        for file in files:
            with open_parquet(file, self.int96_unit) as parquet:
                with_nulls = parquet.columns_with_nulls(set(self.names.values()))
            self.nullable |= {at for at, name in self.names.items() if name in with_nulls}
        return self._no_rows()

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        return (self._data(batch, file) for batch in self._batches(file))

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        self._settle(files)
        batches = [
            (batch, file) for file in files for batch in self._batches(file, num_threads != 0)
        ]
        self._note_nulls(batch for batch, _ in batches)
        return concatenate(self._no_rows(), [self._data(*each) for each in batches]).whole()


def _stored(array: Any) -> Any:
    """An extension type, such as JSON or a tensor, is read as the type that holds it."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _is_list(array: Any) -> bool:
    return isinstance(_stored(array).type, LISTS)


def _items(array: Any) -> Any:
    """The values of a column, or of its lists."""
    items = _stored(_stored(array).flatten() if _is_list(array) else array)
    return items.dictionary_decode() if pa.types.is_dictionary(items.type) else items


def _blank(arrow_type: Any) -> str | bytes | None:
    name = str(arrow_type)
    if pa.types.is_nested(arrow_type):
        return None
    return "" if "string" in name else b"" if "binary" in name else None


def _declared(field: Any) -> tuple[Any, str]:
    """A column's type, and the parameters of an extension that pyarrow has not been told of."""
    parameters = (field.metadata or {}).get(b"ARROW:extension:metadata", b"")
    return field.type, parameters.decode(errors="replace")


def _meaning(arrow_type: Any, parameters: str) -> tuple[Any, ...]:
    """What files must agree on. `string` and `large_string` are the same, but not two periods."""
    array = pa.nulls(0, arrow_type)
    items = _items(array)
    kind, blank = items.type, _blank(items.type)
    outer_and_inner = arrow_type, getattr(arrow_type, "value_type", None)
    extensions = [each for each in outer_and_inner if isinstance(each, pa.BaseExtensionType)]
    objects = blank, pa.types.is_nested(kind), pa.types.is_decimal(kind)
    dtype = _convert_items(items, False).dtype
    return _is_list(array), dtype, objects, blank is None and (extensions, parameters)


def _convert(array: Any, nullable: bool) -> Any:
    values = _convert_items(_items(array), nullable)
    if not _is_list(array):
        return values
    lengths = pc.list_value_length(_stored(array)).fill_null(0)
    return Ragged(values, offsets_of(lengths.to_numpy()))


def _convert_items(items: Any, nullable: bool) -> Any:
    kind = items.type
    if pa.types.is_null(kind):
        return np.full(len(items), np.nan)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        if items.null_count and not nullable:
            raise ValueError(
                "has nulls that the start of the stream gave no sign of; pass stream=False"
            )
        try:
            items = items.cast(pa.float64()) if nullable else items
        except pa.ArrowInvalid:
            raise ValueError("has nulls, and integers too large for float64 to keep") from None
    if pa.types.is_nested(kind):
        return object_array(items.to_pylist())
    values = items.to_numpy(zero_copy_only=False)
    if items.null_count and (blank := _blank(kind)) is not None:
        values[items.is_null().to_numpy(zero_copy_only=False)] = blank
    return values
