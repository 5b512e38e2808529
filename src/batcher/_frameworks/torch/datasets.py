"""torch's datasets of tensors, as columns that the core reads in place."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, StackDataset, Subset, TensorDataset

from batcher._columns.column import Column, Plan
from batcher._columns.dense import ConcatenatedColumn, DenseColumn, PickedColumn
from batcher._core import Listed, Order, Tree
from batcher._frameworks.torch.indices import as_integers
from batcher._values.arrays import positions_in
from batcher._values.structure import LEAF, graft
from batcher._values.tensors import is_plain_tensor, storage_bytes


class NeedsTorch(Exception):
    """Only torch's own code is sure to give the batches that torch gives of a dataset."""


class TensorColumns(NamedTuple):
    """The columns of a dataset and their torch dtypes. `tree` nests them as torch collates them."""

    tree: Tree
    columns: list[Column]
    dtypes: list[Any]
    part_numbers: list[Column]  # For each row, the `Part`s that its values lie in.

    @property
    def length(self) -> int:
        return self.columns[0].length

    @property
    def layout(self) -> object:
        return self.tree, self.dtypes, [column.spec.shape for column in self.columns]

    def plan(self) -> Plan:
        pairs = zip(self.columns, self.dtypes, strict=True)
        return Plan.nest(self.tree, [_tensor_plan(*pair) for pair in pairs])


class Part:
    """A `TensorDataset`, with what its tensors were like when they were made columns."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.tensors = dataset, dataset.tensors
        self.layouts = [
            (tensor, (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype))
            for tensor in self.tensors
        ]

    def has_changed(self) -> bool:
        """True once a tensor is replaced or reshaped, needs gradients, or has moved in memory."""
        for tensor, layout in self.layouts:
            present = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
            if tensor.requires_grad or present != layout:
                return True
        return self.dataset.tensors is not self.tensors


class TensorSource:
    """The plan for the batches of `dataset`."""

    def __init__(self, dataset: Any) -> None:
        self._parts: list[Part] = []
        columns = self._columns_of(dataset)
        (self.tree, self.collators), self.length = columns.plan(), columns.length
        self._part_numbers = columns.part_numbers

    def can_gather(self, rows: Order) -> bool:
        """Whether the plan would read the present values of `rows`, and no memory that is gone."""
        if not 0 < rows.limit <= self.length:
            return False
        parts = self._parts
        if len(parts) > rows.length:
            numbers = {n for column in self._part_numbers for n in column.take(rows).tolist()}
            parts = [parts[number] for number in numbers]
        for part in parts:  # noqa: SIM110 (This runs for every batch, and a generator is slower.)
            if part.has_changed():
                return False
        return True

    def _columns_of(self, dataset: Any) -> TensorColumns:
        # A subclass may give other rows than its tensors hold, so only the exact classes count.
        kind = type(dataset)
        if kind is TensorDataset:
            _require(type(dataset.tensors) is tuple)  # A list could change unnoticed.
            columns = _side_by_side(list(map(_of_tensor, dataset.tensors)))
            number = DenseColumn(np.broadcast_to(len(self._parts), columns.length))
            self._parts.append(Part(dataset))
            return columns._replace(part_numbers=[number])
        if kind is Subset:
            return _picked(self._columns_of(dataset.dataset), dataset.indices)
        if kind is ConcatDataset:
            inputs = list(map(self._columns_of, dataset.datasets))
            return _end_to_end(inputs, dataset.cumulative_sizes)
        if kind is StackDataset:
            keys = tuple(dataset.datasets) if isinstance(dataset.datasets, dict) else None
            stacked = dataset.datasets.values() if keys else dataset.datasets
            return _side_by_side(list(map(self._columns_of, stacked)), keys)
        raise NeedsTorch


def _require(condition: object) -> None:
    if not condition:
        raise NeedsTorch


def _of_tensor(tensor: Any) -> TensorColumns:
    _require(is_plain_tensor(tensor) and tensor.dim())
    # torch keeps rows of four or more axes channels last, and a model's rounding depends on that.
    row_strides = list(tensor.stride()[1:])
    _require(len(row_strides) < 4 or row_strides == sorted(row_strides, reverse=True))
    return TensorColumns(LEAF, [DenseColumn(_view(tensor))], [tensor.dtype], [])


def _side_by_side(inputs: Sequence[TensorColumns], keys: Any = None) -> TensorColumns:
    _require(len({each.length for each in inputs}) == 1)
    outer = Tree((LEAF,) * len(inputs), keys, None if keys else _as_list)
    return TensorColumns(
        graft(outer, [each.tree for each in inputs]),
        [column for each in inputs for column in each.columns],
        [dtype for each in inputs for dtype in each.dtypes],
        [column for each in inputs for column in each.part_numbers],
    )


def _as_list(*batches: Any) -> list[Any]:
    return list(batches)


def _picked(whole: TensorColumns, indices: Any) -> TensorColumns:
    rows = as_integers(indices)
    _require(rows is not None)
    try:
        order = Listed(positions_in(rows, whole.length))
    except IndexError:
        raise NeedsTorch from None
    return whole._replace(
        columns=[PickedColumn(column, order) for column in whole.columns],
        part_numbers=[PickedColumn(column, order) for column in whole.part_numbers],
    )


def _end_to_end(inputs: Sequence[TensorColumns], ends: Sequence[int]) -> TensorColumns:
    # torch would promote differing dtypes batch by batch, and finds rows by its own `ends`.
    _require(inputs and all(each.layout == inputs[0].layout for each in inputs))
    _require(list(accumulate(each.length for each in inputs)) == ends)
    return inputs[0]._replace(
        columns=_concatenated(each.columns for each in inputs),
        part_numbers=_concatenated(each.part_numbers for each in inputs),
    )


def _concatenated(groups: Iterable[list[Column]]) -> list[Column]:
    return list(map(ConcatenatedColumn, zip(*groups, strict=True)))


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
