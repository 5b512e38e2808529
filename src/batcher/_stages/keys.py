"""The random keys of a stage."""

from __future__ import annotations

from batcher._runtime.loop import Loop
from batcher._stages.facts import Facts
from batcher._stages.stage import Stage
from batcher._values.seeds import Seed, derive_key


class Keys:
    """One key for each epoch, unrelated to those of any other stage, seed or epoch."""

    def __init__(self, stage: Stage, seed: Seed) -> None:
        self.name, self.seed = stage.name, seed
        # Two stages of one kind may be given the same seed, so each is told apart by its number.
        self.ordinal = stage.facts.lineage[:-1].count(stage.name)

    def key(self, loop: Loop, epoch: int) -> int:
        return derive_key(self.name, self.ordinal, loop.seeds[self.seed], epoch)

    def added_to(self, facts: Facts, chooses_rows: bool = True) -> Facts:
        """`facts` with this seed, so that states hold it and ranks check that they share it."""
        unseeded = self.name if self.seed.drawn and chooses_rows else facts.unseeded
        return facts._replace(seeds=(*facts.seeds, self.seed), unseeded=unseeded)


def pin_seeds(facts: Facts) -> None:
    """Stop states from replacing these seeds, because the rows that they chose are now in use."""
    for seed in facts.seeds:
        seed.pinned = True
