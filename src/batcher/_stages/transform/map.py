"""A user's function on each element."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from batcher._columns.snapshot import snapshot
from batcher._runtime.loop import Loop
from batcher._runtime.runs import in_lists
from batcher._runtime.threads import parallel_map
from batcher._stages.calling import caller, located
from batcher._stages.keys import Keys
from batcher._stages.stage import OneToOne, Request, Stage
from batcher._stages.transform.elementwise import remake
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.arguments import (
    AUTOTUNE,
    function,
    optional_integer,
    skips_errors,
    usable_cpus,
)
from batcher._values.seeds import Seed, derive_key


class Map(OneToOne):
    name = "map"
    takes_failures = True

    def __init__(
        self,
        parent: Stage,
        fn: Callable[..., Any],
        parallel_calls: int | None,
        on_error: str = "raise",
    ) -> None:
        super().__init__(parent)
        function("fn", fn)
        self.parallel_calls = optional_integer("num_parallel_calls", parallel_calls, AUTOTUNE)
        if self.parallel_calls == 0:
            raise ValueError("num_parallel_calls must be positive, None or AUTOTUNE, got 0")
        skips = skips_errors(on_error)
        self.arguments, self.call = (fn, self.parallel_calls, on_error), caller(self, fn, skips)
        self.facts = self.facts.with_new_elements(None)._replace(
            indexed=parent.facts.indexed, has_failures=parent.facts.has_failures or skips
        )

    def sources(self, loop: Loop, block: Block) -> list[Block]:
        """The blocks from which the calls for the elements of `block` are made."""
        return [block]

    def inputs(self, *sources: Block) -> Iterator[Any]:
        """The argument of `call` for each element of `sources`."""
        block = sources[0]
        return located(block.iter_owned() if self.parallel_calls else block, block)

    def blocks(self, request: Request) -> Iterator[Block]:
        loop, blocks = request.loop, self.parent.blocks(request)
        threads = usable_cpus() if self.parallel_calls == AUTOTUNE else self.parallel_calls
        calls = Calls(self, loop, threads or 0)
        if not self.facts.lazy:
            # A stream is mapped as it comes, so that a buffer after it holds the results.
            return remake(blocks, partial(calls.on_stream, request.demand))
        return (
            Mapped(calls, self.sources(loop, block), calls.are_borrowed).whole(block.marks)
            for block in blocks
        )


@dataclass(frozen=True)
class Calls:
    """How one loop calls the function of `stage`: on `threads`, or with 0 in the caller."""

    stage: Map
    loop: Loop
    threads: int

    @property
    def are_borrowed(self) -> bool:
        """Whether results are handed on uncopied, which is safe if each is used before the next."""
        return self.stage.facts.lazy and not self.threads

    def __call__(self, *sources: Block) -> Iterator[Any]:
        return self._results(self.stage.inputs(*sources))

    def on_stream(self, size: int, blocks: Iterator[Block]) -> Iterator[list[Any]]:
        inputs = (self.stage.inputs(*self.stage.sources(self.loop, block)) for block in blocks)
        return in_lists(self._results(chain.from_iterable(inputs)), size)

    def _results(self, inputs: Iterable[Any]) -> Iterator[Any]:
        call = self.stage.call
        if self.threads:
            return parallel_map(partial(_owned_result, call), inputs, self.threads, self.loop)
        return map(call, inputs) if self.are_borrowed else map(snapshot, map(call, inputs))


def _owned_result(call: Callable[[Any], Any], argument: Any) -> Any:
    """Copy a result on the thread that made it, before that thread can write over it."""
    return snapshot(call(argument))


class RandomMap(Map):
    """Each position gets its own random generator, which is seeded from the element's mark."""

    name = "random_map"

    def __init__(
        self,
        parent: Stage,
        fn: Callable[..., Any],
        parallel_calls: int | None,
        seed: Seed,
        on_error: str = "raise",
    ) -> None:
        super().__init__(parent, fn, parallel_calls, on_error)
        self.seed, self.keys = seed, Keys(self, seed)
        self.arguments = fn, self.parallel_calls, seed, on_error
        self.call = partial(_call_with_generator, self.call)
        self.facts = self.keys.added_to(self.facts, chooses_rows=False)._replace(varies=True)

    def sources(self, loop: Loop, block: Block) -> list[Block]:
        """The second block has the key and the offset of each element's mark."""
        epoch, start, step, _ = block.marks
        key = np.uint64(derive_key(self.keys.key(loop, epoch), *self.facts.branch))
        offsets = range(start + step, start + step * len(block) + 1, step)
        return [block, Columns.of((np.broadcast_to(key, len(block)), offsets)).whole()]

    def inputs(self, *sources: Block) -> Iterator[Any]:
        return zip(super().inputs(*sources), sources[1], strict=True)


def _call_with_generator(call: Callable[..., Any], argument: Any) -> Any:
    element, (key, offset) = argument
    return call(element, np.random.Generator(np.random.PCG64(int(key) << 64 | int(offset))))
