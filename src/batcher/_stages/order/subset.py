"""Stages that keep elements by their position: take, skip and shard."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from batcher._core import Span
from batcher._stages.checks import as_one_of_several
from batcher._stages.facts import Ranks
from batcher._stages.stage import Request, ResumesItsParent, Stage, chunking_of_subset
from batcher._tables.store import Chunking
from batcher._tables.table import Block
from batcher._values.arguments import integer


class Subset(ResumesItsParent):
    """The parent's elements `[start:stop:step]`."""

    takes_failures = True

    def __init__(self, parent: Stage, start: int, stop: int | None, step: int = 1) -> None:
        super().__init__(parent)
        self.start, self.stop, self.step = start, stop, step
        facts = parent.facts
        length, endless = facts.length, facts.endless
        if length is not None:
            end = length if stop is None else min(stop, length)
            length = max(0, -((start - end) // step))
        elif stop is not None:
            length, endless = stop if facts.knows_length else None, False
        self.facts = self.facts._replace(length=length, endless=endless, indexed=facts.indexed)

    def blocks(self, request: Request) -> Iterator[Block]:
        step, stop, made = self.step, self.stop, request.offset
        seen = self.start + (made - 1) * step + 1 if made else 0  # Of the parent's elements.
        if stop is not None and seen >= stop:
            return
        # A shard waits for `step` of its parent's elements for each of its own. Only a lazy parent
        # is told so, since a stream would read that far ahead, and might block.
        demand = request.demand * (step if self.facts.lazy else 1)
        demand = demand if stop is None else min(demand, stop)
        for block in self.parent_blocks(request.with_demand(demand).for_one_of(step)):
            request.loop.check_open()
            first = self.start + made * step - seen
            rows = block.rows.slice(first, None if stop is None else stop - seen, step)
            if rows.length:
                of_parent = block.marks.skip(first + 1 - step).every(step)
                yield Block(block.table, rows, self.marks(request, made, of_parent))
            made, seen = made + rows.length, seen + len(block)
            if stop is not None and seen >= stop:
                return

    def chunking(self) -> Chunking | None:
        kept = range(self.parent.facts.length or 0)[self.start : self.stop : self.step]
        return chunking_of_subset(self.parent, Span(kept))

    def counting_stage(self, parents: Sequence[Stage]) -> Stage:
        return self.build(parents, self.arguments)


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
        self.facts = as_one_of_several(self, self.start, num_shards, Ranks.SHARED_OUT)

    def settings(self) -> dict[str, Any]:
        return {"num_shards": self.step, "index": self.start}
