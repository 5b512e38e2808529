"""The base of the stages that regroup a pool of rows at a time, by their lengths.

A mark of such a stage counts its elements, and holds a second one, the *pool mark*, which says how
to go on. That has the parent's mark from which to read, and as its offset how much of what is read
then has been used. In place of an epoch it has a check of the lengths that were used, because with
other lengths the same offset would double some rows and lose others.
"""

from __future__ import annotations

import zlib
from abc import abstractmethod
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from batcher._core import Order, list_orders
from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.batching.padded_batch import padding_for
from batcher._stages.stage import CountsElements, Downstream, Request, Stage, no_position
from batcher._tables.backlog import Backlog
from batcher._tables.columnar import Columns
from batcher._tables.joining import join
from batcher._tables.padding import Padding, PaddingOptions
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table

T = TypeVar("T")
Integers = NDArray[np.int64]

# Of stored rows only the numbers are held, so several pools are read at a time, to share the cost
# of a table and its threads. Their number doubles from one, up to this many rows.
STORED_ROWS = 1 << 15


class Intake(NamedTuple):
    """Rows of the parent that were read together, and their marks. They are one pool or several."""

    table: Columns
    rows: Order
    trail: Trail

    def number(self, position: int) -> int:
        """What errors call one of the rows."""
        return self.table.numbers[self.rows[position]]

    def pools(self, size: int) -> Iterator[Intake]:
        for at in range(0, len(self.rows), size):
            yield Intake(self.table, self.rows.slice(at, at + size), self.trail.skip(at))


class Pooling(CountsElements):
    """A stage that reads `pool_size` rows at a time, and resumes by reading one pool again."""

    pool_size: int
    options: PaddingOptions

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        # The lengths of stored rows are looked up, but those of a function's results are computed.
        is_lazy = parent.facts.lazy and parent.facts.spec is not None
        self.facts = self.facts.with_unknown_length()._replace(lazy=is_lazy)

    def padding(self) -> Padding:
        """The padding of one pass."""
        return padding_for(self.parent.facts, self.options, stacked_vary=True)

    def intakes(
        self, request: Request, schema: Schema, measure: Callable[[Intake], T]
    ) -> Iterator[tuple[Intake, T]]:
        """The rows from where `request` starts, with what `measure` finds or raises of them."""
        for intake in self._read(request, schema):
            try:
                measured: Iterable[tuple[Intake, T]] = [(intake, measure(intake))]
            except ValueError:
                # The elements of the pools before the row at fault still have to arrive.
                measured = ((pool, measure(pool)) for pool in intake.pools(self.pool_size))
            yield from measured

    def _read(self, request: Request, schema: Schema) -> Iterator[Intake]:
        """Only the last pool has fewer than `pool_size` rows."""
        start, wanted = _parent_mark(resumed_pool(request)), self.pool_size
        held, marks = Backlog(), []
        for block in self.parent.blocks(request.at(request.epoch, start).with_demand(wanted)):
            while len(block):
                request.loop.check_open()
                missing = wanted - held.count
                marks.append((held.count, block.marks))
                held.add(block.slice(0, missing))
                block = block.slice(missing)
                if held.count == wanted:
                    intake = Intake(*as_columns(held.take(), schema), Trail(start, marks))
                    yield intake
                    start, marks = intake.trail.after(wanted), []
                    if not (self.facts.lazy and intake.table.stored):
                        wanted = self.pool_size
                    elif 2 * wanted <= STORED_ROWS:
                        wanted *= 2
                    del intake  # Its rows are released before the next ones are read.
        if held.count:
            yield Intake(*as_columns(held.take(), schema), Trail(start, marks))

    def remaining(self, epoch: int, mark: Mark) -> None:
        in_pool = mark.parents[0] if len(mark.parents) == 1 else None
        if not (mark.offset and in_pool and len(in_pool.parents) <= 1):
            raise no_position(self, mark)
        if (of_parent := _parent_mark(in_pool)) is not None:
            self.parent.remaining(epoch, of_parent)
        super().remaining(epoch, mark)

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return super().downstream_of_parents(downstream)._replace(counts_by_rank=True)

    def other_lengths(self) -> ValueError:
        return ValueError(
            f"the rows that {self.name}() had in hand when the state was saved now have other "
            "lengths, so resuming would double some and lose others; resume on the same data, and "
            "draw whatever changes a length in random_map"
        )


class Grouped(NamedTuple):
    """The positions of some rows group by group, and the bounds of the groups among those."""

    positions: Integers
    bounds: Integers


class Regrouping(Pooling, Generic[T]):
    """A stage that makes an element of each group of rows in a pool. Its pool marks count those."""

    @abstractmethod
    def measure(self, padding: Padding, intake: Intake) -> tuple[Integers, T]:
        """The length of each row, and what else the stage needs to know. A misfit is an error."""

    @abstractmethod
    def group(self, lengths: Integers, known: T) -> tuple[Integers, Integers]:
        """The `Grouped` of a pool whose rows have these lengths."""

    @abstractmethod
    def tables(
        self, intake: Intake, lengths: Integers, known: T, groups: Grouped, first_number: int
    ) -> list[Table]:
        """The elements that `groups` make."""

    def blocks(self, request: Request) -> Iterator[Block]:
        padding, (saved_check, used, _) = self.padding(), resumed_pool(request)
        schema, made = Schema(ragged=padding.ragged), request.offset - used
        for intake, (lengths, known) in self.intakes(
            request, schema, partial(self.measure, padding)
        ):
            groups, ends, checks = self._group_pools(lengths, known)
            tables = self.tables(intake, lengths, known, groups, made)
            ends[-1] = sum(len(table.numbers) for table in tables)  # Leftovers may add one.
            if used and (used >= ends[0] or checks[0] != saved_check):
                raise self.other_lengths()
            marks = PoolMarks(intake.trail, len(lengths), self.pool_size, made, ends, checks)
            for table in tables:
                if len(block := table.whole(Marks(request.epoch, made, 1, marks.at)).slice(used)):
                    yield block
                made, used = made + len(table.numbers), max(0, used - len(table.numbers))
        if used:
            raise self.other_lengths()

    def _group_pools(self, lengths: Integers, known: T) -> tuple[Grouped, list[int], list[int]]:
        """The groups of all pools, and for each pool their number by its end and its check."""
        positions, bounds, ends, checks = [], [np.zeros(1, np.int64)], [0], []
        placed = 0
        for at in range(0, len(lengths), self.pool_size):
            pool = lengths[at : at + self.pool_size]
            own = Grouped(*self.group(pool, known))
            positions.append(own.positions + at)
            bounds.append(own.bounds[1:] + placed)
            placed += len(own.positions)
            ends.append(ends[-1] + len(own.bounds) - 1)
            checks.append(zlib.crc32(np.ascontiguousarray(pool, "<u4").data))
        return Grouped(np.concatenate(positions), np.concatenate(bounds)), ends[1:], checks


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
            return (pool_mark(self.trail.after(min((pool + 1) * self.pool_size, self.rows))),)
        used -= self.ends[pool - 1] if pool else 0
        return (pool_mark(self.trail.after(pool * self.pool_size), used, self.checks[pool]),)


def resumed_pool(request: Request) -> Mark:
    """The pool mark from which `request` starts."""
    return (request.start and request.start.parents[0]) or pool_mark(None)


def pool_mark(of_parent: Mark | None, used: int = 0, check: int = 0) -> Mark:
    return Mark(check, used, (of_parent,) if of_parent else ())


def as_columns(blocks: list[Block], schema: Schema) -> tuple[Columns, Order]:
    """The rows of `blocks` in one table. Stored rows stay where they are."""
    block = join(blocks)
    ((table, rows),) = block.table.runs(block.rows, len(block), schema)
    return table, list_orders([rows])


def _parent_mark(in_pool: Mark) -> Mark | None:
    return in_pool.parents[0] if in_pool.parents else None
