"""A user's function on each element."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from batcher._columns.snapshot import snapshot
from batcher._runtime.loop import Loop, Mark
from batcher._runtime.runs import in_lists
from batcher._runtime.threads import parallel_map
from batcher._stages.calling import caller, located
from batcher._stages.stage import Keys, Stage
from batcher._stages.transform.elementwise import remake
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.arguments import AUTOTUNE, function, optional_integer, usable_cpus
from batcher._values.seeds import Seed, derive_key


class Map(Stage):
    name = "map"
    parent: Stage

    def __init__(self, parent: Stage, fn: Callable[..., Any], parallel_calls: int | None) -> None:
        super().__init__(parent)
        function("fn", fn)
        self.parallel_calls = optional_integer("num_parallel_calls", parallel_calls, AUTOTUNE)
        if self.parallel_calls == 0:
            raise ValueError("num_parallel_calls must be positive, None or AUTOTUNE, got 0")
        self.arguments, self.call = (fn, self.parallel_calls), caller(self, fn)
        self.indexed, self.form, self.masks = parent.indexed, None, 0

    def sources(self, loop: Loop, block: Block) -> list[Block]:
        """The blocks whose elements, side by side, `compute` takes."""
        return [block]

    def inputs(self, *sources: Block) -> Iterator[Any]:
        block = sources[0]
        return located(block.iter_owned() if self.parallel_calls else block, block)

    def compute(self) -> Callable[[Any], Any]:
        return self.call

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        threads = usable_cpus() if self.parallel_calls == AUTOTUNE else self.parallel_calls

        compute = self.compute()
        borrowed = self.lazy and not threads

        def results(inputs: Iterable[Any]) -> Iterator[Any]:
            # A result that will be held is copied before its thread makes another.
            each = compute if borrowed else lambda item: snapshot(compute(item))
            return parallel_map(each, inputs, threads, loop) if threads else map(each, inputs)

        def make(blocks: Iterator[Block]) -> Iterator[list[Any]]:
            inputs = (self.inputs(*self.sources(loop, block)) for block in blocks)
            return in_lists(results(chain.from_iterable(inputs)), loop.demands[id(self)])

        def apply(*sources: Block) -> Iterator[Any]:
            return results(self.inputs(*sources))

        blocks = self.parent.blocks(loop, epoch, start)
        if not self.lazy:
            # A stream is mapped as it comes: in order, and so that buffers hold the results.
            return remake(blocks, make)
        return (Mapped(apply, self.sources(loop, b), borrowed).whole(b.marks) for b in blocks)


class RandomMap(Map):
    """An element's generator is keyed by its mark, which no other element of any loop has."""

    name = "random_map"

    def __init__(
        self, parent: Stage, fn: Callable[..., Any], parallel_calls: int | None, seed: Seed
    ) -> None:
        super().__init__(parent, fn, parallel_calls)
        self.keys = Keys(self, seed, chooses_rows=False)
        self.arguments += (seed,)
        self.varies = True

    def sources(self, loop: Loop, block: Block) -> list[Block]:
        epoch, start, step, _ = block.marks
        key = np.uint64(derive_key(self.keys.key(loop, epoch), *self.branch))
        offsets = range(start + step, start + step * len(block) + 1, step)
        return [block, Columns.of((np.broadcast_to(key, len(block)), offsets)).whole()]

    def inputs(self, *sources: Block) -> Iterator[Any]:
        return zip(super().inputs(*sources), sources[1], strict=True)

    def compute(self) -> Callable[[Any], Any]:
        def with_generator(item: Any) -> Any:
            element, (key, offset) = item
            seed = int(key) << 64 | int(offset)
            return self.call(element, np.random.Generator(np.random.PCG64(seed)))

        return with_generator
