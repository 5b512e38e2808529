"""Passes over the parent, one after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count as count_from
from typing import Any

from batcher._runtime.marks import Mark
from batcher._stages.stage import Downstream, Request, Stage, as_call, no_position
from batcher._tables.table import Block
from batcher._values.arguments import optional_integer

# An endless repeat claims this many passes, so that the next loop has epochs of its own.
ENDLESS_PASSES = 2**32
# An endless repeat of what varies by epoch ends after this many empty passes in a row.
MOST_EMPTY_PASSES = 1000


class Repeat(Stage):
    """Passes its parent's marks on. The epoch in a mark says which pass it is from."""

    name = "repeat"
    takes_failures = True

    def __init__(self, parent: Stage, count: int | None) -> None:
        super().__init__(parent)
        count = optional_integer("count", count, -1)
        self.count = None if count == -1 else count
        self.arguments = (self.count,)
        length, endless = self.facts.length, self.facts.endless
        if self.count == 0 or length == 0:
            length, endless = 0, False
        elif self.count is None:
            length, endless = None, True
        elif length is not None:
            length *= self.count
        epochs = self.facts.epochs * (ENDLESS_PASSES if self.count is None else self.count)
        self.facts = self.facts._replace(
            length=length, endless=endless, epochs=epochs, reshuffled=False
        )

    def blocks(self, request: Request) -> Iterator[Block]:
        if self.facts.length == 0 or not self.facts.epochs:
            return
        loop, epoch, start, *_ = request
        facts = self.parent.facts
        first = (start.epoch - epoch) // facts.epochs if start else 0
        # An endless parent that comes out empty has had all its tries already.
        patience = MOST_EMPTY_PASSES if facts.varies and not facts.endless else 1
        empty_passes = 0
        for number in count_from(first) if self.count is None else range(first, self.count):
            loop.check_open()
            # A resumed pass had elements before the mark, so it is never an empty one.
            empty_passes += start is None
            for block in self.parent.blocks(request.at(epoch + number * facts.epochs, start)):
                empty_passes = 0
                yield block
            if empty_passes == patience and self.count is None:
                return
            start = None

    def counting_stage(self, parents: Sequence[Stage]) -> Stage:
        return self.build(parents, self.arguments)

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        facts = self.parent.facts
        if mark.epoch < epoch or not facts.epochs:
            raise no_position(self, mark)
        done = (mark.epoch - epoch) // facts.epochs
        rest = self.parent.remaining(epoch + done * facts.epochs, mark)
        if self.count is None or rest is None or facts.length is None:
            return None
        return rest + (self.count - done - 1) * facts.length if done < self.count else 0

    def settings(self) -> dict[str, Any]:
        return {"count": self.count}

    def fingerprint_entry(self, downstream: Downstream) -> str:
        """The count of the last repeat moves no mark, so a run can be resumed with more epochs."""
        is_last = downstream.passes_marks_on and not downstream.repeats
        return as_call(self.name, {} if is_last else self.settings())

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return downstream._replace(repeats=True)
