"""The column for each kind of data that users pass."""

from __future__ import annotations

from typing import Any

from batcher._columns.column import Column
from batcher._columns.dense import RangeColumn, array_column
from batcher._columns.lists import ListColumn, holds_lists
from batcher._columns.ragged import RaggedColumn
from batcher._columns.sparse import SparseColumn
from batcher._values.arrays import as_array, checked_range, is_sparse
from batcher.ragged import Ragged, checked_offsets


def as_column(value: Any, name: str) -> Column:
    if isinstance(value, range):
        return RangeColumn(checked_range(value, name))
    if isinstance(value, Ragged):
        offsets = checked_offsets(value.offsets, len(value.values), f"the offsets of {name}")
        return RaggedColumn(array_column(value.values), offsets)
    if is_sparse(value):
        return SparseColumn.of(value, name)
    array = as_array(value, name)
    return ListColumn(array) if holds_lists(array) else array_column(array)
