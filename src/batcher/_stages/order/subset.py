"""Stages that keep elements by their position: take, skip and shard."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batcher._runtime.loop import Loop, Mark, Marks
from batcher._stages.stage import Stage, counted_after, no_position
from batcher._tables.table import Block
from batcher._values.arguments import integer


class Subset(Stage):
    """The parent's elements `[start:stop:step]`.

    Its marks count its elements, and carry the parent's: one pass may span many epochs of a
    `repeat`, which a resume must not replay.
    """

    parent: Stage

    def __init__(self, parent: Stage, start: int, stop: int | None, step: int = 1) -> None:
        super().__init__(parent)
        self.start, self.stop, self.step = start, stop, step
        self.indexed = parent.indexed
        if parent.length is not None:
            kept = parent.length if stop is None else min(stop, parent.length)
            self.length = max(0, -((start - kept) // step))
        elif stop is not None:
            self.endless = False
            self.length = stop if parent.counted else None

    def demand(self, elements: int) -> int:
        return elements if self.stop is None else max(1, min(elements, self.stop))

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        if not (mark.inner and mark.offset):
            raise no_position(self, mark)
        self.parent.remaining(epoch, mark.inner)
        return counted_after(self, epoch, mark)

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        count, step = start.offset if start else 0, self.step
        seen = self.start + (count - 1) * step + 1 if count else 0
        if self.stop is not None and seen >= self.stop:
            return
        for block in self.parent.blocks(loop, epoch, start and start.inner):
            loop.check_open()
            first = self.start + count * step - seen
            rows = block.rows.slice(first, None if self.stop is None else self.stop - seen, step)
            if rows.length:
                inner = block.marks.skip(first + 1 - step).every(step)
                yield Block(block.table, rows, Marks(epoch, count, 1, inner))
            count, seen = count + rows.length, seen + len(block)
            if self.stop is not None and seen >= self.stop:
                return


class Take(Subset):
    name = "take"

    def __init__(self, parent: Stage, count: int) -> None:
        self.count = integer("count", count, -1)
        self.arguments = (self.count,)
        super().__init__(parent, 0, None if self.count == -1 else self.count)

    def settings(self) -> dict[str, Any]:
        return {"count": self.count}


class Skip(Subset):
    name = "skip"

    def __init__(self, parent: Stage, count: int) -> None:
        self.count = integer("count", count, -1)
        self.arguments = (self.count,)
        super().__init__(parent, max(0, self.count), 0 if self.count == -1 else None)

    def settings(self) -> dict[str, Any]:
        return {"count": self.count}


class Shard(Subset):
    name = "shard"

    def __init__(self, parent: Stage, num_shards: int, index: int) -> None:
        num_shards = integer("num_shards", num_shards, 1)
        super().__init__(parent, integer("index", index, 0, num_shards - 1), None, num_shards)
        self.arguments = self.step, self.start
        self.divide(self.start, num_shards)

    def settings(self) -> dict[str, Any]:
        return {"num_shards": self.step, "index": self.start}
