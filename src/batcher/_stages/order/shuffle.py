"""The full shuffle and the shuffle buffer. Both move row numbers, and no rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from batcher._core import Listed, ShuffleBuffer, permutation
from batcher._runtime.runs import ErrorLast
from batcher._stages.checks import require_indexed
from batcher._stages.keys import Keys
from batcher._stages.stage import Request, ResumesBySkipping, Stage
from batcher._tables.backlog import Backlog
from batcher._tables.joining import join
from batcher._tables.table import Block
from batcher._values.arguments import flag, integer
from batcher._values.seeds import Seed

# The buffer takes in at least half its size at a time, so that carrying its rows over is cheap.
# It takes up to STEP_ROWS while all come from one table, and up to STEP_BYTES once it has to copy.
STEP_ROWS = 1 << 16
STEP_BYTES = 1 << 22


class Shuffling(ResumesBySkipping):
    name = "shuffle"

    def __init__(self, parent: Stage, seed: Seed, reshuffle: bool) -> None:
        super().__init__(parent)
        self.seed, self.keys = seed, Keys(self, seed)
        self.reshuffle = flag("reshuffle_each_iteration", reshuffle)
        self.facts = self.keys.added_to(self.facts)
        if self.reshuffle:
            self.facts = self.facts._replace(varies=True, reorders=True, reshuffled=True)

    def key(self, request: Request) -> int:
        return self.keys.key(request.loop, request.epoch if self.reshuffle else 0)

    def counting_stage(self, parents: Sequence[Stage]) -> Stage:
        return parents[0]

    def settings(self) -> dict[str, Any]:
        return {} if self.reshuffle else {"reshuffle_each_iteration": False}


class FullShuffle(Shuffling):
    takes_failures = True

    def __init__(self, parent: Stage, seed: Seed, reshuffle: bool) -> None:
        super().__init__(parent, seed, reshuffle)
        require_indexed(parent, "a full shuffle", ", or give shuffle a buffer_size")
        self.arguments = seed, self.reshuffle
        self.facts = self.facts._replace(indexed=True)

    def whole_pass(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            yield block.pick(permutation(len(block), self.key(request)))


class BufferedShuffle(Shuffling):
    def __init__(self, parent: Stage, size: int, seed: Seed, reshuffle: bool) -> None:
        super().__init__(parent, seed, reshuffle)
        self.size = integer("buffer_size", size, 1)
        self.fewest_arrivals = self.size // 2 + 1
        self.arguments = self.size, seed, self.reshuffle

    def settings(self) -> dict[str, Any]:
        return {"buffer_size": self.size, **super().settings()}

    def whole_pass(self, request: Request) -> Iterator[Block]:
        buffer = ShuffleBuffer(self.key(request))
        held: list[Block] = []
        blocks = self.parent.blocks(request.with_demand(self.fewest_arrivals))
        for arrivals in self._arrivals(blocks):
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

    def _arrivals(self, blocks: Iterable[Block]) -> Iterator[list[Block]]:
        """Regroup `blocks` into the steps in which the buffer takes them in."""
        arrivals, previous, is_one_table = Backlog(), None, True
        with ErrorLast(blocks) as remaining:
            for block in remaining:
                is_one_table = is_one_table and previous in (None, block.table)
                previous = block.table
                most = STEP_ROWS
                if not is_one_table:
                    most = min(most, STEP_BYTES // (block.table.typical_bytes or STEP_BYTES))
                step = max(self.fewest_arrivals, most)
                for start in range(0, len(block), step):
                    arrivals.add(block.slice(start, start + step))
                    if arrivals.count >= self.fewest_arrivals:
                        yield arrivals.take()
            if arrivals.count:
                yield arrivals.take()
