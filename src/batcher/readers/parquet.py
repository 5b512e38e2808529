"""Parquet files."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any

import numpy as np

from batcher.arrays import object_array
from batcher.errors import DataError
from batcher.ragged import Ragged, offsets_of
from batcher.readers.arrow import pa, pc
from batcher.readers.base import Reader
from batcher.readers.files import CHUNK_BYTES, File
from batcher.readers.selection import Selection, check_same_columns
from batcher.tables.base import Block
from batcher.tables.columnar import Columns, concatenate

BATCH_BYTES = 4 << 20
BATCH_ROWS = 1 << 16
# A stream looks for nulls in the statistics of this many files, and in its first rows.
SURVEYED_FILES = 64
LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


class ParquetReader(Reader):
    name = "read_parquet"

    def __init__(self, columns: Any) -> None:
        self.columns, self.arguments = columns, (columns,)

    def _settle(self, files: Sequence[File]) -> None:
        self.first = files[0]
        self.schema = _schema_of(self.first)
        self.selection = Selection(self.columns, self.schema.names, self.first.path)
        self.names = {at: self.schema.names[at] for at in self.selection.positions}
        self.nullable: set[int] = set()  # the integer and bool columns that become float64
        # A column that holds nothing but nulls has no type, and takes that of a later file's.
        later = map(_schema_of, files[1:])
        while (untyped := self._untyped()) and (schema := next(later, None)):
            self.nullable |= untyped
            for at in untyped:
                if self.names[at] in schema.names:
                    self.schema = self.schema.set(at, schema.field(self.names[at]))

    def _untyped(self) -> set[int]:
        return {at for at in self.names if self.schema.field(at).type == pa.null()}

    def _batches(self, file: File, use_threads: bool = False) -> Iterator[dict[int, Any]]:
        with _open(file) as parquet:
            self._check_schema(file, parquet.schema_arrow)
            groups = map(parquet.metadata.row_group, range(parquet.metadata.num_row_groups))
            row_bytes = max([g.total_byte_size // max(1, g.num_rows) for g in groups], default=0)
            rows = min(BATCH_BYTES // (row_bytes + 1) + 1, BATCH_ROWS)
            names = list(self.names.values())
            for batch in parquet.iter_batches(rows, columns=names, use_threads=use_threads):
                yield {at: self._typed(batch.column(name), at) for at, name in self.names.items()}

    def _typed(self, array: Any, at: int) -> Any:
        return (
            pa.nulls(len(array), self.schema.field(at).type) if array.type == pa.null() else array
        )

    def _check_schema(self, file: File, schema: Any) -> None:
        check_same_columns(
            file.path, sorted(schema.names), self.first.path, sorted(self.schema.names)
        )
        for name in self.names.values():
            if schema.names.count(name) > 1:
                raise DataError(f"{file.path}: several columns are named {name!r}")
            ours, theirs = map(_declared, (self.schema.field(name), schema.field(name)))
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
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise DataError(
                    f"{file.path}: column {self.names[at]!r} is {array.type}, which numpy cannot "
                    f"hold ({error}); leave it out of `columns`"
                ) from None
            except ValueError as error:
                raise DataError(f"{file.path}: column {self.names[at]!r} {error}") from None
        return self.selection.build(arrays)

    def _no_rows(self) -> Columns:
        empty = {at: pa.nulls(0, self.schema.field(at).type) for at in self.names}
        return Columns.of(self._data(empty, self.first))

    def prepare(self, files: Iterable[File]) -> Columns:
        files = list(islice(files, SURVEYED_FILES))
        self._settle(files)
        self._note_nulls(islice(chain.from_iterable(map(self._batches, files)), 1))
        with_nulls = set(chain.from_iterable(map(_columns_with_nulls, files)))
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


@contextmanager
def _open(file: File) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    file.check()
    with pa.OSFile(file.path) as stream:
        try:
            yield ParquetFile(
                stream, buffer_size=CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True
            )
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            if type(error) is pa.ArrowException:  # not about the content: no thread would start
                raise
            raise DataError(f"{file.path} is damaged, or is not Parquet: {error}") from None


def _schema_of(file: File) -> Any:
    with _open(file) as parquet:
        return parquet.schema_arrow


def _columns_with_nulls(file: File) -> set[str]:
    with _open(file) as parquet:
        groups = map(parquet.metadata.row_group, range(parquet.metadata.num_row_groups))
        chunks = (group.column(i) for group in groups for i in range(group.num_columns))
        return {
            each.path_in_schema for each in chunks if each.statistics and each.statistics.null_count
        }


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
