"""The base of the stages that read a pool of rows at a time, and go by their lengths."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from batcher._core import Order, list_orders
from batcher._runtime.marks import Mark, Trail
from batcher._stages.padding import padding_for
from batcher._stages.stage import CountsElements, Downstream, Request, Stage, no_position
from batcher._tables.backlog import Backlog
from batcher._tables.columnar import Columns
from batcher._tables.joining import join
from batcher._tables.padding import Padding, PaddingOptions
from batcher._tables.schema import Schema
from batcher._tables.table import Block


class HasLengths(Protocol):
    @property
    def lengths(self) -> NDArray[np.int64]: ...


T = TypeVar("T", bound=HasLengths)
Integers = NDArray[np.int64]

# Of stored rows only the numbers are held, so several pools are read at a time, to share the cost
# of a table and its threads. Their number doubles from one, up to this many rows.
STORED_ROWS = 1 << 15


class PoolMark(NamedTuple):
    """How to go on: read the parent from after `parent`, and leave out `used` of what that makes.

    With other lengths, that would double some rows and lose others, so `check` stands for those
    that were used. Each stage says what `used` counts and what its `check` is. It is stored as the
    one parent of the stage's mark, with `check` for an epoch.
    """

    parent: Mark | None = None
    used: int = 0
    check: int = 0

    @staticmethod
    def within(mark: Mark | None) -> PoolMark:
        if mark is None:
            return PoolMark()
        (stored,) = mark.parents
        assert stored is not None
        return PoolMark(stored.parents[0] if stored.parents else None, stored.offset, stored.epoch)

    def as_parents(self) -> tuple[Mark]:
        return (Mark(self.check, self.used, (self.parent,) if self.parent else ()),)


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
        is_lazy = self.parent.facts.lazy and self.parent.facts.spec is not None
        self.facts = self.facts.with_unknown_length()._replace(lazy=is_lazy)

    def padding(self) -> Padding:
        """The padding of one pass."""
        return padding_for(self.parent.facts, self.options, by_length=True)

    def intakes(
        self, request: Request, measure: Callable[[Padding, Intake], T]
    ) -> Iterator[tuple[Intake, T]]:
        """The rows from where `request` starts, with what `measure` finds or raises of them.

        Nothing is measured before it is asked for, so `measure` may depend on what came before.
        """
        padding = self.padding()
        for intake in self._read(request, Schema(ragged=padding.known.ragged)):
            try:
                measured: Iterable[tuple[Intake, T]] = [(intake, measure(padding, intake))]
            except ValueError:
                # The elements of the pools before the row at fault still have to arrive.
                pools = intake.pools(self.pool_size)
                measured = ((pool, measure(padding, pool)) for pool in pools)
            yield from measured

    def _read(self, request: Request, schema: Schema) -> Iterator[Intake]:
        """Only the last pool has fewer than `pool_size` rows."""
        start, wanted = PoolMark.within(request.start).parent, self.pool_size
        held, marks = Backlog(), []
        expected: deque[object] = deque(maxlen=1)
        for block in self.parent.blocks(request.at(request.epoch, start).with_demand(wanted)):
            while len(block):
                request.loop.check_open()
                missing = wanted - held.count
                marks.append((held.count, block.marks))
                held.add(block.slice(0, missing))
                block = block.slice(missing)
                if held.count == wanted:
                    intake = Intake(*as_columns(held.take(), schema), Trail(start, marks))
                    # A store is read for the next pool while this one is used.
                    expected.append(block.slice(0, wanted).expect())
                    yield intake
                    start, marks = intake.trail.after(wanted), []
                    if not (self.facts.lazy and intake.table.stored):
                        wanted = self.pool_size
                    elif 2 * wanted <= STORED_ROWS:
                        wanted *= 2
        if held.count:
            yield Intake(*as_columns(held.take(), schema), Trail(start, marks))

    def remaining(self, epoch: int, mark: Mark) -> None:
        in_pool = mark.parents[0] if len(mark.parents) == 1 else None
        if not (mark.offset and in_pool and len(in_pool.parents) <= 1):
            raise no_position(self, mark)
        if (of_parent := PoolMark.within(mark).parent) is not None:
            self.parent.remaining(epoch, of_parent)
        super().remaining(epoch, mark)

    def downstream_of_parents(self, downstream: Downstream) -> Downstream:
        return super().downstream_of_parents(downstream)._replace(counts_by_rank=True)

    def lengths_changed_error(self) -> ValueError:
        return ValueError(
            f"the rows that {self.name}() had in hand when the state was saved now have other "
            "lengths, so resuming would double some and lose others; resume on the same data, and "
            "draw whatever changes a length in random_map"
        )


def as_columns(blocks: list[Block], schema: Schema) -> tuple[Columns, Order]:
    """The rows of `blocks` in one table. Stored rows stay where they are."""
    block = join(blocks)
    ((table, rows),) = block.table.runs(block.rows, len(block), schema)
    return table, list_orders([rows])
