"""The base of tables whose rows are first copied into columns, some at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from copy import copy

from batcher._core import Order
from batcher._tables.columnar import Columns
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table
from batcher.errors import DataError

# Rows are fetched about this many bytes at a time, to share the cost of making columns.
FETCH_BYTES = 1 << 20


class Fetched(Table):
    """For rows that need no user's function, but that no collator can read where they lie."""

    typical_bytes: int
    casts: tuple[Callable[[Columns], Columns], ...] = ()

    @abstractmethod
    def fetch(self, rows: Order, threads: int) -> Block:
        """A copy of `rows`, before any cast."""

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        for run in cut(rows, size * max(1, FETCH_BYTES // (size * self.typical_bytes))):
            try:
                blocks: Iterable[Block] = [self.fetch(run, threads)]
            except DataError:
                # The batches before the damaged row still have to arrive.
                blocks = (self.fetch(batch, threads) for batch in cut(run, size))
            for block in blocks:
                for table, fetched in block.table.runs(block.rows, size, Schema()):
                    for cast in self.casts:
                        table = cast(table)
                    yield from table.runs(fetched, size, schema)

    def pieces(self, rows: Order) -> Iterator[Iterator[object]]:
        for table, run in self.runs(rows, 1, Schema()):
            yield from table.pieces(run)

    def compact(self, rows: Order) -> Block:
        ((table, run),) = self.runs(rows, len(rows), Schema())
        return Block(table, run)

    def recast(self, cast: Callable[[Columns], Columns]) -> Fetched:
        recast = copy(self)
        recast.casts += (cast,)
        return recast


def cut(rows: Order, length: int) -> Iterator[Order]:
    """`rows` in runs of `length`, and a shorter last one."""
    return (rows.slice(start, start + length) for start in range(0, len(rows), length))
