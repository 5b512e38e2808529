"""The table whose elements are batches of another's rows."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batcher._core import Gather, Groups, MaskCollator, Order, Span
from batcher.columns.base import Plan
from batcher.tables.base import Block
from batcher.tables.columnar import Columns
from batcher.tables.objects import ElementTable
from batcher.tables.schema import Schema


class Collation:
    """What the batches of one pass have in common."""

    def __init__(self, schema: Schema, masked: bool, threads: int) -> None:
        self.schema, self.masked, self.threads = schema, masked, threads

    def plan(self, table: Columns) -> Plan:
        if self.masked:
            return Plan.call(None, table.plan, Plan.of(MaskCollator(len(table.numbers))))
        return table.plan


class Batches(ElementTable):
    """`source` cut into equal batches, one for each of `numbers`, and padded to `size` rows."""

    def __init__(self, source: Block, numbers: range, size: int, collation: Collation) -> None:
        self.source, self.numbers, self.size, self.collation = (
            source,
            Span(numbers),
            size,
            collation,
        )
        self.real = len(source) // len(numbers)
        if source.table.typical_bytes is not None:
            self.typical_bytes = source.table.typical_bytes * size

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        collation, source = self.collation, self.source
        if not rows.is_range(len(self.numbers)):
            source = source.pick(Groups(rows, self.real, self.real, 0))
        for table, run in source.table.runs(source.rows, self.real, collation.schema):
            yield Gather(*collation.plan(table), run, self.size, True, collation.threads)
