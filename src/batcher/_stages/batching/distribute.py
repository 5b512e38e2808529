"""One rank's part of every batch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batcher._runtime.loop import Loop, Mark
from batcher._stages.batching.batch import Batch
from batcher._stages.stage import ElementSpec, Stage
from batcher._tables.batches import Batches
from batcher._tables.table import Block
from batcher._values.arguments import integer


class Distribute(Stage):
    name = "distribute"
    parent: Batch

    def __init__(self, parent: Stage, rank: int, world_size: int, is_default: bool = False) -> None:
        super().__init__(parent)
        if not isinstance(parent, Batch):
            raise ValueError(
                f"distribute must come straight after batch or padded_batch, not {parent.name}"
            )
        self.world_size = integer("world_size", world_size, 1)
        self.rank = integer(f"rank, with world_size={world_size},", rank, 0, self.world_size - 1)
        self.arguments = self.rank, self.world_size, is_default
        self.assumes_one_process = is_default
        self.divide(self.rank, self.world_size)
        if parent.size < self.world_size:
            raise ValueError(
                f"batches of {parent.size} cannot give each of {self.world_size} ranks a row; "
                "batch takes the size over all ranks"
            )
        self._check_last(parent.parent.length)
        if parent.form is not None:
            size = len(self._part(parent.size))
            specs = [
                spec._replace(shape=(spec.shape[0] and size, *spec.shape[1:]))
                for spec in parent.form.specs
            ]
            self.form = ElementSpec(parent.form.tree, specs)

    def settings(self) -> dict[str, Any]:
        return {"rank": self.rank, "world_size": self.world_size}

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        self._check_last(self.parent.parent.remaining(epoch, mark))
        return super().remaining(epoch, mark)

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        for block in self.parent.blocks(loop, epoch, start):
            batches = block.table
            assert isinstance(batches, Batches)
            self._check_last(batches.size)
            yield Block(batches.narrow(self._part(batches.size)), block.rows, block.marks)

    def _part(self, size: int) -> range:
        """This rank's rows of a batch, as `np.array_split` cuts it."""
        each, extra = divmod(size, self.world_size)
        start = self.rank * each + min(self.rank, extra)
        return range(start, start + each + (self.rank < extra))

    def _check_last(self, rows: int | None) -> None:
        batch = self.parent
        last = rows % batch.size if rows and not (batch.drop or batch.pad) else 0
        if 0 < last < self.world_size:
            raise ValueError(
                f"the last batch has {last} row(s), too few for {self.world_size} ranks, and a "
                "rank with no step would hang the others; drop it with drop_last or "
                "drop_remainder, or pad it with pad_last or pad_remainder"
            )
