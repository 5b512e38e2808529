"""The full shuffle and the shuffle buffer. Both move row numbers, and no rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from batcher._core import Listed, ShuffleBuffer, permutation
from batcher._runtime.loop import Loop
from batcher._stages.stage import Keys, ResumesBySkipping, Stage, require_indexed
from batcher._tables.backlog import Backlog
from batcher._tables.objects import join
from batcher._tables.table import Block
from batcher._values.arguments import flag, integer
from batcher._values.seeds import Seed

# The buffer takes in at least half its size at a time, so that carrying its rows over is cheap.
# While it can move numbers alone it takes STEP_ROWS, and when it must copy, STEP_BYTES.
STEP_ROWS = 1 << 16
STEP_BYTES = 1 << 22


class Shuffling(ResumesBySkipping):
    name = "shuffle"
    parent: Stage

    def __init__(self, parent: Stage, seed: Seed, reshuffle: bool) -> None:
        super().__init__(parent)
        self.keys = Keys(self, seed)
        self.reshuffle = flag("reshuffle_each_iteration", reshuffle)
        if self.reshuffle:
            self.varies = self.reorders = self.reshuffled = True

    def settings(self) -> dict[str, Any]:
        return {} if self.reshuffle else {"reshuffle_each_iteration": False}

    def key(self, loop: Loop, epoch: int) -> int:
        return self.keys.key(loop, epoch if self.reshuffle else 0)


class FullShuffle(Shuffling):
    def __init__(self, parent: Stage, seed: Seed, reshuffle: bool) -> None:
        super().__init__(parent, seed, reshuffle)
        require_indexed(parent, "a full shuffle", ", or give shuffle a buffer_size")
        self.indexed, self.arguments = True, (seed, self.reshuffle)

    def select(self, loop: Loop, epoch: int) -> Iterator[Block]:
        for block in self.parent.blocks(loop, epoch, None):
            yield block.pick(permutation(len(block), self.key(loop, epoch)))


class BufferedShuffle(Shuffling):
    def __init__(self, parent: Stage, size: int, seed: Seed, reshuffle: bool) -> None:
        super().__init__(parent, seed, reshuffle)
        self.size = integer("buffer_size", size, 1)
        self.arguments = self.size, seed, self.reshuffle

    def settings(self) -> dict[str, Any]:
        return {"buffer_size": self.size, **super().settings()}

    def demand(self, elements: int) -> int:
        return self.size // 2 + 1

    def select(self, loop: Loop, epoch: int) -> Iterator[Block]:
        buffer = ShuffleBuffer(self.key(loop, epoch))
        held: list[Block] = []
        for arrivals in self._steps(self.parent.blocks(loop, epoch, None)):
            window = join(held + arrivals)
            rows = window.rows.to_array()
            slots, drawn = rows[: self.size], rows[self.size :]
            buffer.exchange(slots, drawn)
            held = [Block(window.table, Listed(slots))]
            yield Block(window.table, Listed(drawn))
        for block in held:
            slots = block.rows.to_array()
            while len(slots):
                buffer.drain(slots, STEP_ROWS)
                yield Block(block.table, Listed(np.flip(slots[-STEP_ROWS:])))
                slots = slots[:-STEP_ROWS]

    def _steps(self, blocks: Iterable[Block]) -> Iterator[list[Block]]:
        """Regroup the input. An error comes after the elements before it."""
        arrivals, fewest = Backlog(), self.demand(1)
        previous, one_table = None, True
        try:
            for block in blocks:
                one_table = one_table and previous in (None, block.table)
                previous = block.table
                most = STEP_ROWS
                if not one_table:
                    most = min(most, STEP_BYTES // (block.table.typical_bytes or STEP_BYTES))
                step = max(fewest, most)
                for start in range(0, len(block), step):
                    arrivals.add(block.slice(start, start + step))
                    if arrivals.count >= fewest:
                        yield arrivals.take()
        except Exception:
            if arrivals.count:
                yield arrivals.take()
            raise
        if arrivals.count:
            yield arrivals.take()
