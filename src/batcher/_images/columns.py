"""The columns of transformed images."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Plan
from batcher._columns.dense import ArrayColumn, DenseColumn, real_rows, row_numbers, staged_cast
from batcher._columns.scaling import Scaling
from batcher._core import ImageCollator, Order, empty_batch
from batcher._images.pipeline import Pipeline, Transform


class ImageColumn(ArrayColumn):
    """The `rows` of a plain column, transformed as they are gathered. Each has a ticket."""

    def __init__(
        self,
        images: Column,
        rows: Order,
        tickets: Order,
        transform: Transform,
        scaling: Scaling | None = None,
    ) -> None:
        self.arguments, self.transform, self.scaling = (images, rows, tickets), transform, scaling
        self.spec, self.length = transform.moved, len(rows)
        if scaling is not None:
            self.spec = self.spec._replace(dtype=scaling.dtype)
        (source,) = images.plan().collators
        native = transform.native(scaling)
        self.collator = ImageCollator(
            source, native, rows, tickets, self.spec.shape, self.spec.dtype
        )

    def plan(self) -> Plan:
        return Plan.of(self.collator)

    def cast(self, scaling: Scaling) -> Column:
        if self.scaling is None and self.transform.fuses(scaling):
            return ImageColumn(*self.arguments, self.transform, scaling)
        return staged_cast(self, scaling)


def image_column(pipeline: Pipeline, images: Column, rows: Order, tickets: Order) -> Column:
    """What `pipeline` makes of the `rows` of a plain column of pixels."""
    transform = pipeline.transform_for(images.spec.shape, images.spec.dtype)
    column = ImageColumn(images, rows, tickets, transform)
    return column if transform.scaling is None else column.cast(transform.scaling)


class DecodedBatch(DenseColumn):
    """Images that were decoded into the memory of one batch, which is handed out as it is."""

    def plan(self) -> Plan:
        return Plan.call(self._batch, row_numbers(self.length))

    def _batch(self, numbers: NDArray[np.int64]) -> NDArray[Any]:
        if np.array_equal(numbers, np.arange(self.length) + 1):
            return self.array
        rows = real_rows(numbers)
        batch = empty_batch(len(numbers), self.array.shape[1:], self.array.dtype)
        self.array.take(rows, 0, batch[: len(rows)], "clip")
        batch[len(rows) :] = 0
        return batch
