"""The tables of rows whose images are transformed a batch at a time, to one known shape."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from batcher._columns.column import Column, OwnType
from batcher._columns.dense import DenseColumn, PickedColumn
from batcher._columns.kinds import as_column
from batcher._core import Listed, Order, Span
from batcher._images.columns import image_column
from batcher._images.work import ImageWork
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure, Salvaged
from batcher._tables.mapped import Mapped
from batcher._tables.on_demand import run_length
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table, cut

# Where stored images come with columns that have to be copied, this many bytes are taken at a time.
COPIED_BYTES = 1 << 23


class Run(NamedTuple):
    """Whole batches of the source. Those of its rows that have not failed are `rows` of `table`."""

    table: Columns | None
    rows: Order
    failures: dict[int, Failure]  # By position in the run.
    source: Block  # All its rows, for errors to name.
    tickets: Order  # Of all its rows.

    def positions(self) -> Order:
        """Where each of `rows` stands in the run."""
        every = range(len(self.source))
        return Listed(np.delete(every, list(self.failures))) if self.failures else Span(every)


class Images(Mapped):
    """`sources` are the rows and their tickets. Single elements are made as in any `Mapped`."""

    apply: ImageWork
    typical_bytes: int
    casts: tuple[Callable[[Columns], Columns], ...] = ()

    def __init__(self, work: ImageWork, sources: Sequence[Block]) -> None:
        super().__init__(work, sources, borrowed=False)
        assert work.result is not None
        self.result = work.result
        self.typical_bytes = math.prod(filter(None, self.result.shape)) * self.result.dtype.itemsize

    @abstractmethod
    def rows_per_run(self, table: Columns, size: int) -> int:
        """How many rows of the source's `table` to take at a time, in whole batches of `size`."""

    @abstractmethod
    def transformed(self, runs: Iterable[Run], size: int) -> Iterator[Salvaged]:
        """The runs with their new images, before any cast."""

    def is_like(self, other: Mapped) -> bool:
        return super().is_like(other) and isinstance(other, Images) and self.casts == other.casts

    @property
    def has_columns(self) -> bool:
        return self.sources[0].table.has_columns

    def recast(self, cast: Callable[[Columns], Columns]) -> Images | None:
        if not self.has_columns:
            return None
        recast = copy(self)
        recast.casts += (cast,)
        return recast

    def pieces(self, rows: Order) -> Iterator[Iterator[Any]]:
        if not self.casts:
            yield from super().pieces(rows)
            return
        for table, run, failures in self.salvage(rows, 1, Schema()):
            yield from table.pieces(run) if table and run else [iter(failures.values())]

    def runs(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[tuple[Columns, Order]]:
        for table, run, failures in self.salvage(rows, size, schema, threads):
            assert table is not None and not failures
            yield table, run

    def salvage(
        self, rows: Order, size: int, schema: Schema, threads: int = 0
    ) -> Iterator[Salvaged]:
        runs = self._source_runs(rows, size, schema.unused(), threads)
        for table, run, failures in self.transformed(runs, size):
            if table is not None:
                for cast in self.casts:
                    table = cast(table)
                schema.admit(table.tree, table.specs, table.numbers[0])
            yield Salvaged(table, run, failures)

    def _source_runs(self, rows: Order, size: int, schema: Schema, threads: int) -> Iterator[Run]:
        block, tickets = (source.pick(rows) for source in self.sources)
        done = 0
        for table, sound, failures in block.table.salvage(block.rows, size, schema, threads):
            parts = (
                cut(sound, self.rows_per_run(table, size)) if table and not failures else [sound]
            )
            for part in parts:
                start, done = done, done + len(part) + len(failures)
                source = block.slice(start, done), tickets.rows.slice(start, done)
                yield Run(table if part else None, part, failures, *source)

    def images_in(self, table: Columns) -> Column:
        return table.columns[self.apply.find(table.tree)]

    def with_images(self, table: Columns, rows: Order, images: Column) -> Columns:
        """The `rows` of `table`, with `images` in the place of their own."""
        at, is_whole = self.apply.find(table.tree), rows.is_range(len(table.numbers))
        columns = [
            images if place == at else column if is_whole else _picked(column, rows)
            for place, column in enumerate(table.columns)
        ]
        return Columns(table.tree, columns, table.numbers.pick(rows), table.stacked)


class StoredImages(Images):
    """Images that are pixels already, which the gather transforms."""

    def fastest(self) -> Table:
        """This table, or its equal that the core reads directly, if there is one."""
        block, tickets = self.sources
        if not isinstance(block.table, Columns) or self._needs_copies(block.table):
            return self
        return self._in_the_gather(block.table, block.rows, tickets.rows)

    def rows_per_run(self, table: Columns, size: int) -> int:
        if self._needs_copies(table):
            return run_length(size, table.typical_bytes, COPIED_BYTES)
        return len(self.numbers)

    def transformed(self, runs: Iterable[Run], size: int) -> Iterator[Salvaged]:
        for run in runs:
            tickets = run.tickets.pick(run.positions())
            table = run.table and self._in_the_gather(run.table, run.rows, tickets)
            yield Salvaged(table, Span(range(len(run.rows))), run.failures)

    def _needs_copies(self, table: Columns) -> bool:
        return not self.images_in(table).is_plain() or not all(map(_can_be_picked, table.columns))

    def _in_the_gather(self, table: Columns, rows: Order, tickets: Order) -> Columns:
        images, picked = self.images_in(table), rows
        if not images.is_plain():
            images, picked = DenseColumn(images.take(rows)), Span(range(len(rows)))
        images = image_column(self.apply.pipeline, images, picked, tickets)
        return self.with_images(table, rows, images)


def _can_be_picked(column: Column) -> bool:
    return not (isinstance(column.spec.kind, OwnType) or column.spec.holds_lists)


def _picked(column: Column, rows: Order) -> Column:
    if _can_be_picked(column):
        return PickedColumn(column, rows)
    return as_column(column.take(rows), "data")
