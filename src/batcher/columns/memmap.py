"""Arrays that are views of a file, which are pickled by its path."""

from __future__ import annotations

import mmap
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher.errors import DataError
from batcher.seeds import digest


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
        self.path = self.identity = None
        if self.whole is None or not array.size:
            return
        # While it is exported, closing the map is an error instead of a later crash.
        self.export = memoryview(self.whole.base)  # type: ignore[arg-type]
        if self.whole.mode != "c":  # whose changes are not in its file
            self.path = self.whole.filename and os.fspath(self.whole.filename)
            self.identity = _identity(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        array, whole = self.array, self.whole
        once = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        if once.size < array.size:
            return np.broadcast_to, (ByPath(once), array.shape)
        if whole is None or not self.identity or _identity(self.path) != self.identity:
            return np.asarray, (array, array.dtype)  # numpy's own pickle loses the byte order
        offset = whole.offset + array.ctypes.data - whole.ctypes.data
        layout = array.shape, array.dtype, offset, array.strides
        return reopen, (
            self.path,
            self.identity[-1],
            whole.offset,
            whole.nbytes,
            _sample(whole),
            *layout,
        )


def _sample(mapped: NDArray[Any]) -> str:
    """A digest of a few stretches. Unlike a file's time, it is the same for a copy of the file."""
    data = np.asarray(mapped).ravel("K").view(np.uint8)
    starts = [max(0, len(data) - 4096) * i // 15 for i in range(16)]
    return digest(np.concatenate([data[start : start + 4096] for start in starts]))


def _identity(path: str | None) -> tuple[int, int, int] | None:
    """Tells the mapped file from one that has taken its name."""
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
    mapped = np.memmap(path, mode="r") if os.path.getsize(path) == size else None
    if mapped is None or _sample(mapped[start : start + length]) != sample:
        raise DataError(f"{path} has changed since the dataset was pickled; make the dataset again")
    return np.ndarray(shape, dtype, mapped, offset, strides)
