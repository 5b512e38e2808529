"""The ragged kind: rows that differ in length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import ArrayRows, Column, OnArray, OwnType, Plan, Shape, Spec
from batcher._columns.dense import DENSE, ComputedColumn, array_column
from batcher._columns.memmap import ByPath, Call
from batcher._columns.scaling import Scaling
from batcher._core import BoundsCollator, IntegerCollator, Offsets, Order, ValuesCollator
from batcher.ragged import Ragged, checked_offsets, offsets_of, unchecked_ragged


class RaggedKind(ArrayRows, OwnType):
    """Rows that differ in their first axis alone, whose batch is a `Ragged`."""

    name = "ragged"
    varies_in_shape = True

    def holds(self, value: object) -> bool:
        return isinstance(value, Ragged)

    def column(self, value: Ragged, name: str) -> Column:
        offsets = checked_offsets(value.offsets, len(value.values), f"the offsets of {name}")
        return RaggedColumn.of(value.values, offsets)

    def dtype_of(self, value: Ragged) -> np.dtype[Any]:
        return value.values.dtype

    def row_shape(self, value: Ragged, batch_axes: int) -> Shape:
        return (len(value), None, *value.values.shape[1:])[batch_axes:]

    def stack(self, rows: list[Any], dtype: np.dtype[Any]) -> Column:
        return RaggedColumn.of(np.concatenate(rows, dtype=dtype), offsets_of(list(map(len, rows))))

    def concatenate(self, batches: list[Ragged], dtype: np.dtype[Any]) -> Ragged:
        values = np.concatenate([batch.values for batch in batches], dtype=dtype)
        lengths = np.concatenate([batch.lengths for batch in batches])
        return unchecked_ragged(values, offsets_of(lengths))

    def concatenate_columns(self, columns: Sequence[RaggedColumn]) -> RaggedColumn | None:
        values = DENSE.concatenate_columns([column.values for column in columns])
        if values is None:
            return None
        arrays = [array for column in columns for array in column.offsets.arrays]
        counts = [count for column in columns for count in column.offsets.value_counts]
        return RaggedColumn(values, Offsets(arrays, counts))

    def empty(self, row_shape: Shape, dtype: np.dtype[Any]) -> Ragged:
        return Ragged(DENSE.empty(row_shape[1:], dtype), [0])

    def without_first_axis(self, spec: Spec) -> Spec:
        shape = spec.shape[1:]
        return spec._replace(shape=shape, kind=self if None in shape else DENSE)

    def row_shapes(self, batch: Ragged, spec: Spec, real: int) -> NDArray[np.int64]:
        shapes = np.tile(np.array(batch.values.shape, np.int64), (len(batch), 1))
        shapes[:, 0] = batch.lengths
        return shapes

    def write_padded(
        self, batch: Ragged, shapes: NDArray[np.int64], starts: NDArray[np.int64], out: NDArray[Any]
    ) -> None:
        real, values = len(shapes), batch.values
        places = np.arange(out.shape[1]) - starts[:, None]
        is_value = (places >= 0) & (places < shapes[:, :1])
        if shapes[:, 0].sum() < len(values):
            values = values[(batch.offsets[:real, None] + places)[is_value]]
        out[(slice(real), slice(None), *map(slice, values.shape[1:]))][is_value] = values

    def copy(self, value: Ragged, copy_array: OnArray) -> Ragged:
        return unchecked_ragged(copy_array(value.values), copy_array(value.offsets))

    def cast(self, batch: Ragged, scaling: Scaling) -> Ragged:
        return unchecked_ragged(scaling(batch.values), batch.offsets)

    def to_torch(self, value: Ragged, to_tensor: OnArray) -> Any:
        import torch

        lengths = value.lengths if len(value) else np.zeros(1)
        return torch.nested.nested_tensor_from_jagged(
            to_tensor(value.values),
            to_tensor(value.offsets),
            min_seqlen=int(lengths.min()),
            max_seqlen=int(lengths.max()),
        )


RAGGED = RaggedKind()


class RaggedColumn(Column):
    """Each row is a run of the rows of `values`, whose collators must be of fixed width."""

    def __init__(self, values: Column, offsets: Offsets, list_size: int | None = None) -> None:
        self.values, self.offsets, self.length = values, offsets, offsets.length
        self.spec = Spec((None, *values.spec.shape), values.spec.dtype, RAGGED, list_size=list_size)
        self.finishes_slowly = values.finishes_slowly

    @staticmethod
    def of(values: NDArray[Any], offsets: NDArray[np.int64]) -> RaggedColumn:
        column = RaggedColumn(array_column(values), Offsets([offsets], [len(values)]))
        column.source = Call(Ragged, column.values.source, ByPath(offsets))
        return column

    def plan(self) -> Plan:
        return Plan.call(unchecked_ragged, self.values_plan(), self.bounds_plan())

    def values_plan(self) -> Plan:
        tree, collators = self.values.plan()
        return Plan(tree, tuple(ValuesCollator(each, self.offsets) for each in collators))

    def bounds_plan(self) -> Plan:
        return Plan.of(BoundsCollator(self.offsets))

    def lengths(self, rows: Order) -> NDArray[np.int64]:
        return self.offsets.spans(rows)[1]

    def some_values(self) -> NDArray[Any]:
        return self.values.some_values()

    def cast(self, scaling: Scaling) -> Column:
        return RaggedColumn(_cast_values(self.values, scaling), self.offsets, self.spec.list_size)


def _cast_values(values: Column, scaling: Scaling) -> Column:
    """The core converts tokens, so that they are still padded, packed and mixed where they lie."""
    spec, dtype = values.spec, scaling.dtype
    if spec.shape or not (values.is_plain() and IntegerCollator.supports(spec.dtype, dtype)):
        return values.cast(scaling)
    collator = IntegerCollator(values.plan().collators[0], dtype)
    return ComputedColumn(collator, spec._replace(dtype=dtype))
