"""Batches and rows of any kind as PyTorch tensors."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.kinds import kind_of
from batcher._core import map_plain_arrays
from batcher._values.arrays import NUMBERS
from batcher._values.bfloat16 import is_bfloat16
from batcher._values.foreign import is_instance
from batcher._values.structure import DEEPEST, check_depth, flatten, is_nested

# These are numpy's type codes for the numbers that torch has too.
_SHARED_TYPES = "?bBhHiIlLqQefdFD"
_PLAIN = frozenset({bool, int, float, str, bytes, type(None)})


class Tensors:
    """Makes tensors that share their arrays, and hands each to `place`, which may move it.

    With `pins_objects`, a batch of the user's own class is pinned by its method, as in torch.
    """

    def __init__(self, place: Callable[[Any], Any] | None, pins_objects: bool = False) -> None:
        import torch

        self.place, self.pins_objects, self.torch = place, pins_objects, torch

    def converter(self) -> partial[Any]:
        """A function that converts a whole element. The core walks its plain tuples and dicts."""
        share = self.dense if self.place else self.torch.from_numpy
        return partial(map_plain_arrays, share, self._nested, DEEPEST)

    def _nested(self, value: Any, lists_around: int = 0) -> Any:
        if not is_nested(value):
            return self._leaf(value, lists_around)
        # This namedtuple has a field that must stay on the CPU, and so moves itself.
        if is_instance(value, "torch.nn.utils.rnn", "PackedSequence"):
            return self.place(value) if self.place else value
        tree, leaves = flatten(value)
        return tree.build(self._leaf(leaf, lists_around) for leaf in leaves)

    def _leaf(self, value: Any, lists_around: int) -> Any:
        if type(value) is list:
            if _PLAIN.issuperset(map(type, value)):
                return value
            check_depth(lists_around)
            return [self._nested(item, lists_around + 1) for item in value]
        if isinstance(value, np.ndarray):
            return self.dense(_unmasked(value)) if _is_shared(value.dtype) else value
        if isinstance(value, (*NUMBERS, np.generic)):
            # A list of numbers stays a list of numbers, instead of becoming a list of tensors.
            stays = lists_around or not _is_shared(np.asarray(value).dtype)
            return value if stays else self.dense(np.asarray(value))
        if (kind := kind_of(value)) is not None:
            return kind.to_torch(value, self.dense) if _is_shared(kind.dtype_of(value)) else value
        if self.place and isinstance(value, self.torch.Tensor):
            return self.place(value)
        return value.pin_memory() if self.pins_objects and hasattr(value, "pin_memory") else value

    def dense(self, array: NDArray[Any]) -> Any:
        if not _viewable(array):
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
        if is_bfloat16(array.dtype):
            tensor = self.torch.from_numpy(array.view(np.int16)).view(self.torch.bfloat16)
        else:
            tensor = self.torch.from_numpy(
                array.view("uint64") if array.dtype.char == "Q" else array
            )
        return self.place(tensor) if self.place else tensor


def can_be_pinned(value: Any) -> bool:
    """Whether `value` is a dense tensor on the CPU."""
    torch = sys.modules["torch"]
    is_on_cpu = isinstance(value, torch.Tensor) and value.is_cpu
    return bool(is_on_cpu and value.layout is torch.strided and not value.is_nested)


def pinned(value: Any) -> Any:
    """`pin_memory()`, also for a broadcast tensor, which that refuses. The layout is kept."""
    if not can_be_pinned(value):
        return value
    return sys.modules["torch"].empty_like(value, pin_memory=True).copy_(value)


def _is_shared(dtype: np.dtype[Any]) -> bool:
    """Whether torch has this dtype too.

    A type that a package adds to numpy has `isbuiltin` 2, and may reuse one of numpy's codes.
    """
    return is_bfloat16(dtype) or (dtype.char in _SHARED_TYPES and dtype.isbuiltin != 2)


def _unmasked(array: NDArray[Any]) -> NDArray[Any]:
    if is_instance(array, "numpy.ma", "MaskedArray") and np.ma.is_masked(array):
        raise TypeError(
            "as_torch got an array with masked values, whose mask a tensor would lose; return "
            "its filled() values, and np.ma.getmaskarray() of it as another column"
        )
    return np.asarray(array)


def _viewable(array: Any) -> bool:
    whole_steps = all(stride >= 0 and not stride % array.itemsize for stride in array.strides)
    return bool(array.flags.behaved and array.dtype.isnative and whole_steps)
