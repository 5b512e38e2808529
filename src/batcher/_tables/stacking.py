"""From rows that are Python objects to columns."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import ArrayRows, Column, Shape, Spec
from batcher._columns.dense import DENSE, array_column
from batcher._columns.kinds import kind_for, kind_of
from batcher._columns.ragged import RAGGED, RaggedColumn
from batcher._core import Order, stack_arrays
from batcher._tables.columnar import Columns
from batcher._tables.schema import UNTYPED, SameShape, Schema, nesting_error, shape_error
from batcher._values.arrays import NUMBERS, object_array, to_numpy
from batcher._values.structure import NESTED, flatten, names
from batcher.ragged import Ragged


def stack(rows: list[Any], numbers: Order, schema: Schema) -> Columns:
    """Copy `rows` into columns. A row unlike the others is an error that names it."""
    if schema.tree is None:
        schema.tree = flatten(rows[0])[0]
    tree = schema.tree
    if rows[0] is None or not tree.leaf_count:
        raise ValueError(f"row {numbers[0]} is {rows[0]!r}; does a function lack its return?")
    leaves, fitting = tree.transpose(rows, NESTED)
    if fitting < len(rows):
        raise nesting_error(tree, flatten(rows[fitting])[0], numbers[fitting])
    columns = [
        _stack_column(values, name, numbers, schema)
        for values, name in zip(leaves, names(tree), strict=True)
    ]
    return Columns(tree, columns, numbers, stacked=True)


def _stack_column(values: list[Any], name: str, numbers: Order, schema: Schema) -> Column:
    if name not in schema.ragged and (array := _stack_alike(values)) is not None:
        schema.admit_column(name, Spec(array.shape[1:], array.dtype, DENSE), numbers[0])
        if array.ndim > 1 and name not in schema.samples:
            schema.samples[name] = array[0, :1].copy()
        return array_column(array)
    kind = kind_of(values[0])
    if kind is not None and not isinstance(kind, ArrayRows) and all(map(kind.holds, values)):
        for at, row in enumerate(values):
            spec = kind.spec_of_row(row, values[0], name, numbers[at])
            schema.admit_column(name, spec, numbers[at])
        return kind.stack(values, spec.dtype)
    return _stack_unlike(values, name, numbers, schema)


def _stack_alike(values: list[Any]) -> NDArray[Any] | None:
    """Stack values of one type and shape, with no Python call for each. None for any others."""
    kind, *others = set(map(type, values))
    if others:
        return None
    if issubclass(kind, str | bytes):
        return object_array(values)
    if issubclass(kind, NUMBERS):
        array = np.array(values)
        return array if array.dtype == np.dtype(kind) else None
    return stack_arrays(values) if kind is np.ndarray else None


def _stack_unlike(values: list[Any], name: str, numbers: Order, schema: Schema) -> Column:
    """Stack values that have to be converted to arrays first, or that differ in shape."""
    rows = [
        value if type(value) is np.ndarray else _as_row(value, f"{name} in row {numbers[at]}")
        for at, value in enumerate(values)
    ]
    # An empty list has no dtype or further axes of its own, and takes those of the other rows.
    typed = next((row for row in rows if row.shape != (0,)), None)
    if typed is not None:
        if typed.ndim and typed.size:
            schema.samples.setdefault(name, typed[:1].copy())
        rows = _with_empty_rows_like(rows, typed.shape, typed.dtype)
    elif schema.same_shape is SameShape.NOT_NEEDED or name in schema.ragged:
        return _only_empty_rows(rows, values, schema.samples.get(name, schema.ragged.get(name)))
    elif (earlier := schema.specs.get(name)) is not None:
        rows = _with_empty_rows_like(rows, earlier.shape, earlier.dtype)

    shapes, dtypes = zip(*_admit_rows(rows, name, numbers, schema), strict=True)
    # Only the width of text can differ. Left to itself, numpy would make the byte order native.
    kind = kind_for(set(shapes))
    kind = RAGGED if kind is DENSE and name in schema.ragged else kind
    return kind.stack(rows, max(dtypes, key=attrgetter("itemsize")))


def _with_empty_rows_like(rows: list[Any], shape: Shape, dtype: np.dtype[Any]) -> list[Any]:
    if not shape:
        return rows
    empty = DENSE.empty(shape[1:], dtype)
    return [empty if row.shape == (0,) else row for row in rows]


def _only_empty_rows(rows: list[Any], values: list[Any], sample: NDArray[Any] | None) -> Column:
    """A ragged column of empty rows. Its values are `sample`, so that padding has a dtype."""
    if sample is None:
        pairs = zip(rows, values, strict=True)
        own_dtypes = (row.dtype for row, value in pairs if not isinstance(value, list))
        sample = np.empty(0, next(own_dtypes, UNTYPED))
    return RaggedColumn.of(sample, np.zeros(len(rows) + 1, np.int64))


def _admit_rows(rows: list[Any], name: str, numbers: Order, schema: Schema) -> list[Any]:
    """Check the first row of each distinct shape and dtype, and return those pairs."""
    types = list(map(attrgetter("shape", "dtype"), rows))
    # Of equal keys a dict keeps the last value, so going backwards leaves the first row of each.
    firsts = sorted(dict(zip(reversed(types), reversed(range(len(types))), strict=True)).values())
    first = _spec_of(rows[0], name, numbers[0], schema)
    for at in firsts:
        spec = _spec_of(rows[at], name, numbers[at], schema)
        schema.admit_column(name, spec, numbers[at])
        if spec.shape != first.shape and schema.same_shape is not SameShape.NOT_NEEDED:
            raise shape_error(name, first, spec, numbers[at])
    return [types[at] for at in firsts]


def _spec_of(row: NDArray[Any], name: str, number: int, schema: Schema) -> Spec:
    if name not in schema.ragged:
        return Spec(row.shape, row.dtype, DENSE)
    if not row.ndim:
        raise ValueError(
            f"{name} is ragged, but has a single value in row {number}; make it a list"
        )
    return Spec((None, *row.shape[1:]), row.dtype, RAGGED)


def _as_row(value: Any, name: str) -> NDArray[Any]:
    """`value` as an array. Text, and whatever numpy cannot read, is one Python object in it."""
    array = None
    if isinstance(value, int | float | complex):
        array = to_numpy([value], name)
    elif not isinstance(value, str | bytes | Ragged) and (row := to_numpy(value, name)) is not None:
        return row
    return (object_array([value]) if array is None else array).reshape(())
