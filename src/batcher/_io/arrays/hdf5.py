"""An h5py dataset as a store. h5py reads for one thread at a time, and pickles nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable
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
        self.path = _path_of(file)
        self.name = f"dataset {self.key!r} of {self.path or 'an HDF5 file'}"
        # HDF5 reads zeros past the end of a file that was cut short, so the file is watched. One
        # that is open for writing may change in other places, and cannot be.
        is_watched = self.path and file.mode == "r" and not file.swmr_mode
        self.file = File.at(self.path) if is_watched else None

    def has_compression(self) -> bool:
        return bool(self.array.id.get_create_plist().get_nfilters())

    @property
    def reference(self) -> Any:
        if self.path is None:
            raise TypeError(
                f"{self.name} has no path to be pickled by; open the file anew, by its name"
            )
        if self.array and self.file is None:
            self.array.file.flush()
        return Call(ByName.of(reopen), self.path, self.key)

    @property
    def version(self) -> Any:
        return self.file and (self.file.size, self.file.modified)

    def check(self, numbers: Iterable[int]) -> None:
        if not self.array.id.valid:
            raise DataError(f"{self.name} has been closed; keep the file open while it is in use")
        if self.file is None:
            super().check(numbers)
        else:
            self.file.check()


def _path_of(file: Any) -> str | None:
    """The path of an open file, unless its name leads nowhere or to another file by now."""
    if file.driver != "sec2" or not os.path.isfile(file.filename):
        return None
    is_same = os.path.samestat(os.fstat(file.id.get_vfd_handle()), os.stat(file.filename))
    return os.path.abspath(file.filename) if is_same else None


def reopen(path: str, key: str) -> Any:
    """Open a pickled dataset for reading. It keeps its file open."""
    import h5py

    array = h5py.File(path, "r").get(key) if os.path.exists(path) else None
    if not isinstance(array, h5py.Dataset):
        raise DataError(f"{key!r} of {path} has been removed since it was pickled; put it back")
    return array
