"""The number that decides the draws for each image.

A row's *ticket* is a key of the seed and the epoch, plus the offset in the row's mark. So it is the
same however the rows are batched and shared out. The formula may never change.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import takewhile

import numpy as np

from batcher._core import Span
from batcher._images.batches import Share
from batcher._stages.batching.batch import Batch
from batcher._stages.batching.distribute import Distribute
from batcher._stages.order.repeat import Repeat
from batcher._stages.order.skip_failed import SkipFailed
from batcher._stages.placeholders import NUMBERS
from batcher._stages.stage import OneToOne, Stage
from batcher._tables.batches import RankPart
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.seeds import derive_key

# Where marks count batches, the tickets of one lie this far from those of the next.
TICKETS_PER_BATCH = 1 << 20


class Tickets:
    """The tickets of the rows that `stage` gives, singly or in batches.

    Two stages give a row the same ticket if they have the same `numbering`.
    """

    def __init__(self, stage: Stage) -> None:
        between = list(_passing_marks_on(stage))
        marker = between[-1].parent if between else stage
        self.is_batched, self.branch = bool(stage.facts.batch_axes), marker.facts.branch
        batch = marker if isinstance(marker, Batch) and stage.facts.batch_axes == 1 else None
        self.spacing = TICKETS_PER_BATCH if self.is_batched and batch is None else 1
        distribute = next((each for each in between if isinstance(each, Distribute)), None)
        part = distribute.part if distribute else RankPart()
        self.share = Share(part, batch.size if batch and batch.pad else None)
        # A batch has only the mark of its last row, from which those of the others are counted
        # back. That finds their own unless it spans epochs, or rows have been left out.
        self.numbering: object = marker, stage.facts.skips
        if not self.is_batched:
            self.numbering = marker
        elif batch and batch.facts.epochs == 1 and not stage.facts.skips:
            self.numbering = Tickets(batch.parent).numbering

    def of(self, block: Block, seed: int | None) -> Block:
        """The ticket of each row. For a batch, its first over all ranks and how many it has.

        Unlike other keys, this one leaves out how many such stages come before, so that a second
        column draws what the first does.
        """
        epoch, start, step, _ = block.marks
        # The key lies far enough from both ends of int64 to have any real offset added.
        key = (derive_key("map_images", seed, epoch, *self.branch) >> 3) + (1 << 61)
        first, step = key + start * self.spacing, step * self.spacing
        firsts = range(first, first + step * len(block), step)
        if self.is_batched:
            return Columns.of((firsts, np.broadcast_to(step, len(block)))).whole()
        return Block(NUMBERS, Span(firsts))


def _passing_marks_on(stage: Stage) -> Iterator[Stage]:
    """`stage` and those before it, back to the one that made its marks."""
    return takewhile(
        lambda each: isinstance(each, OneToOne | Repeat | SkipFailed), reversed(stage.chain())
    )
