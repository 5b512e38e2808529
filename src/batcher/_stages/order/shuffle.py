"""The full shuffle, the block shuffle and the shuffle buffer. All move row numbers, and no rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from batcher._core import Cuts, Listed, ShuffleBuffer, block_shuffle, permutation
from batcher._runtime.runs import ErrorLast
from batcher._stages.checks import require_indexed
from batcher._stages.keys import Keys
from batcher._stages.stage import Request, ResumesBySkipping, Stage, reads_a_store
from batcher._tables.backlog import Backlog
from batcher._tables.joining import join
from batcher._tables.store import Chunking
from batcher._tables.table import Block
from batcher._values.arguments import choice, flag, integer, optional_integer
from batcher._values.seeds import Seed, digest

# The buffer takes in at least half its size at a time, so that carrying its rows over is cheap.
# It takes up to STEP_ROWS while all come from one table, and up to STEP_BYTES once it has to copy.
STEP_ROWS = 1 << 16
STEP_BYTES = 1 << 22
# A row may stay in a buffer for several times its size, and its chunk is needed until it leaves.
BUFFERS_OF_OPEN_ROWS = 4

# By default this many blocks are open, halved until a store's chunks take less than these bytes.
# Both decide the order, and so may never change.
OPEN_BLOCKS = 64
OPEN_BYTES = 1 << 30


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
        self._reads_a_store = reads_a_store(parent)

    def whole_pass(self, request: Request) -> Iterator[Block]:
        if self._reads_a_store:
            request = request.with_access(request.access.scattered())
        for block in self.parent.blocks(request):
            order = permutation(block.rows.length, self.key(request))
            yield Block(block.table, block.rows.pick(order))


class BlockShuffle(Shuffling):
    """`block_size` is a number of rows, or "chunks" for those of the store that the rows are in.

    One block is open in each of its `lanes`.
    """

    takes_failures = True

    def __init__(
        self,
        parent: Stage,
        block_size: int | str,
        buffer_size: int | None,
        seed: Seed,
        reshuffle: bool,
    ) -> None:
        super().__init__(parent, seed, reshuffle)
        rows = require_indexed(parent, "a block shuffle", ", or leave out block_size")
        buffer_size, lanes = optional_integer("buffer_size", buffer_size, 1), OPEN_BLOCKS
        if isinstance(block_size, str):
            block_size = choice("block_size, if it is no number,", block_size, "chunks")
            self.cuts, chunk_bytes = _own_chunking(parent)
            while lanes > 1 and lanes * chunk_bytes >= OPEN_BYTES:
                lanes //= 2
        else:
            block_size = integer("block_size", block_size, 1)
            self.cuts = Cuts(rows, block_size)
        if buffer_size is not None:
            lanes = buffer_size // self.cuts.largest
        self.lanes = max(1, min(lanes, self.cuts.count))
        self.arguments = block_size, buffer_size, seed, self.reshuffle
        self.facts = self.facts._replace(indexed=True)
        self._settings: dict[str, Any] = {
            "block_size": self.cuts.largest,
            "open_blocks": self.lanes,
        }
        if not self.cuts.is_even:
            self._settings["blocks"] = digest(self.cuts.sizes().astype("<i8"))

    def settings(self) -> dict[str, Any]:
        return self._settings | super().settings()

    def whole_pass(self, request: Request) -> Iterator[Block]:
        access = request.access.with_blocks(self.lanes, self.cuts.largest)
        for rows in self.parent.blocks(request.with_access(access)):
            yield rows.pick(block_shuffle(self.cuts, self.lanes, self.key(request)))


def _own_chunking(stage: Stage) -> Chunking:
    if (chunks := stage.chunking()) is not None:
        return chunks
    if reads_a_store(stage):
        cause = next(each for each in stage.upstream() if each.parents and _scatters(each))
        raise ValueError(
            f"after {cause.title} the rows of a chunk no longer lie together, so "
            "block_size='chunks' has no blocks; shuffle before it, or keep the rows in their "
            "stored order"
        )
    raise ValueError(
        "block_size='chunks' needs a Lazy column or read_parquet(lazy=True), but this dataset has "
        "neither; give block_size a number of rows"
    )


def _scatters(stage: Stage) -> bool:
    inputs = [parent for parent in stage.parents if parent.facts.indexed]
    return any(parent.chunking() for parent in inputs) and not stage.chunking()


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
        access = request.access.with_buffer(BUFFERS_OF_OPEN_ROWS * self.size)
        blocks = self.parent.blocks(request.with_access(access).with_demand(self.fewest_arrivals))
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
