"""Rows laid end to end, and cut wherever a packed row is full."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from batcher._core import Listed, Span
from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.sequences.pack import Packing
from batcher._stages.sequences.pools import Intake, Integers, PoolMark, as_columns
from batcher._stages.stage import Request
from batcher._tables.columnar import Columns
from batcher._tables.packed import Line, Packed, Values
from batcher._tables.padding import Padding
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table


@dataclass
class Carry:
    """What is left of an intake that does not fill a packed row.

    The first row to be laid out has `length` values, of which `used` are in packed rows already.
    After a resume there are no `rows` yet, and that is the first row that is read.
    """

    rows: Block | None
    used: int
    length: int


class Laid(NamedTuple):
    """The carried rows and then those of an intake, on one line."""

    rows: Block
    carried: int  # How many of the rows are from before the intake.
    lengths: Integers
    ends: Integers  # By row, where the line has only those that leave a piece.
    values: Values
    line: Line


class PackSplit(Packing):
    """Its pool marks are at the row that a packed row ends in, so the pool's size has no say.

    They count the values of that row that are used, and their check is its length.
    """

    def blocks(self, request: Request) -> Iterator[Block]:
        start, made = PoolMark.within(request.start), request.offset
        carry, last = Carry(None, start.used, start.check), None
        for intake, laid in self.intakes(request, partial(self._lay_out, carry)):
            count = int(laid.ends[-1]) // self.length
            if count:
                marks = SplitMarks(
                    intake.trail, laid.carried, self.length, made, laid.ends, laid.lengths
                )
                table = Packed(laid.values, laid.line, Span(range(made, made + count)))
                yield table.whole(Marks(request.epoch, made, 1, marks.at))
                made += count
            self._carry_over(carry, intake, laid, count * self.length)
            end = PoolMark(intake.trail.after(len(intake.rows)))
            last = (laid, count, end) if carry.rows else None
        if last is not None:
            yield _last_row(*last, request.epoch, made)
        elif carry.used:
            raise self.lengths_changed_error()

    def _lay_out(self, carry: Carry, padding: Padding, intake: Intake) -> Laid:
        blocks = [*filter(None, [carry.rows]), Block(intake.table, intake.rows)]
        if blocks[0].table is not intake.table:
            blocks = [
                Block(_with_ragged_columns(each.table, padding), each.rows) for each in blocks
            ]
        table, rows = as_columns(blocks, Schema(ragged=padding.known.ragged))
        values, firsts, lengths = self.locate(padding, Intake(table, rows, intake.trail))
        if carry.used and not carry.used <= carry.length == lengths[0]:
            raise self.lengths_changed_error()
        ends = lengths.cumsum() - carry.used
        starts = np.maximum(ends - lengths, 0)
        firsts[:, 0] += carry.used
        pieces = np.flatnonzero(starts < ends)
        line = Line(self.length, starts[pieces], ends[pieces], firsts.take(pieces, axis=1))
        return Laid(Block(table, rows), len(rows) - len(intake.rows), lengths, ends, values, line)

    @staticmethod
    def _carry_over(carry: Carry, intake: Intake, laid: Laid, filled: int) -> None:
        """Put in `carry` the rows that have values after the first `filled` places."""
        first = int(laid.ends.searchsorted(filled, "right"))
        if first == len(laid.rows):
            carry.rows, carry.used = None, 0
            return
        left = first + np.flatnonzero(laid.lengths[first:])
        # Rows are taken from where they were read, since a copy would lead to the next copy.
        if first >= laid.carried:
            carry.rows = Block(intake.table, intake.rows.pick(Listed(left - laid.carried)))
        else:
            carry.rows = laid.rows.pick(Listed(left))
        carry.length = int(laid.lengths[first])
        carry.used = carry.length - (int(laid.ends[first]) - filled)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"split": True}


def _last_row(laid: Laid, full_rows: int, end: PoolMark, epoch: int, made: int) -> Block:
    """The packed row after the full ones, which alone has padding."""
    line = laid.line.pick(np.array([full_rows]), 0)
    marks = Marks(epoch, made, 1, lambda _: end.as_parents())
    return Packed(laid.values, line, Span(range(made, made + 1))).whole(marks)


def _with_ragged_columns(table: Table, padding: Padding) -> Columns:
    """Ragged columns are joined as wholes, where those of two kinds would be joined row by row."""
    assert isinstance(table, Columns)
    return Columns(table.tree, [column for column, _ in padding.columns(table)], table.numbers)


class SplitMarks(NamedTuple):
    """The pool marks of packed rows that come after `made` others.

    The first `carried` of the rows that have `ends` and `lengths` are not in `trail`. They do not
    fill a packed row, so none ends in them.
    """

    trail: Trail
    carried: int
    width: int
    made: int
    ends: Integers
    lengths: Integers

    def at(self, offset: int) -> tuple[Mark]:
        end = (offset - self.made) * self.width
        row = int(self.ends.searchsorted(end))
        length, unused = int(self.lengths[row]), int(self.ends[row]) - end
        return PoolMark(self.trail.after(row - self.carried), length - unused, length).as_parents()
