"""Several rows to a row of one length: whole ones that are fitted, or all laid end to end."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from batcher._columns.column import Spec
from batcher._columns.dense import DENSE
from batcher._columns.padded import Rule
from batcher._columns.ragged import RaggedColumn
from batcher._core import Listed, Span, Tree, best_fit
from batcher._runtime.marks import Mark, Marks, Trail
from batcher._stages.batching.padded_batch import known_row
from batcher._stages.facts import ElementSpec
from batcher._stages.sequences.pools import (
    Grouped,
    Intake,
    Integers,
    Pooling,
    Regrouping,
    as_columns,
    pool_mark,
    resumed_pool,
)
from batcher._stages.stage import Request, Stage
from batcher._tables.columnar import Columns
from batcher._tables.packed import Line, Packed, Tokens
from batcher._tables.padding import LONGEST, Padding, PaddingOptions
from batcher._tables.schema import Schema
from batcher._tables.table import Block, Table
from batcher._values.arguments import integer
from batcher._values.structure import LEAF, names


class Located(NamedTuple):
    """Where the values of some rows lie."""

    tokens: Tokens
    firsts: Integers  # By column and row.


class Packing(Pooling):
    name = "pack"

    def __init__(
        self, parent: Stage, length: int, pool_size: int, values: Any, truncate_to: int | None
    ) -> None:
        super().__init__(parent)
        self.length = integer("length", length, 1, LONGEST)
        self.pool_size = integer("pool_size", pool_size, 1)
        self.options = PaddingOptions(values=values, truncate_to=truncate_to).checked()
        self.arguments = self.length, self.pool_size, values, self.options.truncate_to
        row = known_row(parent.facts)
        spec = row and self._packed(row)
        self.facts = self.facts.with_new_elements(spec)._replace(batch_axes=0)

    def _packed(self, row: ElementSpec) -> ElementSpec:
        rules = self.padding().rules(row.tree, row.specs, stacked=False)
        for name, spec, rule in zip(names(row.tree), row.specs, rules, strict=True):
            _checked(name, spec, rule)
        dtypes = [*(spec.dtype for spec in row.specs), *[np.dtype(np.int32)] * 2]
        specs = [Spec((self.length,), dtype, DENSE) for dtype in dtypes]
        return ElementSpec(Tree((row.tree, LEAF, LEAF)), specs)

    def locate(self, padding: Padding, intake: Intake) -> tuple[Integers, Located]:
        """The length of each row, and where its values lie."""
        table, columns, spans = intake.table, [], []
        for name, (column, rule) in zip(names(table.tree), padding.columns(table), strict=True):
            rule = _checked(name, column.spec, rule)
            assert isinstance(column, RaggedColumn)
            columns.append((column.values, rule))
            spans.append(column.offsets.spans(intake.rows))
        firsts, lengths = np.array(spans).swapaxes(0, 1)
        if len(columns) > 1 and (differ := lengths != lengths[0]).any():
            at, other = np.argwhere(differ.T)[0]
            raise ValueError(
                f"pack needs the columns of a row to be of one length, but in row "
                f"{intake.number(at)} {columns[0][1].name} has {lengths[0, at]} values and "
                f"{columns[other][1].name} has {lengths[other, at]}; give each a value for every "
                "token, or leave that column out"
            )
        tokens = Tokens(table.tree, columns, table.stored)
        return np.minimum(lengths[0], columns[0][1].kept), Located(tokens, firsts)

    def settings(self) -> dict[str, Any]:
        truncate_to = self.options.truncate_to
        return {"length": self.length} | ({"truncate_to": truncate_to} if truncate_to else {})


def _checked(name: str, spec: Spec, rule: Rule | None) -> Rule:
    if rule is None or len(spec.shape) != 1:
        raise ValueError(
            f"pack needs columns that have one axis and vary in length, such as a Ragged, but "
            f"{name} is {spec}; leave it out, or give it one value for every token"
        )
    return rule


class PackWhole(Packing, Regrouping[Located]):
    """Fits each pool by best-fit decreasing, and cuts no row."""

    def measure(self, padding: Padding, intake: Intake) -> tuple[Integers, Located]:
        lengths, located = self.locate(padding, intake)
        if lengths.max() > self.length:
            at = int((lengths > self.length).argmax())
            raise ValueError(
                f"row {intake.number(at)} has {lengths[at]} values, more than a packed row's "
                f"{self.length}; pass split=True to carry the rest over, or truncate_to to leave "
                "it out"
            )
        return lengths, located

    def group(self, lengths: Integers, known: Located) -> tuple[Integers, Integers]:
        return best_fit(lengths, self.length)

    def tables(
        self, intake: Intake, lengths: Integers, known: Located, groups: Grouped, first_number: int
    ) -> list[Table]:
        positions, bounds = groups
        count, fitted = len(bounds) - 1, lengths[positions]
        starts = fitted.cumsum() - fitted
        # The pieces lie end to end so far, and each group now moves to its own packed row.
        starts += (np.arange(count) * self.length - starts[bounds[:-1]]).repeat(np.diff(bounds))
        line = Line(self.length, starts, starts + fitted, known.firsts.take(positions, axis=1))
        return [Packed(known.tokens, line, Span(range(first_number, first_number + count)))]

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"pool_size": self.pool_size}


class PackSplit(Packing):
    """Lays rows end to end. Those that do not fill a packed row are carried into the next pool.

    Its pool marks are at the row that a packed row ends in. They count the values of that row that
    are used, and their check is its length. So the size of the pool has no say in them.
    """

    def blocks(self, request: Request) -> Iterator[Block]:
        padding, made, width = self.padding(), request.offset, self.length
        schema, (check, used, _) = Schema(ragged=padding.ragged), resumed_pool(request)
        carried: list[Block] = []  # Of the first of these rows, `used` values have been used.
        measure = partial(self._locate_after, carried, padding)
        for intake, (rows, lengths, (tokens, firsts)) in self.intakes(request, schema, measure):
            if check and (lengths[0] != check or used > check):
                raise self.other_lengths()
            ends = lengths.cumsum() - used
            starts = np.maximum(ends - lengths, 0)
            firsts[:, 0] += used
            pieces, count, check = np.flatnonzero(starts < ends), int(ends[-1]) // width, 0
            line = Line(width, starts[pieces], ends[pieces], firsts.take(pieces, axis=1))
            if count:
                older = len(rows) - len(intake.rows)
                marks_at = SplitMarks(intake.trail, older, width, made, ends, lengths).at
                marks = Marks(request.epoch, made, 1, marks_at)
                yield Packed(tokens, line, Span(range(made, made + count))).whole(marks)
                made += count
            left = pieces[line.ends.searchsorted(count * width, "right") :]
            carried[:] = [rows.pick(Listed(left))] if len(left) else []
            used = count * width - int(ends[left[0]] - lengths[left[0]]) if carried else 0
        if check:
            raise self.other_lengths()
        if carried:
            end = pool_mark(intake.trail.after(len(intake.rows)))
            last = Packed(tokens, line.pick(np.array([count]), 0), Span(range(made, made + 1)))
            yield last.whole(Marks(request.epoch, made, 1, lambda _: (end,)))

    def _locate_after(
        self, carried: list[Block], padding: Padding, intake: Intake
    ) -> tuple[Block, Integers, Located]:
        """The `carried` rows and then those of `intake`, with what `locate` finds of them."""
        blocks = [*carried, Block(intake.table, intake.rows)]
        if blocks[0].table is not intake.table:
            blocks = [Block(_as_ragged(each.table, padding), each.rows) for each in blocks]
        table, rows = as_columns(blocks, Schema(ragged=padding.ragged))
        return Block(table, rows), *self.locate(padding, Intake(table, rows, intake.trail))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"split": True}


def _as_ragged(table: Table, padding: Padding) -> Columns:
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
        at = int(self.ends.searchsorted(end))
        length, unused = int(self.lengths[at]), int(self.ends[at]) - end
        return (pool_mark(self.trail.after(at - self.carried), length - unused, length),)
