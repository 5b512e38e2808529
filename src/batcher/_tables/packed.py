"""The table of packed rows. It holds where their pieces lie, and copies no value to be made."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from batcher._columns.column import Column, Spec
from batcher._columns.dense import DENSE, ComputedColumn
from batcher._columns.packed import PackedColumn
from batcher._columns.padded import Rule
from batcher._core import Order, Pieces, PositionCollator, SegmentCollator, Tree, list_orders
from batcher._tables.columnar import Columns
from batcher._tables.table import Block
from batcher._values.arrays import ranges
from batcher._values.structure import LEAF


class Values(NamedTuple):
    """What is packed: the flat values of each column, and the rule that pads it."""

    tree: Tree
    columns: list[tuple[Column, Rule]]
    stored: bool  # True if a dataset holds the values anyway.

    def is_same(self, other: Values) -> bool:
        pairs = zip(self.columns, other.columns, strict=False)
        return self.tree == other.tree and all(
            ours is theirs and own_rule.fill is their_rule.fill
            for (ours, own_rule), (theirs, their_rule) in pairs
        )


class Line(NamedTuple):
    """Pieces in order on a line of places, each stretch of `width` of which is a packed row."""

    width: int
    starts: NDArray[np.int64]
    ends: NDArray[np.int64]
    firsts: NDArray[np.int64]  # By column and piece: the number of its first value.

    def pick(self, rows: NDArray[np.int64], before: int) -> Line:
        """A line that has just these packed rows, after so many empty ones."""
        origins = rows * self.width
        first = self.ends.searchsorted(origins, "right")
        counts = self.starts.searchsorted(origins + self.width) - first
        pieces, origins = ranges(first, counts), origins.repeat(counts)
        starts = np.maximum(self.starts[pieces], origins)
        ends = np.minimum(self.ends[pieces], origins + self.width)
        firsts = self.firsts[:, pieces]
        firsts += starts - self.starts[pieces]
        shifts = (before + np.arange(len(rows)).repeat(counts)) * self.width - origins
        return Line(self.width, starts + shifts, ends + shifts, firsts)


class Packed(Columns):
    """The first packed rows of `line`, one for each of `numbers`."""

    def __init__(self, values: Values, line: Line, numbers: Order) -> None:
        self.values, self.line = values, line
        pieces = Pieces(line.starts, line.ends, line.width, len(numbers))
        data = [
            PackedColumn(flat, rule, np.ascontiguousarray(firsts), pieces)
            for (flat, rule), firsts in zip(values.columns, line.firsts, strict=True)
        ]
        spec = Spec((line.width,), np.dtype(np.int32), DENSE)
        counts = [
            ComputedColumn(each(pieces), spec) for each in (SegmentCollator, PositionCollator)
        ]
        super().__init__(Tree((values.tree, LEAF, LEAF)), [*data, *counts], numbers)

    def merge(self, blocks: Sequence[Block]) -> Block | None:
        """Packed rows of stored values are joined by their pieces, so no value is copied twice."""
        lines, before = [], 0
        for block in blocks:
            table = block.table
            if not (isinstance(table, Packed) and self._reads_like(table)):
                return super().merge(blocks)
            lines.append(table.line.pick(block.rows.to_array(), before))
            before += len(block)
        widths, *arrays = zip(*lines, strict=True)
        line = Line(widths[0], *(np.concatenate(each, axis=-1) for each in arrays))
        return Packed(self.values, line, list_orders([each.numbers for each in blocks])).whole()

    def _reads_like(self, other: Packed) -> bool:
        is_same_width = self.line.width == other.line.width
        return self.values.stored and is_same_width and self.values.is_same(other.values)
