"""Other libraries' arrays as stores. None of those libraries is imported to tell them apart."""

from typing import Any

import numpy as np

from batcher._io.arrays.dask import DaskStore, XarrayStore
from batcher._io.arrays.hdf5 import Hdf5Store
from batcher._io.arrays.numpy import NumpyStore
from batcher._io.arrays.store import ArrayStore
from batcher._io.arrays.zarr import ZarrStore
from batcher._values.foreign import is_instance


def store_of(array: Any) -> ArrayStore:
    if is_instance(array, "h5py", "Dataset"):
        return Hdf5Store(array)
    if is_instance(array, "zarr", "Array"):
        return ZarrStore(array)
    if is_instance(array, "xarray", "DataArray", "Variable"):
        return XarrayStore(array)
    if is_instance(array, "dask.array", "Array"):
        return DaskStore(array)
    return NumpyStore(array) if isinstance(array, np.ndarray) else ArrayStore(array)
