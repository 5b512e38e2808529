"""torch's datasets of tensors, as columns that the core reads in place."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset

from batcher._columns.column import Column, Plan
from batcher._columns.dense import ConcatenatedColumn, DenseColumn, PickedColumn
from batcher._core import Listed, Tree
from batcher._frameworks.torch.indices import as_integers
from batcher._values.structure import LEAF, graft
from batcher._values.tensors import is_plain_tensor, storage_bytes


class NeedsTorch(Exception):
    """Only torch's own code is sure to give the batches that torch gives of a dataset."""


class TensorColumns(NamedTuple):
    """The columns of a dataset and their torch dtypes. `tree` nests them as torch collates them."""

    tree: Tree
    columns: list[Column]
    dtypes: list[Any]

    @property
    def length(self) -> int:
        return self.columns[0].length

    @property
    def layout(self) -> object:
        return self.tree, self.dtypes, [column.spec.shape for column in self.columns]

    def plan(self) -> Plan:
        pairs = zip(self.columns, self.dtypes, strict=True)
        return Plan.nest(self.tree, [_tensor_plan(*pair) for pair in pairs])


class TensorSource:
    """The plan for the batches of `dataset`. It may be run only while `is_current`."""

    def __init__(self, dataset: Any) -> None:
        self._leaves: list[
            tuple[Any, tuple[Any, ...]]
        ] = []  # Each `TensorDataset`, and its tensors.
        columns = self._columns_of(dataset)
        (self.tree, self.collators), self.length = columns.plan(), columns.length
        self._layouts = [
            (tensor, (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype))
            for _, tensors in self._leaves
            for tensor in tensors
        ]
        self.parts = len(self._layouts) / len(self.collators)  # The tensors under a typical column.

    def is_current(self) -> bool:
        """False once a tensor is replaced or reshaped, needs gradients, or has moved in memory."""
        for dataset, tensors in self._leaves:
            if dataset.tensors is not tensors:
                return False
        for tensor, layout in self._layouts:
            present = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
            if tensor.requires_grad or present != layout:
                return False
        return True

    def _columns_of(self, dataset: Any) -> TensorColumns:
        # A subclass may give other rows than its tensors hold, so only the exact classes count.
        kind = type(dataset)
        if kind is TensorDataset:
            _require(type(dataset.tensors) is tuple)  # A list could change unnoticed.
            self._leaves.append((dataset, dataset.tensors))
            return _side_by_side(list(map(_of_tensor, dataset.tensors)))
        if kind is Subset:
            return _picked(self._columns_of(dataset.dataset), dataset.indices)
        if kind is ConcatDataset:
            parts = list(map(self._columns_of, dataset.datasets))
            return _end_to_end(parts, dataset.cumulative_sizes)
        if kind is StackDataset:
            keys = tuple(dataset.datasets) if isinstance(dataset.datasets, dict) else None
            inputs = dataset.datasets.values() if keys else dataset.datasets
            return _side_by_side(list(map(self._columns_of, inputs)), keys)
        raise NeedsTorch


def _require(condition: object) -> None:
    if not condition:
        raise NeedsTorch


def _of_tensor(tensor: Any) -> TensorColumns:
    _require(is_plain_tensor(tensor) and tensor.dim())
    # torch keeps rows of four or more axes channels last, and a model's rounding depends on that.
    row_strides = list(tensor.stride()[1:])
    _require(len(row_strides) < 4 or row_strides == sorted(row_strides, reverse=True))
    return TensorColumns(LEAF, [DenseColumn(_view(tensor))], [tensor.dtype])


def _side_by_side(parts: Sequence[TensorColumns], keys: Any = None) -> TensorColumns:
    _require(len({part.length for part in parts}) == 1)
    outer = Tree((LEAF,) * len(parts), keys, None if keys else _as_list)
    return TensorColumns(
        graft(outer, [part.tree for part in parts]),
        [column for part in parts for column in part.columns],
        [dtype for part in parts for dtype in part.dtypes],
    )


def _as_list(*batches: Any) -> list[Any]:
    return list(batches)


def _picked(whole: TensorColumns, indices: Any) -> TensorColumns:
    rows, length = as_integers(indices), whole.length
    if rows is None or not ((-length <= rows) & (rows < length)).all():
        raise NeedsTorch
    order = Listed(np.where(rows < 0, rows + length, rows))
    return whole._replace(columns=[PickedColumn(column, order) for column in whole.columns])


def _end_to_end(parts: Sequence[TensorColumns], ends: Sequence[int]) -> TensorColumns:
    # torch would promote differing dtypes batch by batch, and finds rows by its own `ends`.
    _require(parts and all(part.layout == parts[0].layout for part in parts))
    _require(list(accumulate(part.length for part in parts)) == ends)
    by_column = zip(*(part.columns for part in parts), strict=True)
    return parts[0]._replace(columns=list(map(ConcatenatedColumn, by_column)))


def _view(tensor: Any) -> NDArray[Any]:
    dtype = _numpy_dtype(tensor.dtype) or np.dtype(f"i{tensor.element_size()}")
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    offset, *strides = (dtype.itemsize * n for n in (tensor.storage_offset(), *tensor.stride()))
    return np.ndarray(tensor.shape, dtype, storage_bytes(tensor), offset, strides)


@cache
def _numpy_dtype(dtype: Any) -> np.dtype[Any] | None:
    """None for a type that numpy lacks, such as bfloat16, which is copied as integers."""
    try:
        empty: NDArray[Any] = torch.empty(0, dtype=dtype, device="cpu").numpy()
    except TypeError:
        return None
    return empty.dtype


def _tensor_plan(column: Column, dtype: Any) -> Plan:
    is_shared = _numpy_dtype(dtype) is not None
    return Plan.call(torch.from_numpy if is_shared else partial(_viewed_as, dtype), column.plan())


def _viewed_as(dtype: Any, bits: NDArray[Any]) -> Any:
    return torch.from_numpy(bits).view(dtype)
