"""Images in batches that are made already, as they are after a function or a cache."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.dense import DenseColumn
from batcher._core import Listed, Span, empty_batch
from batcher._images.columns import image_column
from batcher._images.pipeline import UINT8
from batcher._images.work import ImageWork, tensor_if_given_one
from batcher._tables.batches import RankPart, gather_sound_rows
from batcher._tables.columnar import Columns
from batcher._tables.failures import Failure, report
from batcher._tables.table import Block
from batcher._values.arrays import as_array
from batcher._values.structure import flatten
from batcher.ragged import Ragged


class Share(NamedTuple):
    """Which part of each batch this rank has. `padded_size` is for all ranks, if there is one."""

    part: RankPart
    padded_size: int | None

    def places(self, own_rows: int, all_rows: int) -> range:
        """Where its rows stand. If `all_rows` cannot be right, all ranks must have as many."""
        start, count = self.part.within(self.padded_size or all_rows)
        if count != own_rows:
            start, _ = self.part.within(own_rows * self.part.world_size)
        return range(start, start + own_rows * self.part.step, self.part.step)


@dataclass(frozen=True)
class BatchWork:
    """`work` on batches of `axes` leading axes."""

    work: ImageWork
    axes: int
    masked: bool
    share: Share

    def __call__(self, block: Block, tickets: Block) -> Iterator[Any]:
        """`tickets` has the first ticket of each batch over all ranks, and how many it has."""
        for at, (element, (first, count)) in enumerate(zip(block, tickets, strict=True)):
            if isinstance(element, Failure):
                yield element
            else:
                yield self._on_batch(element, int(first), int(count), block.slice(at, at + 1))

    def _on_batch(self, element: Any, first_ticket: int, all_rows: int, batch: Block) -> Any:
        tree, leaves = flatten(element)
        at = self.work.find(tree)
        given = leaves[at]
        images: Any = given if isinstance(given, Ragged) else as_array(given, "a batch of images")
        leading = images.shape[: self.axes] if self.axes > 1 else (len(images),)
        if self.axes > 1:
            images = images.reshape(math.prod(leading), *images.shape[self.axes :])
        places = self.share.places(len(images), all_rows)
        tickets = range(first_ticket + places.start, first_ticket + places.stop, places.step)
        mask = np.asarray(leaves[-1]) if self.masked else np.ones(len(images), bool)
        real = np.repeat(mask.reshape(-1), len(images) // max(1, mask.size))

        is_dense = not (isinstance(images, Ragged) or images.dtype == object)
        failures: dict[int, Failure] = {}
        if is_dense and real.any() and not self.work.pipeline.decode:
            rows = Span(range(len(images)))
            column = image_column(self.work.pipeline, DenseColumn(images), rows, Span(tickets))
            made = column.take(rows, max(0, self.work.threads - 1))
        else:
            made, failures = self._one_by_one(images, real, tickets, batch)
        made[~real] = 0
        leaves[at] = tensor_if_given_one(given, made.reshape(*leading, *made.shape[1:]))
        element = tree.build(leaves)
        return self._without(element, failures) if failures else element

    def _one_by_one(
        self, images: Any, real: NDArray[np.bool_], tickets: range, batch: Block
    ) -> tuple[NDArray[Any], dict[int, Failure]]:
        spec = self.work.result
        out = spec and empty_batch(len(images), spec.shape, spec.dtype)

        def attempt(row: int) -> NDArray[Any] | Failure:
            place, into = partial(_describe_row, batch, row), None if out is None else out[row]
            return self.work.attempt(images[row], tickets[row], place, into)

        rows, sound, failures = np.flatnonzero(real).tolist(), {}, {}
        for row, made in zip(rows, self.work.map(attempt, rows), strict=True):
            if isinstance(made, Failure):
                failures[row] = self.work.tolerated(made)
            else:
                sound[row] = made
        report(failures, leave_nothing=bool(failures) and not (sound or self.masked))
        return (self._stacked(sound, images, batch) if out is None else out), failures

    def _stacked(self, made: dict[int, NDArray[Any]], images: Any, batch: Block) -> NDArray[Any]:
        """A batch with a row for each of `images`, and what was `made` of some in theirs."""
        types = {(image.shape, image.dtype) for image in made.values()}
        if len(types) > 1:
            raise ValueError(
                f"the images of {batch.describe(0, 'batch')} come to {len(types)} shapes, not one; "
                "end the steps with a crop or a Resize((height, width)), or call map_images before "
                "padded_batch"
            )
        if not types:  # With no image to go by, only the steps can say what a blank one is like.
            first = np.asarray(images[0] if len(images) else None)
            dtype = UINT8 if first.ndim < 2 else first.dtype
            blank = self.work.pipeline.smallest_result(first.shape[2:], dtype)
            return empty_batch(len(images), blank.shape, blank.dtype)
        stacked = empty_batch(len(images), *types.pop())
        for row, image in made.items():
            stacked[row] = image
        return stacked

    def _without(self, element: Any, failures: dict[int, Failure]) -> Any:
        """`element` less the rows that failed, which stay as blank ones if it has a mask."""
        table = Columns.of(element)
        size = len(table.numbers)
        sound = Listed(np.delete(range(size), list(failures)))
        tree, leaves = flatten(
            next(gather_sound_rows(table.plan, sound, size, failures, self.masked))
        )
        return tree.build(map(tensor_if_given_one, flatten(element)[1], leaves))


def _describe_row(batch: Block, row: int) -> str:
    return f"place {row} of {batch.describe(0, 'batch')}"
