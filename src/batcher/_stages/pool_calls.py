"""A user's function in worker processes, with its errors noted and skipped as in the loop."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import starmap
from typing import Any

from batcher._processes.outcomes import Outcome
from batcher._processes.pool import Arguments, ProcessPool
from batcher._runtime.loop import Loop
from batcher._stages.calling import Located, caller, named_as
from batcher._stages.stage import Stage
from batcher._tables.failures import Failure


class PoolCalls:
    """It starts a pool when one is first needed, and again if that has been stopped."""

    def __init__(self, stage: Stage, fn: Callable[..., Any], skips: bool) -> None:
        self._fn = fn
        self._pool: ProcessPool | None = None
        self._result = caller(stage, named_as(fn, Outcome.result), skips)
        self._result_or_raise = caller(stage, named_as(fn, Outcome.result))

    def results(
        self, inputs: Iterable[Any], length: int, workers: int, demand: int, loop: Loop
    ) -> Iterator[Any]:
        pool = self._pool
        if pool is None or not pool.is_usable:
            pool = self._pool = ProcessPool(self._fn, workers, loop)
        sent: deque[Located] = deque()
        for outcome in pool.map(starmap(partial(_send, sent), inputs), length, demand, loop):
            failure, block, position = sent.popleft()
            result = self._result if outcome.has_arrived else self._result_or_raise
            yield failure or result((outcome, block, position))


def _send(sent: deque[Located], located: Located, *more: Any) -> Arguments:
    """The arguments for a worker. Where the element stands, or its failure, is kept in `sent`."""
    element, block, position = located
    if isinstance(element, Failure):
        sent.append(located)
        return None
    sent.append((None, block, position))
    return (*element, *more) if type(element) is tuple else (element, *more)
