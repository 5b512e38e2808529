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
        form = None if parent.batch_axes else parent.form
        has_lists = form is not None and any(spec.lists for spec in form.specs)
        self.padding = Padding(shapes, values, flag("lengths", lengths), has_lists)
        self.arguments += shapes, values, lengths
        self.form = None
        if form is not None and not has_lists:  # whose dtype shows only when all have been read
            tree, specs = form
            padded = list(map(padded_form, specs, self.padding.rules(tree, specs, stacked=False)))
            tree = graft(tree, [branch for branch, _ in padded])
            self.form = self.batched(Form(tree, [spec for _, specs in padded for spec in specs]))

    def collation(self) -> Collation:
        return Collation(Schema("none"), self.pad, self.threads(), self.padding.plan)
