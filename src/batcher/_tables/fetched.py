"""The base of tables whose rows are first copied into columns, some at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator

from batcher._core import Order
from batcher._tables.columnar import Columns
from batcher._tables.on_demand import OnDemand
from batcher._tables.schema import Schema
from batcher._tables.table import Block, cut
from batcher.errors import DataError


class Fetched(OnDemand):
    """For rows that need no user's function, but that no collator can read where they lie."""

    @abstractmethod
    def fetch(self, rows: Order, threads: int) -> Block:
        """A copy of `rows`, before any cast."""

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        for run in cut(rows, self.run_length(size)):
            try:
                blocks: Iterable[Block] = [self.fetch(run, threads)]
            except DataError:
                # The batches before the damaged row still have to arrive.
                blocks = (self.fetch(batch, threads) for batch in cut(run, size))
            for block in blocks:
                for table, fetched in block.table.runs(block.rows, size, Schema()):
                    yield from self.with_casts(table).runs(fetched, size, schema)

    def compact(self, rows: Order) -> Block:
        ((table, run),) = self.runs(rows, len(rows), Schema())
        return Block(table, run)
