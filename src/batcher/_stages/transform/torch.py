"""Elements as PyTorch tensors."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import map_plain_arrays
from batcher._runtime.loop import Loop, Mark
from batcher._stages.stage import Stage
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.arrays import NUMBERS, is_sparse
from batcher._values.bfloat16 import is_bfloat16
from batcher._values.foreign import is_instance
from batcher._values.structure import DEEPEST, check_depth, flatten, is_nested
from batcher.ragged import Ragged

# numpy's type codes for the numbers that torch has too.
_SHARED_TYPES = "?bBhHiIlLqQefdFD"
_PLAIN = frozenset({bool, int, float, str, bytes, type(None)})


class AsTorch(Stage):
    name = "as_torch"
    parent: Stage

    def __init__(self, parent: Stage, device: Any) -> None:
        import torch

        super().__init__(parent)
        self.device = None if device is None else torch.device(device)
        self.arguments = (None if device is None else str(self.device),)

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        convert = partial(map, Tensors(self.device).converter())
        for block in self.parent.blocks(loop, epoch, start):
            yield Mapped(convert, [block], block.table.borrowed).whole(block.marks)


class Tensors:
    """Makes tensors on `device`. One on the CPU holds its array, so that is never reused."""

    def __init__(self, device: Any) -> None:
        import torch

        self.device, self.torch = device, torch

    def converter(self) -> partial[Any]:
        """The function that converts a whole element. The core takes the usual ones."""
        share = self.dense if self.device else self.torch.from_numpy
        return partial(map_plain_arrays, share, self._nested, DEEPEST)

    def _nested(self, value: Any, lists_around: int = 0) -> Any:
        if not is_nested(value):
            return self._leaf(value, lists_around)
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
            # A list of numbers stays one, and does not become a tensor for each.
            stays = lists_around or not _is_shared(np.asarray(value).dtype)
            return value if stays else self.dense(np.asarray(value))
        if isinstance(value, Ragged) and _is_shared(value.values.dtype):
            return self._jagged(value)
        if is_sparse(value):
            return self._sparse(value)
        is_tensor = isinstance(value, self.torch.Tensor)
        return value.to(self.device) if self.device and is_tensor else value

    def dense(self, array: NDArray[Any]) -> Any:
        if not _viewable(array):
            array = np.array(array, array.dtype.newbyteorder("="), order="C")
        if is_bfloat16(array.dtype):
            tensor = self.torch.from_numpy(array.view(np.int16)).view(self.torch.bfloat16)
        else:
            tensor = self.torch.from_numpy(
                array.view("uint64") if array.dtype.char == "Q" else array
            )
        return tensor.to(self.device) if self.device else tensor

    def _jagged(self, ragged: Ragged) -> Any:
        values, offsets = self.dense(ragged.values), self.dense(ragged.offsets)
        lengths = ragged.lengths if len(ragged) else np.zeros(1)
        return self.torch.nested.nested_tensor_from_jagged(
            values, offsets, min_seqlen=int(lengths.min()), max_seqlen=int(lengths.max())
        )

    def _sparse(self, matrix: Any) -> Any:
        if matrix.ndim != 2:
            raise TypeError(
                f"as_torch got a sparse array of shape {matrix.shape}, but a sparse CSR tensor "
                "needs two axes; call batch first, or use map to reshape it or make it dense"
            )
        csr = matrix.tocsr()
        if not csr.has_canonical_format:  # torch needs each row's indices sorted and distinct
            csr = csr.copy()
            csr.sum_duplicates()
        arrays = map(self.dense, (csr.indptr, csr.indices, csr.data))
        return self.torch.sparse_csr_tensor(*arrays, size=csr.shape, check_invariants=False)


def _is_shared(dtype: np.dtype[Any]) -> bool:
    """A type that a package adds to numpy has `isbuiltin` 2, and may reuse one of numpy's codes."""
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
