"""A whole pass at once."""

from __future__ import annotations

from typing import Any

import numpy as np

from batcher._core import Gather
from batcher.arguments import background_threads
from batcher.loop import Loop
from batcher.stages.base import Form, Stage
from batcher.stages.unbatch import rows_of
from batcher.tables.base import Block
from batcher.tables.columnar import Columns
from batcher.tables.objects import join
from batcher.tables.schema import Schema


def to_arrays(stage: Stage, loop: Loop) -> Any:
    """The rows of `loop` as one batch."""
    if stage.endless:
        raise ValueError("an endless dataset cannot be made into arrays; call take() first")
    blocks = list(stage.blocks(loop, loop.epoch, loop.start))
    if stage.batch_axes:
        blocks = [rows for rows in rows_of(blocks) if rows]
    if not blocks:
        return _no_rows(stage.form, bool(stage.batch_axes))
    block = join(blocks)
    block = join([Block(*run) for run in block.table.runs(block.rows, len(block), Schema("pass"))])
    assert isinstance(block.table, Columns)
    return next(Gather(*block.table.plan, block.rows, len(block), False, background_threads(None)))


def _no_rows(form: Form | None, batched: bool) -> Any:
    if form is None:
        raise ValueError("the dataset is empty, so the types of its columns are unknown")
    return form.tree.build(
        np.empty([0, *(n or 0 for n in spec.shape[batched:])], spec.dtype) for spec in form.specs
    )
