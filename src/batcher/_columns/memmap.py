"""Arrays that are views of a file, which are pickled by its path and watched for shrinking."""

from __future__ import annotations

import mmap
import os
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from batcher._columns.overlap import with_overlap, without_overlap
from batcher._pickled import ByName
from batcher._values.seeds import digest
from batcher.errors import DataError


def memmap_under(array: NDArray[Any]) -> np.memmap[Any, Any] | None:
    """The whole `np.memmap` that `array` is a view of."""
    view: Any = array
    while view is not None:
        if isinstance(view, np.memmap) and isinstance(view.base, mmap.mmap):
            return view
        view = getattr(view, "base", None)
    return None


class ByPath:
    """Stands for `array` in a pickle, and is unpickled as an array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array, self.whole = array, memmap_under(array)
        self.path = self.identity = self.map = None
        if self.whole is None or not array.size:
            return
        # While the map is exported, closing it raises an error instead of causing a later crash.
        self.map = cast(mmap.mmap, self.whole.base)
        self.export, self.file_size = memoryview(self.map), self.map.size()
        if self.whole.mode != "c":  # A copy-on-write map may differ from its file.
            self.path = self.whole.filename and os.fspath(self.whole.filename)
            self.identity = _identity(self.path)

    def check(self) -> None:
        """Raise if the file has shrunk, since reading a map past its end kills the process."""
        if self.map is not None and (size := self.map.size()) < self.file_size:
            raise DataError(
                f"{self.path or 'a memory-mapped file'} has shrunk from {self.file_size} to {size} "
                "bytes since the dataset was made; map the file and make the dataset again"
            )

    def __reduce__(self) -> tuple[Any, ...]:
        self.check()
        array, whole = self.array, self.whole
        once = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        if once.size < array.size:
            return np.broadcast_to, (ByPath(once), array.shape)
        if whole is None or not self.identity or _identity(self.path) != self.identity:
            if arguments := without_overlap(array):
                return ByName.of(with_overlap), arguments
            return np.asarray, (array, array.dtype)  # numpy's pickle loses the byte order.
        offset = whole.offset + array.ctypes.data - whole.ctypes.data
        layout = array.shape, array.dtype, offset, array.strides
        return ByName.of(reopen), (
            self.path,
            self.identity[-1],
            whole.offset,
            whole.nbytes,
            _sample(whole),
            *layout,
        )


class Call:
    """Stands for `function(*arguments)` in a pickle, and is unpickled as its result."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def maps_in(source: Any) -> list[ByPath]:
    """The mapped arrays in a column's `source`."""
    if isinstance(source, ByPath):
        return [] if source.map is None else [source]
    parts = source.arguments if isinstance(source, Call) else source
    return [each for part in parts for each in maps_in(part)] if type(parts) is tuple else []


def _sample(mapped: NDArray[Any]) -> str:
    """A digest of samples of the bytes, which unlike a file's time survives copying the file."""
    data = np.asarray(mapped).ravel("K").view(np.uint8)
    starts = [max(0, len(data) - 4096) * i // 15 for i in range(16)]
    return digest(np.concatenate([data[start : start + 4096] for start in starts]))


def _identity(path: str | None) -> tuple[int, int, int] | None:
    """The device, inode and size, which tell a file from another that has taken its name."""
    if not path or not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino, status.st_size


def reopen(
    path: str,
    size: int,
    start: int,
    length: int,
    sample: str,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    offset: int,
    strides: tuple[int, ...],
) -> NDArray[Any]:
    """Map a pickled array's file again, unless its size or its sampled bytes have changed."""
    if not os.path.exists(path):
        raise DataError(f"{path} has been removed since the dataset was pickled; put it back")
    mapped = np.memmap(path, mode="r") if os.path.getsize(path) == size else None
    if mapped is None or _sample(mapped[start : start + length]) != sample:
        raise DataError(f"{path} has changed since the dataset was pickled; make the dataset again")
    return np.ndarray(shape, dtype, mapped, offset, strides)
