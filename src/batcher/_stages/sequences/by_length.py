"""Padded batches of rows of similar length."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from batcher._columns.column import Column
from batcher._columns.padded import Rule
from batcher._core import Listed, Tree, cut_by_length
from batcher._runtime.cpus import background_threads
from batcher._runtime.marks import Mark
from batcher._stages.batching.batching import Batching
from batcher._stages.padding import known_row, padded_row
from batcher._stages.sequences.pools import Intake, Integers
from batcher._stages.sequences.regrouping import Grouped, Measured, Regrouping
from batcher._stages.stage import Request, Stage
from batcher._tables.batches import Collation, ListedBatches
from batcher._tables.padding import Padding, PaddingOptions
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table
from batcher._values.arguments import LARGEST, integer, optional_integer
from batcher._values.structure import find_column, names

# So many rows of one length show that a column does not vary.
TELLING_ROWS = 64


class BatchByLength(Batching, Regrouping):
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
            self._sorting_column(
                row.tree, padding.rules(row.tree, row.specs, stacked=False), padding
            )
        padded = padded_row(parent.facts, padding)
        self.facts = self.facts._replace(spec=padded and self.batched(padded, None))

    def _sorting_column(self, tree: Tree, rules: Sequence[Rule | None], padding: Padding) -> int:
        """The index of the column by whose lengths the rows are sorted."""
        if self.column is not None:
            at = find_column(tree, self.column, self.name)
            if rules[at] is None:
                raise ValueError(
                    f"batch_by_length cannot sort by {names(tree)[at]}, whose rows do not vary in "
                    "length; pass the column of a Ragged or of lists"
                )
            return at
        padded = {at: rule for at, rule in enumerate(rules) if rule}
        if not padded:
            raise ValueError(
                "batch_by_length needs a column whose rows vary in length, such as a Ragged; "
                "use batch for rows of one shape, and no batch before it"
            )
        varying = [at for at, rule in padded.items() if rule.name not in padding.known.even]
        free = [at for at in varying if padded[at].shape[0] is None]
        return [*free, *varying, *padded][0]

    def blocks(self, request: Request) -> Iterator[Block]:
        return super().blocks(self.of_rows(request))

    def measure(self, padding: Padding, intake: Intake) -> Measured:
        columns = padding.columns(intake.table)
        rules = [rule for _, rule in columns]
        column, rule = columns[self._sorting_column(intake.table.tree, rules, padding)]
        assert rule is not None
        lengths = column.lengths(intake.rows)
        if self.column is None:
            _warn_if_another_is_meant(column, rule, lengths, columns, intake)
        for each in columns:
            _check_fixed_length(*each, intake)
        np.minimum(lengths, rule.kept, out=lengths)
        widest = (self.max_tokens or LARGEST) // self.multiple
        if rule.width(int(lengths.max())) > widest:
            at = int((rule.width(lengths) > widest).argmax())
            rows = "it is" if self.multiple == 1 else f"size_multiple={self.multiple} such rows are"
            is_rounded_past = rule.shape[0] is None and rule.multiple > widest
            remedy = "lower pad_to_multiple_of" if is_rounded_past else "cut rows with truncate_to"
            raise ValueError(
                f"{rule.name} has {lengths[at]} values in row {intake.number(at)}, and with "
                f"padding {rows} {rule.width(int(lengths[at])) * self.multiple}, more than "
                f"max_tokens={self.max_tokens}; raise max_tokens, or {remedy}"
            )
        return Measured(lengths, partial(self._cut, rule), partial(self._batches, padding, intake))

    def _cut(self, rule: Rule, lengths: Integers) -> Grouped:
        limits = self.size or LARGEST, self.max_tokens or LARGEST
        positions, bounds = cut_by_length(lengths, rule.width(lengths), *limits, self.multiple)
        if bounds[-1] < len(lengths) and not self.drop:
            bounds = np.append(bounds, bounds[-1] + self.multiple if self.pad else len(lengths))
        return positions, bounds

    def _batches(
        self, padding: Padding, intake: Intake, grouped: Grouped, first_number: int
    ) -> list[Table]:
        """The rows that are left over get a table of their own, which alone may have blank rows."""
        positions, bounds = grouped
        collation = Collation(Schema(), self.pad, background_threads(self.num_threads), padding)
        source = Block(intake.table, intake.rows.pick(Listed(positions)))
        has_leftover = len(positions) % self.multiple > 0 and not self.drop
        full = len(bounds) - 1 - has_leftover
        return [
            ListedBatches(source, bounds[: full + 1], first_number, collation),
            ListedBatches(source, bounds[full:], first_number + full, collation),
        ]

    def check_world_size(self, world_size: int) -> None:
        if self.multiple % world_size:
            raise ValueError(
                f"{world_size} ranks cannot share batches that have a multiple of {self.multiple} "
                f"row(s); give batch_by_length a size_multiple that {world_size} divides"
            )

    def leftover_rows(self, position: tuple[int, Mark] | None = None) -> int:
        return (self.parent.facts.length or 0) % self.multiple

    def for_ranks(self, world_size: int, scale: int) -> BatchByLength:
        size, max_tokens, multiple, *others = self.arguments
        limits = size and size * scale, max_tokens and max_tokens * scale
        return BatchByLength(self.parent, *limits, math.lcm(multiple * scale, world_size), *others)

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


def _check_fixed_length(column: Column, rule: Rule | None, intake: Intake) -> None:
    """Every rank raises for a row that is too long, so that none is left waiting for another."""
    if rule is None or (fixed := rule.shape[0]) is None or rule.kept <= fixed:
        return
    lengths = column.lengths(intake.rows)
    if lengths.max() > fixed:
        at = int((lengths > fixed).argmax())
        raise rule.too_long((int(lengths[at]), *column.spec.shape[1:]), intake.number(at))


def _warn_if_another_is_meant(
    chosen: Column,
    chosen_rule: Rule,
    lengths: Integers,
    columns: Sequence[tuple[Column, Rule | None]],
    intake: Intake,
) -> None:
    """A vector or the messages of a chat may stand before the tokens, which then have no limit."""
    is_vector = len(lengths) >= TELLING_ROWS and not np.ptp(lengths)
    if not is_vector and chosen.spec.dtype != object:
        return
    for column, rule in columns:
        if not rule or rule.shape[0] is not None:
            continue
        others = column.lengths(intake.rows)
        if is_vector and np.ptp(others):
            doubt = f"whose rows have one length, while those of {rule.name} vary"
        elif chosen.spec.dtype == object != column.spec.dtype and (others != lengths).any():
            doubt = f"which holds no numbers, while {rule.name} does"
        else:
            continue
        warnings.warn(
            f"batch_by_length sorts and counts by {chosen_rule.name}, {doubt}; say which is meant "
            "with column",
            stacklevel=2,
        )
        return


def _plain(shapes: Any) -> Any:
    """`padded_shapes` in one form, however its shapes were spelled."""
    if isinstance(shapes, Mapping):
        return {key: _plain(shapes[key]) for key in sorted(shapes, key=str)}
    if isinstance(shapes, Iterable) and not isinstance(shapes, str):
        return list(map(_plain, shapes))
    return None if shapes in (None, -1) else integer("each length in padded_shapes", shapes)
