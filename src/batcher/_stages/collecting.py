"""A whole pass at once, for `to_arrays` and `cache`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column
from batcher._core import Gather, Order
from batcher._runtime.cpus import background_threads
from batcher._runtime.loop import Loop, released_on_error
from batcher._runtime.runs import RUN_ELEMENTS
from batcher._stages.batching.unbatch import rows_of
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Stage
from batcher._tables.backlog import Backlog
from batcher._tables.joining import join
from batcher._tables.objects import Objects
from batcher._tables.schema import Schema
from batcher._tables.table import Block
from batcher._values.structure import flatten, names

# A ragged or sparse batch is filled in one go, so Ctrl-C would have to wait for a larger one.
UNINTERRUPTED_ROWS = 1 << 16


def to_arrays(stage: Stage, loop: Loop) -> Any:
    """The rows of `loop` as one batch."""
    blocks = read_pass(stage, loop, "made into arrays")
    batched = bool(stage.facts.batch_axes)
    if batched and blocks and stage.facts.spec is None:
        # A user's function may have reduced each batch to a number, which has no rows.
        blocks = [Objects(list(each.iter_owned()), each.numbers).whole() for each in blocks]
        batched = not all(map(np.isscalar, flatten(next(iter(blocks[0])))[1]))
    if batched:
        blocks = [rows for rows in rows_of(blocks) if rows]
    if not blocks:
        return no_rows(stage.facts.spec, batched)
    return one_batch(join(blocks), stage.facts.ragged_by_name())


@released_on_error()
def read_pass(stage: Stage, loop: Loop, purpose: str) -> list[Block]:
    if stage.facts.endless:
        raise ValueError(f"an endless dataset cannot be {purpose}; call take() first")
    backlog = Backlog()
    for block in stage.open(loop, RUN_ELEMENTS):
        backlog.add(block)
    return backlog.take()


def one_batch(block: Block, ragged: Mapping[str, NDArray[Any]] | None = None) -> Any:
    ((table, rows),) = block.table.runs(block.rows, len(block), Schema(ragged=ragged))
    for name, spec in zip(names(table.tree), table.specs, strict=True):
        if spec.kind.needs_padding:
            raise ValueError(f"the rows of {name} differ in several axes; use padded_batch")
    return table.tree.build([_take(column, rows) for column in table.columns])


def _take(column: Column, rows: Order) -> Any:
    spec, threads = column.spec, background_threads(None)
    if spec.kind.is_array or len(rows) <= UNINTERRUPTED_ROWS:
        return column.take(rows, threads)
    batches = list(Gather(*column.plan(), rows, UNINTERRUPTED_ROWS, False, threads))
    return spec.kind.concatenate(batches, spec.dtype)


def no_rows(element: ElementSpec | None, batched: bool) -> Any:
    """An empty batch of the rows that `element` is, or that it has if it is `batched`."""
    if element is None:
        raise ValueError("the dataset is empty, so the types of its columns are unknown")
    return element.tree.build(
        spec.kind.empty(spec.shape[batched:], spec.dtype) for spec in element.specs
    )
