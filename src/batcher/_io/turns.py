"""Rows from several open files in turn, in the order that tf.data's `interleave` gives.

There are `width` slots, each for one open file. In every round, each slot gives one row. A file
that turns out to have ended gives none, and the next file takes its slot in the next round.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from batcher._core import Listed
from batcher._runtime.loop import Loop
from batcher._runtime.runs import ErrorLast
from batcher._runtime.threads import ThreadPool
from batcher._tables.columnar import Columns
from batcher._tables.joining import join
from batcher._tables.table import Block


class OpenFile:
    """The unread rows of a file. Its next block is read ahead on a thread of `pool`."""

    def __init__(self, stream: Iterator[Any], pool: ThreadPool) -> None:
        self._blocks, self._pool = _blocks_of(stream), pool
        self._next_block = pool.submit(next, self._blocks, None)
        self._block: Block | None = None

    @property
    def ready(self) -> int:
        """How many rows can be taken without waiting."""
        return 0 if self._block is None else len(self._block)

    def wait_for_rows(self) -> bool:
        """False if the file has ended."""
        if not self.ready:
            self._block = self._pool.result(self._next_block)
            if self._block is not None:
                self._next_block = self._pool.submit(next, self._blocks, None)
        return self._block is not None

    def take(self, count: int) -> Block:
        assert self._block is not None
        taken, self._block = self._block.slice(0, count), self._block.slice(count)
        return taken


def read_in_turns(
    streams: Iterable[Iterator[Any]], width: int, threads: int, loop: Loop
) -> Iterator[Block]:
    """The rows of `streams`, each of which yields the data of one file."""
    with ThreadPool(loop, threads) as pool:
        files = (OpenFile(stream, pool) for stream in streams)
        slots: list[OpenFile | None] = []
        while True:
            one_round = ErrorLast(_visit_slots(slots, files, width))
            with one_round as visits:
                visited = list(visits)
                with_rows = [file for file in visited if file.ready]
                # While no file ends or fails, many rounds are alike and are taken at once.
                is_steady = len(with_rows) == len(visited) and not one_round.has_failed
                if with_rows:
                    rounds = min(file.ready for file in with_rows) if is_steady else 1
                    yield _rows_of_rounds(with_rows, rounds)
            if not visited:
                return
            loop.check_open()


def _visit_slots(
    slots: list[OpenFile | None], files: Iterator[OpenFile], width: int
) -> Iterator[OpenFile]:
    """Yield the file in each slot, once it has rows or has ended. Empty slots are filled first."""
    for at in range(width):
        if at == len(slots):
            # Slots are added only as files come, because `width` may be far larger than needed.
            if (first := next(files, None)) is None:
                return
            slots.append(first)
        file = slots[at] or next(files, None)
        if file is not None:
            slots[at] = file if file.wait_for_rows() else None
            yield file


def _rows_of_rounds(files: list[OpenFile], rounds: int) -> Block:
    file_by_file = join([file.take(rounds) for file in files])
    if len(files) == 1:
        return file_by_file
    positions = np.arange(len(file_by_file)).reshape(len(files), rounds)
    return file_by_file.pick(Listed(positions.T.ravel()))


def _blocks_of(stream: Iterator[Any]) -> Iterator[Block]:
    count = 0
    for data in stream:
        if block := Columns.of(data, first_row=count).whole():
            count += len(block)
            yield block
