"""Batches whose rows are padded to one shape."""

from __future__ import annotations

from functools import partial
from typing import Any

from batcher._stages.batching.batch import Batch
from batcher._stages.stage import ElementSpec, Stage
from batcher._tables.batches import Collation
from batcher._tables.padding import Padding, padded_form
from batcher._tables.schema import Schema
from batcher._values.arguments import flag
from batcher._values.structure import graft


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
        # The dtype of a column of lists shows only when they are read, so it leaves no form.
        may_hold_lists = form is None or any(spec.holds_lists for spec in form.specs)
        self.padding = partial(Padding, shapes, values, flag("lengths", lengths), may_hold_lists)
        self.arguments += shapes, values, lengths
        self.form = None
        if form is not None and not may_hold_lists:
            tree, specs = form
            padded = list(map(padded_form, specs, self.padding().rules(tree, specs, stacked=False)))
            tree = graft(tree, [branch for branch, _ in padded])
            self.form = self.batched(
                ElementSpec(tree, [spec for _, specs in padded for spec in specs])
            )

    def collation(self) -> Collation:
        return Collation(Schema(), self.pad, self.threads(), self.padding())
