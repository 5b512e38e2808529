"""The column of Python objects that are lists, as pandas, polars and Arrow give theirs."""

from __future__ import annotations

from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher.arrays import NUMBERS, as_array, object_array
from batcher.columns.base import Column
from batcher.columns.dense import ObjectColumn, array_column
from batcher.columns.ragged import RaggedColumn
from batcher.columns.uneven import UnevenColumn
from batcher.foreign import is_instance, is_null
from batcher.ragged import Ragged


class ListColumn(ObjectColumn):
    """`batch` gives the lists as they are, and `padded_batch` reads `paddable` in their place."""

    def __init__(self, array: NDArray[Any]) -> None:
        super().__init__(array)
        self.spec = self.spec._replace(lists=True)

    @cached_property
    def paddable(self) -> Column:
        """A copy of the values. Lists that are not arrays, as of dicts or pairs, stay objects."""
        try:
            rows = list(map(_as_row, self.array))
            filled = [row for row in rows if len(row)]
            if len({row.shape[1:] for row in filled}) <= 1:
                ragged = Ragged.from_rows(rows)
                return RaggedColumn(array_column(ragged.values), ragged.offsets)
            return _uneven(rows, filled[0].ndim)
        except TypeError:
            return ObjectColumn(self.array)


def holds_lists(array: NDArray[Any]) -> bool:
    """By the first entry that is not null."""
    is_objects = array.dtype == object and array.ndim == 1
    return is_objects and _is_list(next(filterfalse(is_null, array), None))


def _is_list(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) or is_instance(value, "torch", "Tensor")
    return bool(value.ndim) if is_array else isinstance(value, list)


def _as_row(entry: Any) -> NDArray[Any]:
    """As in Parquet, a null list is empty, a null number is NaN, and null text is empty."""
    if is_null(entry):
        return np.empty(0)
    if not _is_list(entry):
        raise TypeError
    if not isinstance(entry, list) and entry.dtype != object:
        return as_array(entry, "a list")
    if any(map(_is_list, entry)):
        inner = list(map(_as_row, entry))
        if len({each.shape for each in inner}) > 1:
            raise TypeError
        return Ragged.from_rows(inner).values.reshape(len(inner), *inner[0].shape)
    first = next(filterfalse(is_null, entry), np.nan)
    if isinstance(first, str | bytes):
        return object_array([type(first)() if is_null(item) else item for item in entry])
    if not isinstance(first, (*NUMBERS, np.datetime64)):
        raise TypeError
    return as_array([np.nan if is_null(item) else item for item in entry], "a list")


def _uneven(rows: list[NDArray[Any]], axes: int) -> UnevenColumn:
    if any(len(row) and row.ndim != axes for row in rows):
        raise TypeError
    flat = Ragged.from_rows(row.ravel() for row in rows)
    shapes = (row.shape if row.ndim == axes else (0,) * axes for row in rows)
    return UnevenColumn([row.reshape(shape) for row, shape in zip(flat, shapes, strict=True)])
