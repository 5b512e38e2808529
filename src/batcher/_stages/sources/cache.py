"""A whole pass at once: as one batch, or as a new source."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np

from batcher._columns.column import Column
from batcher._columns.snapshot import snapshot
from batcher._core import Gather, Order, Span
from batcher._runtime.loop import Loop
from batcher._runtime.runs import RUN_ELEMENTS
from batcher._stages.batching.unbatch import rows_of
from batcher._stages.fingerprint import fingerprint, unnested
from batcher._stages.stage import ElementSpec, ResumesBySkipping, Stage, lineage
from batcher._tables.backlog import Backlog
from batcher._tables.columnar import Columns
from batcher._tables.mapped import Mapped
from batcher._tables.objects import ElementTable, Objects, join
from batcher._tables.schema import Schema
from batcher._tables.stacking import stack
from batcher._tables.table import Block
from batcher._values.arguments import background_threads
from batcher._values.arrays import NUMBERS, is_sparse
from batcher._values.structure import flatten, names
from batcher.ragged import Ragged

# A ragged or sparse batch is filled in one go, which Ctrl-C has to wait for.
UNINTERRUPTED_ROWS = 1 << 16


class Cache(ResumesBySkipping):
    """`data` as columns, or if `boxed` a list of elements. `facts` are of the chain it was."""

    name = "cache"

    def __init__(self, data: Any, boxed: bool, facts: dict[str, Any]) -> None:
        super().__init__(None)
        self.arguments, self.origin = (data, boxed, facts), unnested(facts["origin"])
        self.unseeded, self.branch = facts["unseeded"], facts["branch"]
        self.batch_axes, self.masks = facts["batch_axes"], facts["masks"]
        self.earlier = facts["earlier"]
        if boxed:
            elements = Objects(data, Span(range(len(data))))
            self.block = Mapped(_copies, [elements.whole()], borrowed=False).whole()
            elements.stored = True
        else:
            table = Columns.of(data)
            self.block, self.form = table.whole(), ElementSpec(table.tree, table.specs)
        self.block.table.stored = True
        self.length, self.indexed = len(self.block), True

    def settings(self) -> dict[str, Any]:
        return {"of": self.origin, "rows": self.length}

    def select(self, loop: Loop, epoch: int) -> list[Block]:
        return [self.block]


def _copies(block: Block) -> Iterator[Any]:
    return map(_copy, block)


def _copy(element: Any) -> Any:
    try:
        return deepcopy(element)
    except TypeError:  # as for a memoryview
        return snapshot(element)


def cache(stage: Stage, loop: Loop) -> Cache:
    origin = unnested(".".join(fingerprint(stage, elastic=False)))
    if stage.seeds:
        origin += f" with seeds {[seed.value for seed in stage.seeds]}"
    if stage.varies:
        origin += f" in epoch {loop.epoch}"
    facts: dict[str, Any] = {"origin": origin, "unseeded": stage.unseeded, "branch": stage.branch}
    facts |= {"batch_axes": stage.batch_axes, "masks": stage.masks, "earlier": lineage(stage)}

    blocks = _whole_pass(stage, loop, "cached")
    for seed in stage.seeds:  # a state's seed would move the uncached rows from under these
        seed.pinned = True
    if not blocks:
        boxed = stage.form is None or bool(stage.batch_axes)
        return Cache([] if boxed else _no_rows(stage.form, False), boxed, facts)
    block = join(blocks)
    if not isinstance(block.table, ElementTable):
        return Cache(_one_batch(block), False, facts)
    # Columns are faster, but must give back the elements that went in.
    elements = list(block.iter_owned())
    if not stage.batch_axes and all(map(_is_columnar, flatten(elements[0])[1])):
        table = stack(elements, block.numbers, Schema())
        if all(spec.kind != "uneven" for spec in table.specs):
            return Cache(_one_batch(table.whole()), False, facts)
    return Cache(elements, True, facts)


def _is_columnar(value: Any) -> bool:
    return isinstance(value, (np.ndarray, np.generic, str, bytes, *NUMBERS)) or is_sparse(value)


def to_arrays(stage: Stage, loop: Loop) -> Any:
    """The rows of `loop` as one batch."""
    blocks = _whole_pass(stage, loop, "made into arrays")
    batched = bool(stage.batch_axes)
    if batched and blocks and stage.form is None:  # a function may have reduced each to a number
        blocks = [Objects(list(each.iter_owned()), each.numbers).whole() for each in blocks]
        batched = not all(map(np.isscalar, flatten(next(iter(blocks[0])))[1]))
    if batched:
        blocks = [rows for rows in rows_of(blocks) if rows]
    return _one_batch(join(blocks)) if blocks else _no_rows(stage.form, batched)


def _whole_pass(stage: Stage, loop: Loop, purpose: str) -> list[Block]:
    if stage.endless:
        raise ValueError(f"an endless dataset cannot be {purpose}; call take() first")
    backlog = Backlog()
    for block in stage.open(loop, RUN_ELEMENTS):
        backlog.add(block)
    return backlog.take()


def _one_batch(block: Block) -> Any:
    ((table, rows),) = block.table.runs(block.rows, len(block), Schema())
    for name, spec in zip(names(table.tree), table.specs, strict=True):
        if spec.kind == "uneven":
            raise ValueError(f"the rows of {name} differ in several axes; use padded_batch")
    return table.tree.build([_take(column, rows) for column in table.columns])


def _take(column: Column, rows: Order) -> Any:
    threads = background_threads(None)
    if column.spec.kind == "dense" or len(rows) <= UNINTERRUPTED_ROWS:
        return column.take(rows, threads)
    return column.concatenate(
        list(Gather(*column.plan(), rows, UNINTERRUPTED_ROWS, False, threads))
    )


def _no_rows(form: ElementSpec | None, batched: bool) -> Any:
    if form is None:
        raise ValueError("the dataset is empty, so the types of its columns are unknown")
    columns: list[Any] = []
    for shape, dtype, kind, _ in form.specs:
        empty = np.empty([0, *(n or 0 for n in shape[batched + (kind == "ragged") :])], dtype)
        if kind == "sparse":
            from scipy.sparse import csr_array

            empty = csr_array(empty)
        columns.append(Ragged(empty, [0]) if kind == "ragged" else empty)
    return form.tree.build(columns)
