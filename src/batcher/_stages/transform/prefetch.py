"""The stage that runs the chain before it ahead of the loop, by a number of elements."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from batcher._runtime.threads import run_ahead
from batcher._stages.stage import Downstream, OneToOne, Request, Stage
from batcher._stages.transform.elementwise import remake
from batcher._tables.objects import ElementTable
from batcher._tables.table import Block
from batcher._values.arguments import AUTOTUNE, integer

AUTOTUNED_SIZE = 2
LARGEST_SIZE = 1 << 16


class Prefetch(OneToOne):
    name = "prefetch"

    def __init__(self, parent: Stage, size: int) -> None:
        super().__init__(parent)
        self.size = integer("buffer_size", size, AUTOTUNE)
        self.arguments = (self.size,)
        self.facts = self.facts._replace(lazy=False)

    def settings(self) -> dict[str, Any]:
        return {"buffer_size": self.size}

    def fingerprint_entry(self, downstream: Downstream) -> None:
        """Add nothing: no element changes, so a state loads with or without this stage."""

    def blocks(self, request: Request) -> Iterator[Block]:
        size = AUTOTUNED_SIZE if self.size == AUTOTUNE else min(self.size, LARGEST_SIZE)
        blocks = self.parent.blocks(request.with_demand(1))
        if size and self.parent.facts.lazy:
            first = list(islice(blocks, 1))
            blocks = chain(first, blocks)
            # Handing each batch from a Python thread to the loop costs more than gathering it.
            if first and first[0].table.working_ahead() is not None:
                return map(_working_ahead, blocks)
        return run_ahead(_made(blocks), size, request.loop)


def _working_ahead(block: Block) -> Block:
    return Block(block.table.working_ahead() or block.table, block.rows, block.marks)


def _made(blocks: Iterator[Block]) -> Iterator[Block]:
    """The blocks with their elements made, so that the thread that runs ahead does the work."""
    for block in blocks:
        if isinstance(block.table, ElementTable):
            yield from remake([block], _singly)
        else:  # Rows of columns need no making, and stay columns.
            yield block.compacted()


def _singly(blocks: Iterator[Block]) -> Iterator[list[Any]]:
    return ([element] for block in blocks for element in block.iter_owned())
