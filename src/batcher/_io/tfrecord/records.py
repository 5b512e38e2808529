"""The table of records that are decoded when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

from batcher._core import Collator, Gather, Order, Span
from batcher._tables.columnar import Columns
from batcher._tables.schema import Schema
from batcher._tables.table import Table
from batcher._values.arguments import background_threads
from batcher._values.structure import LEAF

# Records are decoded about this many bytes at a time, to share the cost of making columns.
RUN_BYTES = 1 << 20

Finish = Callable[[Any, Order], tuple[Any, Exception | None]]


class Records(Table):
    """Records that `collator` gathers and `finish` turns into data.

    If a record is bad, `finish` returns the data before it together with the error.
    """

    typical_bytes: int

    def __init__(self, collator: Collator, finish: Finish, num_threads: int | None) -> None:
        self.collator, self.finish, self.num_threads = collator, finish, num_threads
        self.numbers, self.typical_bytes = Span(range(collator.length)), collator.typical_bytes
        self.casts: tuple[Callable[[Columns], Columns], ...] = ()

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        threads = threads if self.num_threads is None else background_threads(self.num_threads)
        step = size * max(1, RUN_BYTES // (size * self.typical_bytes))
        for i, batch in enumerate(Gather(LEAF, (self.collator,), rows, step, False, threads)):
            numbers = rows.slice(i * step, (i + 1) * step)
            data, error = self.finish(batch, numbers)
            table = Columns.of(data)
            count = len(table.numbers)
            table.numbers = numbers.slice(0, count)
            for cast in self.casts:
                table = cast(table)
            if count := count - count % size if error else count:
                yield table, Span(range(count))
            if error:
                raise error

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        for table, run in self.runs(rows, 1, Schema()):
            yield from table.pieces(run)

    def recast(self, cast: Callable[[Columns], Columns]) -> Records:
        recast = copy(self)
        recast.casts += (cast,)
        return recast
