"""The base of the stages that regroup a pool of rows at a time, by their lengths.

A mark of such a stage counts its elements, and holds a second one, the *pool mark*, which says how
to go on. That has the parent's mark from which to read, and as its offset how much of what is read
then has been used. In place of an epoch it has a check of the lengths that were used, because with
other lengths the same offset would double some rows and lose others.
"""

from __future__ import annotations

import zlib
from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._core import Order, list_orders
from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.stage import CountsElements, Downstream, Request, Stage, no_position
from batcher._tables.backlog import Backlog
from batcher._tables.columnar import Columns
from batcher._tables.joining import join
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table


class Pool(NamedTuple):
    """Consecutive rows of the parent, and their marks."""

    table: Columns
    rows: Order
    trail: Trail

    def number(self, position: int) -> int:
        """What errors call one of the rows."""
        return self.table.numbers[self.rows[position]]


class Pooling(CountsElements):
    """A stage that reads `pool_size` rows at a time, and resumes by reading one pool again."""

    pool_size: int

    def __init__(self, parent: Stage) -> None:
        super().__init__(parent)
        # The lengths of stored rows are looked up, but those of a function's results are computed.
        is_lazy = parent.facts.lazy and parent.facts.spec is not None
        self.facts = self.facts.with_unknown_length()._replace(lazy=is_lazy)

    def pools(self, request: Request, schema: Schema) -> Iterator[Pool]:
        """The pools from where `request` starts. Only the last has fewer than `pool_size` rows."""
        start = _parent_mark(resumed_pool(request))
        held, marks = Backlog(), []
        of_parent = request.at(request.epoch, start).with_demand(self.pool_size)
        for block in self.parent.blocks(of_parent):
            while len(block):
                request.loop.check_open()
                missing = self.pool_size - held.count
                marks.append((held.count, block.marks))
                held.add(block.slice(0, missing))
                block = block.slice(missing)
                if held.count == self.pool_size:
                    trail, marks = Trail(start, marks), []
                    yield Pool(*as_columns(held.take(), schema), trail)
                    start = trail.after(self.pool_size)
        if held.count:
            yield Pool(*as_columns(held.take(), schema), Trail(start, marks))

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


class Regrouping(Pooling):
    """A stage each of whose elements comes from one pool. Its pool marks count elements."""

    @abstractmethod
    def regrouped(self, request: Request) -> Iterator[tuple[Pool, NDArray[np.int64], list[Table]]]:
        """Each pool, the lengths that decided its elements, and the tables of those."""

    def blocks(self, request: Request) -> Iterator[Block]:
        made, (saved_check, used, _) = request.offset, resumed_pool(request)
        for pool, lengths, tables in self.regrouped(request):
            count = sum(len(table.numbers) for table in tables)
            check = zlib.crc32(np.ascontiguousarray(lengths, "<i8").data)
            if used and (used >= count or check != saved_check):
                raise self.other_lengths()
            ends = pool.trail.start, pool.trail.after(len(pool.rows))
            parents_at = partial(_pool_marks, ends, check, made - used, count)
            for table in tables:
                block = table.whole(Marks(request.epoch, made - used, 1, parents_at)).slice(used)
                used = max(0, used - len(table.numbers))
                if len(block):
                    yield block
                    made += len(block)
        if used:
            raise self.other_lengths()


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


def _pool_marks(
    ends: tuple[Mark | None, Mark | None], check: int, made_before: int, count: int, offset: int
) -> tuple[Mark]:
    """A pool all of whose `count` elements have been used need not be read again."""
    used = offset - made_before
    return (pool_mark(ends[1]) if used == count else pool_mark(ends[0], used, check),)
