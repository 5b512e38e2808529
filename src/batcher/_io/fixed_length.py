"""Records of one size."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column
from batcher._columns.dense import DenseColumn, PickedColumn
from batcher._columns.scaling import Scaling
from batcher._core import LARGEST_RECORD, Ranges
from batcher._io.compression import check_compression
from batcher._io.files import File, map_files
from batcher._io.reader import Reader
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import integer, optional_integer
from batcher._values.structure import flatten
from batcher.errors import DataError


class FixedLengthReader(Reader):
    name = "read_fixed_length"

    def __init__(
        self,
        record_bytes: int | None,
        dtype: Any,
        header_bytes: int,
        footer_bytes: int,
        hop_bytes: int | None,
        compression: str | None,
    ) -> None:
        self.dtype = dtype = np.dtype(dtype)
        if dtype.hasobject or not dtype.itemsize:
            raise TypeError(f"dtype must be plain bytes of a known size, got {dtype}")
        size = dtype.itemsize if record_bytes is None else record_bytes
        self.size = integer("record_bytes", size, 1, LARGEST_RECORD)
        if self.size % dtype.itemsize:
            raise ValueError(
                f"record_bytes must be a multiple of the {dtype.itemsize} bytes of {dtype}, "
                f"got {self.size}"
            )
        self.header = integer("header_bytes", header_bytes)
        self.footer = integer("footer_bytes", footer_bytes, 0, LARGEST_RECORD)
        self.hop_bytes = optional_integer("hop_bytes", hop_bytes)
        self.hop = self.hop_bytes or self.size
        self.compression = check_compression(compression)
        self.arguments = self.size, dtype, self.header, self.footer, self.hop_bytes, compression

    def settings(self) -> dict[str, Any]:
        options = {"header_bytes": self.header, "footer_bytes": self.footer}
        options["hop_bytes"] = 0 if self.hop == self.size else self.hop
        return {"record_bytes": self.size} | {name: n for name, n in options.items() if n}

    def _view(self, data: Any, start: int, count: int, stride: int) -> Any:
        """`count` records in `data`, as an array or as dicts of them."""
        items = self.size // self.dtype.itemsize
        records = np.ndarray(
            (count, items), self.dtype, data, start if count else 0, (stride, self.dtype.itemsize)
        )
        return _fields(records if items > 1 else records[:, 0])

    def _native(self, data: Any) -> Any:
        tree, arrays = flatten(data)
        return tree.build(each.astype(each.dtype.newbyteorder("="), copy=False) for each in arrays)

    def _fitting(self, room: int) -> int:
        """The number of whole records that fit in `room` bytes."""
        return max(0, (room - self.size) // self.hop + 1)

    def _count(self, file: File, size: int) -> int:
        """The number of records in a file of `size` bytes. An impossible size is an error."""
        body = size - self.header - self.footer
        if body < 0:
            raise DataError(
                f"{file.path} has {size} bytes, fewer than header_bytes and footer_bytes together"
            )
        if not self.hop_bytes and (rest := body % self.size):
            raise DataError(
                f"{file.path}: the record at byte {size - self.footer - rest} has only {rest} of "
                f"its {self.size} bytes; the file is truncated, or record_bytes, header_bytes or "
                "footer_bytes is wrong"
            )
        return self._fitting(body)

    def prepare(self, files: Iterable[File]) -> Columns:
        return Columns.of(self._native(self._view(bytes(1), 0, 0, 0)))

    def stream(self, file: File, num_threads: int | None = 0) -> Iterator[Any]:
        # `record` is the offset of the next record, and `size` is the number of bytes read so far.
        # `held` has the bytes between the two.
        held: list[bytes] = []
        record, size = self.header, 0
        for chunk in self.chunks(file):
            held.append(chunk[max(0, record - size) :])
            size += len(chunk)
            if count := self._fitting(size - self.footer - record):
                data = b"".join(held)
                yield self._native(self._view(data, 0, count, self.hop))
                held, record = [data[count * self.hop :]], record + count * self.hop
        self._count(file, size)

    def load(self, files: Sequence[File], num_threads: int | None) -> Block:
        if not self.can_map(files):
            return super().load(files, num_threads)
        counts = [self._count(file, file.size) for file in files]
        data, starts = map_files(files)
        if len(files) == 1 or not any(counts):
            tree, arrays = flatten(self._view(data, self.header, counts[0], self.hop))
            columns: list[Column] = list(map(DenseColumn, arrays))
        else:
            # One view has a record at every `unit` bytes of the files, and `real` picks the true
            # ones.
            unit = math.gcd(self.hop, self.header, *starts)
            real = Ranges([(at + self.header) // unit for at in starts], counts, self.hop // unit)
            tree, arrays = flatten(self._view(data, 0, real.limit, unit))
            columns = [PickedColumn(DenseColumn(array), real) for array in arrays]
        return Columns(tree, list(map(_in_native_order, columns))).whole()


def _fields(array: NDArray[Any]) -> Any:
    names = array.dtype.names
    return array if names is None else {name: _fields(array[name]) for name in names}


def _in_native_order(column: Column) -> Column:
    dtype = column.spec.dtype
    return column if dtype.isnative else column.cast(Scaling.exact(dtype.newbyteorder("=")))
