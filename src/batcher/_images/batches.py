"""Images in batches that are made already, as they are after a function or after padding."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import DenseColumn
from batcher._core import Gather, Listed, Span, empty_batch
from batcher._images.columns import image_column
from batcher._images.work import ImageWork, like
from batcher._tables.batches import part_of
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure, in_place, report
from batcher._tables.table import Block
from batcher._values.arrays import as_array
from batcher._values.structure import flatten
from batcher.ragged import Ragged


@dataclass(frozen=True)
class BatchWork:
    """`work` on batches of `axes` leading axes, of which this is one rank's part."""

    work: ImageWork
    axes: int
    masked: bool
    rank: int
    world_size: int

    def __call__(self, block: Block, tickets: Block) -> Iterator[Any]:
        """`tickets` has the first ticket of each batch over all ranks, and its number of rows."""
        for position, (element, (first, rows)) in enumerate(zip(block, tickets, strict=True)):
            if isinstance(element, Failure):
                yield element
            else:
                yield self._on_batch(
                    element, int(first), int(rows), block.slice(position, position + 1)
                )

    def _on_batch(self, element: Any, first_ticket: int, all_rows: int, batch: Block) -> Any:
        tree, leaves = flatten(element)
        at = self.work.find(tree)
        given = leaves[at]
        images: Any = given if isinstance(given, Ragged) else as_array(given, "a batch of images")
        leading = images.shape[: self.axes] if self.axes > 1 else (len(images),)
        if self.axes > 1:
            images = images.reshape(math.prod(leading), *images.shape[self.axes :])
        start, count = part_of(all_rows, self.rank, self.world_size)
        first_ticket += start if count == len(images) else self.rank * len(images)
        mask = np.asarray(leaves[-1]) if self.masked else np.ones(len(images), bool)
        real = np.repeat(mask.reshape(-1), len(images) // max(1, mask.size))

        if self.work.pipeline.decode or isinstance(images, Ragged) or images.dtype == object:
            made, failures = self._one_by_one(images, real, first_ticket, batch)
        else:
            rows, tickets = (Span(range(n, n + len(images))) for n in (0, first_ticket))
            column = image_column(self.work.pipeline, DenseColumn(images), rows, tickets)
            made, failures = column.take(rows, max(0, self.work.threads - 1)), {}
        made[~real] = 0
        leaves[at] = like(given, made.reshape(*leading, *made.shape[1:]))
        element = tree.build(leaves)
        return self._without(element, failures) if failures else element

    def _one_by_one(
        self, images: Any, real: NDArray[np.bool_], first_ticket: int, batch: Block
    ) -> tuple[NDArray[Any], dict[int, Failure]]:
        spec = self.work.result
        out = spec and empty_batch(len(images), spec.shape, spec.dtype)

        def attempt(row: int) -> NDArray[Any] | Failure:
            place, into = partial(_describe_row, batch, row), None if out is None else out[row]
            return self.work.attempt(images[row], first_ticket + row, place, into)

        rows = np.flatnonzero(real).tolist()
        results = dict(zip(rows, self.work.map(attempt, rows), strict=True))
        failures = {
            row: self.work.tolerated(each)
            for row, each in results.items()
            if isinstance(each, Failure)
        }
        if out is None:
            sound = {row: each for row, each in results.items() if not isinstance(each, Failure)}
            if failures and not sound:
                raise next(iter(failures.values())).error
            out = _stacked(sound, len(images), batch)
        return out, failures

    def _without(self, element: Any, failures: dict[int, Failure]) -> Any:
        """`element` less the rows that failed, which stay as blank ones if it has a mask."""
        if self.axes > 1:
            raise next(iter(failures.values())).error
        table = Columns.of(element)
        size = len(table.numbers)
        sound = Listed(np.delete(range(size), list(failures)))
        report(failures, is_fatal=not (self.masked or len(sound)))
        kept = next(Gather(*table.plan, sound, size if self.masked else len(sound), True))
        tree, leaves = flatten(in_place(list(failures), size, kept) if self.masked else kept)
        return tree.build(map(like, flatten(element)[1], leaves))


def _stacked(images: dict[int, NDArray[Any]], size: int, batch: Block) -> NDArray[Any]:
    """A batch of `size` rows, with `images` in theirs."""
    types = {(image.shape, image.dtype) for image in images.values()}
    if len(types) != 1:
        raise ValueError(
            f"the images of {batch.describe(0, 'batch')} come to {len(types)} shapes, not one; "
            "end the steps with a crop or a Resize((height, width)), or call map_images before "
            "padded_batch"
        )
    stacked = empty_batch(size, *types.pop())
    for row, image in images.items():
        stacked[row] = image
    return stacked


def _describe_row(batch: Block, row: int) -> str:
    return f"place {row} of {batch.describe(0, 'batch')}"
