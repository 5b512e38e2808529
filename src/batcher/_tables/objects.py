"""Tables whose elements are Python objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from batcher._core import Order, Span, list_orders
from batcher._runtime.runs import in_runs
from batcher._tables.columnar import Columns
from batcher._tables.schema import Schema
from batcher._tables.stacking import stack
from batcher._tables.table import Block, Table, cut
from batcher._values.arrays import object_array

# Stored objects are picked out this many at a time.
PIECE_ELEMENTS = 512


class ElementTable(Table):
    """A table that makes its elements one by one, so that batching has to stack them."""

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        block = Block(self, rows)
        numbers, done = block.numbers, 0
        for run in in_runs(block.iter_owned(), size):
            try:
                tables: Iterable[Columns] = [
                    stack(run, numbers.slice(done, done + len(run)), schema)
                ]
            except (TypeError, ValueError):
                # The batches before the row at fault still have to arrive.
                tables = _stack_each(run, numbers.slice(done, None), size, schema)
            for table in tables:
                yield table, Span(range(len(table.numbers)))
            done += len(run)


def _stack_each(run: list[Any], numbers: Order, size: int, schema: Schema) -> Iterator[Columns]:
    for start in range(0, len(run), size):
        batch = run[start : start + size]
        yield stack(batch, numbers.slice(start, start + len(batch)), schema)


class Objects(ElementTable):
    """Elements that have been made already."""

    def __init__(self, elements: list[Any], numbers: Order) -> None:
        # The numbers are copied, because they may be a few out of a long list.
        self.elements, self.numbers = object_array(elements), list_orders([numbers])

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        for run in cut(rows, PIECE_ELEMENTS):
            yield iter(self.elements[run.to_array()])

    def compact(self, rows: Order) -> Block | None:
        if len(rows) == len(self.numbers):
            return None
        block = Block(self, rows)
        return Objects(list(block), block.numbers).whole()
