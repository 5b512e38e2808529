"""Columns whose rows are windows of another's. Row i is the rows from i on, and none is copied."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan
from batcher._columns.dense import ArrayColumn, CastColumn, DenseColumn
from batcher._core import WindowCollator


def windows_of(column: Column, size: int) -> Column:
    """The windows of `size` rows of a dense column that has at least so many."""
    # Of an array in another order, a view would be read across its windows and not along each.
    if isinstance(column, DenseColumn) and (
        column.array.flags.c_contiguous or not column.spec.shape
    ):
        return DenseColumn(np.moveaxis(sliding_window_view(column.array, size, axis=0), -1, 1))
    if isinstance(column, CastColumn):
        return windows_of(column.column, size).cast(column.scaling)
    return WindowColumn(column, size)


class WindowColumn(ArrayColumn):
    """The windows of any dense column, each read as one run of its rows."""

    def __init__(self, column: Column, size: int) -> None:
        self.column, self.size, self.finishes_slowly = column, size, column.finishes_slowly
        self.spec = column.spec._replace(shape=(size, *column.spec.shape), holds_lists=False)
        self.length = column.length - size + 1

    def plan(self) -> Plan:
        tree, collators = self.column.plan()
        windows = [Plan.of(WindowCollator(each, self.size)) for each in collators]
        if self.column.is_plain():
            return windows[0]
        # What Python does for the column is done to rows, so the windows are taken apart for it.
        rows = Plan.nest(tree, [Plan.call(_as_rows, each) for each in windows])
        return Plan.call(partial(_as_windows, self.size), rows)

    def some_values(self) -> NDArray[Any]:
        return self.column.some_values()


def _as_rows(windows: NDArray[Any]) -> NDArray[Any]:
    return windows.reshape(windows.shape[0] * windows.shape[1], *windows.shape[2:])


def _as_windows(size: int, rows: NDArray[Any]) -> NDArray[Any]:
    return rows.reshape(len(rows) // size, size, *rows.shape[1:])
