"""Anything with a shape, a dtype and slices, as a store."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from numbers import Integral
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import ChunkedColumn, array_column
from batcher._columns.memmap import ByPath
from batcher._core import Cuts, Ranges, Span
from batcher._io.remote import REQUESTS_AT_ONCE, shown
from batcher._tables.chunks import Chunks, Store
from batcher._tables.columnar import Columns
from batcher._tables.concatenated import concatenated
from batcher._tables.table import Table
from batcher._values.arguments import describe
from batcher._values.foreign import is_instance
from batcher._values.structure import LEAF
from batcher.errors import DataError

# An array that has no chunks is cut into some of this size. They may be the blocks of a shuffle, so
# it may never change.
PLAIN_CHUNK_BYTES = 1 << 18
# Under a block shuffle it is read a block at a time, unless that has more bytes than this.
LARGEST_PLAIN_READ = 1 << 22
# The attributes of arrays, and the keys of xarray's `encoding`, that name a compression.
COMPRESSIONS = "compression", "compressor", "compressors", "zlib", "zstd", "bzip2", "blosc", "szip"


class ArrayStore(Store):
    """An array of an unknown class is read by one thread at a time, and each slice is copied."""

    path: str | None = None  # The file or folder that holds it, if that is known.
    gives_new_arrays = False

    def __init__(self, array: Any) -> None:
        self.array = array
        self.shape, self.dtype = _shape_and_dtype(array)
        encoding = getattr(array, "encoding", None)
        encoding = encoding if isinstance(encoding, Mapping) else {}
        source = f" from {shown(str(encoding['source']))}" if "source" in encoding else ""
        self.name = f"the {type(array).__name__} of shape {self.shape}{source}"
        row_bytes = max(1, math.prod(self.shape[1:]) * self.dtype.itemsize)
        own_cuts = _own_cuts(array, encoding, self.shape[0])
        self.has_chunks = own_cuts is not None
        cuts = own_cuts or Cuts(self.shape[0], max(1, PLAIN_CHUNK_BYTES // row_bytes))
        self.chunks = Chunks(cuts, cuts.largest * row_bytes)
        self.is_compressed = cuts.largest > 1 and self.has_compression(encoding)
        is_thread_safe = is_instance(array, "dask.array", "Array") or is_instance(
            array, "xarray", "DataArray", "Variable"
        )
        self.threads = REQUESTS_AT_ONCE if is_thread_safe else 1
        self._locks: dict[int, Lock] = {}

    def for_blocks(self, rows: int) -> ArrayStore:
        size = rows * self.chunks.row_bytes
        if self.has_chunks or size > LARGEST_PLAIN_READ:
            return self
        store = copy(self)
        store.chunks = Chunks(Cuts(self.shape[0], rows), size)
        return store

    def has_compression(self, encoding: Mapping[str, Any]) -> bool:
        return any(getattr(self.array, name, None) or encoding.get(name) for name in COMPRESSIONS)

    @property
    def reference(self) -> Any:
        """What a pickle holds, and is unpickled as the array."""
        return ByPath(self.array) if isinstance(self.array, np.ndarray) else self.array

    def check(self, numbers: Iterable[int]) -> None:
        if tuple(self.array.shape) != self.shape:
            raise self.outdated(f"has changed its shape to {tuple(self.array.shape)}")

    def outdated(self, change: str) -> DataError:
        return DataError(f"{self.name} {change} since Lazy was called; call it again")

    def read(self, number: int) -> NDArray[Any]:
        rows = self.chunks.cuts.part(number)
        try:
            with self._turn():
                return self._values(self.slice(rows), rows)
        except (MemoryError, DataError):
            raise
        except Exception as error:  # Each library has errors of its own.
            self.check([number])
            raise DataError(
                f"{self.name}: rows {rows.start} to {rows.stop - 1} cannot be read "
                f"({type(error).__name__}: {error}); restore it, and resume from a saved state"
            ) from error

    def slice(self, rows: range) -> Any:
        return self.array[rows.start : rows.stop]

    def table(self, numbers: Sequence[int], chunks: Sequence[NDArray[Any]]) -> Table:
        parts = list(map(self.chunks.cuts.part, numbers))
        if len(chunks) > 1 and self.dtype.itemsize and not self.dtype.hasobject:
            rows = Ranges([part.start for part in parts], list(map(len, parts)), 1)
            return Columns(LEAF, [ChunkedColumn(chunks)], rows)
        pairs = zip(chunks, parts, strict=True)
        return concatenated([Columns(LEAF, [array_column(a)], Span(part)) for a, part in pairs])

    def _turn(self) -> AbstractContextManager[Any]:
        """Loops take turns too. A forked child gets a lock of its own, since this may be held."""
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


def _shape_and_dtype(array: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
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
    return tuple(map(int, shape)), np.dtype(array.dtype)


def _own_cuts(array: Any, encoding: Mapping[str, Any], rows: int) -> Cuts | None:
    """The first entry of `chunks` is the rows in a chunk, or in dask the rows in each."""
    chunks = getattr(array, "chunks", None) or encoding.get("chunks") or encoding.get("chunksizes")
    first = chunks[0] if isinstance(chunks, tuple | list) else None
    if isinstance(first, Integral) and int(first) > 0:
        return Cuts(rows, int(first))
    return Cuts.of_sizes(first) if isinstance(first, tuple | list) and sum(first) == rows else None
