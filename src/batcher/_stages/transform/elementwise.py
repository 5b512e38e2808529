"""What the stages that turn each element into one other have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from batcher._core import Order
from batcher._runtime.marks import Marks
from batcher._stages.stage import OneToOne, Request, Stage
from batcher._tables.batches import Batches
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.objects import Objects
from batcher._tables.table import Block, Table


class Recasting(OneToOne):
    """A stage that changes whole columns where it can, and otherwise each element."""

    takes_failures = True

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        self.facts = self.facts._replace(indexed=parent.facts.indexed)
        # Each table is changed once, so that joining two blocks of it still moves only numbers.
        self._tables: WeakKeyDictionary[Table, Table | None] = WeakKeyDictionary()

    @abstractmethod
    def on_columns(self, masks: int, table: Columns) -> Columns:
        """The changed table. Each row of `table` is wrapped `masks` times as (data, mask)."""

    @abstractmethod
    def on_elements(self, block: Block) -> Iterator[Any]:
        """The changed elements of a block whose table has no columns."""

    def blocks(self, request: Request) -> Iterator[Block]:
        # Tables that are given the very same function can be merged without making their rows.
        by_masks = [partial(self.on_columns, masks) for masks in range(self.facts.masks + 1)]
        for block in self.parent.blocks(request):
            table = block.table
            if table not in self._tables:
                masks = self.facts.masks - (isinstance(table, Batches) and table.collation.masked)
                self._tables[table] = table.recast(by_masks[masks])
            if (fused := self._tables[table]) is not None:
                yield Block(fused, block.rows, block.marks)
            else:
                yield Mapped(self.on_elements, [block], table.borrowed).whole(block.marks)


def remake(
    blocks: Iterable[Block], make: Callable[[Iterator[Block]], Iterable[list[Any]]]
) -> Iterator[Block]:
    """Attach each input's mark and row number to its output, which `make` yields in lists.

    `make` may take blocks early, and on another thread.
    """
    inputs: deque[tuple[Order, Marks]] = deque()

    # `blocks` is an argument because a kept traceback would hold a closure, and so its threads.
    def watched(blocks: Iterable[Block]) -> Iterator[Block]:
        for block in blocks:
            inputs.append((block.numbers, block.marks))
            yield block

    done = 0  # How many elements of the first of `inputs` have been handed on.
    for made in make(watched(blocks)):
        start = 0
        while start < len(made):
            numbers, marks = inputs[0]
            part = made[start : start + len(numbers) - done]
            yield Objects(part, numbers.slice(done, done + len(part))).whole(marks.skip(done))
            start, done = start + len(part), done + len(part)
            if done == len(numbers):
                inputs.popleft()
                done = 0
