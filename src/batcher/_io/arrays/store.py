"""Anything with a shape, a dtype and slices, as a store."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from numbers import Integral
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import ChunkedColumn
from batcher._columns.kinds import as_column
from batcher._core import Cuts, Ranges, Span
from batcher._io.urls import Options, cleaned
from batcher._tables.columnar import Columns
from batcher._tables.concatenated import concatenated
from batcher._tables.store import Chunking, Store
from batcher._tables.table import Table
from batcher._values.arguments import describe
from batcher._values.structure import LEAF
from batcher.errors import DataError

# An array that has no chunks is cut into some of this size. They may be the blocks of a shuffle, so
# it may never change.
PLAIN_CHUNK_BYTES = 1 << 18
# Under a block shuffle it is read a block at a time, unless that has more bytes than this.
LARGEST_PLAIN_READ = 1 << 22
# The attributes of arrays, or the keys of xarray's `encoding`, that name a compression.
COMPRESSIONS = "compression", "compressor", "compressors", "zlib", "zstd", "bzip2", "blosc", "szip"


class ArrayStore(Store):
    """An array of an unknown class is read by one thread at a time, and each slice is copied."""

    path: str | None = None  # The file or folder that holds it, if that is known.
    secrets: Options = None  # What the array's own client was given, which no error may repeat.
    gives_new_arrays = False
    threads = 1
    dtype: np.dtype[Any]

    def __init__(self, array: Any) -> None:
        self.array, self._declared_shape = array, _shape_of(array)
        # A dtype may have a shape of its own, which a slice has as further axes.
        no_rows = np.empty((0, *self._declared_shape[1:]), _dtype_of(array))
        self.shape, self.dtype = (self._declared_shape[0], *no_rows.shape[1:]), no_rows.dtype
        self.name = f"the {type(array).__name__} of shape {self.shape}"
        row_bytes = max(1, math.prod(self.shape[1:]) * self.dtype.itemsize)
        own_cuts = _cuts_of(self.chunk_rows(), self.shape[0])
        self.has_chunks = own_cuts is not None
        cuts = own_cuts or Cuts(self.shape[0], max(1, PLAIN_CHUNK_BYTES // row_bytes))
        self.chunking = Chunking(cuts, cuts.largest * row_bytes)
        self.is_compressed = cuts.largest > 1 and self.has_compression()
        self._locks: dict[int, Lock] = {}

    def chunk_rows(self) -> Any:
        """The rows in a chunk, or as in dask the rows in each. None if it has no chunks."""
        chunks = getattr(self.array, "chunks", None)
        return chunks[0] if chunks and isinstance(chunks, tuple | list) else None

    def has_compression(self) -> bool:
        return any(getattr(self.array, name, None) for name in COMPRESSIONS)

    def for_blocks(self, rows: int) -> ArrayStore:
        size = rows * self.chunking.row_bytes
        if self.has_chunks or size > LARGEST_PLAIN_READ:
            return self
        store = copy(self)
        store.chunking = Chunking(Cuts(self.shape[0], rows), size)
        return store

    @property
    def reference(self) -> Any:
        """What a pickle holds, and is unpickled as the array."""
        return self.array

    @property
    def version(self) -> Any:
        """Plain data that differs between two versions of the stored values, if any is known."""
        return None

    def check(self, numbers: Iterable[int]) -> None:
        if tuple(self.array.shape) != self._declared_shape:
            raise self.outdated(f"has changed its shape to {tuple(self.array.shape)}")

    def outdated(self, change: str) -> DataError:
        return DataError(f"{self.name} {change} since Lazy was called; call it again")

    def read(self, number: int) -> NDArray[Any]:
        rows = self.chunking.cuts.part(number)
        try:
            with self._exclusive():
                return self._values(self.slice(rows), rows)
        except (MemoryError, DataError):
            raise
        except Exception as error:  # Each library has errors of its own.
            self.check([number])
            failure = DataError(
                f"{self.name}: rows {rows.start} to {rows.stop - 1} cannot be read "
                f"({cleaned(error, self.secrets)}); restore it, and resume from a saved state"
            )
            if not (self.secrets or "://" in str(error)):  # Only then can it hold no credentials.
                failure.__cause__ = error
        raise failure

    def slice(self, rows: range) -> Any:
        return self.array[rows.start : rows.stop]

    def table(self, numbers: Sequence[int], chunks: Sequence[NDArray[Any]]) -> Table:
        parts = list(map(self.chunking.cuts.part, numbers))
        if len(chunks) > 1 and self.dtype.itemsize and not self.dtype.hasobject:
            rows = Ranges([part.start for part in parts], list(map(len, parts)), 1)
            return Columns(LEAF, [ChunkedColumn(chunks)], rows)
        pairs = zip(chunks, parts, strict=True)
        return concatenated(
            [Columns(LEAF, [as_column(a, "data")], Span(part)) for a, part in pairs]
        )

    def _exclusive(self) -> AbstractContextManager[Any]:
        """Two loops must not overlap either. A forked child needs a lock of its own."""
        return nullcontext() if self.threads > 1 else self._locks.setdefault(os.getpid(), Lock())

    def _values(self, sliced: Any, rows: range) -> NDArray[Any]:
        expected = (len(rows), *self.shape[1:])
        if self.gives_new_arrays and (sliced.shape, sliced.dtype) == (expected, self.dtype):
            return np.asarray(sliced)
        values: NDArray[Any] = np.asanyarray(sliced)
        if np.ma.is_masked(values):
            raise ValueError("they have masked values, whose mask would be lost")
        # Some libraries declare the byte order of the file, and give that of the machine.
        if values.shape != expected or not np.can_cast(values.dtype, self.dtype, "equiv"):
            raise ValueError(f"it gave {describe(values)}, and not {expected} of {self.dtype}")
        return values.astype(self.dtype, subok=False)


def _shape_of(array: Any) -> tuple[int, ...]:
    if not all(hasattr(array, each) for each in ("shape", "dtype", "__getitem__")):
        raise TypeError(
            "Lazy needs one array with a shape, a dtype and slices, such as file['images'] of "
            f"h5py, got {type(array).__name__}"
        )
    shape = tuple(array.shape or ())
    if not shape or not all(isinstance(each, Integral) for each in shape):
        raise ValueError(
            f"Lazy needs an array that has an axis of rows and known lengths, got shape {shape}; "
            "for dask, call compute_chunk_sizes()"
        )
    return tuple(map(int, shape))


def _dtype_of(array: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(array.dtype)
    except TypeError:
        raise TypeError(
            f"Lazy needs a dtype of numpy's, got {array.dtype!r}; pass what is in memory without it"
        ) from None
    return dtype


def _cuts_of(chunk_rows: Any, rows: int) -> Cuts | None:
    if isinstance(chunk_rows, Integral) and int(chunk_rows) > 0:
        return Cuts(rows, int(chunk_rows))
    is_listed = isinstance(chunk_rows, tuple | list) and sum(chunk_rows) == rows
    return Cuts.of_sizes(chunk_rows) if is_listed else None
