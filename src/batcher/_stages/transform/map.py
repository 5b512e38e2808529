"""A user's function on each element."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from batcher._runtime.loop import Loop
from batcher._runtime.runs import in_lists
from batcher._stages.calling import named_as
from batcher._stages.calls import Calls, UserFunction
from batcher._stages.keys import Keys
from batcher._stages.stage import OneToOne, Request, Stage
from batcher._stages.transform.elementwise import remake
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arguments import function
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
        processes: bool = False,
    ) -> None:
        super().__init__(parent)
        self.function = UserFunction(self, function("fn", fn), parallel_calls, processes, on_error)
        self.arguments = fn, self.function.parallel_calls, on_error, self.function.in_processes
        self.facts = self.facts.with_new_elements(None)._replace(
            indexed=parent.facts.indexed,
            has_failures=parent.facts.has_failures or self.function.skips,
        )

    def sources(self, loop: Loop, block: Block) -> list[Block]:
        """The blocks from which the calls for the elements of `block` are made."""
        return [block]

    def blocks(self, request: Request) -> Iterator[Block]:
        loop, blocks = request.loop, self.parent.blocks(request)
        calls = self.function.calls(request, may_borrow=self.facts.lazy)
        if not self.facts.lazy:
            # A stream is mapped as it comes, so that a buffer after it holds the results.
            return remake(blocks, partial(self._on_stream, calls, request.demand))
        return (calls.table(self.sources(loop, block)).whole(block.marks) for block in blocks)

    def _on_stream(self, calls: Calls, size: int, blocks: Iterator[Block]) -> Iterator[list[Any]]:
        return in_lists(calls.on_stream(map(partial(self.sources, calls.loop), blocks)), size)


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
        processes: bool = False,
    ) -> None:
        drawing = named_as(fn, _call_with_generator, function("fn", fn))
        super().__init__(parent, drawing, parallel_calls, on_error, processes)
        self.seed, self.keys = seed, Keys(self, seed)
        parallel_calls, processes = self.function.parallel_calls, self.function.in_processes
        self.arguments = fn, parallel_calls, seed, on_error, processes
        self.facts = self.keys.added_to(self.facts, chooses_rows=False)._replace(varies=True)

    def sources(self, loop: Loop, block: Block) -> list[Block]:
        """The second block has the key and the offset of each element's mark."""
        epoch, start, step, _ = block.marks
        key = np.uint64(derive_key(self.keys.key(loop, epoch), *self.facts.branch))
        offsets = range(start + step, start + step * len(block) + 1, step)
        return [block, Columns.of((np.broadcast_to(key, len(block)), offsets)).whole()]


def _call_with_generator(fn: Callable[..., Any], *arguments: Any) -> Any:
    key, offset = arguments[-1]
    return fn(*arguments[:-1], np.random.Generator(np.random.PCG64(int(key) << 64 | int(offset))))
