"""The table of rows whose images are transformed a batch at a time, to one known shape."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, OwnType
from batcher._columns.dense import DenseColumn, PickedColumn
from batcher._columns.kinds import as_column
from batcher._core import Listed, Order, Span, empty_batch
from batcher._images.columns import DecodedBatch, image_column
from batcher._images.work import ImageWork
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure, Salvaged
from batcher._tables.mapped import Mapped
from batcher._tables.on_demand import run_length
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table, cut

# Threads decode about this many batches ahead of the loop, and take this many images at most.
BATCHES_AHEAD = 2
IMAGES_PER_TASK = 8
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
        everywhere = range(len(self.source))
        return (
            Listed(np.delete(everywhere, list(self.failures)))
            if self.failures
            else Span(everywhere)
        )


class Images(Mapped):
    """`sources` are the rows and their tickets. Single elements are made as in any `Mapped`."""

    apply: ImageWork
    casts: tuple[Callable[[Columns], Columns], ...] = ()

    def __init__(self, work: ImageWork, sources: Sequence[Block]) -> None:
        super().__init__(work, sources, borrowed=False)
        assert work.result is not None
        self.result = work.result
        self.typical_bytes: int = (
            math.prod(filter(None, self.result.shape)) * self.result.dtype.itemsize
        )

    def fastest(self) -> Table:
        """This table, or its equal that the core reads directly, if there is one."""
        (block, tickets), work = self.sources, self.apply
        table = block.table
        if work.pipeline.decode or not isinstance(table, Columns) or self._needs_copies(table):
            return self
        return self._transformed(table, block.rows, tickets.rows)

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
            yield from [iter(failures.values())] if table is None else table.pieces(run)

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
        made = (
            self._decoded(runs, size) if self.apply.pipeline.decode else map(self._of_pixels, runs)
        )
        for table, run, failures in made:
            if table is not None:
                for cast in self.casts:
                    table = cast(table)
                schema.admit(table.tree, table.specs, table.numbers[run[0]])
            yield Salvaged(table, run, failures)

    # Reading the source

    def _source_runs(self, rows: Order, size: int, schema: Schema, threads: int) -> Iterator[Run]:
        block, tickets = (source.pick(rows) for source in self.sources)
        done = 0
        for table, sound, failures in block.table.salvage(block.rows, size, schema, threads):
            parts = (
                [sound] if table is None or failures else cut(sound, self._run_length(table, size))
            )
            for part in parts:
                start, done = done, done + len(part) + len(failures)
                yield Run(
                    table, part, failures, block.slice(start, done), tickets.rows.slice(start, done)
                )

    def _run_length(self, table: Columns, size: int) -> int:
        if self.apply.pipeline.decode:
            return run_length(size, self.typical_bytes)
        if self._needs_copies(table):
            return run_length(size, table.typical_bytes, COPIED_BYTES)
        return len(self.numbers)

    def _needs_copies(self, table: Columns) -> bool:
        images = table.columns[self.apply.find(table.tree)]
        return not images.is_plain() or not all(map(_can_be_picked, table.columns))

    def _with_images(self, table: Columns, rows: Order, images: Column) -> Columns:
        """The `rows` of `table`, with `images` in the place of their own."""
        at, is_whole = self.apply.find(table.tree), rows.is_range(len(table.numbers))
        columns = [
            images if place == at else column if is_whole else _picked(column, rows)
            for place, column in enumerate(table.columns)
        ]
        return Columns(table.tree, columns, table.numbers.pick(rows), table.stacked)

    # Pixels, which the gather transforms

    def _of_pixels(self, run: Run) -> Salvaged:
        if run.table is None:
            return Salvaged(None, run.rows, run.failures)
        table = self._transformed(run.table, run.rows, run.tickets.pick(run.positions()))
        return Salvaged(table, Span(range(len(run.rows))), run.failures)

    def _transformed(self, table: Columns, rows: Order, tickets: Order) -> Columns:
        images, picked = table.columns[self.apply.find(table.tree)], rows
        if not images.is_plain():
            images, picked = DenseColumn(images.take(rows)), Span(range(len(rows)))
        return self._with_images(
            table, rows, image_column(self.apply.pipeline, images, picked, tickets)
        )

    # Files, which threads decode

    def _decoded(self, runs: Iterable[Run], size: int) -> Iterator[Salvaged]:
        length, threads = run_length(size, self.typical_bytes), max(1, self.apply.threads)
        per_task = max(1, min(length // threads, IMAGES_PER_TASK))
        tasks = (task for run in runs for task in self._tasks(run, per_task))
        failures: dict[int, Failure] = {}
        for task, failed in self.apply.map(self._decode, tasks, BATCHES_AHEAD * length // per_task):
            failures |= failed
            if task.is_last:
                yield from self._batches(task.run, task.images, size, failures)
                failures = {}

    def _tasks(self, run: Run, per_task: int) -> Iterator[Task]:
        images, work = empty_batch(len(run.rows), self.result.shape, self.result.dtype), []
        if run.table is not None:
            column = run.table.columns[self.apply.find(run.table.tree)]
            positions, tickets = (
                run.positions().to_array().tolist(),
                run.tickets.to_array().tolist(),
            )
            work = [
                (value, tickets[position], position, out)
                for value, position, out in zip(
                    column.take(run.rows), positions, images, strict=True
                )
            ]
        for start in range(0, max(1, len(work)), per_task):
            yield Task(run, images, work[start : start + per_task], start + per_task >= len(work))

    def _decode(self, task: Task) -> tuple[Task, dict[int, Failure]]:
        failures, describe = {}, task.run.source.describe
        for value, ticket, position, out in task.work:
            made = self.apply.attempt(value, ticket, partial(describe, position), out)
            if isinstance(made, Failure):
                failures[position] = made
        return task, failures

    def _batches(
        self, run: Run, images: NDArray[Any], size: int, failures: dict[int, Failure]
    ) -> Iterator[Salvaged]:
        """The run as it is, or if any of its rows has failed, each of its batches by itself."""
        if run.table is None:
            yield Salvaged(None, run.rows, run.failures)
            return
        column = DecodedBatch(images) if len(images) <= size else DenseColumn(images)
        table = self._with_images(run.table, run.rows, column)
        if not failures:
            yield Salvaged(table, Span(range(len(images))), run.failures)
            return
        positions = run.positions().to_array()
        is_sound = ~np.isin(positions, list(failures))
        for start in range(0, len(run.source), size):
            batch = range(start, start + size)
            failed = {
                at - start: self.apply.tolerated(failures[at]) for at in batch if at in failures
            }
            sound = np.flatnonzero(is_sound & (positions // size == start // size))
            yield Salvaged(table if len(sound) else None, Listed(sound), run.failures | failed)


class Task(NamedTuple):
    """Some images of a run for one thread to decode, into their rows of `images`."""

    run: Run
    images: NDArray[Any]
    work: list[tuple[Any, int, int, NDArray[Any]]]  # The bytes, ticket, position and row of each.
    is_last: bool


def _can_be_picked(column: Column) -> bool:
    return not (isinstance(column.spec.kind, OwnType) or column.spec.holds_lists)


def _picked(column: Column, rows: Order) -> Column:
    return (
        PickedColumn(column, rows)
        if _can_be_picked(column)
        else as_column(column.take(rows), "data")
    )
