"""Plans that pad a table's rows to one shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan, Spec
from batcher._columns.dense import DenseColumn, ObjectColumn, array_column, real_rows, row_numbers
from batcher._columns.lists import ListColumn, is_blank
from batcher._columns.ragged import RaggedColumn
from batcher._core import Order, PaddedCollator, Tree, aligned_empty
from batcher._tables.columnar import Columns
from batcher._tables.schema import UNTYPED, Schema
from batcher._values.arrays import blank_of, fill_value
from batcher._values.structure import LEAF, match, names, parse_shape
from batcher.ragged import Ragged

Shape = tuple[int | None, ...]


class Rule(NamedTuple):
    """How one column is padded."""

    name: str
    shape: Shape
    fill: Any
    with_lengths: bool

    def too_long(self, shape: Shape, row: int) -> ValueError:
        return ValueError(
            f"{self.name} has shape {shape} in row {row}, which does not fit its padded shape "
            f"{self.shape}; raise padded_shapes, or shorten the rows first"
        )


class Padding:
    """The padding of one pass."""

    def __init__(self, shapes: Any, values: Any, lengths: bool, may_hold_lists: bool) -> None:
        self.shapes, self.values, self.lengths = shapes, values, lengths
        self.may_hold_lists = may_hold_lists
        self.unpacked = Schema()  # the columns of lists, as earlier tables had them

    def rules(self, tree: Tree, specs: Sequence[Spec], stacked: bool) -> list[Rule | None]:
        """A rule for each column, or None where there is nothing to pad.

        What is ragged among `stacked` rows is chance, so it does not decide the result's type.
        """
        shapes, fills = (
            match(tree, self.shapes, "padded_shapes"),
            match(tree, self.values, "padding_values"),
        )
        rules: list[Rule | None] = []
        for name, spec, given, fill in zip(names(tree), specs, shapes, fills, strict=True):
            shape = (
                (None,) * len(spec.shape)
                if given is None
                else parse_shape(given, f"padded_shapes for {name}")
            )
            if len(shape) != len(spec.shape) or (spec.kind == "sparse" and given is not None):
                raise ValueError(
                    f"padded_shapes gives {name} shape {shape}, but its rows are {spec}"
                )
            ragged = spec.kind in ("ragged", "uneven") and not stacked
            open_ended = given is not None and shape[:1] == (None,)
            pads = shape and spec.kind != "sparse" and (stacked or ragged or given is not None)
            if not stacked and pads and spec.dtype != object and fill is not None:
                fill_value(fill, np.empty(0, spec.dtype), f"the padding value of {name}")
            rules.append(
                Rule(name, shape, fill, self.lengths and (ragged or open_ended)) if pads else None
            )
        if self.lengths and not any(rule and rule.with_lengths for rule in rules):
            raise ValueError(
                "lengths=True needs a Ragged column, or one that has None first in padded_shapes"
            )
        return rules

    def _with_guessed_types(self, table: Columns) -> Columns:
        """When a pass begins with a batch of `[]`s, only the arguments hint at their type."""
        shapes = match(table.tree, self.shapes, "padded_shapes")
        fills = match(table.tree, self.values, "padding_values")
        columns = list(table.columns)
        for at, (column, given, fill) in enumerate(zip(columns, shapes, fills, strict=True)):
            if isinstance(column, RaggedColumn) and not _is_typed(column):
                further = () if given is None else parse_shape(given, "padded_shapes")[1:]
                dtype = (
                    object
                    if isinstance(fill, str | bytes)
                    else np.asarray(0 if fill is None else fill).dtype
                )
                values = np.empty((0, *(n or 0 for n in further)), dtype)
                columns[at] = RaggedColumn(array_column(values), column.offsets)
        return Columns(table.tree, columns, table.numbers, stacked=True)

    def _with_lists_unpacked(self, table: Columns) -> Columns:
        if table.stacked or not self.may_hold_lists:
            return table
        columns = [
            self._unpack(column, name, table.numbers[0])
            for column, name in zip(table.columns, names(table.tree), strict=True)
        ]
        return Columns(table.tree, columns, table.numbers)

    def _unpack(self, column: Column, name: str, row: int) -> Column:
        if not isinstance(column, ObjectColumn) or column.spec.shape:
            return column
        earlier = self.unpacked.specs.get(name)
        unpacked = column.paddable if isinstance(column, ListColumn) else column
        if not is_blank(column.array):
            self.unpacked.admit_column(name, unpacked.spec, row)
            if unpacked.spec.shape and name not in self.unpacked.samples:
                values = _some_values(unpacked)
                empty_shape = 0, *(n or 0 for n in unpacked.spec.shape[1:])
                sample = values[:1].copy() if values.size else np.empty(empty_shape, values.dtype)
                self.unpacked.samples[name] = sample
            return unpacked
        if earlier is None:
            return unpacked
        if not earlier.shape:
            return column
        # The sample is in no row. It is there to say what pads this column.
        offsets = np.zeros(column.length + 1, np.int64)
        return RaggedColumn(array_column(self.unpacked.samples[name]), offsets)

    def is_native(self, table: Columns) -> bool:
        """Whether the core does all the padding of `table`."""
        table = self._with_lists_unpacked(table)
        rules = self.rules(table.tree, table.specs, table.stacked)
        return all(
            rule is None or _is_native(column, rule)
            for column, rule in zip(table.columns, rules, strict=True)
        )

    def plan(self, table: Columns) -> Plan:
        table = self._with_lists_unpacked(table)
        if table.stacked and not all(map(_is_typed, table.columns)):
            table = self._with_guessed_types(table)
        rules = self.rules(table.tree, table.specs, table.stacked)
        plans = [
            plan if rule is None else _padded_plan(column, rule, table)
            for column, plan, rule in zip(table.columns, table.plans, rules, strict=True)
        ]
        return Plan.nest(table.tree, plans)


def padded_form(spec: Spec, rule: Rule | None) -> tuple[Tree, list[Spec]]:
    if rule is None:
        return LEAF, [spec]
    shape = tuple(own if n is None else n for own, n in zip(spec.shape, rule.shape, strict=True))
    if rule.with_lengths:
        return Tree((LEAF, LEAF)), [Spec(shape, spec.dtype), Spec((), np.dtype(np.int64))]
    return LEAF, [Spec(shape, spec.dtype)]


def _is_typed(column: Column) -> bool:
    return column.spec.dtype.metadata != UNTYPED.metadata


def _padded_plan(column: Column, rule: Rule, table: Columns) -> Plan:
    if (
        table.stacked
        and isinstance(column, DenseColumn | ObjectColumn)
        and column.spec.kind == "dense"
    ):
        array = column.array
        values = array.reshape(len(array) * array.shape[1], *array.shape[2:])
        column = RaggedColumn(array_column(values), np.arange(len(array) + 1) * array.shape[1])
    if isinstance(column, RaggedColumn) and _is_native(column, rule):
        return _native_plan(column, rule, table.numbers)
    blank = blank_of(_some_values(column)) if rule.fill is None else None
    pad = partial(_pad_with_numpy, rule, column.spec, blank, table.numbers)
    return Plan.call(pad, column.plan(), row_numbers(column.length))


def _some_values(column: Column) -> NDArray[Any]:
    if isinstance(column, RaggedColumn):
        return _some_values(column.values)
    if not isinstance(column, ObjectColumn):
        return np.empty(0, column.spec.dtype)
    return max(column.array, key=np.size) if column.spec.kind == "uneven" else column.array


def _is_native(column: Column, rule: Rule) -> bool:
    """The usual case: plain values, padded along the first axis alone."""
    if not isinstance(column, RaggedColumn) or column.values.plan().tree is not LEAF:
        return False
    further = zip(rule.shape[1:], column.values.spec.shape, strict=True)
    return all(n in (None, own) for n, own in further)


def _native_plan(column: RaggedColumn, rule: Rule, numbers: Order) -> Plan:
    shape, dtype = column.values.spec.shape, column.values.spec.dtype
    blank = np.zeros(1, dtype)
    if rule.fill is not None:
        blank[:] = fill_value(rule.fill, blank, f"the padding value of {rule.name}")
    padded = PaddedCollator(
        column.values.plan().collators[0],
        column.offsets,
        -1 if rule.shape[0] is None else rule.shape[0],
        blank.tobytes() * math.prod(n or 0 for n in shape),
        lambda row, length: rule.too_long((length, *shape), numbers[row]),
    )
    if rule.with_lengths:
        return Plan.call(None, Plan.of(padded), Plan.call(_differences, column.bounds_plan()))
    return Plan.of(padded)


def _differences(offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    lengths = aligned_empty((len(offsets) - 1,), np.int64)
    np.subtract(offsets[1:], offsets[:-1], out=lengths)
    return lengths


def _pad_with_numpy(
    rule: Rule, spec: Spec, blank: Any, numbers: Order, batch: Any, chosen: NDArray[np.int64]
) -> Any:
    real = real_rows(chosen)
    shapes = np.zeros((len(chosen), len(spec.shape)), np.int64)
    if spec.kind == "uneven":
        shapes[: len(real)] = np.reshape(
            [row.shape for row in batch[: len(real)]], (-1, shapes.shape[1])
        )
    else:
        shapes[:] = [n or 0 for n in spec.shape]
        shapes[:, 0] = batch.lengths if isinstance(batch, Ragged) else shapes[:, 0] * (chosen > 0)
    shape = [own if n is None else n for n, own in zip(rule.shape, shapes.max(axis=0), strict=True)]
    for at in np.nonzero(shapes[: len(real)] > shape)[0]:
        raise rule.too_long(tuple(shapes[at].tolist()), numbers[real[at]])

    dense: Any = aligned_empty((len(chosen), *shape), spec.dtype)
    name = f"the padding value of {rule.name}"
    dense[...] = blank if rule.fill is None else fill_value(rule.fill, dense, name)
    if spec.kind == "uneven":
        for i in range(len(real)):
            dense[(i, *map(slice, shapes[i]))] = batch[i]
    elif isinstance(batch, Ragged):
        dense[(np.arange(shape[0]) < shapes[:, :1], *map(slice, spec.shape[1:]))] = batch.values
    elif len(real):
        dense[(slice(len(real)), *map(slice, spec.shape))] = batch[: len(real)]
    if not rule.with_lengths:
        return dense
    lengths = aligned_empty((len(chosen),), np.int64)
    lengths[:] = shapes[:, 0]
    return dense, lengths
