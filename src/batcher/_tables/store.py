"""Data that can only be read a chunk at a time, and how a chain will go through it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from batcher._core import Cuts, Listed, Order
from batcher.errors import DataError

if TYPE_CHECKING:
    from batcher._tables.table import Table


class Chunking(NamedTuple):
    """Where some rows are cut into chunks, and what the largest chunk takes in memory."""

    cuts: Cuts
    largest_bytes: int

    @property
    def row_bytes(self) -> int:
        return max(1, self.largest_bytes // self.cuts.largest)

    def of_subset(self, rows: Order) -> Chunking:
        """The chunks of just `rows`, which must not go down."""
        ends = np.cumsum(self.cuts.sizes())
        # Bisect for all the chunks at once, to find how many of the rows lie before each one's end.
        before = np.zeros_like(ends)
        for bit in reversed(range(len(rows).bit_length())):
            tried = np.minimum(before + (1 << bit), len(rows))
            before = np.where(rows.pick(Listed(tried - 1)).to_array() < ends, tried, before)
        return Chunking(Cuts.of_sizes(np.diff(before, prepend=0)), self.largest_bytes)


def side_by_side(columns: Sequence[Chunking]) -> Chunking:
    """The chunks of the widest of `columns`, with the bytes of all."""
    widest, *others = sorted(columns, key=lambda each: -each.row_bytes)
    beside = sum(each.row_bytes for each in others) * widest.cuts.largest
    return Chunking(widest.cuts, widest.largest_bytes + beside)


class Store(ABC):
    """Rows that lie outside memory, such as in an HDF5 file or a bucket."""

    chunking: Chunking
    threads: int  # How many calls may read at once.
    chunks_per_call = 1  # How many `read_several` should be given, to share the cost of a call.

    @abstractmethod
    def read(self, number: int) -> Any:
        """One chunk, in a form that `table` takes. A failure is a `DataError` that names it."""

    @abstractmethod
    def table(self, numbers: Sequence[int], chunks: Sequence[Any]) -> Table:
        """The rows of those chunks end to end, where they lie and with their own row numbers."""

    def read_several(self, numbers: Sequence[int]) -> list[Any]:
        """Each chunk, or the `DataError` that it gives."""
        return list(map(self._read_or_error, numbers))

    def _read_or_error(self, number: int) -> Any:
        try:
            return self.read(number)
        except DataError as error:
            return error

    def for_blocks(self, rows: int) -> Store:
        """This store, cut to suit blocks of so many rows if it can be read in any units."""
        return self

    def check(self, numbers: Iterable[int]) -> None:  # noqa: B027
        """Raise if the store has changed under chunks that were read, unless `read` sees to that.

        This is apart from `read` because asking the system once for many chunks is much faster.
        """


class Access(NamedTuple):
    """How later stages will go through the rows of a store. It never changes which rows come."""

    open_rows: int = 0  # Shuffles draw from this many rows at a time.
    open_blocks: int = 0  # A block shuffle has this many blocks open.
    block_rows: int = 0  # Each of those has up to this many rows.
    is_scattered: bool = False  # True if any row may come next, as in a full shuffle.
    ranks: int = 1  # This process takes one of so many parts.
    uses_threads: bool = True

    def scattered(self) -> Access:
        """What later shuffles have open then says nothing of which rows lie together."""
        return Access(is_scattered=True, ranks=self.ranks, uses_threads=self.uses_threads)

    def for_windows(self, size: int, step: int) -> Access:
        """The access to rows, if this is that to their windows, each of which reads its own."""
        return self._replace(open_rows=self.open_rows * size, block_rows=self.block_rows * step)

    def with_buffer(self, rows: int) -> Access:
        return self._replace(open_rows=self.open_rows + rows)

    def with_blocks(self, count: int, rows: int) -> Access:
        return self.with_buffer(count * rows)._replace(open_blocks=count, block_rows=rows)
