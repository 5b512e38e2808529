"""Batches whose rows are padded to one shape."""

from __future__ import annotations

from typing import Any

from batcher._columns.padded import padded_specs
from batcher._stages.batching.batch import Batch
from batcher._stages.facts import ElementSpec, Facts
from batcher._stages.stage import Stage
from batcher._tables.batches import Collation
from batcher._tables.padding import Padding, PaddingOptions
from batcher._tables.schema import Schema
from batcher._values.arguments import background_threads
from batcher._values.structure import graft


class PaddedBatch(Batch):
    """`options` are the fields of `PaddingOptions`."""

    name = "padded_batch"

    def __init__(
        self,
        parent: Stage,
        size: int,
        drop: bool,
        pad: bool,
        num_threads: int | None,
        *options: Any,
    ) -> None:
        super().__init__(parent, size, drop, pad, num_threads)
        self.options = PaddingOptions(*options).checked()
        self.arguments += self.options
        row = padded_row(parent.facts, padding_for(parent.facts, self.options))
        self.facts = self.facts._replace(spec=row and self.batched(row, self.even_size))

    def collation(self) -> Collation:
        padding = padding_for(self.parent.facts, self.options)
        threads = background_threads(self.num_threads)
        return Collation(Schema(ragged=self.ragged), self.pad, threads, padding)


def known_row(facts: Facts) -> ElementSpec | None:
    """The spec of the rows, if it shows how they are padded.

    The dtype of a column of lists shows only when the lists are read.
    """
    row = None if facts.batch_axes else facts.spec
    return None if row is None or any(spec.holds_lists for spec in row.specs) else row


def padding_for(facts: Facts, options: PaddingOptions, stacked_vary: bool = False) -> Padding:
    """The padding of one pass over rows that have these facts."""
    return Padding(options, known_row(facts) is None, facts.ragged_by_name(), stacked_vary)


def padded_row(facts: Facts, padding: Padding) -> ElementSpec | None:
    """The spec of one row of a padded batch, if it is known."""
    if (row := known_row(facts)) is None:
        return None
    rules = padding.rules(row.tree, row.specs, stacked=False)
    padded = list(map(padded_specs, row.specs, rules))
    tree = graft(row.tree, [branch for branch, _ in padded])
    return ElementSpec(tree, [spec for _, specs in padded for spec in specs])
