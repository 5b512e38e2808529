"""Arrays that are views of a file, which are pickled by its path."""

from __future__ import annotations

import mmap
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
        self.path = None
        # The changes to a copy-on-write map are not in its file.
        if self.whole is not None and self.whole.mode != "c" and array.size:
            # While it is exported, closing the map is an error instead of a later crash.
            self.export = memoryview(self.whole.base)  # type: ignore[arg-type]
            self.path = self.whole.filename and os.fspath(self.whole.filename)
            self.identity = _identity(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        array, whole = self.array, self.whole
        if (
            whole is None
            or not self.path
            or not self.identity
            or _identity(self.path) != self.identity
        ):
            return np.asarray, (array,)
        offset = whole.offset + array.ctypes.data - whole.ctypes.data
        status = os.stat(self.path)
        # The time of a file that is mapped for writing moves when the system sees fit.
        modified = status.st_mtime_ns if whole.mode == "r" else None
        layout = array.shape, array.dtype, offset, array.strides
        return reopen, (self.path, status.st_size, modified, *layout)


def _identity(path: str | None) -> tuple[int, int] | None:
    """Tells the mapped file from one that has taken its name."""
    if not path or not os.path.exists(path):
        return None
    status = os.stat(path)
    return status.st_dev, status.st_ino


def reopen(
    path: str,
    size: int,
    modified: int | None,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    offset: int,
    strides: tuple[int, ...],
) -> NDArray[Any]:
    status = os.stat(path)
    if status.st_size != size or modified not in (None, status.st_mtime_ns):
        raise DataError(f"{path} has changed since the dataset was pickled; make the dataset again")
    return np.ndarray(shape, dtype, np.memmap(path, mode="r"), offset, strides)
