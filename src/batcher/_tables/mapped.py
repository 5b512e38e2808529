"""The table whose elements a function computes when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from batcher._core import Order
from batcher._tables.joining import join
from batcher._tables.objects import ElementTable
from batcher._tables.table import Block


class Mapped(ElementTable):
    """What `apply` makes of the elements of `sources`, which are blocks of equal length."""

    def __init__(
        self, apply: Callable[..., Iterable[Any]], sources: Sequence[Block], borrowed: bool
    ) -> None:
        self.apply, self.sources, self.borrowed = apply, sources, borrowed
        self.numbers = sources[0].numbers

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        yield iter(self.apply(*[source.pick(rows) for source in self.sources]))

    def rows_in(self, elements: Order) -> Order | None:
        source = self.sources[0].pick(elements)
        return source.table.rows_in(source.rows)

    def compact(self, rows: Order) -> Block | None:
        sources = [source.pick(rows).compacted() for source in self.sources]
        return Mapped(self.apply, sources, self.borrowed).whole()

    def merge(self, blocks: Sequence[Block]) -> Block | None:
        picked = []
        for block in blocks:
            table = block.table
            assert isinstance(table, Mapped)
            if table.apply != self.apply:
                return None
            picked.append([source.pick(block.rows) for source in table.sources])
        sources = [join(each) for each in zip(*picked, strict=True)]
        return Mapped(self.apply, sources, self.borrowed).whole()
