"""One rank's part of every batch."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batcher._runtime.marks import Mark
from batcher._stages.batching.batching import Batching
from batcher._stages.checks import as_one_of_several
from batcher._stages.facts import ElementSpec, Ranks
from batcher._stages.stage import Downstream, OneToOne, Request, Stage, as_call
from batcher._tables.batches import BatchTable, RankPart
from batcher._tables.table import Block
from batcher._values.arguments import flag, integer


class Distribute(OneToOne):
    """`is_default` is true in a `Batcher` that was given no `world_size`."""

    name = "distribute"
    goes_by_position = True

    def __init__(
        self,
        parent: Stage,
        rank: int,
        world_size: int,
        is_default: bool = False,
        strided: bool = False,
    ) -> None:
        super().__init__(parent)
        if not isinstance(parent, Batching):
            raise ValueError(
                "distribute must come straight after batch, padded_batch or batch_by_length, "
                f"not {parent.name}"
            )
        self.batch = parent
        self.world_size = integer("world_size", world_size, 1)
        self.rank = integer(f"rank, with world_size={world_size},", rank, 0, self.world_size - 1)
        self.part = RankPart(self.rank, self.world_size, flag("strided", strided))
        self.arguments = self.rank, self.world_size, is_default, self.part.strided
        ranks = Ranks.SHARED_OUT if self.world_size > 1 else Ranks.ONE
        facts = as_one_of_several(self, self.rank, self.world_size, ranks)
        parent.check_world_size(self.world_size)
        self.check_last_batch(parent.leftover_rows())
        spec = facts.spec and self._narrowed(facts.spec)
        self.facts = facts._replace(spec=spec, assumes_one_process=is_default)

    def _narrowed(self, batch: ElementSpec) -> ElementSpec:
        whole = batch.specs[0].shape[0]
        size = whole and self.part.within(whole)[1]
        specs = [spec._replace(shape=(size, *spec.shape[1:])) for spec in batch.specs]
        return ElementSpec(batch.tree, specs)

    def settings(self) -> dict[str, Any]:
        return {"rank": self.rank, **self._shared_settings()}

    def _shared_settings(self) -> dict[str, Any]:
        return {"world_size": self.world_size} | ({"strided": True} if self.part.step > 1 else {})

    def fingerprint_entry(self, downstream: Downstream) -> str | None:
        """Ranks share one state, unless a later stage counts what this rank alone has."""
        if downstream.passes_marks_on:
            return None
        shared = self._shared_settings()
        return as_call(self.name, self.settings() if downstream.counts_by_rank else shared)

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        self.check_last_batch(self.batch.leftover_rows((epoch, mark)))
        return super().remaining(epoch, mark)

    def blocks(self, request: Request) -> Iterator[Block]:
        for block in self.parent.blocks(request.for_one_of(self.world_size)):
            batches = block.table
            assert isinstance(batches, BatchTable)
            self.check_last_batch(batches.smallest)
            yield Block(batches.share(self.part), block.rows, block.marks)

    def check_last_batch(self, rows: int) -> None:
        """Raise if a last batch of that many rows would leave a rank without one."""
        if 0 < rows < self.world_size and not (self.batch.drop or self.batch.pad):
            raise ValueError(
                f"the last batch has {rows} row(s), too few for {self.world_size} ranks, and a "
                "rank with no step would hang the others; drop it with drop_last or "
                "drop_remainder, or pad it with pad_last or pad_remainder"
            )
