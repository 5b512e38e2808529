"""Passes over the parent, one after another."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import count as count_from
from typing import Any

from batcher._runtime.loop import Loop, Mark
from batcher._stages.stage import Stage, no_position
from batcher._tables.table import Block
from batcher._values.arguments import optional_integer

# The passes that an endless repeat claims, so that the next loop has epochs of its own.
ENDLESS_PASSES = 2**32
# An endless repeat of what varies by epoch ends after this many empty passes in a row.
MOST_EMPTY_PASSES = 1000


class Repeat(Stage):
    name = "repeat"
    parent: Stage

    def __init__(self, parent: Stage, count: int | None) -> None:
        super().__init__(parent)
        count = optional_integer("count", count, -1)
        self.count = None if count == -1 else count
        self.arguments, self.reshuffled = (self.count,), False
        self.span *= ENDLESS_PASSES if self.count is None else self.count
        if self.count == 0 or parent.length == 0:
            self.length, self.endless = 0, False
        elif self.count is None:
            self.length, self.endless = None, True
        elif parent.length is not None:
            self.length = parent.length * self.count

    def settings(self) -> dict[str, Any]:
        return {"count": self.count}

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        parent = self.parent
        if mark.epoch < epoch or not parent.span:
            raise no_position(self, mark)
        done = (mark.epoch - epoch) // parent.span
        rest = parent.remaining(epoch + done * parent.span, mark)
        if self.count is None or rest is None or parent.length is None:
            return None
        return rest + (self.count - done - 1) * parent.length if done < self.count else 0

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        if self.length == 0 or not self.span:
            return
        span = self.parent.span
        first = (start.epoch - epoch) // span if start else 0
        # An endless parent that comes out empty has had all its tries already.
        patience = MOST_EMPTY_PASSES if self.parent.varies and not self.parent.endless else 1
        empty_passes = 0
        for i in count_from(first) if self.count is None else range(first, self.count):
            loop.check_open()
            empty_passes += start is None
            for block in self.parent.blocks(loop, epoch + i * span, start):
                empty_passes = 0
                yield block
            if empty_passes == patience and self.count is None:
                return
            start = None
