"""Anything with a shape, a dtype and slices, as a store."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import array_column
from batcher._columns.memmap import ByPath
from batcher._core import Cuts
from batcher._io.remote import REQUESTS_AT_ONCE, shown
from batcher._tables.chunks import Chunks, Store
from batcher._tables.columnar import Columns
from batcher._values.arguments import describe
from batcher._values.foreign import is_instance
from batcher.errors import DataError

# An array that has no chunks is cut into some of this size. They may be the blocks of a shuffle, so
# it may never change.
PLAIN_CHUNK_BYTES = 1 << 16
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
        cuts = _cuts(self.shape[0], _chunk_rows(array, encoding), row_bytes)
        self.chunks = Chunks(cuts, cuts.largest * row_bytes)
        self.is_compressed = cuts.largest > 1 and self.has_compression(encoding)
        is_thread_safe = is_instance(array, "dask.array", "Array") or is_instance(
            array, "xarray", "DataArray", "Variable"
        )
        self.threads = REQUESTS_AT_ONCE if is_thread_safe else 1
        self._locks: dict[int, Lock] = {}

    def has_compression(self, encoding: Mapping[str, Any]) -> bool:
        return any(getattr(self.array, name, None) or encoding.get(name) for name in COMPRESSIONS)

    @property
    def reference(self) -> Any:
        """What a pickle holds, and is unpickled as the array."""
        return ByPath(self.array) if isinstance(self.array, np.ndarray) else self.array

    def check(self, number: int) -> None:
        """Raise if the array is no longer as it was, as far as chunk `number` can tell."""
        if tuple(self.array.shape) != self.shape:
            raise self.outdated(f"has changed its shape to {tuple(self.array.shape)}")

    def outdated(self, change: str) -> DataError:
        return DataError(f"{self.name} {change} since Lazy was called; call it again")

    def read(self, number: int) -> Columns:
        rows = self.chunks.cuts.part(number)
        try:
            with self._turn():
                values = self._values(self.array[rows.start : rows.stop], rows)
        except (MemoryError, DataError):
            raise
        except Exception as error:  # Each library has errors of its own.
            self.check(number)
            raise DataError(
                f"{self.name}: rows {rows.start} to {rows.stop - 1} cannot be read "
                f"({type(error).__name__}: {error}); restore it, and resume from a saved state"
            ) from error
        self.check(number)
        return Columns.of(array_column(values), rows.start)

    def _turn(self) -> AbstractContextManager[Any]:
        """Loops take turns too. A forked child gets a lock of its own, since this may be held."""
        return nullcontext() if self.threads > 1 else self._locks.setdefault(os.getpid(), Lock())

    def _values(self, sliced: Any, rows: range) -> NDArray[Any]:
        values: NDArray[Any] = np.asanyarray(sliced)
        if np.ma.is_masked(values):
            raise ValueError("they have masked values, whose mask would be lost")
        expected = (len(rows), *self.shape[1:])
        # Some libraries declare the byte order of the file, and give that of the machine.
        if values.shape != expected or not np.can_cast(values.dtype, self.dtype, "equiv"):
            raise ValueError(f"it gave {describe(values)}, and not {expected} of {self.dtype}")
        return values.astype(self.dtype, subok=False, copy=not self.gives_new_arrays)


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


def _chunk_rows(array: Any, encoding: Mapping[str, Any]) -> Any:
    """The rows in each chunk, as one number or, in dask, as one for each. None if it has none."""
    chunks = getattr(array, "chunks", None) or encoding.get("chunks") or encoding.get("chunksizes")
    return chunks[0] if isinstance(chunks, tuple | list) else None


def _cuts(rows: int, chunk_rows: Any, row_bytes: int) -> Cuts:
    if isinstance(chunk_rows, Integral) and int(chunk_rows) > 0:
        return Cuts(rows, int(chunk_rows))
    if isinstance(chunk_rows, tuple | list) and sum(chunk_rows) == rows:
        return Cuts.of_sizes(chunk_rows)
    return Cuts(rows, max(1, PLAIN_CHUNK_BYTES // row_bytes))
