"""From rows that are Python objects to columns."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._core import Order
from batcher.columns.base import Column, Spec
from batcher.columns.convert import object_array, to_numpy
from batcher.columns.dense import array_column
from batcher.structure import NESTED, flatten, names
from batcher.tables.columnar import Columns
from batcher.tables.schema import Schema, nesting_error, shape_error

_SCALARS = (int, float, complex, np.number, np.bool_)
_type_of = attrgetter("shape", "dtype")


def stack(rows: list[Any], numbers: Order, schema: Schema) -> Columns:
    """Copy `rows` into columns. A row unlike the others is an error that names it."""
    if schema.tree is None:
        schema.tree = flatten(rows[0])[0]
    tree = schema.tree
    if not tree.leaf_count:
        raise ValueError(f"row {numbers[0]} must have at least one column, got {rows[0]!r}")
    leaves, fitting = tree.transpose(rows, NESTED)
    if fitting < len(rows):
        raise nesting_error(tree, flatten(rows[fitting])[0], numbers[fitting])
    columns = [
        _stack_column(values, name, numbers, schema)
        for values, name in zip(leaves, names(tree), strict=True)
    ]
    return Columns(tree, columns, numbers)


def _stack_column(values: list[Any], name: str, numbers: Order, schema: Schema) -> Column:
    array = _stack_alike(values)
    if array is not None:
        schema.admit_column(name, Spec(array.shape[1:], array.dtype), numbers[0])
        return array_column(array)
    arrays = [_as_row(value, f"{name} in row {numbers[i]}") for i, value in enumerate(values)]
    first = Spec(*_type_of(arrays[0]))
    for i, array in enumerate(arrays):
        spec = Spec(*_type_of(array))
        schema.admit_column(name, spec, numbers[i])
        if spec.shape != first.shape:
            raise shape_error(name, first, spec, numbers[i])
    return array_column(np.stack(arrays))


def _stack_alike(values: list[Any]) -> NDArray[Any] | None:
    """The usual cases, with no Python call per row."""
    kind, *others = set(map(type, values))
    if others:
        return None
    if issubclass(kind, str | bytes):
        return object_array(values)
    if issubclass(kind, _SCALARS):
        array = np.array(values)
        return array if array.dtype == np.dtype(kind) else None
    if kind is np.ndarray and len(set(map(_type_of, values))) == 1 and values[0].dtype != object:
        return np.array(values, values[0].dtype)
    return None


def _as_row(value: Any, name: str) -> NDArray[Any]:
    array = None
    if isinstance(value, int | float | complex):
        array = to_numpy([value], name)
    elif not isinstance(value, str | bytes) and (row := to_numpy(value, name)) is not None:
        return row
    return (object_array([value]) if array is None else array).reshape(())
