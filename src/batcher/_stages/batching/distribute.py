"""One rank's part of every batch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batcher._runtime.marks import Mark
from batcher._stages.batching.batch import Batch
from batcher._stages.checks import as_one_of_several
from batcher._stages.facts import ElementSpec, Ranks
from batcher._stages.stage import Downstream, OneToOne, Request, Stage, as_call
from batcher._tables.batches import Batches
from batcher._tables.table import Block
from batcher._values.arguments import integer


class Distribute(OneToOne):
    """`is_default` is true in a `Batcher` that was given no `world_size`."""

    name = "distribute"

    def __init__(self, parent: Stage, rank: int, world_size: int, is_default: bool = False) -> None:
        super().__init__(parent)
        if not isinstance(parent, Batch):
            raise ValueError(
                f"distribute must come straight after batch or padded_batch, not {parent.name}"
            )
        self.batch = parent
        self.world_size = integer("world_size", world_size, 1)
        self.rank = integer(f"rank, with world_size={world_size},", rank, 0, self.world_size - 1)
        self.arguments = self.rank, self.world_size, is_default
        ranks = Ranks.SHARED_OUT if self.world_size > 1 else Ranks.ONE
        facts = as_one_of_several(self, self.rank, self.world_size, ranks)
        if parent.size < self.world_size:
            raise ValueError(
                f"batches of {parent.size} cannot give each of {self.world_size} ranks a row; "
                "batch takes the size over all ranks"
            )
        self.check_last_batch(parent.parent.facts.length)
        spec = facts.spec and self._narrowed(facts.spec)
        self.facts = facts._replace(spec=spec, assumes_one_process=is_default)

    def _narrowed(self, batch: ElementSpec) -> ElementSpec:
        size = len(self._part(self.batch.size))
        specs = [
            spec._replace(shape=(spec.shape[0] and size, *spec.shape[1:])) for spec in batch.specs
        ]
        return ElementSpec(batch.tree, specs)

    def settings(self) -> dict[str, Any]:
        return {"rank": self.rank, "world_size": self.world_size}

    def fingerprint_entry(self, downstream: Downstream) -> str | None:
        """Ranks share one state, unless a later stage counts what this rank alone has."""
        if downstream.passes_marks_on:
            return None
        shared = {"world_size": self.world_size}
        return as_call(self.name, self.settings() if downstream.counts_by_rank else shared)

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        self.check_last_batch(self.batch.parent.remaining(epoch, mark))
        return super().remaining(epoch, mark)

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request):
            batches = block.table
            assert isinstance(batches, Batches)
            self.check_last_batch(batches.size)
            yield Block(batches.narrow(self._part(batches.size)), block.rows, block.marks)

    def _part(self, size: int) -> range:
        """This rank's rows of a batch, as `np.array_split` cuts it."""
        each, extra = divmod(size, self.world_size)
        start = self.rank * each + min(self.rank, extra)
        return range(start, start + each + (self.rank < extra))

    def check_last_batch(self, rows: int | None) -> None:
        """Raise if the last batch of that many rows would leave a rank without one."""
        batch = self.batch
        last = rows % batch.size if rows and not (batch.drop or batch.pad) else 0
        if 0 < last < self.world_size:
            raise ValueError(
                f"the last batch has {last} row(s), too few for {self.world_size} ranks, and a "
                "rank with no step would hang the others; drop it with drop_last or "
                "drop_remainder, or pad it with pad_last or pad_remainder"
            )
