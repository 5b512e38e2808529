"""The table of records that are decoded when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from batcher._core import Collator, Gather, Order, Span
from batcher._runtime.cpus import background_threads
from batcher._tables.columnar import Columns
from batcher._tables.on_demand import OnDemand
from batcher._tables.schema import Schema
from batcher._values.structure import LEAF

Finish = Callable[[Any, Order], tuple[Any, Exception | None]]


class Records(OnDemand):
    """Records that `collator` gathers and `finish` turns into data.

    If a record is bad, `finish` returns the data before it together with the error.
    """

    def __init__(self, collator: Collator, finish: Finish, num_threads: int | None) -> None:
        self.collator, self.finish, self.num_threads = collator, finish, num_threads
        self.numbers, self.typical_bytes = Span(range(collator.length)), collator.typical_bytes

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        threads = threads if self.num_threads is None else background_threads(self.num_threads)
        step = self.run_length(size)
        for i, batch in enumerate(Gather(LEAF, (self.collator,), rows, step, False, threads)):
            numbers = rows.slice(i * step, (i + 1) * step)
            data, error = self.finish(batch, numbers)
            table = Columns.of(data)
            count = len(table.numbers)
            table.numbers = numbers.slice(0, count)
            table = self.with_casts(table)
            if count := count - count % size if error else count:
                yield table, Span(range(count))
            if error:
                raise error
