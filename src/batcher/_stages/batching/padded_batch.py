"""Batches whose rows are padded to one shape."""

from __future__ import annotations

from typing import Any

from batcher._runtime.cpus import background_threads
from batcher._stages.batching.batch import Batch
from batcher._stages.padding import padded_row, padding_for
from batcher._stages.stage import Stage
from batcher._tables.batches import Collation
from batcher._tables.padding import PaddingOptions
from batcher._tables.schema import Schema


class PaddedBatch(Batch):
    """`options` are the fields of `PaddingOptions`."""

    name = "padded_batch"

    def __init__(
        self,
        parent: Stage,
        size: int,
        drop: bool,
        pad: bool,
        num_threads: int | None,
        *options: Any,
    ) -> None:
        super().__init__(parent, size, drop, pad, num_threads)
        self.options = PaddingOptions(*options).checked()
        self.arguments += self.options
        row = padded_row(parent.facts, padding_for(parent.facts, self.options))
        self.facts = self.facts._replace(spec=row and self.batched(row, self.even_size))

    def collation(self) -> Collation:
        padding = padding_for(self.parent.facts, self.options)
        threads = background_threads(self.num_threads)
        return Collation(Schema(ragged=self.ragged), self.pad, threads, padding)
