"""Batches that a user's function makes of their rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from batcher._stages.batching.batch import Batch
from batcher._stages.calling import caller
from batcher._stages.stage import Stage
from batcher._tables.batches import Collation
from batcher._tables.collated import CollatedBatches
from batcher._tables.table import Block
from batcher._values.arguments import function


class CollatedBatch(Batch):
    """It has the name of `Batch`, so a state loads with or without the function."""

    stacks_rows = False

    def __init__(
        self,
        parent: Stage,
        size: int,
        drop: bool,
        pad: bool,
        num_threads: int | None,
        collate_fn: Callable[..., Any],
    ) -> None:
        super().__init__(parent, size, drop, pad, num_threads)
        if self.pad:
            raise ValueError(
                "collate_fn cannot go with pad_last or pad_remainder, since only it knows what a "
                "blank row is; pad a short batch in collate_fn, or drop it"
            )
        self.arguments += (function("collate_fn", collate_fn),)
        self.facts = self.facts.with_new_elements(None)
        self.collate = caller(self, collate_fn)

    def table(
        self, rows: Block, numbers: range, size: int, collation: Collation
    ) -> CollatedBatches:
        return CollatedBatches(rows, numbers, size, collation, self.collate)
