"""Other libraries' arrays as stores. None of those libraries is imported to tell them apart."""

from typing import Any

from batcher._io.arrays.hdf5 import Hdf5Store
from batcher._io.arrays.store import ArrayStore
from batcher._io.arrays.zarr import ZarrStore
from batcher._values.foreign import is_instance


def store_of(array: Any) -> ArrayStore:
    if is_instance(array, "h5py", "Dataset"):
        return Hdf5Store(array)
    if is_instance(array, "zarr", "Array"):
        return ZarrStore(array)
    return ArrayStore(array)
