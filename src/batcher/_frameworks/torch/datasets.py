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
        self._leaves: list[Any] = []
        columns = self._columns_of(dataset)
        (self.tree, self.collators), self.length = columns.plan(), columns.length
        self._addresses = self._present_addresses()

    def is_current(self) -> bool:
        """False once a tensor is replaced, needs gradients, or has moved and freed its memory."""
        return self._present_addresses() == self._addresses

    def _present_addresses(self) -> list[Any]:
        return [
            type(tensor) is not torch.Tensor or tensor.requires_grad or tensor.data_ptr()
            for dataset in self._leaves
            for tensor in dataset.tensors
        ]

    def _columns_of(self, dataset: Any) -> TensorColumns:
        # A subclass may give other rows than its tensors hold, so only the exact classes count.
        kind = type(dataset)
        if kind is TensorDataset:
            self._leaves.append(dataset)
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
    _require(type(tensor) is torch.Tensor and tensor.is_cpu and tensor.layout is torch.strided)
    _require(not (tensor.requires_grad or tensor.is_nested or tensor.is_quantized))
    _require(not (tensor.is_conj() or tensor.is_neg() or any(getattr(tensor, "names", ()))))
    _require(tensor.dim() and (tensor.data_ptr() or not tensor.numel()))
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


class _Memory:
    """Shows numpy the memory of a tensor. After `Tensor.numpy`, its owner could not resize it."""

    def __init__(self, tensor: Any, dtype: np.dtype[Any]) -> None:
        self.tensor = tensor.detach()
        self.__array_interface__ = {
            "data": (tensor.data_ptr(), True),
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
            "typestr": dtype.str,
            "version": 3,
        }


def _view(tensor: Any) -> NDArray[Any]:
    dtype = _numpy_dtype(tensor.dtype) or np.dtype(f"i{tensor.element_size()}")
    return np.asarray(_Memory(tensor, dtype)) if tensor.numel() else np.empty(tensor.shape, dtype)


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
