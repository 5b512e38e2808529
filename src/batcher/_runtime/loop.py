"""One run over a dataset."""

from __future__ import annotations

from operator import attrgetter
from typing import Any, NamedTuple

from batcher._core import LoopBase
from batcher._values.seeds import Seed


class Mark(NamedTuple):
    """The place just after an element: `offset` elements into the pass that began at `epoch`.

    `inner` is the same place in the parent, from a stage that can go on there without a replay.
    """

    epoch: int
    offset: int
    inner: Mark | None = None

    @staticmethod
    def of(numbers: list[int]) -> Mark:
        epoch, offset, *rest = numbers
        return Mark(epoch, offset, Mark.of(rest) if rest else None)

    def numbers(self) -> list[int]:
        return [self.epoch, self.offset, *(self.inner.numbers() if self.inner else ())]


class Marks(NamedTuple):
    """The marks of a block's elements: after `i` of them, the offset is `start + i * step`."""

    epoch: int
    start: int
    step: int = 1
    inner: Marks | None = None

    def after(self, count: int) -> Mark:
        inner = self.inner and self.inner.after(count)
        return Mark(self.epoch, self.start + count * self.step, inner)

    def skip(self, count: int) -> Marks:
        inner = self.inner and self.inner.skip(count)
        return Marks(self.epoch, self.start + count * self.step, self.step, inner)

    def every(self, count: int) -> Marks:
        """The marks of the last of every `count` elements."""
        inner = self.inner and self.inner.every(count)
        return Marks(self.epoch, self.start, self.step * count, inner)


class Stats(NamedTuple):
    """What a loop handed out, how long it waited for data, and how long it has run."""

    elements: int = 0
    wait_seconds: float = 0.0
    total_seconds: float = 0.0


class Loop(LoopBase):
    """Where a loop starts, and what its stages need to know of it."""

    marks: Marks | None
    epoch = 0
    start: Mark | None = None
    has_several = True  # whether it may have more than one element
    is_resumed = False  # whether it took a loaded position that a later loop would not start from
    nested = False  # whether another loop over its dataset was open when it began

    def __init__(self) -> None:
        self.seeds: dict[Seed, int] = {}  # kept, whatever is loaded while the loop runs
        # How many elements each stage is asked for at a time, by its id. Threads hold their loop,
        # so if that held a stage, and its function the iterator, the iterator would never close.
        self.demands: dict[int, int] = {}

    @property
    def is_look(self) -> bool:
        """Whether it was dropped after one element of several, as by `next(iter(dataset))`."""
        dropped = self.closed and not (self.is_used_up or self.failed)
        return dropped and self.used == 1 and self.has_several

    @property
    def mark(self) -> Mark | None:
        """The place just after the last element handed out."""
        marks, taken = self.marks, self.taken
        return self.start if marks is None else marks.after(taken)

    # What a state describes. A plain loop's elements are used as soon as they are handed out.

    used: Any = property(attrgetter("elements"))
    is_used_up: Any = property(attrgetter("ended"))

    @property
    def used_mark(self) -> Mark | None:
        return self.mark

    @property
    def counts(self) -> dict[str, int]:
        """What a framework counts of this loop."""
        return {}
