"""The table whose batches a user's function makes of lists of rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from batcher._core import Order
from batcher._tables.batches import Collation, EvenBatches
from batcher._tables.failures import failures_in, report
from batcher._tables.table import Block


class CollatedBatches(EvenBatches):
    """`collate` takes a batch's rows with their block and position, as a `caller` does."""

    borrowed = True

    def __init__(
        self,
        source: Block,
        numbers: range,
        size: int,
        collation: Collation,
        collate: Callable[..., Any],
    ) -> None:
        super().__init__(source, numbers, size, collation)
        self.collate, self.typical_bytes = collate, None

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        yield self._batches(Block(self, rows))

    def _batches(self, block: Block) -> Iterator[Any]:
        rows = self.source.table.iter_owned(self.rows_of(block.rows))
        for position in range(len(block)):
            batch = list(islice(rows, len(self.real)))
            yield self.collate((self._sound(batch), block, position))

    def _sound(self, batch: list[Any]) -> list[Any]:
        if self.collation.sound_rows is None:
            return batch
        failures = failures_in(batch)
        report(failures, leave_nothing=len(failures) == len(batch))
        return [row for at, row in enumerate(batch) if at not in failures]
