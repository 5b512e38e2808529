"""From rows that are Python objects to columns."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Spec
from batcher._columns.dense import array_column
from batcher._columns.ragged import RaggedColumn
from batcher._columns.sparse import SparseColumn, check_sparse
from batcher._columns.uneven import UnevenColumn
from batcher._core import Order, stack_arrays
from batcher._tables.columnar import Columns
from batcher._tables.schema import UNTYPED, SameShape, Schema, nesting_error, shape_error
from batcher._values.arrays import NUMBERS, is_sparse, object_array, to_numpy
from batcher._values.structure import NESTED, flatten, names
from batcher.ragged import Ragged, offsets_of

_type_of = attrgetter("shape", "dtype")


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
    array = _stack_alike(values)
    if array is not None:
        schema.admit_column(name, Spec(array.shape[1:], array.dtype), numbers[0])
        if array.ndim > 1 and name not in schema.samples:
            schema.samples[name] = array[0, :1].copy()
        return array_column(array)
    if all(map(is_sparse, values)):
        return _stack_sparse(values, name, numbers, schema)

    arrays = [
        value if type(value) is np.ndarray else _as_row(value, f"{name} in row {numbers[i]}")
        for i, value in enumerate(values)
    ]
    # An empty list has no dtype or further axes of its own, and takes those of the other rows.
    typed = next((array for array in arrays if array.shape != (0,)), None)
    like = schema.specs.get(name) if typed is None else Spec(*_type_of(typed))
    if typed is None and schema.same_shape is SameShape.NOT_NEEDED:
        # The sample is in no row. It is there to say what pads this column.
        own = (a.dtype for a, v in zip(arrays, values, strict=True) if not isinstance(v, list))
        untyped = np.empty(0, next(own, UNTYPED))
        return RaggedColumn(
            array_column(schema.samples.get(name, untyped)), np.zeros(len(arrays) + 1, np.int64)
        )
    if typed is not None and typed.ndim and typed.size:
        schema.samples.setdefault(name, typed[:1].copy())
    if like is not None and like.shape:
        empty = np.empty((0, *(n or 0 for n in like.shape[1:])), like.dtype)
        arrays = [empty if array.shape == (0,) else array for array in arrays]

    types = list(map(_type_of, arrays))
    first = Spec(*types[0])
    for i in _first_of_each(types):
        spec = Spec(*types[i])
        schema.admit_column(name, spec, numbers[i])
        if spec.shape != first.shape and schema.same_shape is not SameShape.NOT_NEEDED:
            raise shape_error(name, first, spec, numbers[i])
    shapes, dtypes = map(set, zip(*types, strict=True))
    # Only the width of text can differ. Left to itself, numpy would make the byte order native.
    dtype = max(dtypes, key=attrgetter("itemsize"))
    if len(shapes) == 1:
        return array_column(np.stack(arrays, dtype=dtype))
    if len({shape[1:] for shape in shapes}) == 1:
        offsets = offsets_of(list(map(len, arrays)))
        return RaggedColumn(array_column(np.concatenate(arrays, dtype=dtype)), offsets)
    return UnevenColumn([array.astype(dtype, copy=False) for array in arrays])


def _first_of_each(values: list[Any]) -> list[int]:
    return sorted(dict(zip(values[::-1], range(len(values))[::-1], strict=True)).values())


def _stack_alike(values: list[Any]) -> NDArray[Any] | None:
    """The usual cases, with no Python call per row."""
    kind, *others = set(map(type, values))
    if others:
        return None
    if issubclass(kind, str | bytes):
        return object_array(values)
    if issubclass(kind, NUMBERS):
        array = np.array(values)
        return array if array.dtype == np.dtype(kind) else None
    return stack_arrays(values) if kind is np.ndarray else None


def _stack_sparse(values: list[Any], name: str, numbers: Order, schema: Schema) -> Column:
    from scipy.sparse import vstack

    rows = [value.reshape(1, -1) if value.ndim == 1 else value for value in values]
    for i, row in enumerate(rows):
        if row.shape != (1, rows[0].shape[1]):
            raise ValueError(
                f"{name} has shape {row.shape} in row {numbers[i]}, but a sparse row must be "
                f"one row of a matrix: (1, {rows[0].shape[1]})"
            )
        check_sparse(row, f"{name} in row {numbers[i]}")
        schema.admit_column(name, Spec(row.shape[1:], row.dtype, "sparse"), numbers[i])
    return SparseColumn.of(vstack(rows, format="csr"), name)


def _as_row(value: Any, name: str) -> NDArray[Any]:
    array = None
    if isinstance(value, int | float | complex):
        array = to_numpy([value], name)
    elif not isinstance(value, str | bytes | Ragged) and (row := to_numpy(value, name)) is not None:
        return row
    return (object_array([value]) if array is None else array).reshape(())
