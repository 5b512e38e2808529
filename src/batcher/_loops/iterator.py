"""The iterator of a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from batcher._columns.snapshot import snapshot
from batcher._core import IteratorBase
from batcher._loops.route import route_of
from batcher._runtime.loop import Loop
from batcher._stages.stage import Stage
from batcher._tables.table import Block
from batcher.errors import OutOfRangeError


class DatasetIterator(IteratorBase):
    """One loop over a dataset, as `iter(dataset)` returns it.

    The loop starts at the first `next`, and serves one thread at a time. It closes at its end, on
    an error, when nothing refers to it any more, and on leaving a `with` block.

    Examples
    --------
    >>> from batcher import Dataset
    >>> with iter(Dataset.range(6).batch(2)) as batches:
    ...     next(batches)
    array([0, 1])
    """

    def __enter__(self) -> DatasetIterator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End the loop now: stop its background work, and release its files and memory.

        Examples
        --------
        >>> from batcher import Dataset
        >>> batches = iter(Dataset.range(6).batch(2))
        >>> first = next(batches)
        >>> batches.close()
        >>> list(batches)
        []
        """
        super().close()  # The core does the work. This method is here to hold the example.

    def get_next(self) -> Any:
        """Return the next element, or raise `OutOfRangeError` at the end.

        Examples
        --------
        >>> from batcher import Dataset
        >>> batches = iter(Dataset.range(4).batch(2))
        >>> batches.get_next(), batches.get_next()
        (array([0, 1]), array([2, 3]))
        """
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("the dataset has no more elements") from None


def iterate(
    stage: Stage,
    begin: Callable[[Loop], None] | None = None,
    *,
    loop: Loop | None = None,
    owned: bool = False,
    skip: int = 0,
) -> DatasetIterator:
    """Loop over `stage`, from where `loop` stands or from where `begin` says at the first `next`.

    With `owned`, an element stays valid while later ones are made. The first `skip` are left out.
    """
    running = loop or Loop()

    def pieces() -> Iterator[tuple[object, Iterator[Any]]]:
        if begin is not None:
            begin(running)
        if running.start is None and not skip and (route := route_of(stage)):
            yield from route.pieces(running)
            return
        try:
            blocks = stage.open(running)
            for block in _after(skip, blocks) if skip else blocks:
                copies = owned and block.table.borrowed
                for piece in block.table.pieces(block.rows):
                    yield block.marks, map(snapshot, piece) if copies else piece
        finally:
            running.chunk_cache = None

    return DatasetIterator(running, pieces())


def _after(count: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        if count < len(block):
            yield block.slice(count) if count else block
        count = max(0, count - len(block))
