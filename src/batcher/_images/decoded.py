"""The table whose images threads decode ahead of the loop, each straight into its batch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import DenseColumn
from batcher._core import Listed, Span, empty_batch
from batcher._images.columns import DecodedBatch
from batcher._images.table import Images, Run
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure, Salvaged
from batcher._tables.on_demand import run_length

# Threads decode about this many batches ahead of the loop, and take this many images at most.
BATCHES_AHEAD = 2
IMAGES_PER_TASK = 8


class Task(NamedTuple):
    """Some files of a run for one thread to decode, into their rows of `images`."""

    run: Run
    images: NDArray[Any]
    files: list[tuple[Any, int, NDArray[Any]]]  # The bytes, position and row of each.
    is_last: bool


class DecodedImages(Images):
    def rows_per_run(self, table: Columns | None, size: int) -> int:
        return run_length(size, self.typical_bytes)

    def transformed(self, runs: Iterable[Run], size: int) -> Iterator[Salvaged]:
        length, threads = self.rows_per_run(None, size), max(1, self.apply.threads)
        per_task = max(1, min(length // threads, IMAGES_PER_TASK))
        tasks = (task for run in runs for task in self._tasks(run, per_task))
        failures: dict[int, Failure] = {}
        for task, failed in self.apply.map(self._decode, tasks, BATCHES_AHEAD * length // per_task):
            failures |= failed
            if task.is_last:
                yield from self._batches(task.run, task.images, size, failures)
                failures = {}

    def _tasks(self, run: Run, per_task: int) -> Iterator[Task]:
        images = empty_batch(len(run.rows), self.result.shape, self.result.dtype)
        values = [] if run.table is None else self.images_in(run.table).take(run.rows)
        files = list(zip(values, run.positions().to_array().tolist(), images, strict=True))
        for start in range(0, max(1, len(files)), per_task):
            yield Task(run, images, files[start : start + per_task], start + per_task >= len(files))

    def _decode(self, task: Task) -> tuple[Task, dict[int, Failure]]:
        failures, run = {}, task.run
        for value, position, out in task.files:
            place = partial(run.source.describe, position)
            made = self.apply.attempt(value, run.tickets[position], place, out)
            if isinstance(made, Failure):
                failures[position] = made
        return task, failures

    def _batches(
        self, run: Run, images: NDArray[Any], size: int, failures: dict[int, Failure]
    ) -> Iterator[Salvaged]:
        """The run as it is, or if any of its images has failed, each of its batches by itself."""
        column = DecodedBatch(images) if len(images) <= size else DenseColumn(images)
        table = run.table and self.with_images(run.table, run.rows, column)
        if not failures:
            yield Salvaged(table, Span(range(len(images))), run.failures)
            return
        positions = run.positions().to_array()
        is_sound = ~np.isin(positions, list(failures))
        for start in range(0, len(run.source), size):
            failed = [at for at in range(start, start + size) if at in failures]
            skipped = {at - start: self.apply.tolerated(failures[at]) for at in failed}
            sound = np.flatnonzero(is_sound & (positions // size == start // size))
            yield Salvaged(table, Listed(sound), run.failures | skipped)
