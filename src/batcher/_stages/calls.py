"""Where a stage calls its user's function: in the loop, on threads or in worker processes."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, starmap
from typing import TYPE_CHECKING, Any

from batcher._columns.snapshot import snapshot
from batcher._runtime.loop import Loop
from batcher._runtime.threads import MOST_THREADS, parallel_map
from batcher._stages.calling import Located, caller, located, named_as
from batcher._stages.stage import Request, Stage
from batcher._tables.failures import Failure
from batcher._tables.mapped import Mapped
from batcher._tables.table import Block
from batcher._values.arguments import (
    AUTOTUNE,
    LARGEST,
    flag,
    optional_integer,
    skips_errors,
    usable_cpus,
)

if TYPE_CHECKING:
    from batcher._processes.messages import Outcome
    from batcher._processes.pool import Arguments, ProcessPool

# A located element, and any further arguments for its call.
Input = tuple[Any, ...]


class Function:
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
        self.fn, self.skips = fn, skips_errors(on_error)
        self.in_processes = flag("processes", processes)
        self.call = caller(stage, fn, self.skips)
        self._pool: ProcessPool | None = None
        if self.in_processes:
            import batcher._processes  # noqa: F401 (A missing loky is reported now.)

            # An outcome is opened by a caller too, so errors are noted and skipped as in the loop.
            self._open = caller(stage, named_as(fn, _value_of), self.skips)
            self._open_or_raise = caller(stage, named_as(fn, _value_of))

    def calls(self, request: Request, may_borrow: bool) -> Calls:
        """With `may_borrow`, each result is used before the next is made."""
        workers = self.parallel_calls or (AUTOTUNE if self.in_processes else 0)
        workers = min(usable_cpus() if workers == AUTOTUNE else workers, MOST_THREADS)
        demand = -(-request.demand // request.access.ranks)
        return Calls(self, request.loop, workers, may_borrow and not workers, demand)

    def in_pool(self, inputs: Iterable[Input], length: int, calls: Calls) -> Iterator[Any]:
        from batcher._processes.pool import ProcessPool

        pool = self._pool
        if pool is None or not pool.is_usable:
            pool = self._pool = ProcessPool(self.fn, calls.workers)
        sent: deque[Located] = deque()
        arguments = starmap(partial(_send, sent), inputs)
        for outcome in pool.map(arguments, length, calls.demand, calls.loop):
            failure, block, position = sent.popleft()
            opening = self._open if outcome.has_arrived else self._open_or_raise
            yield failure or opening((outcome, block, position))


def _send(sent: deque[Located], each: Located, *more: Any) -> Arguments:
    """The arguments for a worker. Where the element stands, or its failure, is kept in `sent`."""
    element, block, position = each
    if isinstance(element, Failure):
        sent.append(each)
        return None
    sent.append((None, block, position))
    return (*element, *more) if type(element) is tuple else (element, *more)


def _value_of(outcome: Outcome) -> Any:
    if outcome.error is not None:
        raise outcome.error
    return outcome.value


@dataclass(frozen=True)
class Calls:
    """How one loop calls `function`: on so many `workers`, or with 0 in the caller.

    A call takes an element from each of some *sources*, which are blocks of equal length.
    """

    function: Function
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
        if self.function.in_processes:
            return self.function.in_pool(inputs, length, self)
        if self.workers:
            return parallel_map(partial(_owned_result, call), inputs, self.workers, self.loop)
        return starmap(call, inputs) if self.are_borrowed else map(snapshot, starmap(call, inputs))


def _owned_result(call: Callable[..., Any], arguments: Input) -> Any:
    """Copy a result on the thread that made it, before that thread can write over it."""
    return snapshot(call(*arguments))
