"""The dense kind, and the ways in which its rows may be stored."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import ArrayRows, Column, Plan, Spec
from batcher._columns.memmap import ByPath
from batcher._columns.scaling import Scaling
from batcher._core import (
    CastCollator,
    Collator,
    ConcatenatedCastCollator,
    ConcatenatedCollator,
    DenseCollator,
    MaskCollator,
    Order,
    PickedCollator,
    RangeCollator,
    StagedCastCollator,
    aligned_empty,
)
from batcher._values.arrays import blank_of


class DenseKind(ArrayRows):
    """Rows of one shape, whose batch is one array."""

    name = "dense"
    is_array = True

    def stack(self, rows: list[Any], dtype: np.dtype[Any]) -> Column:
        return array_column(np.stack(rows, dtype=dtype))

    def concatenate_columns(self, columns: Sequence[Column]) -> Column | None:
        if all(each.is_plain() for each in columns):
            return ConcatenatedColumn(columns)
        return columns[0].concatenate(columns)

    def row_shapes(self, batch: Any, spec: Spec, real: int) -> NDArray[np.int64]:
        shapes = np.tile(np.array(spec.shape, np.int64), (len(batch), 1))
        shapes[real:, 0] = 0
        return shapes

    def write_padded(
        self, batch: Any, shapes: NDArray[np.int64], starts: NDArray[np.int64], out: NDArray[Any]
    ) -> None:
        if real := len(shapes):
            box = (slice(real), *map(slice, shapes[0]))
            out[:real, starts[0] :][box] = batch[box]


DENSE = DenseKind()


class ArrayColumn(Column):
    """A dense column. numpy casts its batches, unless a subclass has a faster way."""

    def cast(self, scaling: Scaling) -> Column:
        return TransformedColumn(self, scaling)


class RangeColumn(ArrayColumn):
    """The values of a `range`, computed and not stored."""

    def __init__(self, values: range) -> None:
        self.values = self.source = values
        self.spec, self.length = Spec((), np.dtype(np.int64), DENSE), len(values)

    def plan(self) -> Plan:
        return Plan.of(RangeCollator(self.values))


class DenseColumn(ArrayColumn):
    """An array whose rows are plain bytes."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array.view()  # A view keeps its shape if the user reshapes their array.
        self.source = ByPath(self.array)
        self.spec, self.length = Spec(array.shape[1:], array.dtype, DENSE), len(array)
        self._plan = Plan.of(DenseCollator(self.array))

    def plan(self) -> Plan:
        return self._plan

    def cast(self, scaling: Scaling) -> Column:
        fused = CastCollator.supports(self.array, scaling.dtype)
        return CastColumn(self, scaling) if fused else staged_cast(self, scaling)


class CastColumn(ArrayColumn):
    """A dense column that is cast and scaled as it is gathered."""

    def __init__(self, column: DenseColumn, scaling: Scaling) -> None:
        self.column, self.scaling = column, scaling
        self.spec, self.length = column.spec._replace(dtype=scaling.dtype), column.length

    def plan(self) -> Plan:
        array, scaling = self.column.array, self.scaling
        return Plan.of(CastCollator(array, scaling.dtype, *scaling.periodic(array.shape[1:])))


class TransformedColumn(Column):
    """Any column, cast by numpy after it is gathered."""

    finishes_slowly = True

    def __init__(self, column: Column, scaling: Scaling) -> None:
        self.column, self.scaling = column, scaling
        self.spec, self.length = column.spec._replace(dtype=scaling.dtype), column.length

    def plan(self) -> Plan:
        kind, plan = self.spec.kind, self.column.plan()
        if not kind.is_array:
            return Plan.call(partial(kind.cast, scaling=self.scaling), plan)
        return Plan.call(self._cast_real_rows, plan, Plan.of(MaskCollator(self.length)))

    def _cast_real_rows(self, batch: NDArray[Any], mask: NDArray[np.bool_]) -> NDArray[Any]:
        """The rows that fill a last batch up stay zero, whatever the offset."""
        if mask[-1:].all():
            return np.asarray(self.scaling(batch))
        result = aligned_empty(batch.shape, self.spec.dtype)
        result[mask], result[~mask] = self.scaling(batch[mask]), np.zeros((), self.spec.dtype)
        return result

    def cast(self, scaling: Scaling) -> Column:
        return TransformedColumn(self, scaling)


class ComputedColumn(ArrayColumn):
    """The rows of `spec` that one collator makes."""

    def __init__(self, collator: Collator, spec: Spec) -> None:
        self.collator, self.spec, self.length = collator, spec, collator.length

    def plan(self) -> Plan:
        return Plan.of(self.collator)


class PickedColumn(ArrayColumn):
    """The rows of a dense column that `order` names."""

    def __init__(self, column: Column, order: Order) -> None:
        self.column, self.order = column, order
        self.spec, self.length = column.spec, len(order)
        self.finishes_slowly = column.finishes_slowly

    def plan(self) -> Plan:
        tree, collators = self.column.plan()
        return Plan(tree, tuple(PickedCollator(each, self.order) for each in collators))

    def some_values(self) -> NDArray[Any]:
        return self.column.some_values()

    def lengths(self, rows: Order) -> NDArray[np.int64]:
        return self.column.lengths(self.order.pick(rows))

    def provenance(self, row: int) -> str | None:
        return self.column.provenance(self.order[row])

    def cast(self, scaling: Scaling) -> Column:
        return PickedColumn(self.column.cast(scaling), self.order)


class ConcatenatedColumn(ArrayColumn):
    """The rows of one plain column after those of another."""

    def __init__(self, columns: Sequence[Column]) -> None:
        nested = (
            each.columns if isinstance(each, ConcatenatedColumn) else [each] for each in columns
        )
        self.columns: list[Column] = [column for group in nested for column in group]
        self.collator = ConcatenatedCollator(each.plan().collators[0] for each in self.columns)
        self.spec, self.length = columns[0].spec, self.collator.length

    def plan(self) -> Plan:
        return Plan.of(self.collator)

    def cast(self, scaling: Scaling) -> Column:
        arrays = [each for each in self.columns if isinstance(each, DenseColumn)]
        fusable = [each for each in arrays if CastCollator.supports(each.array, scaling.dtype)]
        if len(fusable) == len(self.columns):
            # All the arrays are cast as the first is, as they are gathered.
            first = CastColumn(fusable[0], scaling)
            collator = ConcatenatedCastCollator(self.collator, first.plan().collators[0])
            return ComputedColumn(collator, first.spec)
        one_by_one = DENSE.concatenate_columns([column.cast(scaling) for column in self.columns])
        return one_by_one or super().cast(scaling)


class ChunkedColumn(ConcatenatedColumn):
    """Arrays end to end. There may be many thousands, so they are made columns only on demand."""

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self.arrays, self.collator = arrays, ConcatenatedCollator(map(DenseCollator, arrays))
        self.spec, self.length = (
            Spec(arrays[0].shape[1:], arrays[0].dtype, DENSE),
            self.collator.length,
        )

    @cached_property
    def columns(self) -> list[Column]:  # type: ignore[override]
        return list(map(DenseColumn, self.arrays))


class ObjectColumn(ArrayColumn):
    """An array that holds references, which only numpy may copy and only under the GIL."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array.view()
        self.source = ByPath(self.array)
        self.spec, self.length = Spec(array.shape[1:], array.dtype, DENSE), len(array)

    def plan(self) -> Plan:
        return Plan.call(self._copy_rows, row_numbers(self.length))

    def some_values(self) -> NDArray[Any]:
        return self.array

    def _copy_rows(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        array, rows = self.array, real_rows(numbers)
        batch = aligned_empty((len(numbers), *array.shape[1:]), array.dtype)
        if array.flags.c_contiguous:  # `take` would first copy all of any other array.
            array.take(rows, 0, batch[: len(rows)], "clip")
        else:
            batch[: len(rows)] = array[rows]
        if len(rows) < len(numbers):
            batch[len(rows) :] = blank_of(array)
        return batch


def staged_cast(column: Column, scaling: Scaling) -> Column:
    """A dense column cast in the gather, if the core can both make its rows and cast them."""
    spec = column.spec
    is_native = scaling.scales and StagedCastCollator.supports(spec.dtype, scaling.dtype)
    if not (is_native and column.is_plain() and all(spec.shape)):
        return TransformedColumn(column, scaling)
    factors = scaling.periodic(tuple(filter(None, spec.shape)))
    collator = StagedCastCollator(column.plan().collators[0], scaling.dtype, *factors)
    return ComputedColumn(collator, spec._replace(dtype=scaling.dtype))


def array_column(array: NDArray[Any]) -> DenseColumn | ObjectColumn:
    plain = array.dtype.itemsize and not array.dtype.hasobject
    return DenseColumn(array) if plain else ObjectColumn(array)


def row_numbers(length: int, row_bytes: int = 0) -> Plan:
    """For a column that Python collates: row numbers counted from 1, so that padding is 0."""
    return Plan.of(RangeCollator(range(1, length + 1), row_bytes))


def real_rows(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """The rows, counted from 0 and without padding, in a batch of `row_numbers`."""
    padded = len(numbers) and not numbers[-1]
    return (numbers[: np.count_nonzero(numbers)] if padded else numbers) - 1
