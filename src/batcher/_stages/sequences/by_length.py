"""Padded batches of rows of similar length."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from batcher._columns.padded import Rule
from batcher._core import Listed, Tree, cut_by_length
from batcher._runtime.marks import Mark
from batcher._stages.batching.batching import Batching
from batcher._stages.batching.padded_batch import known_row, padded_row
from batcher._stages.sequences.pools import Grouped, Intake, Integers, Regrouping
from batcher._stages.stage import Stage
from batcher._tables.batches import Collation, ListedBatches
from batcher._tables.padding import Padding, PaddingOptions
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table
from batcher._values.arguments import LARGEST, background_threads, integer, optional_integer
from batcher._values.structure import find_column, names


class BatchByLength(Batching, Regrouping[tuple[Padding, Rule]]):
    """`options` are the fields of `PaddingOptions`."""

    name = "batch_by_length"

    def __init__(
        self,
        parent: Stage,
        size: int | None,
        max_tokens: int | None,
        multiple: int,
        pool_size: int,
        column: Any,
        drop: bool,
        pad: bool,
        num_threads: int | None,
        *options: Any,
    ) -> None:
        super().__init__(parent, drop, pad, num_threads)
        self.size = optional_integer("batch_size", size, 1)
        self.max_tokens = optional_integer("max_tokens", max_tokens, 1)
        self.multiple = integer("size_multiple", multiple, 1)
        if self.size is None and self.max_tokens is None:
            raise ValueError("batch_by_length needs a batch_size, max_tokens or both")
        if self.size is not None and self.size < self.multiple:
            raise ValueError(
                f"no batch of at most {self.size} rows has a multiple of {self.multiple}; raise "
                "batch_size, which counts the rows of all ranks, or lower size_multiple"
            )
        pool_size = integer("pool_size", pool_size, 1)
        self.pool_size = min(pool_size + -pool_size % self.multiple, LARGEST)
        self.column, self.options = column, PaddingOptions(*options).checked()
        limits = self.size, self.max_tokens, self.multiple, pool_size
        self.arguments = (*limits, column, self.drop, self.pad, self.num_threads, *self.options)
        padding = self.padding()
        if (row := known_row(parent.facts)) is not None:
            self._sorting_column(row.tree, padding.rules(row.tree, row.specs, stacked=False))
        padded = padded_row(parent.facts, padding)
        self.facts = self.facts._replace(spec=padded and self.batched(padded, None))

    def _sorting_column(self, tree: Tree, rules: Sequence[Rule | None]) -> int:
        """The index of the column by whose lengths the rows are sorted."""
        if self.column is not None:
            at = find_column(tree, self.column, self.name)
            if rules[at] is None:
                raise ValueError(
                    f"batch_by_length cannot sort by {names(tree)[at]}, whose rows do not vary in "
                    "length; pass the column of a Ragged or of lists"
                )
            return at
        padded = [(rule.shape[0] is not None, at) for at, rule in enumerate(rules) if rule]
        if not padded:
            raise ValueError(
                "batch_by_length needs a column whose rows vary in length, such as a Ragged; "
                "use batch for rows of one shape"
            )
        return min(padded)[1]  # The first whose length is free, or else the first.

    def measure(self, padding: Padding, intake: Intake) -> tuple[Integers, tuple[Padding, Rule]]:
        columns = padding.columns(intake.table)
        column, rule = columns[self._sorting_column(intake.table.tree, [r for _, r in columns])]
        assert rule is not None
        lengths = np.minimum(column.lengths(intake.rows), rule.kept)
        widest = (self.max_tokens or LARGEST) // self.multiple
        if rule.width(int(lengths.max())) > widest:
            at = int((rule.width(lengths) > widest).argmax())
            rows = "it is" if self.multiple == 1 else f"size_multiple={self.multiple} such rows are"
            raise ValueError(
                f"{rule.name} has {lengths[at]} values in row {intake.number(at)}, and with "
                f"padding {rows} {rule.width(int(lengths[at])) * self.multiple}, more than "
                f"max_tokens={self.max_tokens}; raise max_tokens, or shorten the rows with "
                "truncate_to"
            )
        return lengths, (padding, rule)

    def group(self, lengths: Integers, known: tuple[Padding, Rule]) -> tuple[Integers, Integers]:
        limits = self.size or LARGEST, self.max_tokens or LARGEST
        return cut_by_length(lengths, known[1].width(lengths), *limits, self.multiple)

    def tables(
        self,
        intake: Intake,
        lengths: Integers,
        known: tuple[Padding, Rule],
        groups: Grouped,
        first_number: int,
    ) -> list[Table]:
        collation = Collation(Schema(), self.pad, background_threads(self.num_threads), known[0])
        source, bounds = Block(intake.table, intake.rows.pick(Listed(groups.positions))), groups[1]
        tables: list[Table] = [ListedBatches(source, bounds, first_number, collation)]
        if (leftover := len(source) - bounds[-1]) and not self.drop:
            last = bounds[-1] + np.array([0, self.multiple if self.pad else leftover])
            tables.append(ListedBatches(source, last, first_number + len(bounds) - 1, collation))
        return tables

    def check_world_size(self, world_size: int) -> None:
        if self.multiple % world_size:
            raise ValueError(
                f"{world_size} ranks cannot share batches that have a multiple of {self.multiple} "
                f"row(s); give batch_by_length a size_multiple that {world_size} divides"
            )

    def leftover_rows(self, position: tuple[int, Mark] | None = None) -> int:
        return (self.parent.facts.length or 0) % self.multiple

    def for_ranks(self, world_size: int, scale: int) -> BatchByLength:
        limits = [limit and limit * scale for limit in (self.size, self.max_tokens)]
        multiple = math.lcm(self.multiple * scale, world_size)
        return BatchByLength(self.parent, limits[0], limits[1], multiple, *self.arguments[3:])

    def settings(self) -> dict[str, Any]:
        options = self.options
        given = {
            "batch_size": self.size,
            "max_tokens": self.max_tokens,
            "column": self.column,
            "pool_size": self.pool_size,
            "size_multiple": self.multiple if self.multiple > 1 else None,
            "padded_shapes": _plain(options.shapes),
            "pad_to_multiple_of": options.multiple if options.multiple > 1 else None,
            "truncate_to": options.truncate_to,
        }
        settings = {name: value for name, value in given.items() if value is not None}
        return settings | self.remainder_settings()


def _plain(shapes: Any) -> Any:
    """`padded_shapes` in one form, however its shapes were spelled."""
    if isinstance(shapes, Mapping):
        return {key: _plain(shapes[key]) for key in sorted(shapes, key=str)}
    if isinstance(shapes, Iterable) and not isinstance(shapes, str):
        return list(map(_plain, shapes))
    return None if shapes in (None, -1) else integer("each length in padded_shapes", shapes)
