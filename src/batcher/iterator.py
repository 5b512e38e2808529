"""The iterator of a dataset."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from batcher._core import Cursor
from batcher.errors import OutOfRangeError
from batcher.loop import Loop, Marks
from batcher.stages.base import Stage


class DatasetIterator(Cursor):
    """One loop over a dataset, which starts at the first `next`.

    It serves one thread at a time. It closes at its end, on an error, when dropped, and on
    leaving a `with` block.
    """

    def __enter__(self) -> DatasetIterator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def get_next(self) -> Any:
        """The next element, or `OutOfRangeError` at the end."""
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("the dataset has no more elements") from None


def iterate(stage: Stage, begin: Callable[[Loop], None]) -> DatasetIterator:
    """Loop over `stage`. At the first `next`, `begin` says where from."""
    loop = Loop()

    def feed() -> Iterator[tuple[Marks, Iterator[Any]]]:
        begin(loop)
        for block in stage.open(loop):
            for piece in block.table.pieces(block.rows):
                yield block.marks, piece

    return DatasetIterator(loop, feed())
