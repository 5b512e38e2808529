"""The column of Python objects that are lists, as pandas, polars and Arrow give theirs."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column
from batcher._columns.dense import ObjectColumn
from batcher._columns.ragged import RaggedColumn
from batcher._columns.uneven import UnevenColumn
from batcher._values.arrays import NUMBERS, as_array, object_array
from batcher._values.foreign import is_instance, is_null
from batcher.ragged import Ragged


class ListColumn(ObjectColumn):
    """Lists as objects, which `batch` gives as they are. `padded_batch` reads `paddable`."""

    def __init__(self, array: NDArray[Any], origin: Any = None) -> None:
        """`origin` is what `array` was converted from, whose type may declare a length."""
        super().__init__(array)
        self.spec = self.spec._replace(holds_lists=True)
        is_arrow = is_instance(origin, "pyarrow", "Array", "ChunkedArray")
        if is_arrow and hasattr(origin.type, "list_size"):
            self.spec, self.source = self.spec._replace(list_size=origin.type.list_size), origin

    @cached_property
    def paddable(self) -> Column:
        """A ragged or uneven copy of the column. Lists of dicts, pairs or the like stay objects."""
        blank = _blank_like(next(_values_in(self.array), None))
        try:
            rows = [_as_row(entry, blank) for entry in self.array]
            filled = [row for row in rows if len(row)]
            if len({row.shape[1:] for row in filled}) <= 1:
                ragged = Ragged.from_rows(rows)
                return RaggedColumn.of(ragged.values, ragged.offsets)
            return _uneven(rows, filled[0].ndim)
        except TypeError:
            return ObjectColumn(self.array)

    def detached(self) -> Column:
        """Copy the lists that are views, since one from Arrow or polars pins its whole column."""
        return ListColumn(object_array(list(map(_without_base, self.array))))


def _without_base(entry: Any) -> Any:
    return entry.copy() if isinstance(entry, np.ndarray) and entry.base is not None else entry


def holds_lists(array: NDArray[Any]) -> bool:
    """Whether the first entry that is not null is a list."""
    is_objects = array.dtype == object and array.ndim == 1
    return is_objects and _is_list(next(filterfalse(is_null, array), None))


def _is_list(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray) or is_instance(value, "torch", "Tensor")
    return bool(value.ndim) if is_array else isinstance(value, list)


def is_blank(array: NDArray[Any]) -> bool:
    """Whether `array` has only nulls and empty lists, which do not show the column's type."""
    return all(is_null(entry) or (_is_list(entry) and not len(entry)) for entry in array)


def _values_in(entries: Any) -> Iterator[Any]:
    for entry in filterfalse(is_null, entries):
        yield from _values_in(entry) if _is_list(entry) else [entry]


def _blank_like(value: Any) -> Any:
    """The value that replaces a null in a list of such values, as it does in Parquet."""
    if isinstance(value, str | bytes):
        return "" if isinstance(value, str) else b""
    return np.datetime64("NaT") if isinstance(value, np.datetime64) else np.nan


def _as_row(entry: Any, blank: Any) -> NDArray[Any]:
    """One list as an array, with `blank` for its nulls. A TypeError says that it cannot be one."""
    if is_null(entry):
        return np.empty(0)
    if not _is_list(entry):
        raise TypeError("an entry is no list")
    if not isinstance(entry, list) and entry.dtype != object:
        return as_array(entry, "a list")
    if any(map(_is_list, entry)):
        inner = [_as_row(each, blank) for each in entry]
        if len({each.shape for each in inner}) > 1:
            raise TypeError("inner lists differ in length")
        return Ragged.from_rows(inner).values.reshape(len(inner), *inner[0].shape)
    items = [blank if is_null(item) else item for item in entry]
    if items and isinstance(items[0], str | bytes):
        return object_array(items)
    if items and not isinstance(items[0], (*NUMBERS, np.datetime64)):
        raise TypeError("a list holds objects")
    return as_array(items, "a list")


def _uneven(rows: list[NDArray[Any]], axes: int) -> UnevenColumn:
    if any(len(row) and row.ndim != axes for row in rows):
        raise TypeError("lists differ in depth")
    flat = Ragged.from_rows(row.ravel() for row in rows)
    shapes = (row.shape if row.ndim == axes else (0,) * axes for row in rows)
    return UnevenColumn([row.reshape(shape) for row, shape in zip(flat, shapes, strict=True)])
