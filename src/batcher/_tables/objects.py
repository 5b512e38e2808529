"""Tables whose elements are Python objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from batcher._core import Listed, Order, Span, list_orders
from batcher._runtime.runs import in_runs
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure, Salvaged, failures_in
from batcher._tables.schema import Schema
from batcher._tables.stacking import stack
from batcher._tables.table import Block, Table, cut
from batcher._values.arrays import object_array

# Stored objects are picked out this many at a time.
PIECE_ELEMENTS = 512


class ElementTable(Table):
    """A table that makes its elements one by one, so that batching has to stack them."""

    @property
    def has_columns(self) -> bool:
        return False

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        for run, numbers in self._made(rows, size):
            for table in _stack_run(run, numbers, size, schema):
                yield table, Span(range(len(table.numbers)))

    def salvage(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[Salvaged]:
        for run, numbers in self._made(rows, size):
            if Failure not in set(map(type, run)):
                for table in _stack_run(run, numbers, size, schema):
                    yield Salvaged(table, Span(range(len(table.numbers))), {})
                continue
            for start in range(0, len(run), size):
                yield _salvaged(run[start : start + size], numbers.slice(start, None), schema)

    def _made(self, rows: Order, size: int) -> Iterator[tuple[list[Any], Order]]:
        """Lists of whole batches of the elements at `rows`, and their numbers."""
        block = Block(self, rows)
        numbers, done = block.numbers, 0
        for run in in_runs(block.iter_owned(), size):
            yield run, numbers.slice(done, done + len(run))
            done += len(run)


def _stack_run(run: list[Any], numbers: Order, size: int, schema: Schema) -> Iterable[Columns]:
    try:
        return [stack(run, numbers, schema)]
    except (TypeError, ValueError):
        # The batches before the row at fault still have to arrive.
        return (
            stack(run[start : start + size], numbers.slice(start, start + size), schema)
            for start in range(0, len(run), size)
        )


def _salvaged(batch: list[Any], numbers: Order, schema: Schema) -> Salvaged:
    failures = failures_in(batch)
    sound = [at for at in range(len(batch)) if at not in failures]
    table = (
        stack([batch[at] for at in sound], numbers.pick(Listed(sound)), schema) if sound else None
    )
    return Salvaged(table, Span(range(len(sound))), failures)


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
