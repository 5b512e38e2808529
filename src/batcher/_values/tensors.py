"""Views of PyTorch tensors that stay valid when a tensor's memory moves.

Sending a tensor to another process moves it to shared memory and frees the old allocation, whatever
numpy arrays still view it, and perhaps while a gather is reading it.
"""

from __future__ import annotations

import sys
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from batcher._values.arrays import as_array


class _Allocation:
    """Takes over the memory of `storage`, and lends it back at the same address."""

    def __init__(self, storage: Any) -> None:
        self.__array_interface__ = {
            "data": (storage.data_ptr(), False),
            "shape": (storage.nbytes(),),
            "typestr": "|u1",
            "version": 3,
        }
        # Before the swap, `owner` is a storage that refers to `self`. After it, `owner` holds the
        # memory, and the tensor's storage refers to `self`.
        self.owner = sys.modules["torch"].from_numpy(np.asarray(self)).untyped_storage()
        storage._swap_data_ptr_(self.owner)


# The key is the address and size, so that many datasets of one tensor take its memory over once.
_allocations: WeakValueDictionary[tuple[int, int], _Allocation] = WeakValueDictionary()


def lasting_view(tensor: Any) -> NDArray[Any]:
    """The values of a CPU tensor, in memory that stays valid for as long as the array lives."""
    array, storage = as_array(tensor, "data"), tensor.untyped_storage()
    key = address, size = storage.data_ptr(), storage.nbytes()
    offset = array.ctypes.data - address
    may_move = array.size and 0 <= offset < size and not storage.is_shared()
    if not (may_move and hasattr(storage, "_swap_data_ptr_")):
        return array
    allocation = _allocations.get(key) or _allocations.setdefault(key, _Allocation(storage))
    return np.ndarray(array.shape, array.dtype, np.asarray(allocation), offset, array.strides)
