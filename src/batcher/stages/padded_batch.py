"""Batches whose rows are padded to one shape."""

from __future__ import annotations

from typing import Any

from batcher.arguments import flag
from batcher.stages.base import Form, Stage
from batcher.stages.batch import Batch
from batcher.structure import graft
from batcher.tables.batches import Collation
from batcher.tables.padding import Padding, padded_form
from batcher.tables.schema import Schema


class PaddedBatch(Batch):
    name = "padded_batch"

    def __init__(
        self,
        parent: Stage,
        size: int,
        drop: bool,
        pad: bool,
        num_threads: int | None,
        shapes: Any,
        values: Any,
        lengths: bool,
    ) -> None:
        super().__init__(parent, size, drop, pad, num_threads)
        self.padding = Padding(shapes, values, flag("lengths", lengths))
        self.arguments += shapes, values, lengths
        self.form = None
        if parent.form is not None and not parent.batch_axes:
            tree, specs = parent.form
            padded = list(map(padded_form, specs, self.padding.rules(tree, specs, stacked=False)))
            tree = graft(tree, [branch for branch, _ in padded])
            self.form = self.batched(Form(tree, [spec for _, specs in padded for spec in specs]))

    def collation(self) -> Collation:
        return Collation(Schema("none"), self.pad, self.threads(), self.padding.plan)
