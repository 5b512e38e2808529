"""Blocks that a stage holds back until it has enough of them."""

from __future__ import annotations

from batcher._tables.joining import join
from batcher._tables.table import Block

# This many blocks of one table are joined into one, because a block can weigh more than its rows.
MOST_LOOSE_BLOCKS = 256


class Backlog:
    """A list of blocks whose memory is in proportion to its elements.

    A block keeps its whole table alive. So when a stream moves on to another table, the rows that
    are held of the last one are copied out of it. Only the last block keeps its marks.
    """

    def __init__(self) -> None:
        self.count = 0
        self._compacted: list[Block] = []
        self._loose: list[Block] = []  # These are all of one table.

    def add(self, block: Block) -> None:
        loose = self._loose
        if loose and (block.table is not loose[0].table or len(loose) == MOST_LOOSE_BLOCKS):
            self._compacted.append(join(loose).compacted())
            loose.clear()
        loose.append(block)
        self.count += len(block)

    def take(self) -> list[Block]:
        """Remove all the blocks, and return them."""
        blocks = self._compacted + self._loose
        self.count, self._compacted, self._loose = 0, [], []
        return blocks
