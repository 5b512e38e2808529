"""Where a stage calls its user's function: in the loop, on threads or in worker processes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any

from batcher._columns.snapshot import snapshot
from batcher._runtime.cpus import usable_cpus
from batcher._runtime.loop import Loop
from batcher._runtime.threads import MOST_THREADS, parallel_map
from batcher._stages.calling import caller, located
from batcher._stages.stage import Request, Stage
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.arguments import AUTOTUNE, LARGEST, flag, optional_integer, skips_errors

if TYPE_CHECKING:
    from batcher._stages.pool_calls import PoolCalls

# A located element, and any further arguments for its call.
Input = tuple[Any, ...]


class UserFunction:
    """A user's function as `stage` calls it. Its worker processes live for as long as it does."""

    def __init__(
        self,
        stage: Stage,
        fn: Callable[..., Any],
        parallel_calls: int | None,
        processes: bool,
        on_error: str,
    ) -> None:
        self.parallel_calls = optional_integer("num_parallel_calls", parallel_calls, AUTOTUNE)
        if self.parallel_calls == 0:
            raise ValueError("num_parallel_calls must be positive, None or AUTOTUNE, got 0")
        self.skips = skips_errors(on_error)
        self.in_processes = flag("processes", processes)
        self.call = caller(stage, fn, self.skips)
        self.pool_calls: PoolCalls | None = None
        if self.in_processes:
            from batcher._stages import pool_calls

            self.pool_calls = pool_calls.PoolCalls(stage, fn, self.skips)

    def calls(self, request: Request, may_borrow: bool) -> Calls:
        """With `may_borrow`, each result is used before the next is made."""
        workers = self.parallel_calls or (AUTOTUNE if self.in_processes else 0)
        workers = min(usable_cpus() if workers == AUTOTUNE else workers, MOST_THREADS)
        demand = -(-request.demand // request.access.ranks)
        return Calls(self, request.loop, workers, may_borrow and not workers, demand)


@dataclass(frozen=True)
class Calls:
    """How one loop calls `function`: on so many `workers`, or with 0 in the caller.

    A call takes an element from each of some *sources*, which are blocks of equal length.
    """

    function: UserFunction
    loop: Loop
    workers: int
    are_borrowed: bool  # True if results are handed on uncopied.
    demand: int = field(compare=False)  # How many results this rank waits for at a time.

    def table(self, sources: list[Block]) -> Mapped:
        """The results, which are made only when they are asked for."""
        return Mapped(self, sources, self.are_borrowed)

    def __call__(self, *sources: Block) -> Iterator[Any]:
        return self._results(self._inputs(*sources), len(sources[0]))

    def on_stream(self, stream: Iterable[list[Block]]) -> Iterator[Any]:
        """The results for one list of sources after another, with no pause between them."""
        return self._results(chain.from_iterable(starmap(self._inputs, stream)), LARGEST)

    def _inputs(self, block: Block, *more: Block) -> Iterator[Input]:
        return zip(
            located(block.iter_owned() if self.workers else block, block), *more, strict=True
        )

    def _results(self, inputs: Iterable[Input], length: int) -> Iterator[Any]:
        call = self.function.call
        if in_pool := self.function.pool_calls:
            return in_pool.results(inputs, length, self.workers, self.demand, self.loop)
        if self.workers:
            return parallel_map(partial(_owned_result, call), inputs, self.workers, self.loop)
        return starmap(call, inputs) if self.are_borrowed else map(snapshot, starmap(call, inputs))


def _owned_result(call: Callable[..., Any], arguments: Input) -> Any:
    """Copy a result on the thread that made it, before that thread can write over it."""
    return snapshot(call(*arguments))
