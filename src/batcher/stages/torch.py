"""Elements as PyTorch tensors."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from batcher._core import map_plain_arrays
from batcher.arrays import NUMBERS, is_sparse
from batcher.loop import Loop, Mark
from batcher.ragged import Ragged
from batcher.stages.base import Stage
from batcher.structure import DEEPEST, flatten
from batcher.tables.base import Block
from batcher.tables.mapped import Mapped

# numpy's type codes for the numbers that torch has too.
_SHARED_TYPES = "?bBhHiIlLqQefdFD"


class AsTorch(Stage):
    name = "as_torch"
    parent: Stage

    def __init__(self, parent: Stage, device: Any) -> None:
        import torch

        super().__init__(parent)
        self.device = None if device is None else torch.device(device)
        self.arguments = (None if device is None else str(self.device),)
        self._torch = torch

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        share = self._tensor if self.device else self._torch.from_numpy
        convert = partial(map, partial(map_plain_arrays, share, self._tensors, DEEPEST))
        for block in self.parent.blocks(loop, epoch, start):
            yield Mapped(convert, [block], block.table.borrowed).whole(block.marks)

    def _tensors(self, value: Any) -> Any:
        tree, leaves = flatten(value)
        return tree.build(map(self._tensor, leaves))

    def _tensor(self, value: Any) -> Any:
        """A tensor holds its array, and so the memory, which is therefore never reused."""
        torch = self._torch
        if isinstance(value, (np.ndarray, *NUMBERS)):
            array = np.asarray(value)
            if array.dtype.char not in _SHARED_TYPES:
                return value
            if not _viewable(array):
                array = np.array(array, array.dtype.newbyteorder("="), order="C")
            value = torch.from_numpy(array.view(np.uint64) if array.dtype.char == "Q" else array)
        elif isinstance(value, Ragged) and value.values.dtype.char in _SHARED_TYPES:
            values, offsets = self._tensor(value.values), self._tensor(value.offsets)
            lengths = value.lengths if len(value) else np.zeros(1)
            return torch.nested.nested_tensor_from_jagged(
                values, offsets, min_seqlen=int(lengths.min()), max_seqlen=int(lengths.max())
            )
        elif is_sparse(value):
            csr = value.tocsr()
            if not csr.has_canonical_format:  # torch needs each row's indices sorted and distinct
                csr = csr.copy()
                csr.sum_duplicates()
            arrays = map(self._tensor, (csr.indptr, csr.indices, csr.data))
            return torch.sparse_csr_tensor(*arrays, size=csr.shape, check_invariants=False)
        return value.to(self.device) if self.device and isinstance(value, torch.Tensor) else value


def _viewable(array: Any) -> bool:
    whole_steps = all(stride >= 0 and not stride % array.itemsize for stride in array.strides)
    return bool(array.flags.behaved and array.dtype.isnative and whole_steps)
