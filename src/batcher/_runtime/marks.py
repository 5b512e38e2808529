"""Marks: the positions in a pass from which a loop can be resumed."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from batcher._pickled import ByName


class Mark(NamedTuple):
    """The position just after an element: `offset` elements into the pass that began at `epoch`.

    A stage that resumes its parents where they stood keeps their marks in `parents`, with None for
    a parent from which it has taken nothing.
    """

    epoch: int
    offset: int
    parents: tuple[Mark | None, ...] = ()

    def to_json(self) -> list[Any]:
        """The epoch and the offset, then one parent's numbers, or a list of several parents'."""
        parents = [parent and parent.to_json() for parent in self.parents]
        if len(parents) == 1 and parents[0]:
            return [self.epoch, self.offset, *parents[0]]
        return [self.epoch, self.offset, *([parents] if parents else [])]

    @staticmethod
    def from_json(numbers: list[Any]) -> Mark:
        epoch, offset, *rest = numbers
        parents = rest[0] if len(rest) == 1 else [rest] if rest else []
        return Mark(epoch, offset, tuple(Mark.from_json(p) if p else None for p in parents))

    def __reduce__(self) -> tuple[Any, ...]:
        return ByName.of(Mark), tuple(self)


class Marks(NamedTuple):
    """The marks of a block's elements. After `i` of them, the offset is `start + i * step`.

    `parents_at` gives the parents' marks for an offset. It must hold no data, because a dataset
    keeps the marks of its last loop.
    """

    epoch: int
    start: int
    step: int = 1
    parents_at: Callable[[int], tuple[Mark | None, ...]] | None = None

    def after(self, count: int) -> Mark:
        """The mark after `count` elements, which is at least one."""
        offset = self.start + count * self.step
        return Mark(self.epoch, offset, self.parents_at(offset) if self.parents_at else ())

    def skip(self, count: int) -> Marks:
        """The marks of all but the first `count` elements."""
        return Marks(self.epoch, self.start + count * self.step, self.step, self.parents_at)

    def every(self, count: int) -> Marks:
        """The marks of the last of every `count` elements."""
        return Marks(self.epoch, self.start, self.step * count, self.parents_at)


class Trail(NamedTuple):
    """The marks of several blocks: `start`, and then each block's with the count before it."""

    start: Mark | None
    blocks: Sequence[tuple[int, Marks]]

    def after(self, taken: int) -> Mark | None:
        at = bisect_left(self.blocks, taken, key=itemgetter(0))
        if not at:
            return self.start
        before, marks = self.blocks[at - 1]
        return marks.after(taken - before)

    def skip(self, count: int) -> Trail:
        """The marks of all but the first `count` elements."""
        return Trail(self.after(count), [(before - count, marks) for before, marks in self.blocks])
