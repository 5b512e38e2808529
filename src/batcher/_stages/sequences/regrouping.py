"""The base of the stages that make an element of each group of rows in a pool."""

from __future__ import annotations

import zlib
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.sequences.pools import Intake, Integers, Pooling, PoolMark
from batcher._stages.stage import Request
from batcher._tables.padding import Padding
from batcher._tables.table import Block, Table

# The positions of some rows group by group, and the bounds of the groups among those.
Grouped = tuple[Integers, Integers]


class Measured(NamedTuple):
    """The lengths of the rows of an intake, and the two steps that make elements of them."""

    lengths: Integers
    group: Callable[[Integers], Grouped]  # It takes the lengths of one pool.
    tables: Callable[[Grouped, int], list[Table]]  # It takes the number of the first element too.


class Regrouping(Pooling):
    """Its pool marks are at the start of a pool, count elements, and check a CRC of its lengths."""

    @abstractmethod
    def measure(self, padding: Padding, intake: Intake) -> Measured:
        """A row that fits in no element is an error."""

    def blocks(self, request: Request) -> Iterator[Block]:
        start, size = PoolMark.within(request.start), self.pool_size
        made, used = request.offset - start.used, start.used
        for intake, (lengths, group, tables) in self.intakes(request, self.measure):
            pools = [lengths[at : at + size] for at in range(0, len(lengths), size)]
            grouped, checks = list(map(group, pools)), list(map(_check_of, pools))
            ends = list(accumulate(len(bounds) - 1 for _, bounds in grouped))
            if used and (used >= ends[0] or checks[0] != start.check):
                raise self.lengths_changed_error()
            marks = PoolMarks(intake.trail, len(lengths), size, made, ends, checks)
            for table in tables(_joined(grouped, size), made):
                if len(block := table.whole(Marks(request.epoch, made, 1, marks.at)).slice(used)):
                    yield block
                made, used = made + len(table.numbers), max(0, used - len(table.numbers))
        if used:
            raise self.lengths_changed_error()


def _check_of(lengths: Integers) -> int:
    return zlib.crc32(np.ascontiguousarray(lengths, "<u4").data)


def _joined(pools: list[Grouped], pool_size: int) -> Grouped:
    """The groups of consecutive pools as those of all their rows."""
    positions, bounds, placed = [], [np.zeros(1, np.int64)], 0
    for number, (own_positions, own_bounds) in enumerate(pools):
        positions.append(own_positions + number * pool_size)
        bounds.append(own_bounds[1:] + placed)
        placed += len(own_positions)
    return np.concatenate(positions), np.concatenate(bounds)


class PoolMarks(NamedTuple):
    """The pool marks of the elements of one intake, which come after `made` others."""

    trail: Trail
    rows: int
    pool_size: int
    made: int
    ends: list[int]  # By pool: how many of these elements there are by its end.
    checks: list[int]

    def at(self, offset: int) -> tuple[Mark]:
        used = offset - self.made
        pool = bisect_left(self.ends, used)
        if used == self.ends[pool]:  # A pool that is used up need not be read again.
            end = min((pool + 1) * self.pool_size, self.rows)
            return PoolMark(self.trail.after(end)).as_parents()
        used -= self.ends[pool - 1] if pool else 0
        start = self.trail.after(pool * self.pool_size)
        return PoolMark(start, used, self.checks[pool]).as_parents()
