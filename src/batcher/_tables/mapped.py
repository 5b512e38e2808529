"""The table whose elements a function computes when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any

from batcher._core import Order
from batcher._tables.joining import join
from batcher._tables.objects import ElementTable
from batcher._tables.table import Block, reach_of


class Mapped(ElementTable):
    """What `apply` makes of the elements of `sources`, which are blocks of equal length."""

    def __init__(
        self, apply: Callable[..., Iterable[Any]], sources: Sequence[Block], borrowed: bool
    ) -> None:
        self.apply, self.sources, self.borrowed = apply, sources, borrowed
        self.numbers = sources[0].numbers
        self.reach = reach_of((source.table for source in sources), min)

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        yield iter(self.apply(*[source.pick(rows) for source in self.sources]))

    def expect(self, rows: Order) -> object:
        return [source.pick(rows).expect() for source in self.sources]

    def rows_in(self, elements: Order) -> Order | None:
        source = self.sources[0].pick(elements)
        return source.table.rows_in(source.rows)

    def provenance(self, row: int) -> str | None:
        return self.sources[0].table.provenance(self.sources[0].rows[row])

    def is_like(self, other: Mapped) -> bool:
        """Whether both would make the same of the same sources."""
        return other.apply == self.apply

    def over(self, sources: Sequence[Block]) -> Block:
        """What this table would make of other sources."""
        table = copy(self)
        table.sources, table.numbers, table.stored = sources, sources[0].numbers, False
        return table.whole()

    def compact(self, rows: Order) -> Block | None:
        return self.over([source.pick(rows).compacted() for source in self.sources])

    def merge(self, blocks: Sequence[Block]) -> Block | None:
        picked = []
        for block in blocks:
            table = block.table
            assert isinstance(table, Mapped)
            if not self.is_like(table):
                return None
            picked.append([source.pick(block.rows) for source in table.sources])
        return self.over([join(each) for each in zip(*picked, strict=True)])
