"""Where in its chain a `map_images` that follows `batch` can stand instead.

Before the `batch` it gives the same batches with the same marks. There each image is copied only
once, every row has its own mark, and a row that fails still has its place.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from batcher._columns.dense import DENSE
from batcher._stages.batching.batch import Batch
from batcher._stages.batching.distribute import Distribute
from batcher._stages.batching.padded_batch import PaddedBatch
from batcher._stages.order.repeat import Repeat
from batcher._stages.order.subset import Subset
from batcher._stages.stage import Stage, rebuilt_on
from batcher._stages.transform.cast import Cast
from batcher._stages.transform.prefetch import Prefetch
from batcher._values.structure import Path, match, paths


class Opening(NamedTuple):
    """A chain that is cut before its batch: the `rows`, the `batch`, and the stages after that."""

    rows: Stage
    batch: Batch
    later: list[Stage]


def opened(stage: Stage, column: Path | None, as_run: Callable[[Stage], Stage]) -> Opening | None:
    """The chain of `stage`, cut so that the images in `column` may change. None if it cannot be.

    `as_run` gives the chain that a stage runs in its own place. `column` is None if it is unknown.
    """
    casts: list[Cast] = []
    later: list[Stage] = []
    while isinstance(stage := as_run(stage), Cast | Distribute | Repeat | Subset | Prefetch):
        if isinstance(stage, Cast):
            casts.insert(0, stage)
        else:
            later.insert(0, stage)
        stage = stage.parent
    if not (isinstance(stage, Batch) and stage.stacks_rows):
        return None
    if stage.parent.facts.batch_axes or stage.parent.facts.masks:
        return None
    # A cast after a batch changes its padding too, and one before it does not.
    if stage.pad and any(cast.scaling.offset.any() for cast in casts):
        return None
    if isinstance(stage, PaddedBatch) and (casts or not _is_left_alone(stage, column)):
        return None
    return Opening(rebuilt_on(stage.parent, casts), stage, later)


def _is_left_alone(batch: PaddedBatch, column: Path | None) -> bool:
    row = batch.parent.facts.spec
    if row is None:
        return False
    shapes = match(row.tree, batch.options.shapes, "padded_shapes")
    columns = zip(paths(row.tree), row.specs, shapes, strict=True)
    return any(
        path == column and spec.kind is DENSE and shape is None for path, spec, shape in columns
    )
