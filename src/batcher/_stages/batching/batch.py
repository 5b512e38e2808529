"""Rows into batches. This only draws their bounds; the rows are copied when a batch is due."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from batcher._columns.column import Spec
from batcher._core import Tree
from batcher._runtime.loop import Loop, Mark, Marks
from batcher._stages.stage import ElementSpec, Stage
from batcher._tables.backlog import Backlog
from batcher._tables.batches import Batches, Collation
from batcher._tables.objects import join
from batcher._tables.schema import SameShape, Schema
from batcher._tables.table import Block
from batcher._values.arguments import background_threads, flag, integer, optional_integer
from batcher._values.structure import LEAF


class Batch(Stage):
    name = "batch"
    parent: Stage

    def __init__(
        self, parent: Stage, size: int, drop: bool, pad: bool, num_threads: int | None
    ) -> None:
        super().__init__(parent)
        self.size = integer("batch_size", size, 1)
        self.drop, self.pad = flag("drop_remainder", drop), flag("pad_remainder", pad)
        if self.drop and self.pad:
            raise ValueError("pass drop_remainder or pad_remainder, not both")
        self.num_threads = optional_integer("num_threads", num_threads)
        self.arguments = self.size, self.drop, self.pad, self.num_threads
        self.batch_axes += 1
        self.masks += self.pad
        if parent.length is not None:
            self.length = self.count(parent.length)
        if parent.form is not None:
            # Batches that are not arrays are stacked as objects.
            boxed = parent.batch_axes and any(spec.kind != "dense" for spec in parent.form.specs)
            self.form = None if boxed else self.batched(parent.form)

    def settings(self) -> dict[str, Any]:
        rules = {"drop_remainder": self.drop, "pad_remainder": self.pad}
        return {"batch_size": self.size, **{rule: True for rule, on in rules.items() if on}}

    def count(self, rows: int) -> int:
        return rows // self.size if self.drop else -(-rows // self.size)

    def demand(self, elements: int) -> int:
        return elements * self.size

    def remaining(self, epoch: int, mark: Mark) -> int | None:
        rows = self.parent.remaining(epoch, mark)
        return None if rows is None else self.count(rows)

    def batched(self, form: ElementSpec) -> ElementSpec:
        rows = self.parent.length
        even = self.drop or self.pad or (rows is not None and rows % self.size == 0)
        size = self.size if even else None
        specs = [spec._replace(shape=(size, *spec.shape)) for spec in form.specs]
        if self.pad:
            return ElementSpec(Tree((form.tree, LEAF)), [*specs, Spec((size,), np.dtype(bool))])
        return ElementSpec(form.tree, specs)

    def collation(self) -> Collation:
        schema = Schema(SameShape.IN_BATCH if self.parent.batch_axes else SameShape.IN_PASS)
        return Collation(schema, self.pad, self.threads())

    def threads(self) -> int:
        return background_threads(self.num_threads)

    def blocks(self, loop: Loop, epoch: int, start: Mark | None) -> Iterator[Block]:
        collation, made = self.collation(), 0
        for rows, count, marks in self._cut(self.parent.blocks(loop, epoch, start)):
            size = self.size if self.pad else len(rows) // count
            yield Batches(rows, range(made, made + count), size, collation).whole(marks)
            made += count

    def _cut(self, blocks: Iterator[Block]) -> Iterator[tuple[Block, int, Marks]]:
        """Rows that make some equal batches, their count, and the marks of their last rows."""
        size = self.size
        partial = Backlog()
        for block in blocks:
            if partial.count:
                missing = size - partial.count
                if len(block) < missing:
                    partial.add(block)
                    continue
                yield _one_batch([*partial.take(), block.slice(0, missing)])
                block = block.slice(missing)
            count, rest = divmod(len(block), size)
            if count:
                yield block.slice(0, count * size), count, block.marks.every(size)
            if rest:
                partial.add(block.slice(count * size))
        if partial.count and not self.drop:
            yield _one_batch(partial.take())


def _one_batch(blocks: list[Block]) -> tuple[Block, int, Marks]:
    return join(blocks), 1, blocks[-1].marks.skip(len(blocks[-1]) - 1)
