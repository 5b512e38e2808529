"""What is upstream, run ahead of the loop on a thread."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batcher.arguments import AUTOTUNE, integer
from batcher.loop import Loop, Mark
from batcher.stages.base import Stage
from batcher.stages.elementwise import remake
from batcher.tables.base import Block
from batcher.tables.objects import ElementTable
from batcher.threads import run_ahead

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
        return run_ahead(self._made(self.parent.blocks(loop, epoch, start)), size, loop)

    def _made(self, blocks: Iterator[Block]) -> Iterator[Block]:
        for block in blocks:
            if isinstance(block.table, ElementTable):
                yield from remake([block], _singly)
            else:  # rows of columns, which are there already and stay columns
                yield block


def _singly(blocks: Iterator[Block]) -> Iterator[list[Any]]:
    return ([element] for block in blocks for element in block.kept())
