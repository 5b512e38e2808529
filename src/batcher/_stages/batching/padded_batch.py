"""Batches whose rows are padded to one shape."""

from __future__ import annotations

from functools import partial
from typing import Any

from batcher._columns.padded import padded_specs
from batcher._stages.batching.batch import Batch
from batcher._stages.facts import ElementSpec
from batcher._stages.stage import Stage
from batcher._tables.batches import Collation
from batcher._tables.padding import Padding
from batcher._tables.schema import Schema
from batcher._values.arguments import background_threads, flag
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
        row = None if parent.facts.batch_axes else parent.facts.spec
        # The dtype of a column of lists shows only when the lists are read.
        may_hold_lists = row is None or any(spec.holds_lists for spec in row.specs)
        lengths = flag("lengths", lengths)
        self.padding = partial(Padding, shapes, values, lengths, may_hold_lists, self.ragged)
        self.arguments += shapes, values, lengths
        spec = None if row is None or may_hold_lists else self.batched(self._padded(row))
        self.facts = self.facts._replace(spec=spec)

    def _padded(self, row: ElementSpec) -> ElementSpec:
        rules = self.padding().rules(row.tree, row.specs, stacked=False)
        padded = list(map(padded_specs, row.specs, rules))
        tree = graft(row.tree, [branch for branch, _ in padded])
        return ElementSpec(tree, [spec for _, specs in padded for spec in specs])

    def collation(self) -> Collation:
        schema = Schema(ragged=self.ragged)
        return Collation(schema, self.pad, background_threads(self.num_threads), self.padding())
