"""The tables whose elements are batches of another's rows."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Plan
from batcher._columns.kinds import kind_of
from batcher._core import (
    Bounds,
    Gather,
    Groups,
    Listed,
    MaskCollator,
    Order,
    Span,
    aligned_empty,
    list_orders,
)
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure, SoundRows, in_place, report
from batcher._tables.objects import ElementTable, Objects
from batcher._tables.padding import Padding
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table
from batcher._values.arrays import ranges
from batcher._values.structure import flatten
from batcher.ragged import offsets_of

Sizes = TypeVar("Sizes", int, NDArray[np.int64])


class Collation(NamedTuple):
    """What the batches of one pass have in common."""

    schema: Schema
    masked: bool
    threads: int
    padding: Padding | None = None
    sound_rows: SoundRows | None = None  # None if no row can fail.

    def plan(self, table: Columns) -> Plan:
        plan = table.plan if self.padding is None else self.padding.plan(table)
        if self.masked:
            return Plan.call(None, plan, Plan.of(MaskCollator(len(table.numbers))))
        return plan

    def leaves_python_work(self, table: Columns) -> bool:
        """Whether numpy or scipy has much to do for each batch after the gather."""
        slow_padding = self.padding is not None and not self.padding.is_native(table)
        return slow_padding or any(column.finishes_slowly for column in table.columns)


class RankPart(NamedTuple):
    """The rows of a batch that one rank gets: as `np.array_split` cuts it, or `strided`."""

    rank: int = 0
    world_size: int = 1
    strided: bool = False

    @property
    def step(self) -> int:
        return self.world_size if self.strided else 1

    def within(self, size: Sizes) -> tuple[Sizes, Sizes]:
        """Where its rows start in a batch of `size`, and how many they are, `step` apart."""
        rank, each, extra = self.rank, size // self.world_size, size % self.world_size
        longer_before = min(rank, extra) if isinstance(extra, int) else np.minimum(rank, extra)
        start = 0 * each + rank if self.strided else rank * each + longer_before
        return start, each + (rank < extra)


class BatchTable(ElementTable):
    """The base of the tables whose elements are batches of the rows of `source`."""

    source: Block
    collation: Collation

    @property
    @abstractmethod
    def smallest(self) -> int:
        """The rows in the smallest batch, blank ones included."""

    @abstractmethod
    def share(self, part: RankPart) -> BatchTable:
        """The same table with only one rank's part of each batch."""

    @abstractmethod
    def rows_of(self, batches: Order) -> Order:
        """The rows of the source's table that are in `batches`."""

    def rows_in(self, elements: Order) -> Order | None:
        table, inner = self.source.table, self.rows_of(elements)
        return (table.rows_in(inner) or table.numbers.pick(inner)) if inner else None


class Gathered(BatchTable):
    """The base of those whose batches the core gathers from columns."""

    @abstractmethod
    def pieces(self, rows: Order) -> Iterator[Gather]: ...

    def iter_owned(self, rows: Order) -> Iterator[Any]:
        return chain.from_iterable(
            map(_unshared, gather) if gather.shares_memory else gather
            for gather in self.pieces(rows)
        )

    def working_ahead(self) -> Table | None:
        table = self.source.table
        if not isinstance(table, Columns) or self.collation.leaves_python_work(table):
            return None
        ahead = copy(self)
        ahead.collation = self.collation._replace(threads=max(1, self.collation.threads))
        return ahead


class EvenBatches(BatchTable):
    """`source` cut into equal batches, one for each of `numbers`, and padded to `size` rows."""

    def __init__(self, source: Block, numbers: range, size: int, collation: Collation) -> None:
        self.source, self.numbers = source, Span(numbers)
        self.size, self.collation = size, collation
        self.stride = len(source) // len(numbers)
        self.real = range(self.stride)  # The rows of each batch that this rank gets.
        if source.table.typical_bytes is not None:
            self.typical_bytes = source.table.typical_bytes * size

    @property
    def smallest(self) -> int:
        return self.size

    def share(self, part: RankPart) -> EvenBatches:
        if part.world_size == 1:
            return self
        start, size = part.within(self.size)
        shared = copy(self)
        shared.size, shared.real = size, self.real[start :: part.step][:size]
        return shared

    def compact(self, rows: Order) -> Block | None:
        if not self.real or self.source.table.stored:
            return None
        compact = copy(self)
        compact.source = Block(self.source.table, self.rows_of(rows)).compacted()
        compact.numbers = list_orders([self.numbers.pick(rows)])
        compact.stride, compact.real = len(self.real), range(len(self.real))
        return compact.whole()

    def rows_of(self, batches: Order) -> Order:
        if len(self.real) == self.stride and batches.is_range(len(self.numbers)):
            return self.source.rows
        real = self.real
        return self.source.rows.pick(Groups(batches, len(real), self.stride, real.start, real.step))


class Batches(EvenBatches, Gathered):
    """Equal batches that have the columns of their rows."""

    def pieces(self, rows: Order) -> Iterator[Gather]:
        collation, source, real = self.collation, self.source, len(self.real)
        if not real:
            # This rank's part is all padding, and takes its types from a row of another rank.
            if collation.sound_rows is None:
                table, _ = next(source.table.runs(source.rows.slice(0, 1), 1, collation.schema))
            else:
                table = collation.sound_rows.any(source)
            yield Gather(*collation.plan(table), Span(range(0)), self.size, True)
        elif collation.sound_rows is None:
            for table, run in source.table.runs(
                self.rows_of(rows), real, collation.schema, collation.threads
            ):
                yield Gather(*collation.plan(table), run, self.size, True, collation.threads)
        else:
            yield from self._salvaged(self.rows_of(rows), collation.sound_rows)

    def _salvaged(self, rows: Order, sound_rows: SoundRows) -> Iterator[Gather]:
        schema, masked, threads, *_ = self.collation
        for table, run, failures in self.source.table.salvage(
            rows, len(self.real), schema, threads
        ):
            report(failures, leave_nothing=not (run or masked))
            sound_rows.latest = table or sound_rows.any(self.source)
            plan = self.collation.plan(sound_rows.latest)
            yield gather_sound_rows(plan, run, self.size, failures, masked, threads)

    def unbatch(self, rows: Order) -> list[Block] | None:
        if (
            self.collation.masked
            or self.collation.padding
            or isinstance(self.source.table, ElementTable)
        ):
            return None
        return [Block(self.source.table, self.rows_of(rows))]

    def recast(self, cast: Callable[[Columns], Columns]) -> Batches | None:
        # A cast after batching applies to padding too, and one before it does not.
        if self.collation.padding or len(self.real) < self.size:
            return None
        if self.collation.masked and self.collation.sound_rows:
            return None
        if not self.source.table.has_columns:
            return None
        table = self.source.table.recast(cast)
        assert table is not None
        recast = copy(self)
        recast.source = Block(table, self.source.rows)
        recast.collation = self.collation._replace(schema=self.collation.schema.unused())
        return recast


class ListedBatches(Gathered):
    """Batches that differ in size: each has the rows of `source` between two `bounds`.

    `source` is of a `Columns` table. A table of one batch may go past its end, with blank rows.
    """

    def __init__(
        self, source: Block, bounds: NDArray[np.int64], first_number: int, collation: Collation
    ) -> None:
        self.source, self.collation = source, collation
        self.starts, self.sizes = bounds[:-1], np.diff(bounds)
        self.step = 1  # The rows of a batch that this rank gets lie this far apart.
        self.numbers = Span(range(first_number, first_number + len(self.sizes)))

    @property
    def smallest(self) -> int:
        return int(self.sizes.min())

    def share(self, part: RankPart) -> ListedBatches:
        shared = copy(self)
        starts, shared.sizes = part.within(self.sizes)
        shared.starts, shared.step = self.starts + starts, part.step
        return shared

    def rows_of(self, batches: Order) -> Order:
        chosen = batches.to_array()
        starts = self.starts[chosen]
        real = (-((starts - len(self.source)) // self.step)).clip(0, self.sizes[chosen])
        ends = starts + real * self.step
        if np.array_equal(starts[1:], ends[:-1]):  # They lie end to end.
            return self.source.rows.slice(int(starts[0]), int(ends[-1]), self.step)
        return self.source.rows.pick(Listed(ranges(starts, real, self.step)))

    def pieces(self, rows: Order) -> Iterator[Gather]:
        table, collation = self.source.table, self.collation
        assert isinstance(table, Columns)
        bounds = Bounds(offsets_of(self.sizes[rows.to_array()]))
        real = self.rows_of(rows)
        if not real and collation.padding:
            collation = collation._replace(padding=collation.padding.for_blank_rows())
        yield Gather(*collation.plan(table), real, bounds, threads=collation.threads)

    def compact(self, rows: Order) -> Block | None:
        if len(rows) == len(self.numbers):
            return None
        return Objects(list(self.iter_owned(rows)), self.numbers.pick(rows)).whole()


def gather_sound_rows(
    plan: Plan, rows: Order, size: int, failures: dict[int, Failure], masked: bool, threads: int = 0
) -> Gather:
    """A batch with failures is short, or if it has a mask, has blank rows in their places."""
    if failures and masked:
        plan = Plan.call(partial(in_place, list(failures), size), plan)
    return Gather(*plan, rows, len(rows) if failures and not masked else size, True, threads)


def _unshared(batch: Any) -> Any:
    """A batch from a gather, in memory that it shares with no other batch."""
    tree, columns = flatten(batch)
    return tree.build(map(_unshared_column, columns))


def _unshared_column(column: Any) -> Any:
    if (kind := kind_of(column)) is not None:
        return kind.copy(column, _unshared_column)
    if column.base is None:
        return column
    copied = aligned_empty(column.shape, column.dtype)
    copied[...] = column
    return copied
