"""Views of the memory of PyTorch tensors, which may move.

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


class Bytes:
    """Shows numpy `size` bytes at `address`, which `owner` keeps there."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }


class _Allocation(Bytes):
    """Takes over the memory of `storage`, and lends it back at the same address."""

    def __init__(self, storage: Any) -> None:
        super().__init__(storage.data_ptr(), storage.nbytes(), None)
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


def is_plain_tensor(tensor: Any) -> bool:
    """Whether a tensor is just strided values in memory that the CPU can read."""
    torch = sys.modules["torch"]
    if not (type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout is torch.strided):
        return False
    is_special = tensor.requires_grad or tensor.is_nested or tensor.is_quantized
    if is_special or tensor.is_conj() or tensor.is_neg() or any(getattr(tensor, "names", ())):
        return False
    return bool(tensor.data_ptr() or not tensor.numel())


def storage_bytes(tensor: Any) -> NDArray[np.uint8]:
    """The storage of a plain tensor, which is valid only until that moves.

    Unlike `Tensor.numpy`, this leaves the tensor's owner free to resize it.
    """
    storage = tensor.untyped_storage()
    return np.asarray(Bytes(storage.data_ptr(), storage.nbytes(), storage))
