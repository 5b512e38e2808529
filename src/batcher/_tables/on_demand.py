"""The base of tables that make columns for the rows that they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

from batcher._core import Order
from batcher._tables.columnar import Columns
from batcher._tables.schema import Schema
from batcher._tables.table import Table

# Rows are read about this many bytes at a time, to share the cost of making columns.
RUN_BYTES = 1 << 20


def run_length(size: int, row_bytes: int, run_bytes: int = RUN_BYTES) -> int:
    """How many rows to read at a time, in whole batches of `size`."""
    return size * max(1, run_bytes // (size * row_bytes))


class OnDemand(Table):
    """Its `runs` makes the columns of each run, and hands them on through `with_casts`."""

    typical_bytes: int
    casts: tuple[Callable[[Columns], Columns], ...] = ()

    def run_length(self, size: int) -> int:
        return run_length(size, self.typical_bytes)

    def with_casts(self, table: Columns) -> Columns:
        for cast in self.casts:
            table = cast(table)
        return table

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        for table, run in self.runs(rows, 1, Schema()):
            yield from table.pieces(run)

    def recast(self, cast: Callable[[Columns], Columns]) -> OnDemand:
        recast = copy(self)
        recast.casts += (cast,)
        return recast
