"""An h5py dataset as a store. h5py reads for one thread at a time, and pickles nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from batcher._columns.memmap import Call
from batcher._io.arrays.store import ArrayStore
from batcher._io.files import File
from batcher._pickled import ByName
from batcher.errors import DataError


class Hdf5Store(ArrayStore):
    gives_new_arrays = True

    def __init__(self, array: Any) -> None:
        if not array:
            raise ValueError("this HDF5 dataset is closed; keep its file open while it is in use")
        super().__init__(array)
        file, self.key = array.file, array.name
        is_on_disk = file.driver in ("sec2", "stdio", "direct") and os.path.isfile(file.filename)
        self.path = os.path.abspath(file.filename) if is_on_disk else None
        self.name = f"dataset {self.key!r} of {self.path or 'an HDF5 file'}"
        # HDF5 reads zeros past the end of a file that was cut short, so the file is watched. One
        # that is open for writing may change in other places, and cannot be.
        is_watched = self.path and file.mode == "r" and not file.swmr_mode
        self.file = File.at(self.path) if is_watched else None

    def has_compression(self, encoding: Mapping[str, Any]) -> bool:
        return bool(self.array.id.get_create_plist().get_nfilters())

    @property
    def reference(self) -> Any:
        if self.path is None:
            raise TypeError(f"{self.name} has no path to be pickled by; open the file by its name")
        if self.array and self.file is None:
            self.array.file.flush()
        stamp = self.file and self.file.stamp
        return Call(ByName.of(reopen), self.path, self.key, self.shape, self.dtype, stamp)

    def check(self, numbers: Iterable[int]) -> None:
        if not self.array.id.valid:
            raise DataError(f"{self.name} has been closed; keep the file open while it is in use")
        if self.file is None:
            super().check(numbers)
        else:
            self.file.check()


def reopen(path: str, key: str, shape: tuple[int, ...], dtype: Any, stamp: Any) -> Any:
    """Open a pickled dataset for reading. It keeps its file open."""
    import h5py

    if not os.path.exists(path):
        raise DataError(f"{path} has been removed since the dataset was pickled; put it back")
    if stamp is not None:
        File(*stamp).check()
    array = h5py.File(path, "r").get(key)
    if not isinstance(array, h5py.Dataset) or (array.shape, array.dtype) != (shape, dtype):
        raise DataError(
            f"{key!r} of {path} has changed since it was pickled; make the dataset again"
        )
    return array
