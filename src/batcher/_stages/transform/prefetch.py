"""What is upstream, run ahead of the loop by a number of elements."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from batcher._runtime.loop import Loop, Mark
from batcher._runtime.threads import run_ahead
from batcher._stages.stage import Stage
from batcher._stages.transform.elementwise import remake
from batcher._tables.objects import ElementTable
from batcher._tables.table import Block
from batcher._values.arguments import AUTOTUNE, integer

AUTOTUNED_SIZE = 2
LARGEST_SIZE = 1 << 16


class Prefetch(Stage):
    name = "prefetch"
    parent: Stage

    def __init__(self, parent: Stage, size: int) -> None:
        super().__init__(parent)
        self.size = integer("buffer_size", size, AUTOTUNE)
        self.arguments, self.lazy = (self.size,), False

    def settings(self) -> dict[str, Any]:
        return {"buffer_size": self.size}

    def demand(self, elements: int) -> int:
        return 1

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        size = AUTOTUNED_SIZE if self.size == AUTOTUNE else min(self.size, LARGEST_SIZE)
        blocks = self.parent.blocks(loop, epoch, start)
        if size and self.parent.lazy:
            first = list(islice(blocks, 1))
            blocks = chain(first, blocks)
            # Handing each batch from a Python thread to the loop costs more than gathering it.
            if first and first[0].table.working_ahead() is not None:
                return map(_working_ahead, blocks)
        return run_ahead(_made(blocks), size, loop)


def _working_ahead(block: Block) -> Block:
    return Block(block.table.working_ahead() or block.table, block.rows, block.marks)


def _made(blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block.table, ElementTable):
            yield from remake([block], _singly)
        else:  # rows of columns, which are there already and stay columns
            yield block.compacted()


def _singly(blocks: Iterator[Block]) -> Iterator[list[Any]]:
    return ([element] for block in blocks for element in block.iter_owned())
