"""The base of tables whose rows are first brought into columns, some at a time."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator

from batcher._core import Order
from batcher._tables.columnar import Columns
from batcher._tables.on_demand import OnDemand
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Reach, cut
from batcher.errors import DataError

# A run of a store copies few rows or none, so it may be long. But the caller still has the last run
# when it asks for the next, so longer ones would hold more chunks.
RUNS_IN_REACH, LONGEST_RUN = 4, 1 << 16


class Fetched(OnDemand):
    """For rows that need no user's function, but that no collator can read where they lie."""

    @abstractmethod
    def fetch(self, rows: Order, threads: int) -> Block:
        """`rows` in memory, before any cast."""

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        reach = self.reach
        for run in self._expected(rows, size, reach) if reach else cut(rows, self.run_length(size)):
            for block in self._fetch_until_damage(run, size, threads):
                for table, fetched in block.table.runs(block.rows, size, Schema()):
                    yield from self.with_casts(table).runs(fetched, size, schema)

    def expected_run(self, rows: Order, threads: int = 0) -> tuple[Columns, Order]:
        block = self.fetch(rows, threads)
        table, fetched = block.table.one_run(block.rows)
        return self.with_casts(table), fetched

    def in_memory(self, rows: Order) -> Iterable[Block]:
        if self.reach is None:
            return super().in_memory(rows)
        return (Block(*run) for run in self.runs(rows, 1, Schema()))

    def _fetch_until_damage(self, rows: Order, size: int, threads: int) -> Iterator[Block]:
        """The batches before a damaged row still have to arrive, so it is found by halving."""
        try:
            block = self.fetch(rows, threads)
        except (DataError, OSError):
            if len(rows) <= size:
                raise
        else:
            yield block
            return
        half = size * max(1, len(rows) // (2 * size))
        yield from self._fetch_until_damage(rows.slice(0, half), size, threads)
        yield from self._fetch_until_damage(rows.slice(half, None), size, threads)

    def _expected(self, rows: Order, size: int, reach: Reach) -> Iterator[Order]:
        """`rows` in runs of whole batches, each of which was expected up to a reach before.

        Runs start at one batch, and are expected at most twice as far ahead as the loop has come.
        So a peek or a resume reads little more than its first batch needs.
        """
        cache = reach.cache()
        assert cache is not None, "a block has outlived its loop"
        coming: deque[tuple[Order, object]] = deque()
        expected = done = 0
        while done < len(rows):
            ahead = min(2 * cache.rows_used, reach.rows)
            length = size * max(1, min(ahead // RUNS_IN_REACH, LONGEST_RUN) // size)
            while expected < len(rows) and (len(coming) < 2 or expected + length <= done + ahead):
                run = rows.slice(expected, expected + length)
                coming.append((run, self.expect(run)))
                cache.keep(coming[-1][1], len(run) / reach.rows)
                expected += len(run)
            yield coming[0][0]
            count = len(coming.popleft()[0])
            done += count
            cache.rows_used += count

    def compact(self, rows: Order) -> Block:
        block = Block(*self.one_run(rows))
        return (self.reach and block.table.merge([block])) or block  # It must hold no chunk.
