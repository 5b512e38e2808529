"""Which kind a user's value is, and the column that holds it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection
from typing import Any

from batcher._columns.column import Column, Kind, OwnType
from batcher._columns.dense import DENSE, RangeColumn, array_column
from batcher._columns.lists import ListColumn, holds_lists
from batcher._columns.ragged import RAGGED
from batcher._columns.sparse import SPARSE
from batcher._columns.uneven import UNEVEN
from batcher._values.arrays import as_array, checked_range
from batcher._values.foreign import is_stored_elsewhere

OWN_TYPES = RAGGED, SPARSE
QUIETLY_LOADED_BYTES = 256 << 20


def kind_of(value: object) -> OwnType | None:
    """The kind whose own type `value` has. None for an array, and for anything else."""
    for kind in OWN_TYPES:
        if kind.holds(value):
            return kind
    return None


def kind_for(shapes: Collection[tuple[int, ...]]) -> Kind:
    """The simplest kind that can hold arrays of these distinct shapes."""
    if len(shapes) == 1:
        return DENSE
    return RAGGED if len({shape[1:] for shape in shapes}) == 1 else UNEVEN


def as_column(value: Any, name: str) -> Column:
    if isinstance(value, Column):
        return value
    if isinstance(value, range):
        return RangeColumn(checked_range(value, name))
    if (kind := kind_of(value)) is not None:
        return kind.column(value, name)
    if is_stored_elsewhere(value):
        _warn_if_large(value, name)
    array = as_array(value, name)
    return ListColumn(array, value) if holds_lists(array) else array_column(array)


def _warn_if_large(array: Any, name: str) -> None:
    size = math.prod(array.shape) * array.dtype.itemsize
    if size > QUIETLY_LOADED_BYTES:
        warnings.warn(
            f"{name} is a {type(array).__name__} of {size >> 20:,} MB, all of which will now be "
            "loaded; pass batcher.Lazy() of it to read rows as they come due, or np.asarray() of "
            "it to say that loading is meant",
            stacklevel=6,
        )
