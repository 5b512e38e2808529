"""One run over a dataset."""

from __future__ import annotations

from typing import NamedTuple

from batcher._core import Progress
from batcher.seeds import Seed


class Mark(NamedTuple):
    """The place just after an element: `offset` elements into the pass that began at `epoch`."""

    epoch: int
    offset: int


class Marks(NamedTuple):
    """The marks of a block's elements: after `i` of them, the offset is `start + i * step`."""

    epoch: int
    start: int
    step: int = 1

    def after(self, count: int) -> Mark:
        return Mark(self.epoch, self.start + count * self.step)

    def skip(self, count: int) -> Marks:
        return Marks(self.epoch, self.start + count * self.step, self.step)


class Stats(NamedTuple):
    """What a loop handed out, how long it waited for data, and how long it has run."""

    elements: int = 0
    wait_seconds: float = 0.0
    total_seconds: float = 0.0


class Loop(Progress):
    """Where a loop starts, and what its stages need to know of it."""

    marks: Marks | None
    epoch = 0
    start: Mark | None = None

    def __init__(self) -> None:
        self.seeds: dict[Seed, int] = {}  # kept, whatever is loaded while the loop runs
        self.demands: dict[object, int] = {}  # how many elements each stage is asked for at a time

    @property
    def mark(self) -> Mark | None:
        """The place just after the last element handed out."""
        marks, taken = self.marks, self.taken
        return self.start if marks is None else marks.after(taken)
